"""What the model is fitted to: the measurement, reduced to K planes in which the cost is a plain sum of squares.

Pixel by pixel, |y - P x|^2 = |u - C x|^2 + a constant, where C'C = P'P and u = C pinv(P) y. With model error of
`softening` times the noise's variance, P'P gives way to (I + softening P'P)^-1 P'P, the inverse of noise covariance
plus model error, which stops an ill-conditioned instrument from hiding model error.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stokesbtd.core.measurement import Measurement
from stokesbtd.recovery.pixelwise import least_squares
from stokesbtd.runtime.threads import parallel_map, row_bands

_BAND_SAMPLES = 2**16  # as float64, a band stays in the cache


class Gaps(NamedTuple):
    """The pixels that lack samples. With d = value - C x, such a pixel costs d' Q d for a Q between 0 and I."""

    pixels: np.ndarray  # (n,) rising flat indices
    values: np.ndarray  # (n, K) a u that fits the valid samples best
    patterns: np.ndarray  # (n,) indices into `seen`
    seen: np.ndarray  # (patterns, K, K) Q

    def within(self, rows: slice, width: int) -> "Gaps":
        """Those in a band of rows, with pixels counted from its start."""
        start = rows.start * width
        band = slice(*np.searchsorted(self.pixels, (start, rows.stop * width)))
        return Gaps(self.pixels[band] - start, self.values[band], self.patterns[band], self.seen)


@dataclass(frozen=True)
class Target:
    """In the model's units the brightest sample is about 1, whatever the user's units are."""

    planes: np.ndarray  # (K, H, W) u; a fit overwrites the pixels that lack samples
    gaps: Gaps
    root: np.ndarray  # C
    energy: float  # |u|^2
    scale: float  # one unit of the model, in the user's Stokes units
    cost_unit: float  # one unit of the cost, in the user's intensity units squared
    unexplained: float  # the part of cost (5) that no Stokes image explains, in the user's units

    @property
    def shape(self) -> tuple[int, int]:
        return self.planes.shape[1], self.planes.shape[2]

    def user_cost(self, cost: float) -> float:
        return cost * self.cost_unit + self.unexplained


def reduce_measurement(measurement: Measurement, softening: float = 0.0, dtype: type = np.float32) -> Target:
    """`softening` is for a P that is scaled to norm 1."""
    frames, valid = measurement.frames, measurement.valid
    left, strengths, right = np.linalg.svd(measurement.matrix, full_matrices=False)
    peak, gain = measurement.peak or 1.0, strengths[0]
    matrix, strengths = measurement.matrix / gain, strengths / gain
    weights = strengths * np.sqrt((1 + softening) / (1 + softening * strengths**2))
    root = (right.T * weights) @ right
    inverse = (right.T / strengths) @ left.T
    filled = None if valid is None else least_squares(replace(measurement, saturated=None))
    planes: np.ndarray = np.empty((len(root), *frames.shape[1:]), dtype)

    def reduce(rows: slice) -> tuple[float, float]:
        # One allocation for all: separate ones are handed back to the system and fault in again for every band.
        work = np.empty((2 * len(frames) + len(root), rows.stop - rows.start, frames.shape[2]))
        np.multiply(frames[:, rows], 1 / peak, out=work[: len(frames)], dtype=np.float64)
        samples, misfit, stokes = np.split(work.reshape(len(work), -1), [len(frames), 2 * len(frames)])
        if filled is None:
            np.matmul(inverse, samples, out=stokes)
        else:
            np.multiply(filled[:, rows].reshape(stokes.shape), gain / peak, out=stokes)
        whitened = np.matmul(root, stokes, out=misfit[: len(root)])
        planes[:, rows] = whitened.reshape(len(root), -1, frames.shape[2])
        energy = np.vdot(whitened, whitened)
        np.subtract(samples, np.matmul(matrix, stokes, out=misfit), out=misfit)
        if valid is not None:
            misfit *= valid[:, rows].reshape(samples.shape)
        return float(energy), float(np.vdot(misfit, misfit))

    bands = row_bands(frames.shape[1], frames.shape[2], _BAND_SAMPLES // len(frames))
    energy, unexplained = np.sum(parallel_map(reduce, bands), axis=0)
    gaps = _find_gaps(valid, planes, matrix, root, softening)
    return Target(planes, gaps, root, energy, peak / gain, peak**2, unexplained * peak**2)


def _find_gaps(
    valid: np.ndarray | None, planes: np.ndarray, matrix: np.ndarray, root: np.ndarray, softening: float
) -> Gaps:
    size = len(planes)
    if valid is None:
        none = np.empty(0, np.int64)
        return Gaps(none, np.empty((0, size), planes.dtype), none, np.empty((0, size, size), planes.dtype))
    pixels = np.flatnonzero(~valid.all(axis=0))
    distinct, patterns = _patterns(valid, pixels)
    products = (matrix[:, :, None] * matrix[:, None]).reshape(len(matrix), -1)
    inverse, seen = np.linalg.inv(root), np.empty((len(distinct), size, size), planes.dtype)

    def weigh(part: slice) -> None:
        present = np.unpackbits(distinct[part], axis=1, count=len(valid)).astype(np.float64)
        metrics = (present @ products).reshape(-1, size, size)
        if softening:
            metrics = (1 + softening) * np.linalg.solve(np.eye(size) + softening * metrics, metrics)
        seen[part] = inverse @ metrics @ inverse

    parallel_map(weigh, row_bands(len(distinct), len(valid), 4 * _BAND_SAMPLES))
    values = np.ascontiguousarray(planes.reshape(size, -1)[:, pixels].T)
    return Gaps(pixels, values, patterns, seen)


def _patterns(valid: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct sets of valid samples, as rows of packed bits, and which of them each of these pixels has."""
    packed = np.zeros((len(pixels), -(-len(valid) // 64) * 8), np.uint8)
    for byte, first in enumerate(range(0, len(valid), 8)):
        bits = np.zeros(valid.shape[1:], np.uint8)
        for place, frame in enumerate(valid[first : first + 8]):
            bits += frame.view(np.uint8) * np.uint8(128 >> place)
        packed[:, byte] = bits.take(pixels)
    keys = packed.view(np.uint64 if len(valid) <= 64 else f"V{packed.shape[1]}")[:, 0]
    distinct, patterns = np.unique(keys, return_inverse=True)
    return distinct[:, None].view(np.uint8), patterns
