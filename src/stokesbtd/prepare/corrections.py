"""From a camera's counts to linear, aligned frames under a steady lamp. Each step gives the next `Measurement`."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from stokesbtd.core.instrument import Instrument
from stokesbtd.core.measurement import Measurement, split_cells
from stokesbtd.core.motion import Motion
from stokesbtd.core.settings import Gamma, Settings
from stokesbtd.prepare.motion.registration import Model, find_motion
from stokesbtd.prepare.motion.resampling import resample
from stokesbtd.prepare.noise.estimate import noise_of
from stokesbtd.prepare.response.flicker import find_gains
from stokesbtd.prepare.response.gamma import find_gamma, full_scale, linearize
from stokesbtd.runtime.errors import InputError

_CENTRE = 1024  # pixels a side that are aligned for a second look at the gamma


def corrected(raw: Measurement, dark: np.ndarray, declared: Gamma | None, settings: Settings) -> Measurement:
    """The dark level and the mask belong to the sensor, so they come before the frames are moved."""
    stated = settings["gamma"]
    gamma = declared if stated in ("auto", None) else stated
    is_open = gamma is None and stated == "auto" and raw.instrument.takes_counts and raw.frames.dtype.kind != "f"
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
    sensor = replace(measurement, noise=noise_of(measurement))
    frames, valid, saturated = resample(sensor.frames, sensor.valid, sensor.saturated, motion)
    moved = replace(sensor, valid=None, saturated=None).with_frames(frames)  # what is missing is 0 already
    return replace(moved, valid=valid, saturated=saturated, unmoved=sensor).after(motion=motion)


def _found_gamma(raw: Measurement, dark: np.ndarray) -> Gamma:
    cells = raw.cells
    if raw.instrument.cell and dark.ndim:
        dark = split_cells(dark.reshape(raw.frames.shape))
    return find_gamma(cells.frames, cells.matrix, cells.valid, dark)


def _found_gamma_once_aligned(raw: Measurement, motion: Motion) -> Gamma:
    top, left = (max(side - _CENTRE, 0) // 2 for side in raw.size)
    centre = raw.sampled(lambda image: image[..., top : top + _CENTRE, left : left + _CENTRE])
    frames, valid, _ = resample(centre.frames, centre.valid, centre.saturated, motion.window(top, left, centre.size))
    limits = np.iinfo(raw.frames.dtype)
    return find_gamma(np.rint(frames).clip(limits.min, limits.max).astype(raw.frames.dtype), raw.matrix, valid)


def _motion(measurement: Measurement, register: Any) -> Motion | None:
    if not _applies(register, measurement.instrument):
        return None
    if measurement.instrument.cell:
        raise InputError("A mosaic is taken in one exposure, so it has no frames to align; leave out `register`.")
    if isinstance(register, str):
        frames, valid, saturated = measurement.frames, measurement.valid, measurement.saturated
        return find_motion(frames, valid, cast(Model, register), measurement.matrix, saturated)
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
    elif has_blank:
        return measurement  # gains that the blank shares would be corrected twice
    elif (found := find_gains(measurement.frames, measurement.matrix, measurement.valid)) is None:
        return measurement
    else:
        gains = found
    precision = np.result_type(measurement.frames.dtype, np.float32)
    steady = measurement.frames / gains[:, None, None].astype(precision)
    return replace(measurement, unmoved=measurement.sensor).with_frames(steady).after(gains=gains)


def may_align(instrument: Instrument, settings: Settings) -> bool:
    """Whether motion or gains can come of these settings."""
    return _applies(settings["register"], instrument) or _applies(settings["flicker"], instrument)


def _applies(setting: Any, instrument: Instrument) -> bool:
    """Unasked, only frames that were taken one after another are aligned or evened out."""
    if isinstance(setting, str) and setting == "auto":
        return instrument.takes_counts and not instrument.cell
    return setting is not None and setting is not False


def _one_a_frame(values: Any, width: int, measurement: Measurement, name: str, what: str) -> np.ndarray:
    count = len(measurement.frames)
    try:
        return np.asarray_chkfinite(values, float).reshape(count, width)
    except (TypeError, ValueError):
        raise InputError(f"{name} does not fit the input; give {what} for each of its {count} frames.") from None
