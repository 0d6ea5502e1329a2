"""From a camera's counts to linear, aligned frames under a steady lamp. Each step gives the next `Measurement`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from stokesbtd.core.bands import each_band
from stokesbtd.core.cells import split_mosaic
from stokesbtd.core.instrument import Instrument
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.motion import Motion
from stokesbtd.core.settings import Gamma, Settings
from stokesbtd.prepare.motion.registration import find_motion
from stokesbtd.prepare.motion.resampling import resample
from stokesbtd.prepare.noise.estimate import with_noise
from stokesbtd.prepare.response.flicker import find_gains
from stokesbtd.prepare.response.gamma import find_gamma, full_scale, linearize
from stokesbtd.runtime.errors import InputError

Fault = TypeVar("Fault")

_CENTRE = 1024  # pixels a side that are aligned for a second look at the gamma


def corrected(raw: Measurement, dark: np.ndarray, gamma: Gamma | None, settings: Settings) -> Measurement:
    """The dark level and the mask belong to the sensor, so they come before the frames are moved.

    `gamma` is the one that is given or declared.
    """
    may_be_encoded = raw.instrument.takes_counts and raw.frames.dtype.kind != "f"
    is_open = gamma is None and settings["gamma"] == "auto" and may_be_encoded
    linear = linearized(raw, _found_gamma(raw, dark) if is_open else gamma or 1.0, dark)
    motion = _motion(linear, settings["register"])
    if motion is not None and is_open:  # motion can hide an encoding, or make it look like the other
        gamma = _found_gamma_once_aligned(raw, motion)
        if gamma not in (1, linear.corrections.gamma):
            linear = linearized(raw, gamma, dark)
    aligned = registered(linear, motion)
    return _steadied(aligned, settings["flicker"], has_blank=settings["blank"] is not None)


def linearized(measurement: Measurement, gamma: Gamma, dark: np.ndarray) -> Measurement:
    """Saturated samples are converted like the others, so each stays its own lower bound."""
    if gamma == 1 and not dark.any():
        return measurement
    counts = measurement.frames
    white = full_scale(gamma, counts.dtype)
    light = linearize(counts, gamma, white)
    light -= linearize(dark.astype(light.dtype), gamma, white)
    return measurement.with_frames(light).after(gamma=gamma)


def registered(measurement: Measurement, motion: Motion | None) -> Measurement:
    """The noise is measured first and carried along: the interpolator keeps all but its very finest detail."""
    if motion is None:
        return measurement
    sensor, shape = with_noise(measurement), measurement.frames.shape
    flat = sensor.sampled(lambda image: image.reshape(-1, *sensor.size))
    results = resample(flat.frames, flat.valid, flat.saturated, motion)
    frames, valid, saturated = (None if image is None else image.reshape(shape) for image in results)
    assert frames is not None
    moved = replace(sensor, valid=None, saturated=None).with_frames(frames)  # what is missing is 0 already
    return replace(moved, valid=valid, saturated=saturated, unmoved=sensor).after(motion=motion)


def _found_gamma(raw: Measurement, dark: np.ndarray) -> Gamma:
    cells = raw.cells
    if dark.ndim:
        dark = np.broadcast_to(dark, raw.frames.shape)
        dark = each_band(split_mosaic(dark, raw.instrument.bayer) if raw.instrument.cell else dark)[cells.brightest]
    band = raw.telling_cells
    return find_gamma(band.frames, band.matrix, band.valid, dark)


def _found_gamma_once_aligned(raw: Measurement, motion: Motion) -> Gamma:
    top, left = (max(side - _CENTRE, 0) // 2 for side in raw.size)
    centre = raw.telling_cells.sampled(lambda image: image[..., top : top + _CENTRE, left : left + _CENTRE])
    motion = motion.of_band(raw.brightest, len(raw.bands)).window(top, left, centre.size)
    frames, valid, _ = resample(centre.frames, centre.valid, centre.saturated, motion)
    limits = np.iinfo(raw.frames.dtype)
    return find_gamma(np.rint(frames).clip(limits.min, limits.max).astype(raw.frames.dtype), centre.matrix, valid)


def _motion(measurement: Measurement, register: Any) -> Motion | None:
    if not _applies(register, measurement.instrument):
        return None
    if measurement.instrument.cell:
        raise InputError("A mosaic is taken in one exposure, so it has no frames to align; leave out `register`.")

    def find(band: Measurement) -> Motion | None:
        return find_motion(band.frames, band.valid, register, band.matrix, band.saturated)

    if isinstance(register, str):
        return Motion.of_bands(_in_each_band(measurement, find, registered))
    if isinstance(register, Motion):
        return register
    shifts = _one_a_frame(register, 2, measurement, "`register`", "rows and columns")
    return Motion.from_shifts(shifts, measurement.size)


def _steadied(measurement: Measurement, flicker: Any, has_blank: bool) -> Measurement:
    if not _applies(flicker, measurement.instrument):
        return measurement
    if not isinstance(flicker, str):
        gains = _one_a_frame(flicker, 1, measurement, "`flicker`", "a positive gain")[:, 0]
        if gains.min() <= 0:
            raise InputError(f"`flicker` holds {gains.min():g}; give a positive gain for each frame.")
        return _divided(measurement, gains)
    if has_blank:
        return measurement  # gains that the blank shares would be corrected twice
    found = _in_each_band(measurement, lambda band: find_gains(band.frames, band.matrix, band.valid), _divided)
    if all(gains is None for gains in found):
        return measurement
    steady = np.ones(len(measurement.frames))
    return _divided(measurement, np.stack([steady if gains is None else gains for gains in found], 1).ravel())


def _divided(measurement: Measurement, gains: np.ndarray) -> Measurement:
    frames = measurement.frames
    steady = frames / gains.reshape(*frames.shape[:-2], 1, 1).astype(np.result_type(frames.dtype, np.float32))
    return replace(measurement, unmoved=measurement.sensor).with_frames(steady).after(gains=gains)


def _in_each_band(
    measurement: Measurement,
    find: Callable[[Measurement], Fault | None],
    correct: Callable[[Measurement, Fault], Measurement],
) -> list[Fault | None]:
    """Bands may have been exposed together or in turn. One that shows no fault may only be too dim to show it.

    So it takes the correction of the brightest, unless that gives it one.
    """
    bands = measurement.bands
    found = list(map(find, bands))
    if (shared := found[measurement.brightest]) is None:
        return found
    return [
        shared if own is None and find(correct(band, shared)) is None else own
        for band, own in zip(bands, found, strict=True)
    ]


def may_align(instrument: Instrument, settings: Settings) -> bool:
    """Whether motion or gains can come of these settings."""
    return _applies(settings["register"], instrument) or _applies(settings["flicker"], instrument)


def _applies(setting: Any, instrument: Instrument) -> bool:
    """Unasked, only frames that were taken one after another are aligned or evened out."""
    if isinstance(setting, str) and setting == "auto":
        return instrument.takes_counts and not instrument.cell
    return setting is not None and setting is not False


def _one_a_frame(values: Any, width: int, measurement: Measurement, name: str, what: str) -> np.ndarray:
    """A row for each band of each frame."""
    count, n_bands = len(measurement.frames), len(measurement.bands)
    try:
        rows = np.asarray_chkfinite(values, float).reshape(count, -1, width)
        return np.broadcast_to(rows, (count, n_bands, width)).reshape(-1, width)
    except (TypeError, ValueError):
        raise InputError(f"{name} does not fit the input; give {what} for each of its {count} frames.") from None
