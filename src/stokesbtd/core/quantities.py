"""What users read off a Stokes vector or image. Each quantity is NaN where it is undefined."""

from collections.abc import Callable
from functools import wraps
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.core.cone import as_stokes
from stokesbtd.runtime.compiled import kernel
from stokesbtd.runtime.recycling import recycled
from stokesbtd.runtime.threads import parallel_map, row_bands

# A polarized part this far below s0 is rounding error, and has no direction.
NEGLIGIBLE = 1e-6
_PIECE = 2**17  # pixels


def by_pieces(quantity: Callable[[ArrayLike], np.ndarray]) -> Callable[[ArrayLike], np.ndarray]:
    """Take a large image in pieces whose temporaries stay in the cache, on all threads."""

    @wraps(quantity)
    def whole(stokes: ArrayLike) -> np.ndarray:
        s = as_stokes(stokes)
        if s.ndim < 3 or s[0].size <= 2 * _PIECE:
            return quantity(s)
        result = recycled(s.shape[1:], s.dtype)
        pieces = product(np.ndindex(s.shape[1:-2]), row_bands(s.shape[-2], s.shape[-1], _PIECE))
        parallel_map(lambda at: np.copyto(result[*at[0], at[1]], quantity(s[:, *at[0], at[1]])), pieces)
        return result

    return whole


def over_s0(stokes: ArrayLike) -> np.ndarray:
    """(s1, s2[, s3]) / s0, NaN where there is no light."""
    s = as_stokes(stokes)
    return s[1:] / (s[0] if s[0].min(initial=1) > 0 else np.where(s[0] > 0, s[0], np.nan))


def half_angle(s0: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """atan2(y, x) / 2 in degrees, in [0, 180); NaN where both vanish beside s0."""
    angle = np.arctan2(np.ravel(y), np.ravel(x))
    _halve(_flat(s0), _flat(y), _flat(x), angle)
    return angle.reshape(np.shape(s0))[()]


@by_pieces
def dop(stokes: ArrayLike) -> np.ndarray:
    """Degree of polarization. With three parameters it equals the degree of linear polarization."""
    s = as_stokes(stokes)
    degree = np.empty(s[0].size, s.dtype)
    _degree(_flat(s[0]), _flat(s[1]), _flat(s[2]), _flat(s[-1]), len(s) == 4, degree)
    return degree.reshape(s.shape[1:])[()]


def dolp(stokes: ArrayLike) -> np.ndarray:
    """Degree of linear polarization."""
    return dop(as_stokes(stokes)[:3])


@by_pieces
def aolp(stokes: ArrayLike) -> np.ndarray:
    """Angle of linear polarization in degrees, counter-clockwise from the horizontal as displayed, in [0, 180)."""
    s = as_stokes(stokes)
    return half_angle(s[0], s[2], s[1])


@by_pieces
def ellipticity(stokes: ArrayLike) -> np.ndarray:
    """Ellipticity angle in degrees, in [-45, 45], with the sign of s3. NaN when s3 was not measured."""
    s = as_stokes(stokes)
    if len(s) == 3:
        return np.full_like(s[0], np.nan)[()]
    angle = np.arctan2(over_s0(s)[2], dolp(s)) * (90 / np.pi)
    return np.where(dop(s) > NEGLIGIBLE, angle, np.nan)[()]


@by_pieces
def least_intensity(stokes: ArrayLike) -> np.ndarray:
    """The least light that passes an ideal polarizer as it turns: the scene without its polarized glare."""
    return _through_polarizer(as_stokes(stokes), -1)


@by_pieces
def greatest_intensity(stokes: ArrayLike) -> np.ndarray:
    """The most light that passes an ideal polarizer, which then stands at the AoLP."""
    return _through_polarizer(as_stokes(stokes), 1)


def _through_polarizer(stokes: np.ndarray, sign: int) -> np.ndarray:
    return np.maximum(stokes[0] * (1 + sign * np.fmax(dolp(stokes), 0)) / 2, 0)


def _flat(plane: np.ndarray) -> np.ndarray:
    """Always read-only, so that one compiled kernel serves."""
    flat = np.ravel(plane).view()
    flat.flags.writeable = False
    return flat


@kernel
def _degree(s0: np.ndarray, s1: np.ndarray, s2: np.ndarray, s3: np.ndarray, has_s3: bool, degree: np.ndarray) -> None:
    for n in range(len(degree)):
        x, y, z = s1[n] / s0[n], s2[n] / s0[n], s3[n] / s0[n]
        squares = x * x + y * y
        degree[n] = np.sqrt(squares + z * z if has_s3 else squares) if s0[n] > 0 else degree.dtype.type(np.nan)


@kernel
def _halve(s0: np.ndarray, y: np.ndarray, x: np.ndarray, angle: np.ndarray) -> None:
    for n in range(len(angle)):
        angle[n] = angle[n] * (90 / np.pi) + 180.0 * (angle[n] < 0)
        is_defined = (np.float64(x[n]) ** 2 + np.float64(y[n]) ** 2 > (NEGLIGIBLE * s0[n]) ** 2) & (s0[n] > 0)
        angle[n] = abs(angle[n]) * (angle[n] < 180) if is_defined else np.nan  # a tiny negative angle rounds up to 180
