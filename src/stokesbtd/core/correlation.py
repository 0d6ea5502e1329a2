"""The correlation of noise between pixels: as a list of lags, as a table, and over one patch."""

from collections.abc import Iterable
from numbers import Integral, Real

import numpy as np

from stokesbtd.runtime.errors import InputError

REACH = 5  # the longest lag, in pixels
_NEGLIGIBLE = 0.01  # a coefficient below this changes nothing that the filter does

# (rows down, columns to the right, coefficient). Each stands for its opposite too.
Lags = tuple[tuple[int, int, float], ...]


def check_lags(lags: Iterable) -> Lags:
    """The lags as sorted tuples that point down or to the right, so that equal means equal."""
    found: dict[tuple[int, int], float] = {}
    try:
        for down, across, value in lags:
            whole = isinstance(down, Integral) and isinstance(across, Integral)
            if not whole or not isinstance(value, Real) or not abs(float(value)) <= 1:
                raise ValueError
            lag = max((int(down), int(across)), (-int(down), -int(across)))
            if lag in found or not 0 < max(map(abs, lag)) <= REACH:
                raise ValueError
            found[lag] = float(value)
    except (TypeError, ValueError):
        raise InputError(
            f"The noise has correlation {lags!r}; give (rows, columns, coefficient) once for each "
            f"lag of 1 to {REACH} pixels, with coefficients from -1 to 1."
        ) from None
    return tuple((*lag, value) for lag, value in sorted(found.items()) if value)


def as_table(lags: Lags) -> np.ndarray:
    """The coefficient at every lag up to REACH, with lag (0, 0) in the middle."""
    table = np.zeros((2 * REACH + 1, 2 * REACH + 1))
    table[REACH, REACH] = 1
    for down, across, value in lags:
        table[REACH + down, REACH + across] = table[REACH - down, REACH - across] = value
    return table


def as_lags(covariance: np.ndarray) -> Lags:
    """The correlation in a table of odd size that has the variance in its middle."""
    middle = np.array(covariance.shape) // 2
    table = np.clip(covariance / covariance[*middle], -1, 1).round(3)
    lags = []
    for place in np.argwhere(np.abs(table) >= _NEGLIGIBLE):
        down, across = (place - middle).tolist()
        if (down, across) > (0, 0) and max(down, abs(across)) <= REACH:
            lags.append((down, across, float(table[*place])))
    return tuple(lags)


def convolve(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The full convolution of two small tables."""
    shape = tuple(np.add(first.shape, second.shape) - 1)
    spectrum = np.fft.rfft2(first, shape) * np.fft.rfft2(second, shape)
    return np.fft.irfft2(spectrum, shape)


def patch_covariance(lags: Lags, side: int) -> np.ndarray:
    """Between the pixels of a square patch, row by row."""
    rows, columns = np.indices((side, side)).reshape(2, -1)
    return as_table(lags)[REACH + rows[:, None] - rows, REACH + columns[:, None] - columns]
