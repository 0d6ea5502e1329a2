"""How a data set and an instrument are understood, in words."""

from dataclasses import replace

import numpy as np

from stokesbtd.io.dataset import Dataset
from stokesbtd.optics.cone import is_physical
from stokesbtd.pipeline.blank import check_blank_size
from stokesbtd.pipeline.plane import prepare
from stokesbtd.pipeline.record import describe_noise, percent
from stokesbtd.pipeline.settings import Settings
from stokesbtd.preview import thin
from stokesbtd.recovery.mosaic import RawMosaic
from stokesbtd.recovery.pixelwise import invert
from stokesbtd.saturation import find_saturation

_WINDOW = 4096  # pixels a side that are read from the middle of a larger plane


def inspect_dataset(dataset: Dataset, settings: Settings | None = None) -> dict[str, str]:
    """Facts by name. Those about pixels come from the first plane."""
    size = dataset.positions[0].size
    starts = (max(length - _WINDOW, 0) // 4 * 2 for length in size)  # even, for mosaics
    rows, columns = (slice(start, start + _WINDOW) for start in starts)
    frames = dataset.read(next(dataset.planes()), rows, columns)
    facts = {
        "Input": f"{dataset.name}: {dataset.describe()}",
        "Axes": dataset.axes,
        "Order": dataset.order,
        "Pixel size": f"{dataset.pixel_size:g} um" if dataset.pixel_size else "not stated",
    }
    if dataset.n_planes > 1 or frames.shape[1:] != size:
        facts["Looked at"] = f"{frames.shape[1]} x {frames.shape[2]} pixels of the first plane"
    finite = np.nan_to_num(frames, posinf=0, neginf=0)
    facts["Samples"] = f"{frames.dtype}, from {finite.min():g} to {finite.max():g}{_bit_depth(frames)}"
    if settings is None:
        advice = "not given; add --instrument to see its conditioning, the noise and how well the frames fit"
        return facts | {"Saturation": _saturation(frames, find_saturation(finite)), "Instrument": advice}
    check_blank_size(settings, (len(frames), *size))
    if frames.shape[1:] != size:
        settings = settings.crop(rows, columns)
    return facts | _with_instrument(frames, settings, dataset.channel_names)


def _with_instrument(frames: np.ndarray, settings: Settings, names: tuple[str, ...]) -> dict[str, str]:
    prepared = prepare(frames, replace(settings, check_order=False), names)
    matrix, source = settings.matrix, prepared.source
    measurement = source.cells() if isinstance(source, RawMosaic) else source
    small = thin(measurement.frames)
    stokes = invert(small, measurement.instrument)
    gains = np.linalg.norm(np.linalg.pinv(matrix), axis=1)
    kind = "full Stokes" if matrix.shape[1] == 4 else "linear only (no s3)"
    if settings.camera:
        kind = f"mosaic with the cell {settings.camera}, as frames at 0, 45, 90, 135 degrees"
    elif settings.circular_light:
        kind += ", under circular light (gives birefringence)"
    facts = {
        "Saturation": _saturation(frames, prepared.level),
        "Instrument": "\n".join([kind, *("".join(f"{value:z9.4f}" for value in row) for row in matrix)]),
        "Conditioning": f"condition number {np.linalg.cond(matrix):.3g}; noise is multiplied by "
        + ", ".join(f"{gain:.3g} in s{k}" for k, gain in enumerate(gains)),
        "Dark level": "an image" if np.ndim(settings.dark) else f"{settings.dark:g}",
        "Noise": describe_noise(prepared.noise),
        "Unphysical": f"{percent(np.mean(~is_physical(stokes)))} of the pixels of the pseudo-inverse",
    }
    if settings.wavelength:
        facts["Wavelength"] = f"{settings.wavelength:g} nm"
    if prepared.order is None:
        return facts | {"Order check": "not possible: it needs more frames than Stokes parameters, with light in them"}
    fits = f"the frames fit the instrument to {percent(prepared.order.residual)} beyond the noise"
    return facts | {"Order check": prepared.objection or fits}


def _bit_depth(frames: np.ndarray) -> str:
    if frames.dtype.kind == "f":
        missing = np.count_nonzero(~np.isfinite(frames))
        return f"; {missing} are NaN or infinite, and count as missing" if missing else ""
    used = int(np.bitwise_or.reduce(frames, axis=None))
    if used <= 0:
        return ""
    unused_low = (used & -used).bit_length() - 1
    return f"; {used.bit_length() - unused_low} bits in use" + f", stored {unused_low} bits high" * (unused_low > 0)


def _saturation(frames: np.ndarray, level: float | None) -> str:
    if level is None:
        return "none"
    return f"at {level:g}, reached by {percent(np.count_nonzero(frames >= level) / frames.size)} of the samples"
