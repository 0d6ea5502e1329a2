"""What users read off a Stokes vector or image. Each quantity is NaN where it is undefined."""

from collections.abc import Callable
from functools import wraps
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.core.cone import as_stokes
from stokesbtd.runtime.compiled import for_kernels, kernel
from stokesbtd.runtime.memory import recycled
from stokesbtd.runtime.threads import parallel_map, row_bands

# A polarized part this far below s0 is rounding error, and has no direction.
NEGLIGIBLE = 1e-6
_PIECE = 2**17  # pixels


def in_pieces(fill: Callable[[np.ndarray, np.ndarray], object], stokes: ArrayLike) -> np.ndarray:
    """Call `fill` with pieces of a Stokes image and of the result, on all threads. Temporaries stay in the cache."""
    s = as_stokes(stokes)
    result = recycled(s.shape[1:], s.dtype)
    if s.ndim < 3 or result.size <= _PIECE:
        fill(s, result)
        return result[()]
    pieces = product(np.ndindex(s.shape[1:-2]), row_bands(s.shape[-2], s.shape[-1], _PIECE))
    parallel_map(lambda at: fill(s[:, *at[0], at[1]], result[*at[0], at[1]]), pieces)
    return result


def by_pieces(quantity: Callable[[ArrayLike], np.ndarray]) -> Callable[[ArrayLike], np.ndarray]:
    return wraps(quantity)(lambda stokes: in_pieces(lambda part, out: np.copyto(out, quantity(part)), stokes))


def over_s0(stokes: ArrayLike) -> np.ndarray:
    """(s1, s2[, s3]) / s0, NaN where there is no light."""
    s = as_stokes(stokes)
    return s[1:] / (s[0] if s[0].min(initial=1) > 0 else np.where(s[0] > 0, s[0], np.nan))


def half_angle(s0: np.ndarray, y: np.ndarray, x: np.ndarray, angle: np.ndarray) -> None:
    """Fill `angle` with atan2(y, x) / 2 in degrees, in [0, 180); NaN where both vanish beside s0."""
    np.arctan2(y, x, out=angle)
    _halve(_flat(s0), _flat(y), _flat(x), angle.reshape(-1))


def dop(stokes: ArrayLike) -> np.ndarray:
    """Degree of polarization. With three parameters it equals the degree of linear polarization."""

    def fill(s: np.ndarray, degree: np.ndarray) -> None:
        _degree(_flat(s[0]), _flat(s[1]), _flat(s[2]), _flat(s[-1]), len(s) == 4, degree.reshape(-1))

    return in_pieces(fill, stokes)


def dolp(stokes: ArrayLike) -> np.ndarray:
    """Degree of linear polarization."""
    return dop(as_stokes(stokes)[:3])


def aolp(stokes: ArrayLike) -> np.ndarray:
    """Angle of linear polarization in degrees, counter-clockwise from the horizontal as displayed, in [0, 180)."""
    return in_pieces(lambda s, angle: half_angle(s[0], s[2], s[1], angle), stokes)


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
    return for_kernels(np.ravel(plane))


@kernel
def _degree(s0: np.ndarray, s1: np.ndarray, s2: np.ndarray, s3: np.ndarray, has_s3: bool, degree: np.ndarray) -> None:
    for n in range(len(degree)):
        x, y, z = s1[n] / s0[n], s2[n] / s0[n], s3[n] / s0[n]
        squares = x * x + y * y
        degree[n] = np.sqrt(squares + z * z if has_s3 else squares) if s0[n] > 0 else degree.dtype.type(np.nan)


@kernel
def _halve(s0: np.ndarray, y: np.ndarray, x: np.ndarray, angle: np.ndarray) -> None:
    to_degrees, turn, negligible = angle.dtype.type(90 / np.pi), angle.dtype.type(180), angle.dtype.type(NEGLIGIBLE)
    for n in range(len(angle)):
        degrees = angle[n] * to_degrees + turn if angle[n] < 0 else abs(angle[n] * to_degrees)
        is_defined = (abs(x[n]) + abs(y[n]) > negligible * s0[n]) & (s0[n] > 0)
        degrees = degrees if degrees < turn else degrees - turn  # a tiny negative angle rounds up to 180
        angle[n] = degrees if is_defined else angle.dtype.type(np.nan)
