"""What a pixel's error grows by when it lacks samples.

Before any sample is seen, a pixel may differ from its estimate as much as the whole pixels around it do. Each sample
narrows that, as in a Kalman filter. What the lost ones would have taken off is the added error.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise
from stokesbtd.recovery.gaps import incomplete, spread_inward
from stokesbtd.runtime.compiled import kernel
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
            def pick(stack: np.ndarray) -> np.ndarray:
                return np.array([plane.take(places[some]) for plane in stack])

            pixels, present = pick(stokes) / np.float64(unit), pick(valid)
            variances = noise.variance(matrix @ pixels) + 1e-14
            spreads = np.array([plane[some] for plane in distances]) + hidden @ variances
            if not is_denoised:
                spreads *= np.where(present.sum(axis=0) >= len(stokes), _UNGUIDED, 1)
            shading = _OVEREXPOSURE * pixels * (saturated is not None and pick(saturated).any(axis=0))
            found = np.zeros((len(stokes), *pixels.shape), np.float32)
            _lost(matrix, present, variances, spreads, shading, found)
            parts[..., some] = found * stokes.dtype.type(unit)

        parallel_map(fill, row_bands(len(places), 1, 2**13))
        return cls(places, parts, gaps.shape[1])

    def errors(self, rows: slice) -> np.ndarray | None:
        first, last = np.searchsorted(self.places, (rows.start * self.width, rows.stop * self.width))
        if first == last:
            return None
        parts = np.zeros((*self.parts.shape[:2], (rows.stop - rows.start) * self.width), self.parts.dtype)
        parts[..., self.places[first:last] - rows.start * self.width] = self.parts[..., first:last]
        return parts.reshape(*parts.shape[:2], -1, self.width)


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
    size = matrix.shape[1]
    unknown, lost, pull = np.empty((size, size)), np.empty((size, size)), np.empty(size)
    for n in range(valid.shape[1]):
        for i in range(size):
            for j in range(size):
                unknown[i, j], lost[i, j] = (i == j) * spreads[i, n] + shading[i, n] * shading[j, n], 0.0
        for turn in range(2 * len(matrix)):  # the valid samples first, then the others
            m, is_lost = turn % len(matrix), turn >= len(matrix)
            if valid[m, n] == is_lost:
                continue
            surprise = 0.0
            for i in range(size):
                pull[i] = 0.0
                for j in range(size):
                    pull[i] += unknown[i, j] * matrix[m, j]
                surprise += matrix[m, i] * pull[i]
            weight = 1 / (abs(surprise) + variances[m, n])
            for i in range(size):
                for j in range(size):
                    unknown[i, j] -= weight * pull[i] * pull[j]
                    lost[i, j] += is_lost * weight * pull[i] * pull[j]
        for part in range(size):  # a Cholesky factor, whose columns are independent parts
            pivot = 0
            for i in range(size):
                pivot = i if lost[i, i] > lost[pivot, pivot] else pivot
            if not lost[pivot, pivot] > 1e-30:
                break
            for i in range(size):
                parts[part, i, n] = pull[i] = lost[i, pivot] / np.sqrt(lost[pivot, pivot])
            for i in range(size):
                for j in range(size):
                    lost[i, j] -= pull[i] * pull[j]
