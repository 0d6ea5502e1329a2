"""The cone (S) of physical Stokes vectors: s0 >= |(s1, s2, s3)|. The Stokes axis comes first."""

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.runtime.compiled import kernel
from stokesbtd.runtime.errors import InputError


def as_stokes(stokes: ArrayLike) -> np.ndarray:
    """A float32 or float64 array of shape (3, ...) or (4, ...)."""
    array = np.asarray(stokes)
    if array.dtype.kind not in "iuf" or array.ndim == 0 or len(array) not in (3, 4):
        raise InputError(
            f"Got an array of {array.dtype} with shape {array.shape}; "
            "pass real Stokes parameters with 3 or 4 entries along the first axis."
        )
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


def coherence_matrix(stokes: ArrayLike) -> np.ndarray:
    """J(s) of equation (1), with shape (2, 2, ...). It is positive semi-definite exactly when s is physical."""
    s = as_stokes(stokes)
    cross = s[2] + 1j * (s[3] if len(s) == 4 else 0)
    return np.array([[s[0] + s[1], cross], [np.conj(cross), s[0] - s[1]]]) / 2


def is_physical(stokes: ArrayLike, tolerance: float = 1e-6) -> np.ndarray:
    """True for each Stokes vector that lies in the cone, up to a relative tolerance."""
    s = as_stokes(stokes)
    return np.sqrt(np.einsum("k...,k...->...", s[1:], s[1:], dtype=np.float64)) <= s[0] * np.float64(1 + tolerance)


def project_to_cone(stokes: ArrayLike) -> np.ndarray:
    """The nearest physical Stokes vectors: equations (9)-(10) in closed form."""
    projected = np.array(as_stokes(stokes), order="C")
    project_in_place(projected.reshape(len(projected), -1))
    return projected


@kernel
def project_in_place(stokes: np.ndarray) -> None:
    """Project the columns of a (K, N) array. NaN stays NaN."""
    for n in range(stokes.shape[1]):
        squares = 0.0
        for k in range(1, stokes.shape[0]):
            squares += np.float64(stokes[k, n]) ** 2
        length = np.sqrt(squares)
        if length > stokes[0, n]:
            s0 = max((stokes[0, n] + length) / 2, 0.0)
            shrink = s0 / length if s0 > 0 else 0.0
            stokes[0, n] = s0
            for k in range(1, stokes.shape[0]):
                stokes[k, n] *= shrink


def random_pure_states(count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """(count, size) fully polarized states with s0 = 1.

    They are uniform on the Poincare sphere, as are the paper's b b^H for a complex Gaussian b.
    """
    directions = rng.standard_normal((count, size - 1))
    return np.c_[np.ones(count), directions / np.linalg.norm(directions, axis=1, keepdims=True)]


def as_states(points: np.ndarray) -> np.ndarray:
    """Points in or near the Poincare ball as physical states with s0 = 1."""
    return np.c_[np.ones(len(points)), points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1)]
