"""From a camera's counts to linear light: the gamma and the dark level."""

from dataclasses import replace

import numpy as np

from stokesbtd.core.measurement import Measurement
from stokesbtd.core.settings import Gamma
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import parallel_map

_BAND_SAMPLES = 2**17


def linearized(measurement: Measurement, gamma: Gamma, dark: np.ndarray) -> Measurement:
    """Saturated samples are converted like the others, so each stays its own lower bound."""
    if gamma == 1 and not dark.any():
        return measurement
    counts = measurement.frames
    brightest = min(float(counts.max()), measurement.saturation_level or np.inf)
    if dark.any() and dark.min() >= brightest and measurement.peak:
        raise InputError(
            f"The dark level of {dark.min():g} is not below the brightest usable sample, {brightest:g}; "
            "give it in the units of the frames."
        )
    light = _undo_gamma(counts, counts.dtype, gamma)
    light -= _undo_gamma(dark, counts.dtype, gamma)
    return replace(measurement.with_frames(light), gamma=gamma)


def _undo_gamma(values: np.ndarray, stored: np.dtype, gamma: Gamma) -> np.ndarray:
    """A new array. The full scale of 8- and 16-bit counts, and 1 otherwise, keeps its value."""
    linear = np.array(values, np.result_type(stored, np.float32), order="C")
    full_scale = np.iinfo(stored).max if stored.kind in "iu" and stored.itemsize <= 2 else 1

    def undo(band: np.ndarray) -> None:
        share = np.abs(band / full_scale)
        with np.errstate(over="ignore"):  # the door refuses what overflows
            if gamma == "srgb":
                share = np.where(share <= 0.04045, share / 12.92, ((share + 0.055) / 1.055) ** 2.4)
            else:
                share **= gamma
            np.copysign(full_scale * share, band, out=band)

    if gamma != 1:
        parallel_map(undo, np.array_split(linear.reshape(-1), 1 + linear.size // _BAND_SAMPLES))
    return linear
