"""How a data set and an instrument are understood, in words."""

import numpy as np

from stokesbtd.core.cone import is_physical
from stokesbtd.core.instrument import Instrument
from stokesbtd.core.preview import thin
from stokesbtd.io.dataset import Dataset
from stokesbtd.pipeline.notes import describe_dark_bound, describe_gamma, describe_noise, describe_planes, percent
from stokesbtd.pipeline.pipeline import Pipeline
from stokesbtd.prepare.door import check_layout, dark_level
from stokesbtd.prepare.mosaic_check import check_mosaic
from stokesbtd.prepare.saturation import find_saturation
from stokesbtd.recovery.pixelwise import invert
from stokesbtd.runtime.errors import InputError

_WINDOW = 4096  # pixels a side that are read from the middle of a larger plane


def inspect_dataset(dataset: Dataset, pipeline: Pipeline | None = None) -> dict[str, str]:
    """Facts by name. Those about pixels come from the first plane."""
    size = dataset.positions[0].size
    starts = (max(length - _WINDOW, 0) // 8 * 4 for length in size)  # where a mosaic's pattern does
    rows, columns = (slice(start, start + _WINDOW) for start in starts)
    frames = dataset.read(next(dataset.planes()), rows, columns)
    facts = {
        "Input": f"{dataset.name}: {dataset.describe()}",
        "Axes": dataset.axes,
        "Order": dataset.order,
        "Pixel size": _pixel_size(dataset.origin.pixel_width, dataset.origin.pixel_height),
    }
    if dataset.n_planes > 1 or frames.shape[-2:] != size:
        facts["Looked at"] = f"{frames.shape[-2]} x {frames.shape[-1]} pixels of the first plane"
    finite = np.nan_to_num(frames, posinf=0, neginf=0)
    facts["Samples"] = f"{frames.dtype}, from {finite.min():g} to {finite.max():g}{_bit_depth(frames)}"
    if pipeline is None:
        advice = "not given; add `instrument` to see its conditioning, the noise and how well the frames fit"
        return facts | {"Saturation": _saturation(frames, find_saturation(finite)), "Instrument": advice}
    check_layout(frames.shape, pipeline.instrument, pipeline.settings, dataset.origin)
    if frames.shape[-2:] != size:
        pipeline = pipeline.crop(rows, columns)
    if isinstance(pipeline.instrument, Instrument) and pipeline.instrument.cell:
        try:
            check_mosaic(finite[0], pipeline.instrument.bayer, "The input")
        except InputError as objection:
            facts["Pattern"] = str(objection)
    return facts | _with_instrument(frames, pipeline.with_settings(check_order=False), dataset)


def _with_instrument(frames: np.ndarray, pipeline: Pipeline, dataset: Dataset) -> dict[str, str]:
    measurement, choices = pipeline.examine(frames, dataset.origin)
    instrument, matrix = measurement.instrument, measurement.matrix
    dark = np.asarray(dark_level(instrument, pipeline.settings))
    stokes = invert(thin(measurement.telling_cells.frames), measurement.telling_cells.matrix)
    gains = np.linalg.norm(np.linalg.pinv(matrix), axis=1)
    kind = "full Stokes" if matrix.shape[1] == 4 else "linear only (no s3)"
    if instrument.cell:
        kind = f"{instrument.describe_mosaic().lower()}, as frames at 0, 45, 90, 135 degrees"
    elif instrument.circular_light:
        kind += ", under circular light (gives birefringence)"
    gamma = describe_gamma(choices.gamma, pipeline.settings["gamma"], dataset.origin)
    facts = {
        "Saturation": _saturation(frames, choices.saturation_level),
        "Instrument": "\n".join([kind, *("".join(f"{value:z9.4f}" for value in row) for row in matrix)]),
        "Conditioning": f"condition number {np.linalg.cond(matrix):.3g}; noise is multiplied by "
        + ", ".join(f"{gain:.3g} in s{k}" for k, gain in enumerate(gains)),
        "Dark level": "an image" if dark.ndim else f"{dark:g}",
        "Encoding": "linear" if choices.gamma == 1 else gamma,
        "Corrections": ", ".join(describe_planes([measurement.corrections.as_json()])) or "none of motion or flicker",
        "Noise": describe_noise(choices.noise, instrument),
        "Unphysical": f"{percent(np.mean(~is_physical(stokes)))} of the pixels of the pseudo-inverse",
    }
    if choices.dark_bound:
        facts["Dark level"] += f". {describe_dark_bound(choices.dark_bound)}"
    if instrument.bands:
        facts["Bands"] = ", ".join(instrument.band_names)
    if instrument.wavelength:
        facts["Wavelength"] = ", ".join(f"{band.wavelength:g} nm" for band in instrument.each)
    if instrument.notes:
        facts["Calibration"] = "\n".join(instrument.notes)
    if choices.order is None:
        return facts | {"Order check": "not possible: it needs more frames than Stokes parameters, with light in them"}
    fits = f"the frames fit the instrument to {percent(choices.order.residual)} beyond the noise"
    return facts | {"Order check": choices.order.objection or fits}


def _pixel_size(width: float | None, height: float | None) -> str:
    if not width:
        return "not stated"
    return f"{width:g} um" if height == width else f"{width:g} um wide, {height:g} um high"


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
