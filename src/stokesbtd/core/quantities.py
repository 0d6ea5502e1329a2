"""What users read off a Stokes vector or image. Each quantity is NaN where it is undefined."""

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.core.cone import as_stokes

# A polarized part this far below s0 is rounding error, and has no direction.
NEGLIGIBLE = 1e-6


def over_s0(stokes: ArrayLike) -> np.ndarray:
    """(s1, s2[, s3]) / s0, NaN where there is no light."""
    s = as_stokes(stokes)
    return s[1:] / np.where(s[0] > 0, s[0], np.nan)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("k...,k...->...", vectors, vectors))


def half_angle(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """atan2(y, x) / 2 in degrees, in [0, 180), for components in units of s0; NaN where both vanish."""
    angle = np.arctan2(y, x) * (90 / np.pi)
    angle = np.where(angle < 0, angle + 180, angle)
    angle = np.where(angle >= 180, 0, angle)  # a tiny negative angle rounds up to 180
    return np.where(x * x + y * y > NEGLIGIBLE**2, angle, np.nan)[()]


def dop(stokes: ArrayLike) -> np.ndarray:
    """Degree of polarization. With three parameters it equals the degree of linear polarization."""
    return _length(over_s0(stokes))


def dolp(stokes: ArrayLike) -> np.ndarray:
    """Degree of linear polarization."""
    return _length(over_s0(stokes)[:2])


def aolp(stokes: ArrayLike) -> np.ndarray:
    """Angle of linear polarization in degrees, counter-clockwise from the horizontal as displayed, in [0, 180)."""
    reduced = over_s0(stokes)
    return half_angle(reduced[1], reduced[0])


def ellipticity(stokes: ArrayLike) -> np.ndarray:
    """Ellipticity angle in degrees, in [-45, 45], with the sign of s3. NaN when s3 was not measured."""
    reduced = over_s0(stokes)
    if len(reduced) == 2:
        return np.full_like(reduced[0], np.nan)[()]
    angle = np.arctan2(reduced[2], _length(reduced[:2])) * (90 / np.pi)
    return np.where(_length(reduced) > NEGLIGIBLE, angle, np.nan)[()]
