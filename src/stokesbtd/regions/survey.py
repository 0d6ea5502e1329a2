"""Where an image's pixels lie in the Poincare ball, and how precisely. The surveys of tiles add up to the whole's.

Pixels are pooled on nested grids, each on the one whose cells are about as wide as its own error. The points of
several bands are placed on the grids by their three principal axes, and keep all their dimensions.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stokesbtd.core.matrix import mix
from stokesbtd.regions.points import Points
from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.threads import parallel_map, row_bands

FINEST = 0.001  # differences in the Poincare ball below this are not told apart
_SCATTER = 0.15  # of a recovered pixel's error variance. The rest is detail that was lost, which scatters nothing.
_LEVELS = 11  # up to an error as large as the ball
_MOST_ROWS = 3000
_PIXELS, _LIGHT, _NOISE, _POINT = range(4)  # the columns of sums; the point takes the rest


@dataclass(frozen=True)
class Survey:
    """A row for each cell that holds pixels."""

    levels: np.ndarray  # (n,): the cell is FINEST x 2^level wide
    sums: np.ndarray  # (n, 3 + D)
    finest: int = 0  # rises until few rows are left
    n_bands: int = 1

    @property
    def counts(self) -> np.ndarray:
        return self.sums[:, _PIXELS]

    @property
    def light(self) -> np.ndarray:
        return self.sums[:, _LIGHT]

    @cached_property
    def points(self) -> np.ndarray:
        """The mean of (s1, s2[, s3]) / s0 in each row, in at most three dimensions."""
        return self._means if self.n_bands == 1 else self._means @ self._axes

    def unfolded(self, centres: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """(R, D), from centres in the space of `points`, and the centre that each row belongs to."""
        if self.n_bands == 1:
            return centres
        weights = (owners == np.arange(len(centres))[:, None]) * self.counts / self.variances
        rest = self._means - self.points @ self._axes.T
        return np.asarray(centres @ self._axes.T + weights @ rest / (weights.sum(axis=1, keepdims=True) + 1e-300))

    @cached_property
    def _means(self) -> np.ndarray:
        return self.sums[:, _POINT:] / self.sums[:, :1]

    @cached_property
    def _axes(self) -> np.ndarray:
        return _principal_axes(self._means, self.counts / self.variances**0.5)

    @property
    def noise(self) -> np.ndarray:
        """The variance of a pixel's point in each direction."""
        return self.sums[:, _NOISE] / self.counts

    @property
    def variances(self) -> np.ndarray:
        """How far noise, and the mixing of states at edges, scatter the points: to the nearest level."""
        return (FINEST * 2.0**self.levels) ** 2

    def scatter(self) -> float:
        """The sum over all pixels of their squared distance from the mean."""
        if not len(self.sums):
            return 0.0
        return float(self.counts @ np.sum((self.points - np.average(self.points, 0, self.counts)) ** 2, axis=1))


def survey(image: Points, rows: slice = slice(None), columns: slice = slice(None)) -> Survey:
    """Of a part of the image. Its pixels' neighbours may lie outside that part."""
    (top, bottom, _), (left, right, _) = rows.indices(image.shape[0]), columns.indices(image.shape[1])

    def survey_band(band: slice) -> Survey:
        window = top + band.start, top + band.stop, left, right
        placed = image.points[:, window[0] : window[1]]
        if image.n_bands > 1:
            variances = image.variance[window[0] : window[1], left:right][::3, ::3].ravel() + FINEST**2
            sample = placed[:, ::3, left:right:3].reshape(len(placed), -1).T
            placed = mix(_principal_axes(sample, variances**-0.5).T.astype(np.float32), placed)
        levels, sums = _pool(
            image.points, np.ascontiguousarray(placed), image.variance, image.noise, image.light, window
        )
        return _coarsened(Survey(levels, sums, 0, image.n_bands))

    return merge_surveys(parallel_map(survey_band, row_bands(bottom - top, right - left, 2**18)))


def merge_surveys(surveys: Iterable[Survey]) -> Survey:
    parts = list(surveys)
    levels, sums = np.concatenate([part.levels for part in parts]), np.vstack([part.sums for part in parts])
    return _coarsened(Survey(levels, sums, max(part.finest for part in parts), parts[0].n_bands))


