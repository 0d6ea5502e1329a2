"""The instrument matrix P of the measurement model (2)."""

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.runtime.errors import InputError

# Singular values below this share of the largest are the rounding of a typed matrix, not sensitivity.
_RANK_TOLERANCE = 1e-5


def check_matrix(instrument: ArrayLike) -> np.ndarray:
    """P as a float64 (M, K) array of full column rank. A zero s3 column is dropped, which gives K = 3."""
    try:
        matrix = np.array(instrument)
    except ValueError:
        matrix = np.array(None)
    if matrix.dtype.kind not in "iuf":
        raise InputError("The instrument is not a matrix of real numbers; pass an (M, 4) or (M, 3) array.")
    if matrix.ndim != 2 or matrix.shape[1] not in (3, 4) or len(matrix) == 0:
        raise InputError(
            f"The instrument matrix has shape {matrix.shape}; give one row a frame, with columns s0, s1, s2[, s3]."
        )
    matrix = matrix.astype(np.float64)
    if not np.isfinite(matrix).all():
        raise InputError("The instrument matrix holds NaN or infinity; give finite numbers.")
    if matrix.shape[1] == 4 and np.abs(matrix[:, 3]).max() <= _RANK_TOLERANCE * np.abs(matrix).max():
        matrix = matrix[:, :3]
    strengths, directions = np.linalg.eigh(matrix.T @ matrix)
    blind = directions[:, strengths <= _RANK_TOLERANCE**2 * strengths[-1]]
    if blind.size:
        raise InputError(
            f"The instrument cannot see {_describe(blind)} (its matrix has rank {matrix.shape[1] - blind.shape[1]}); "
            "add frames that measure it, or check the angles and rows."
        )
    return np.ascontiguousarray(matrix)


def _describe(blind: np.ndarray) -> str:
    """Name the subspace that the columns of `blind` span."""
    hidden = np.flatnonzero(np.sum(blind**2, axis=1) > 0.999)
    if len(hidden) == blind.shape[1]:
        return " or ".join(f"s{k}" for k in hidden)
    terms = (
        " ".join(f"{weight:+.2f} s{k}" for k, weight in enumerate(direction) if abs(weight) >= 0.005)
        for direction in blind.T
    )
    return " or ".join(f"the combination {term}" for term in terms)


def spare_directions(matrix: np.ndarray) -> np.ndarray:
    """(M, M - rank) orthonormal combinations of frames in which no Stokes vector shows."""
    return np.linalg.svd(matrix)[0][:, np.linalg.matrix_rank(matrix) :]


def mix(matrix: np.ndarray, image: np.ndarray) -> np.ndarray:
    """The mode product of equation (2): apply a matrix to the first axis of an image."""
    return np.tensordot(matrix, image, 1)
