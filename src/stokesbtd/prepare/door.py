"""The one door: every entry point turns frames and an instrument into a `Measurement` here."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.core.bands import COLOURS
from stokesbtd.core.cells import split_cells
from stokesbtd.core.instrument import MOSAIC_ANGLES, Adaptable, Instrument
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import given_noises
from stokesbtd.core.origin import Origin
from stokesbtd.core.settings import Saturation, Settings
from stokesbtd.prepare.arrays import as_frames, as_image
from stokesbtd.prepare.borders import without_zero_borders
from stokesbtd.prepare.corrections import corrected
from stokesbtd.prepare.memory import check_memory
from stokesbtd.prepare.mosaic_check import check_mosaic
from stokesbtd.prepare.order_check import check_named_angles
from stokesbtd.prepare.response.gamma import full_scale, linearize
from stokesbtd.prepare.saturation import find_saturation
from stokesbtd.prepare.unacquired import check_acquired
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError

_INPUT = "The input"


def measure(
    source: ArrayLike,
    instrument: Instrument | Adaptable,
    settings: Settings,
    origin: Origin | None = None,
    what: str = _INPUT,
    check_pattern: bool = True,
) -> Measurement:
    """Check what a user passed, and correct it. Nothing under a mask reaches the result."""
    origin = origin or Origin.of(source)
    frames = as_frames(source, what)
    if isinstance(instrument, Instrument) and instrument.cell and _are_demosaiced(frames):
        instrument = replace(instrument, cell=(), bayer="", angles=MOSAIC_ANGLES)
    instrument = check_layout(frames.shape, instrument, settings, origin, what)
    check_memory(frames.shape, frames.dtype, instrument, settings)
    dark = as_image(dark_level(instrument, settings), "dark", frames.shape)

    measurement = _without_missing(frames, instrument, settings["mask"])
    if instrument.cell and check_pattern and settings["check_order"]:
        check_mosaic(measurement.frames[0], instrument.bayer, what)
    measurement = _with_saturation(measurement, settings["saturation"])
    if settings["noise"] is not None:
        measurement = measurement.with_noises(given_noises(settings["noise"], len(instrument.each)))
    gamma = origin.gamma if settings["gamma"] in ("auto", None) else settings["gamma"]
    if settings["zeros"] == "auto":
        decode = partial(linearize, gamma=gamma or 1, white=full_scale(gamma or 1, frames.dtype))
        if instrument.takes_counts and not instrument.cell:
            measurement = without_zero_borders(measurement, decode)
        check_acquired(measurement, frames, decode, origin, what)
    _check_usable(measurement, dark)
    measurement = corrected(measurement, dark, gamma, settings)
    _check_usable(measurement, 0)
    return measurement


def _check_usable(measurement: Measurement, dark: ArrayLike) -> None:
    brightest = min(measurement.peak, measurement.saturation_level or np.inf)
    if np.any(dark) and np.min(dark) >= brightest > 0:
        raise InputError(
            f"The dark level of {np.min(dark):g} is not below the brightest usable sample, {brightest:g}; "
            "give it in the units of the frames."
        )
    if measurement.valid is not None and not measurement.valid.any():
        raise InputError("Every sample is masked, NaN or saturated; check the mask and the saturation level.")
    if measurement.peak and not limits.MAGNITUDES[0] <= measurement.peak <= limits.MAGNITUDES[1]:
        raise InputError(
            f"The largest intensity is {measurement.peak:.3g}, outside the limits {limits.MAGNITUDES}; "
            "rescale the frames."
        )


def check_layout(
    shape: tuple[int, ...], instrument: Instrument | Adaptable, settings: Settings, origin: Origin, what: str = _INPUT
) -> Instrument:
    """The checks that need no pixels. Returns the instrument as it is set up for frames of this shape."""
    if not isinstance(instrument, Instrument):
        instrument = instrument.for_frames(shape[0])
    if instrument.cell:
        if len(shape) == 4:
            raise InputError(
                f"{what} has {shape[1]} bands but a mosaic is one raw grey image, also from a colour camera; "
                "save that without demosaicing, or use the linear instrument for one photograph at each angle."
            )
        if min(shape[1:]) < (period := instrument.period) or shape[0] != 1:
            raise InputError(
                f"{what} has {shape[0]} frames of {shape[1]} x {shape[2]} pixels but a mosaic is one raw image of at "
                f"least {period} x {period}; give one image, or use the linear instrument for frames that are already "
                "split."
            )
        if origin.lossy:
            raise InputError(
                f"{what} has {origin.lossy} compression, which may be lossy and then mixes the pixels of a mosaic; "
                "save the raw image without it."
            )
    elif shape[0] != instrument.n_frames:
        is_last = shape[-1] == instrument.n_frames
        remedy = "put the frames first, with np.moveaxis(frames, -1, 0)" if is_last else "give one row for each frame"
        raise InputError(
            f"{what} has {shape[0]} frames but the instrument matrix has {instrument.n_frames} rows; {remedy}."
        )
    if settings["check_order"]:
        check_named_angles(instrument.angles, origin.channel_names)
    if settings["half_size"] and not instrument.cell:
        raise InputError("`half_size` applies to the raw image of a polarization camera; leave it out.")
    instrument = replace(instrument, shrink=2 if settings["half_size"] else 1)
    if instrument.bayer:
        if any(position[axis][0] % 4 for position in origin.positions for axis in ("rows", "columns")):
            raise InputError("The `region` starts inside the colour pattern; start it at multiples of 4.")
        return instrument.for_bands(len(COLOURS), COLOURS, settings)
    return instrument.for_bands(shape[1] if len(shape) == 4 else 1, origin.band_names, settings)


def dark_level(instrument: Instrument, settings: Settings) -> ArrayLike:
    if settings["dark"] is not None:
        return settings["dark"]
    if len({band.dark for band in instrument.each}) > 1:
        raise InputError("The calibrations of the bands state different dark levels; give the camera's with `dark`.")
    return instrument.dark


def _are_demosaiced(frames: np.ndarray) -> bool:
    """Four frames at the four angles, and not four raw images, in which the cell shows more than the frame."""
    if len(frames) != len(MOSAIC_ANGLES) or min(frames.shape[1:]) < 2:
        return False
    if frames.ndim == 4:
        return True
    means = np.array(
        [split_cells(np.nan_to_num(frame[None], posinf=0, neginf=0)).mean(axis=(1, 2)) for frame in frames]
    )
    by_corner, by_frame = means.mean(axis=0).std(), means.mean(axis=1).std()
    return bool(by_corner <= max(3 * by_frame, 0.01 * abs(means.mean())))


def _without_missing(frames: np.ndarray, instrument: Instrument, mask: ArrayLike | None) -> Measurement:
    samples = np.asarray(frames)
    valid = ~np.asarray(np.ma.getmask(frames))
    if mask is not None:
        valid = valid & (as_image(mask, "mask", frames.shape) > 0)
    measurement = Measurement(samples, instrument).with_frames(samples)
    if not np.isfinite(measurement.peak):
        valid = valid & np.isfinite(samples)
    return measurement.only(valid)


def _with_saturation(measurement: Measurement, saturation: Saturation) -> Measurement:
    level = saturation
    if isinstance(level, str):
        counts = measurement.instrument.takes_counts
        level = find_saturation(measurement.frames, measurement.instrument) if counts else None
    if level is None or measurement.peak < level:
        return replace(measurement, saturation_level=level)
    frames = measurement.frames
    saturated = frames >= (level if frames.dtype.kind == "f" else math.ceil(level))  # whole numbers compare sooner
    valid = ~saturated if measurement.valid is None else measurement.valid & ~saturated
    return replace(measurement, valid=valid, saturated=saturated, saturation_level=level)
