"""What a pixel's error grows by when it lacks samples.

Before any sample is seen, a pixel may differ from its estimate as much as the whole pixels around it do. Each sample
narrows that, as in a Kalman filter. What the lost ones would have taken off is the added error.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise
from stokesbtd.recovery.gap_fits import in_whole_lanes
from stokesbtd.recovery.gaps import incomplete
from stokesbtd.recovery.spreading import spread_inward
from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.lanes import LANES, below, if_less, larger, load, magnitude, root, store
from stokesbtd.runtime.threads import parallel_map, row_bands

_MARGIN = 64
_HIDDEN = 0.25  # of the noise's variance: detail that the pixels around would not show either
_OVEREXPOSURE = 0.6  # the relative error of a brightness that has only a lower bound
_UNGUIDED = 1e3  # the per-pixel methods ask the neighbours only for what the samples leave open


@dataclass(frozen=True, eq=False)
class GapErrors:
    places: np.ndarray  # (n,) of the incomplete pixels in the flat image, in order
    parts: np.ndarray  # (K, K, n), as in `Estimate.errors`
    width: int

    @classmethod
    def of(cls, stokes: np.ndarray, measurement: Measurement, noise: Noise, is_denoised: bool) -> Self:
        assert measurement.valid is not None
        gaps, unit, matrix = incomplete(measurement), measurement.peak or 1.0, measurement.matrix
        places = np.flatnonzero(gaps)
        near = tuple(_span(np.asarray(gaps.any(axis=axis))) for axis in (1, 0))
        distances = parallel_map(lambda plane: _mean_square_distance(plane[near] / unit, gaps[near]), stokes)
        noise, hidden = noise.scaled(1 / unit), _HIDDEN * np.linalg.pinv(matrix) ** 2
        valid = np.ascontiguousarray(measurement.valid)
        saturated = None if measurement.saturated is None else np.ascontiguousarray(measurement.saturated)
        parts = np.zeros((len(stokes), len(stokes), len(places)), stokes.dtype)

        def fill(some: slice) -> None:
            numbers = in_whole_lanes(np.arange(some.start, some.stop))
            own = places[numbers]
            pixels, present = _pick(stokes, own) / np.float64(unit), _pick(valid, own)
            variances = noise.variance(matrix @ pixels) + 1e-14
            spreads = _pick(distances, numbers) + hidden @ variances
            if not is_denoised:
                spreads *= np.where(present.sum(axis=0) >= len(stokes), _UNGUIDED, 1)
            shading = _OVEREXPOSURE * pixels * (saturated is not None and _pick(saturated, own).any(axis=0))
            found = np.empty((len(stokes), *pixels.shape))
            _lost(matrix, present.astype(np.float64), variances, spreads, shading, found)
            parts[..., some] = found[..., : some.stop - some.start] * unit

        parallel_map(fill, row_bands(len(places), 1, 2**13))
        return cls(places, parts, gaps.shape[1])

    def errors(self, rows: slice) -> np.ndarray | None:
        first, last = np.searchsorted(self.places, (rows.start * self.width, rows.stop * self.width))
        if first == last:
            return None
        parts = np.zeros((*self.parts.shape[:2], (rows.stop - rows.start) * self.width), self.parts.dtype)
        parts[..., self.places[first:last] - rows.start * self.width] = self.parts[..., first:last]
        return parts.reshape(*parts.shape[:2], -1, self.width)


def _pick(stack: Iterable[np.ndarray], places: np.ndarray) -> np.ndarray:
    return np.array([plane.take(places) for plane in stack])


def _span(flags: np.ndarray) -> slice:
    """From the first to the last, with a margin, and starting where the grids of the whole image do."""
    places = np.flatnonzero(flags)
    return slice(max(places.min(initial=len(flags)) // _MARGIN - 1, 0) * _MARGIN, places.max(initial=0) + _MARGIN)


def _mean_square_distance(plane: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """From each pixel of the gaps to the pixels outside them: the deeper it lies, the further those come from."""
    places, known, moments = np.flatnonzero(gaps), ~gaps, (plane.copy(), plane * plane)
    for moment in moments:
        spread_inward(moment, known)
    own, mean, square = (image.take(places).astype(np.float64) for image in (plane, *moments))
    return np.asarray((square - mean**2).clip(0) + (own - mean) ** 2)


@kernel
def _lost(
    matrix: np.ndarray,
    valid: np.ndarray,
    variances: np.ndarray,
    spreads: np.ndarray,
    shading: np.ndarray,
    parts: np.ndarray,
) -> None:
    """The prior covariance of a pixel is diagonal in `spreads`, plus the outer square of `shading`."""
    size, count = spreads.shape
    unknown, lost, pull = np.empty((size, size, LANES)), np.empty((size, size, LANES)), np.empty((size, LANES))
    for n in range(0, count, LANES):
        for i in range(size):
            for j in range(size):
                prior = load(shading, i * count + n) * load(shading, j * count + n)
                store(unknown, (i * size + j) * LANES, prior + 1.0 * (i == j) * load(spreads, i * count + n))
                store(lost, (i * size + j) * LANES, 0 * prior)
        for turn in range(2 * len(matrix)):  # the valid samples first, then the others
            m, is_lost = turn % len(matrix), turn >= len(matrix)
            counts = magnitude(load(valid, m * count + n) - 1.0 * is_lost)
            if below(0 - counts, 0):
                weight = counts / (_spread_along(unknown, matrix[m], pull) + load(variances, m * count + n))
                _add_square(unknown, pull, 0 - weight)
                if is_lost:
                    _add_square(lost, pull, weight)
        for part in range(size):  # a Cholesky factor, whose columns are independent parts
            _heaviest_column(lost, pull)
            _add_square(lost, pull, 0 * load(pull, 0) - 1)
            for i in range(size):
                store(parts, (part * size + i) * count + n, load(pull, i * LANES))


@inner
def _spread_along(covariance: np.ndarray, row: np.ndarray, pull: np.ndarray) -> Any:
    """The variance of a sample with this row of the matrix. `pull` becomes its covariance with the pixel."""
    size, variance = len(row), 0 * load(covariance, 0)
    for i in range(size):
        value = row[0] * load(covariance, i * size * LANES)
        for j in range(1, size):
            value += row[j] * load(covariance, (i * size + j) * LANES)
        store(pull, i * LANES, value)
        variance += row[i] * value
    return magnitude(variance)


@inner
def _add_square(covariance: np.ndarray, vector: np.ndarray, weight: Any) -> None:
    for i in range(len(vector)):
        weighted = weight * load(vector, i * LANES)
        for j in range(len(vector)):
            place = (i * len(vector) + j) * LANES
            store(covariance, place, load(covariance, place) + weighted * load(vector, j * LANES))


@inner
def _heaviest_column(covariance: np.ndarray, column: np.ndarray) -> None:
    """That of the largest variance, over its root; 0 if nothing is left."""
    size, zero = len(column), 0 * load(covariance, 0)
    largest = zero + 1e-30
    for i in range(size):
        store(column, i * LANES, zero)
    for j in range(size):
        variance = load(covariance, j * (size + 1) * LANES)
        for i in range(size):
            value = load(covariance, (i * size + j) * LANES)
            store(column, i * LANES, if_less(largest, variance, value, load(column, i * LANES)))
        largest = larger(variance, largest)
    for i in range(size):
        store(column, i * LANES, load(column, i * LANES) / root(largest))
