"""Where there is no light beyond the noise.

A pixel is dark if it is faint against its own error, and the faint pixels around it show no light together either.
"""

import numpy as np

from stokesbtd.core.correlation import as_table
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise
from stokesbtd.core.pooling import box_sums, cell_sums, enlarged
from stokesbtd.recovery.groups import least_variance
from stokesbtd.recovery.local_axes import Channels

_SIGNIFICANT = 3.5  # standard errors of a mean over the pixels around
_FAINT = 2.3  # standard errors of a pixel
_CLIPPED_MEAN = 0.78  # of noise that is cut off at 0, in its deviations: 0.68, and room for the estimate's error
_DRIFT = 0.05  # deviations of the noise: a dark level is seldom known better
_CELL, _CELLS = 4, 9  # the pixels around are a square of 9 x 9 cells
_AREA = 64  # among fewer faint pixels than this, dim light would go unseen, so only the faintest count as dark


def find_darkness(
    light: np.ndarray, variance: np.ndarray, measured: np.ndarray, channels: Channels, sensor: Measurement
) -> np.ndarray | None:
    """(H, W) flags, or None if all is lit. The images are of the first channel, with its variance in local axes."""
    noise, gathered = channels.noise, float(channels.basis[:, 0].sum())
    least = least_variance(noise.gain)
    lowest = max(float(light.min()), 0)
    if lowest > (gathered + 3 * _FAINT) * np.sqrt(noise.variance(np.array(lowest / gathered)) + least):
        return None
    deviation = np.sqrt(noise.variance(light / gathered) + least)
    clipped = _is_clipped(sensor, noise.scaled(channels.unit))
    limit = (clipped * _CLIPPED_MEAN * gathered + _FAINT * np.sqrt(variance)) * deviation
    faint = light < limit
    if not faint.any():
        return None
    evidence = _signs(sensor) if clipped else measured / deviation
    counts, sums = box_sums(cell_sums(np.array([faint, faint * evidence], np.float32), _CELL), _CELLS)
    pooled_variance = counts * max(as_table(noise.correlation).sum(), 1)
    is_lit = sums > _DRIFT * counts + _SIGNIFICANT * np.sqrt(pooled_variance)
    share = np.where(is_lit, -np.inf, np.sqrt(np.minimum(counts / _AREA, 1)))
    return np.asarray(light < enlarged(share.astype(np.float32), _CELL, light.shape) * limit)


def _is_clipped(sensor: Measurement, noise: Noise) -> bool:
    """Whether noise below 0 was cut off. A photon counter has none: its zeros are real, and so is each count."""
    frames = sensor.frames
    if frames.min() != 0:
        return False
    smallest = frames.min(where=frames > 0, initial=frames.max())
    return not (noise.floor < noise.gain**2 / 4 and noise.gain / 1.5 < smallest < 1.5 * noise.gain)


def _signs(sensor: Measurement) -> np.ndarray:
    """Without light, at most half of the samples are above 0. This is their excess, in its standard errors."""
    present = len(sensor.frames) if sensor.present is None else sensor.present.sum(axis=0, dtype=np.float32)
    positive = (sensor.frames > 0).sum(axis=0, dtype=np.float32)
    return np.asarray((2 * positive - present) / np.float32(np.sqrt(len(sensor.frames))))
