"""What users read off a Stokes vector or image. Each quantity is NaN where it is undefined."""

from collections.abc import Callable
from functools import wraps
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.core.cone import as_stokes
from stokesbtd.runtime.threads import parallel_map, row_bands

# A polarized part this far below s0 is rounding error, and has no direction.
NEGLIGIBLE = 1e-6
_PIECE = 2**16  # pixels


def by_pieces(quantity: Callable[[ArrayLike], np.ndarray]) -> Callable[[ArrayLike], np.ndarray]:
    """Take a large image in pieces whose temporaries stay in the cache, on all threads."""

    @wraps(quantity)
    def whole(stokes: ArrayLike) -> np.ndarray:
        s = as_stokes(stokes)
        if s.ndim < 3 or s[0].size <= 2 * _PIECE:
            return quantity(s)
        result = np.empty(s.shape[1:], s.dtype)
        pieces = product(np.ndindex(s.shape[1:-2]), row_bands(s.shape[-2], s.shape[-1], _PIECE))
        parallel_map(lambda at: np.copyto(result[*at[0], at[1]], quantity(s[:, *at[0], at[1]])), pieces)
        return result

    return whole


def over_s0(stokes: ArrayLike) -> np.ndarray:
    """(s1, s2[, s3]) / s0, NaN where there is no light."""
    s = as_stokes(stokes)
    return s[1:] / (s[0] if s[0].min(initial=1) > 0 else np.where(s[0] > 0, s[0], np.nan))


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("k...,k...->...", vectors, vectors))


def half_angle(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """atan2(y, x) / 2 in degrees, in [0, 180), for components in units of s0; NaN where both vanish."""
    angle = np.arctan2(y, x) * (90 / np.pi)
    angle += (angle < 0) * angle.dtype.type(180)
    angle *= angle < 180  # a tiny negative angle rounds up to 180
    is_defined = x * x + y * y > NEGLIGIBLE**2
    return angle if is_defined.all() else np.where(is_defined, angle, np.nan)[()]


@by_pieces
def dop(stokes: ArrayLike) -> np.ndarray:
    """Degree of polarization. With three parameters it equals the degree of linear polarization."""
    return _length(over_s0(stokes))


@by_pieces
def dolp(stokes: ArrayLike) -> np.ndarray:
    """Degree of linear polarization."""
    return _length(over_s0(stokes)[:2])


@by_pieces
def aolp(stokes: ArrayLike) -> np.ndarray:
    """Angle of linear polarization in degrees, counter-clockwise from the horizontal as displayed, in [0, 180)."""
    reduced = over_s0(stokes)
    return half_angle(reduced[1], reduced[0])


@by_pieces
def ellipticity(stokes: ArrayLike) -> np.ndarray:
    """Ellipticity angle in degrees, in [-45, 45], with the sign of s3. NaN when s3 was not measured."""
    reduced = over_s0(stokes)
    if len(reduced) == 2:
        return np.full_like(reduced[0], np.nan)[()]
    angle = np.arctan2(reduced[2], _length(reduced[:2])) * (90 / np.pi)
    return np.where(_length(reduced) > NEGLIGIBLE, angle, np.nan)[()]