def _coarsened(fine: Survey) -> Survey:
    for finest in itertools.count(fine.finest):
        levels = np.maximum(fine.levels, finest)
        _, first, rows = np.unique(_keys(levels, fine.points), return_index=True, return_inverse=True)
        sums = np.transpose([np.bincount(rows, column, len(first)) for column in fine.sums.T])
        fine = Survey(levels[first], sums, finest, fine.n_bands)
        if len(first) <= _MOST_ROWS:
            break
    return fine


def _principal_axes(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(D, 3), the widest first."""
    offsets = points - weights @ points / (weights.sum() or 1)
    axes = np.linalg.eigh((offsets.T * weights) @ offsets)[1][:, :-4:-1]
    return np.asarray(axes * np.copysign(1, axes.sum(axis=0)))


@inner
def _key(level: int, x: float, y: float, z: float) -> int:
    """Names a cell. The grids start outside the ball, at no round number."""
    scale = 1 / (FINEST * (1 << level))
    return level << 48 | int((x + 1.0371) * scale) << 32 | int((y + 1.0371) * scale) << 16 | int((z + 1.0371) * scale)


@kernel
def _keys(levels: np.ndarray, points: np.ndarray) -> np.ndarray:
    keys = np.empty(len(levels), np.int64)
    for n in range(len(levels)):
        keys[n] = _key(levels[n], points[n, 0], points[n, 1], points[n, -1])
    return keys


@kernel
def _pool(
    points: np.ndarray,
    placed: np.ndarray,
    variance: np.ndarray,
    noise: np.ndarray,
    light: np.ndarray,
    window: tuple[int, int, int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """The levels and sums of a window's cells, which a hash table finds. `placed` has only the window's rows."""
    top, bottom, left, right = window
    most, count, size = (bottom - top) * (right - left), 0, len(points)
    keys, sums = np.empty(most, np.int64), np.empty((most, _POINT + size))
    table, blurs = np.zeros(2 ** int(np.log2(most) + 2), np.int32), np.empty(right - left, np.float32)
    for i in range(top, bottom):
        _scatter_at_edges(points, noise, i, left, blurs)
        for j in range(left, right):
            if variance[i, j] == np.inf:
                continue
            ratio = (_SCATTER * variance[i, j] + blurs[j - left]) * (2 / FINEST**2)
            level = 0
            for step in range(1, _LEVELS):
                level += ratio >= 1 << 2 * step
            key = _key(level, placed[0, i - top, j], placed[1, i - top, j], placed[-1, i - top, j])
            slot = (key * 0x5851F42D4C957F2D >> 36) & (len(table) - 1)
            while table[slot] and keys[table[slot] - 1] != key:
                slot = (slot + 1) & (len(table) - 1)
            if not table[slot]:
                keys[count], sums[count] = key, 0
                count += 1
                table[slot] = count
            row = table[slot] - 1
            sums[row, _PIXELS] += 1
            sums[row, _LIGHT] += light[i, j]
            sums[row, _NOISE] += variance[i, j]
            for k in range(size):
                sums[row, _POINT + k] += points[k, i, j]
    return keys[:count] >> 48, sums[:count]


@inner
def _scatter_at_edges(points: np.ndarray, noise: np.ndarray, row: int, left: int, blurs: np.ndarray) -> None:
    """A variance for each pixel of a row. One that lies between its neighbours may be a mixture of their states.

    Beside a sharp edge, on a line or on a point it shows one state, but has kept much of its noise.
    """
    size, height, width = points.shape
    up, down = max(row - 1, 0), min(row + 1, height - 1)
    for n in range(len(blurs)):
        j, across, along, steps = left + n, np.float32(0), np.float32(0), np.float32(0)
        for k in range(size):
            here = points[k, row, j]
            a, b = here - points[k, row, max(j - 1, 0)], points[k, row, min(j + 1, width - 1)] - here
            c, d = here - points[k, up, j], points[k, down, j] - here
            across, along, steps = across + a * b, along + c * d, steps + a * a + b * b + c * c + d * d
        blurs[n] = max(across, along, min(steps / (4 * size), noise[row, j] / 2))
