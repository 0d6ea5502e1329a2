"""Standard errors of what is read off a Stokes image, to first order.

Each function takes `point`, the (K - 1, ...) image of (s1, s2[, s3]) / s0, and `parts`, the (n, K - 1, ...)
independent parts of its error.
"""

import numpy as np

from stokesbtd.core.quantities import NEGLIGIBLE, over_s0

ANY_ANGLE = 180 / 12**0.5  # degrees: the standard deviation of an angle that could be anything


def relative_errors(stokes: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`point` and `parts`, from a Stokes image and the (n, K, ...) parts of its own error."""
    point = over_s0(stokes)
    return point, (parts[:, 1:] - point * parts[:, :1]) / np.where(stokes[0] > 0, stokes[0], np.nan)


def dop_error(point: np.ndarray, parts: np.ndarray) -> np.ndarray:
    return _along(_direction(point)[0], parts)


def dolp_error(point: np.ndarray, parts: np.ndarray) -> np.ndarray:
    return dop_error(point[:2], parts[:, :2])


def angle_error(point: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Of AoLP and of the slow axis, in degrees."""
    (cos, sin), degree = _direction(point[:2])
    return np.minimum(_along(np.array([-sin, cos]), parts[:, :2]) / degree * (90 / np.pi), ANY_ANGLE)


def retardance_error(point: np.ndarray, parts: np.ndarray, wavelength: float | None) -> np.ndarray:
    across, linear = _direction(point[:2])
    if len(point) == 2:  # the arcsine's slope, over one error, so that it stays finite at a quarter wave
        error = _along(across, parts)
        lower = np.clip(linear - error / 2, 0, np.maximum(1 - error, 0))
        error = np.arcsin(np.minimum(lower + error, 1)) - np.arcsin(lower)
    else:
        error = _along(np.concatenate([across * point[2], -linear[None]]) / _direction(point)[1] ** 2, parts)
    return np.asarray(np.minimum(error, np.radians(ANY_ANGLE)) * ((wavelength or 360) / (2 * np.pi)))


def _direction(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A unit vector and a length. Unpolarized light gets the direction of s1."""
    nudged = point.copy()
    nudged[0] += np.copysign(NEGLIGIBLE**1.5, point[0])
    length = np.sqrt(np.einsum("k...,k...->...", nudged, nudged))
    return nudged / length, length


def _along(slope: np.ndarray, parts: np.ndarray) -> np.ndarray:
    changes = np.einsum("k...,nk...->n...", slope, parts)
    return np.sqrt(np.einsum("n...,n...->...", changes, changes))
