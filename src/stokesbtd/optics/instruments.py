"""Instrument matrices: one row a frame, with columns s0, s1, s2[, s3]. Angles are in degrees."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stokesbtd import limits
from stokesbtd.errors import InputError
from stokesbtd.optics.matrix import check_instrument

__all__ = ["Mosaic", "linear", "mosaic", "polscope", "qlipp", "retarder", "six_state", "stokes"]

_MOSAIC_ANGLES = (0, 45, 90, 135)

# The azimuths of the elliptical states that follow the extinction frame.
_AZIMUTHS = {
    "qlipp": {4: (0, 60, 120), 5: (0, 45, 90, 135)},
    "polscope": {4: (90, 135, 45), 5: (90, 135, 45, 0)},
}


def six_state() -> np.ndarray:
    """Ideal analysers in the order H, V, +45, -45, s3 > 0, s3 < 0."""
    return np.c_[np.ones(6), np.kron(np.eye(3), [[1], [-1]])] / 2 + 0.0


def linear(angles: ArrayLike = _MOSAIC_ANGLES) -> np.ndarray:
    """A linear polarizer at each angle. It cannot see s3, so there are three columns."""
    cos, sin = _doubled(angles)
    return check_instrument(np.c_[np.ones_like(cos), cos, sin] / 2)


def retarder(angles: ArrayLike, retardance: float = 90) -> np.ndarray:
    """A retarder with its fast axis at each angle, before a horizontal polarizer. 90 degrees is a quarter wave."""
    if not isinstance(retardance, Real) or not 2 * np.pi < abs(float(retardance)) < np.inf:
        raise InputError(f"The retardance is {retardance}; give it in degrees, not radians or waves (90 is a quarter).")
    cos, sin = _doubled(angles)
    delay = np.radians(retardance)
    columns = np.ones_like(cos), cos**2 + sin**2 * np.cos(delay), sin * cos * (1 - np.cos(delay)), -sin * np.sin(delay)
    return check_instrument(np.stack(columns, axis=1) / 2 + 0.0)


def qlipp(swing: float, n_frames: int = 4) -> np.ndarray:
    """A liquid-crystal microscope run by waveorder or recOrder, with its swing in waves.

    The frames are extinction, then ellipses at 0, 60, 120 degrees (4 frames) or 0, 45, 90, 135 (5 frames).
    """
    return _liquid_crystal("qlipp", swing, n_frames)


def polscope(swing: float, n_frames: int = 5) -> np.ndarray:
    """A liquid-crystal microscope run by OpenPolScope or reconstruct-order, with its swing in waves.

    The frames are extinction, then ellipses at 90, 135, 45 degrees and, with 5 frames, 0.
    """
    return _liquid_crystal("polscope", swing, n_frames)


def stokes(size: int = 4) -> np.ndarray:
    """The identity, for an image whose planes are already s0, s1, s2[, s3]."""
    if size not in (3, 4):
        raise InputError(f"A Stokes image has 3 or 4 planes, not {size}; name the instrument that took these frames.")
    return np.eye(int(size))


@dataclass(frozen=True)
class Mosaic:
    """A polarization camera. As an array it is the matrix of its demosaiced frames, at 0, 45, 90 and 135 degrees."""

    cell: tuple[int, ...]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(linear(_MOSAIC_ANGLES), dtype)

    def __str__(self) -> str:
        return ",".join(map(str, self.cell))


def mosaic(cell: ArrayLike = (90, 45, 135, 0)) -> Mosaic:
    """A camera whose top-left 2 x 2 pixels have these angles, row by row. The default is the Sony IMX250MZR."""
    angles = _numbers(cell).ravel() % 180
    if sorted(angles) != list(_MOSAIC_ANGLES):
        raise InputError(
            f"The cell is {_listed(angles)}; give 0, 45, 90 and 135 once each, "
            "in the order of the top-left 2 x 2 pixels, row by row."
        )
    return Mosaic(tuple(int(angle) for angle in angles))


def is_liquid_crystal(matrix: np.ndarray) -> bool:
    """Whether the rows are an extinction frame for s3 > 0 and ellipses around it, as built here or as calibrated."""
    if matrix.shape not in ((4, 4), (5, 4)) or not np.all(matrix[:, 0] > 0):
        return False
    extinction, *ellipses = np.sort(matrix[:, 3] / matrix[:, 0])
    # Past a small swing only the order, with extinction first, tells these from other polarimeters.
    return bool(
        extinction < -0.99 and np.ptp(ellipses) < 0.1 and (max(ellipses) < -0.01 or matrix[0, 3] < -0.99 * matrix[0, 0])
    )


def reorient(matrix: np.ndarray, flip: bool, offset: float, circular_light: bool) -> np.ndarray:
    """The matrix under which every angle a is reported as offset + a, or as offset - a with `flip`.

    A flip is a mirror, which also changes the sign of s3. Under `circular_light` the angle that counts is the slow
    axis, and s3 keeps its sign, as the retardance is read from it.
    """
    mirror = (1, 1, 1, 1) if not flip else (1, -1, 1, 1) if circular_light else (1, 1, -1, -1)
    cos, sin = np.cos(np.radians(2 * offset)), np.sin(np.radians(2 * offset))
    change = np.array([[1, 0, 0, 0], [0, cos, -sin, 0], [0, sin, cos, 0], [0, 0, 0, 1]]) * mirror
    size = matrix.shape[1]
    return matrix @ change[:size, :size].T


def _liquid_crystal(family: str, swing: float, n_frames: int) -> np.ndarray:
    if n_frames not in (4, 5):
        raise InputError(
            f"A {family} measurement has 4 or 5 frames, not {n_frames}; pick its state channels with --channels."
        )
    if not isinstance(swing, Real) or not 0 < float(swing) < 0.5:
        raise InputError(f"The swing is {swing}; give it in waves, between 0 and 0.5 (usually 0.03 to 0.1).")
    cos, sin = _doubled(_AZIMUTHS[family][n_frames])
    chi, ones = 2 * np.pi * swing, np.ones_like(cos)
    ellipses = np.c_[ones, np.sin(chi) * cos, np.sin(chi) * sin, -np.cos(chi) * ones]
    return check_instrument(np.vstack([(1, 0, 0, -1), ellipses]))


def _numbers(angles: ArrayLike) -> np.ndarray:
    try:
        values = np.array(angles, float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if not np.isfinite(values).all():
        raise InputError(f"The angles are {angles!r}; give a list of numbers, in degrees.")
    return values


def _doubled(angles: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """cos 2a and sin 2a, exactly 0 where they should be."""
    degrees = _numbers(angles)
    if degrees.ndim != 1 or not 3 <= len(degrees) <= limits.MAX_FRAMES:
        raise InputError(f"Got {degrees.size} angles; give a flat list of 3 to {limits.MAX_FRAMES}, one a frame.")
    if np.abs(degrees).max() <= 2 * np.pi + 0.01:
        raise InputError(f"The angles {_listed(degrees)} look like radians; give them in degrees.")
    turn = np.exp(2j * np.radians(degrees % 180)).round(15) + 0.0
    return turn.real, turn.imag


def _listed(angles: np.ndarray) -> str:
    return ", ".join(f"{angle:g}" for angle in angles)
