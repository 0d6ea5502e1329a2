"""From the camera's counts to checked, linear intensities: mask, saturation, gamma and dark level."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd import limits
from stokesbtd.errors import InputError
from stokesbtd.measurement import Measurement, check_measurement, gather
from stokesbtd.pipeline.settings import Settings
from stokesbtd.recovery.mosaic import RawMosaic, check_mosaic
from stokesbtd.saturation import find_saturation
from stokesbtd.threads import parallel_map
from stokesbtd.unacquired import check_acquired

Source = Measurement | RawMosaic

_BAND_SAMPLES = 2**17


def raw_frames(raw: ArrayLike, settings: Settings, what: str = "The input") -> np.ndarray:
    """The (M, H, W) frames that the instrument takes, with M = 1 for a mosaic. Masked arrays stay masked."""
    try:
        frames = gather(raw)
    except ValueError:
        raise InputError(f"{what} has frames of unequal sizes; pass M frames of one size, as (M, H, W).") from None
    if frames.dtype.kind not in "iuf" or frames.ndim not in (2, 3) or frames.size == 0:
        raise InputError(
            f"{what} has shape {frames.shape} and type {frames.dtype}; pass real numbers as (M, H, W), "
            "or open a file with sb.read."
        )
    frames = frames.reshape(-1, *frames.shape[-2:])
    limits.check_size(len(frames), frames.shape[1], frames.shape[2], what)
    if settings.camera and len(frames) != 1:
        raise InputError(
            f"{what} has {len(frames)} frames but a mosaic is one raw image; "
            "give one image, or use the linear instrument for frames that are already split."
        )
    rows = len(settings.matrix)
    if not settings.camera and len(frames) != rows:
        remedy = "put the frames first, as (M, H, W)" if frames.shape[-1] == rows else "give one row for each frame"
        raise InputError(f"{what} has {len(frames)} frames but the instrument matrix has {rows} rows; {remedy}.")
    return frames


def correct(frames: np.ndarray, settings: Settings) -> tuple[Source, float | None]:
    """Checked intensities for what `raw_frames` gave, and the raw level at which they saturate."""
    valid = _valid_samples(frames, settings.mask)
    counts = np.asarray(frames)
    level = _saturation_level(counts, valid, settings)
    dark = _like_frames(settings.dark, counts.shape, "dark")
    if not np.isfinite(dark).all():
        raise InputError("The dark level holds NaN or infinity; give finite numbers, and mask bad pixels instead.")
    intensities, ceiling = counts, level
    if settings.gamma != 1 or dark.any():
        brightest = min(np.fmax.reduce(counts, axis=None), level or np.inf)
        if dark.any() and dark.min() >= brightest:
            raise InputError(
                f"The dark level of {dark.min():g} is not below the brightest usable sample, {brightest:g}; "
                "give it in the units of the frames."
            )
        intensities, black = (_linear(values, counts.dtype, settings.gamma) for values in (counts, dark))
        intensities -= black
        if level is not None:
            # One level must mark the clipped samples again, whatever was subtracted from each.
            ceiling = float(_linear(np.array(level), counts.dtype, settings.gamma) - black.min())
            np.putmask(intensities, counts >= level, ceiling)
    if settings.camera:
        mosaic = check_mosaic(intensities[0], settings.camera, None if valid is None else valid[0], ceiling)
        return replace(mosaic, instrument=settings.matrix), level
    return check_measurement(intensities, settings.matrix, valid, ceiling), level


def check_frames(frames: np.ndarray, settings: Settings, names: Any = ()) -> None:
    if not settings.camera and not settings.already_inverted:
        names = names or [str(index) for index in range(len(frames))]
        check_acquired(np.asarray(frames), settings.matrix, _valid_samples(frames, settings.mask), names)


def _like_frames(image: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = np.asarray(image)
    fitting = [shape, shape[1:], (1, *shape[1:])] + ([()] if name == "dark" else [])
    if array.dtype.kind not in "biuf":
        raise InputError(f"The {name} image has type {array.dtype}; pass numbers, or open a file with sb.read.")
    if array.shape not in fitting:
        raise InputError(
            f"The {name} image has shape {array.shape} but the frames have {shape}; "
            "give one image of their size, or one for each frame."
        )
    return array


def _valid_samples(frames: np.ndarray, mask: Any) -> np.ndarray | None:
    valid = ~np.asarray(np.ma.getmask(frames))
    if mask is not None:
        valid = valid & (_like_frames(mask, frames.shape, "mask") > 0)
    if frames.dtype.kind == "f":
        valid = valid & np.isfinite(np.asarray(frames))
    return None if valid.all() else np.broadcast_to(valid, frames.shape)


def _saturation_level(counts: np.ndarray, valid: np.ndarray | None, settings: Settings) -> float | None:
    if settings.saturation != "auto":
        return settings.saturation
    if settings.already_inverted:
        return None
    return find_saturation(counts if valid is None else np.where(valid, counts, 0), settings.matrix)


def _linear(values: np.ndarray, stored: np.dtype, gamma: float) -> np.ndarray:
    """A new array with the gamma undone. The full scale of 8- and 16-bit counts, and 1 otherwise, keeps its value."""
    linear = np.array(values, np.result_type(stored, np.float32), order="C")
    if gamma != 1:
        full_scale = np.iinfo(stored).max if stored.kind in "iu" and stored.itemsize <= 2 else 1

        def undo(band: np.ndarray) -> None:
            with np.errstate(over="ignore"):  # infinity counts as missing
                np.copysign(full_scale * np.abs(band / full_scale) ** gamma, band, out=band)

        parallel_map(undo, np.array_split(linear.reshape(-1), 1 + linear.size // _BAND_SAMPLES))
    return linear
