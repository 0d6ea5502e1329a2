"""The cone (S) of physical Stokes vectors: s0 >= |(s1, s2, s3)|. The Stokes axis comes first."""

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.runtime.compiled import kernel
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import parallel_map, row_bands

_RUN = 256  # pixels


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
    columns, inside = s.reshape(len(s), -1), np.empty(s[0].size, bool)

    def judge(part: slice) -> None:
        polarized = columns[1:, part].astype(np.float64)
        lengths = np.sqrt(np.einsum("kn,kn->n", polarized, polarized))
        inside[part] = lengths <= columns[0, part] * np.float64(1 + tolerance)

    parallel_map(judge, row_bands(len(inside), 1, 2**15))
    return inside.reshape(s.shape[1:])[()]


def project_to_cone(stokes: ArrayLike) -> np.ndarray:
    """The nearest physical Stokes vectors: equations (9)-(10) in closed form."""
    projected = np.array(as_stokes(stokes), order="C")
    project_in_place(projected)
    return projected


def project_in_place(stokes: np.ndarray, weight: float = 1.0) -> None:
    """Project a C-ordered array, in a metric in which s1 to s3 have this `weight` beside s0. NaN stays NaN."""
    columns = stokes.reshape(len(stokes), -1)
    parallel_map(lambda part: _project(columns, part.start, part.stop, weight), row_bands(columns.shape[1], 1, 2**18))


@kernel
def _project(stokes: np.ndarray, start: int, stop: int, weight: float) -> None:
    """Without branches in its loops, so that they vectorize. Most runs of pixels need only the first."""
    s0, s1, s2, s3 = stokes[0], stokes[1], stokes[2], stokes[-1]
    margin, third = stokes.dtype.type(1.00001), stokes.dtype.type(len(stokes) == 4)
    lights, shrinks = np.empty(_RUN), np.empty(_RUN)
    for first in range(np.uint64(start), np.uint64(stop), np.uint64(_RUN)):
        count, doubtful = np.uint64(min(_RUN, stop - int(np.int64(first)))), False
        for n in range(first, first + count):
            squares = s1[n] * s1[n] + s2[n] * s2[n] + third * s3[n] * s3[n]
            doubtful |= not squares * margin < s0[n] * abs(s0[n])  # also on overflow
        if not doubtful:
            continue
        for i in range(count):
            n = first + i
            squares = np.float64(s1[n]) ** 2 + np.float64(s2[n]) ** 2 + third * np.float64(s3[n]) ** 2
            length, is_outside = np.sqrt(squares), squares > np.float64(s0[n]) * abs(s0[n])
            light = max((s0[n] + weight * length) / (1 + weight), 0.0)
            lights[i] = light if is_outside else s0[n]
            shrinks[i] = (light / length if light > 0 else 0.0) if is_outside else 1.0
        for i in range(count):
            s0[first + i] = lights[i]
        for k in range(1, len(stokes)):
            for i in range(count):
                stokes[k, first + i] *= shrinks[i]


def random_pure_states(count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """(count, size) fully polarized states with s0 = 1.

    They are uniform on the Poincare sphere, as are the paper's b b^H for a complex Gaussian b.
    """
    directions = rng.standard_normal((count, size - 1))
    return np.c_[np.ones(count), directions / np.linalg.norm(directions, axis=1, keepdims=True)]


def as_states(points: np.ndarray) -> np.ndarray:
    """Points in or near the Poincare ball as physical states with s0 = 1."""
    return np.c_[np.ones(len(points)), points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1)]
