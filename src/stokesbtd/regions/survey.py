"""Where an image's pixels lie in the Poincare ball, and how precisely. The surveys of tiles add up to the whole's.

Pixels are pooled on nested grids, each on the one whose cells are about as wide as its own error.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stokesbtd.regions.points import Points
from stokesbtd.runtime.compiled import kernel
from stokesbtd.runtime.threads import parallel_map, row_bands

FINEST = 0.001  # differences in the Poincare ball below this are not told apart
_SCATTER = 0.15  # of a recovered pixel's error variance. The rest is detail that was lost, which scatters nothing.
_LEVELS = 11  # up to an error as large as the ball
_MOST_ROWS = 3000
_PIXELS, _LIGHT, _NOISE, _POINT = range(4)  # the columns of sums; the point takes the last two or three


@dataclass(frozen=True)
class Survey:
    """A row for each cell that holds pixels."""

    levels: np.ndarray  # (n,): the cell is FINEST x 2^level wide
    sums: np.ndarray  # (n, 3 + D)
    finest: int = 0  # rises until few rows are left

    @property
    def counts(self) -> np.ndarray:
        return self.sums[:, _PIXELS]

    @property
    def light(self) -> np.ndarray:
        return self.sums[:, _LIGHT]

    @property
    def points(self) -> np.ndarray:
        """(n, D): the mean of (s1, s2[, s3]) / s0."""
        return self.sums[:, _POINT:] / self.sums[:, :1]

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
        return _coarsened(*_pool(image.points, image.variance, image.noise, image.stokes[0], window), 0)

    return merge_surveys(parallel_map(survey_band, row_bands(bottom - top, right - left, 2**18)))


def merge_surveys(surveys: Iterable[Survey]) -> Survey:
    parts = list(surveys)
    levels, sums = np.concatenate([part.levels for part in parts]), np.vstack([part.sums for part in parts])
    return _coarsened(levels, sums, max(part.finest for part in parts))


def _coarsened(levels: np.ndarray, sums: np.ndarray, finest: int) -> Survey:
    while True:
        levels = np.maximum(levels, finest)
        _, first, rows = np.unique(_keys(levels, sums), return_index=True, return_inverse=True)
        levels, sums = levels[first], np.transpose([np.bincount(rows, column, len(first)) for column in sums.T])
        if len(levels) <= _MOST_ROWS:
            return Survey(levels, sums, finest)
        finest += 1


@kernel
def _key(level: int, x: float, y: float, z: float) -> int:
    """Names a cell. The grids start outside the ball, at no round number."""
    scale = 1 / (FINEST * (1 << level))
    return level << 48 | int((x + 1.0371) * scale) << 32 | int((y + 1.0371) * scale) << 16 | int((z + 1.0371) * scale)


@kernel
def _keys(levels: np.ndarray, sums: np.ndarray) -> np.ndarray:
    keys = np.empty(len(levels), np.int64)
    for n in range(len(levels)):
        count, last = sums[n, _PIXELS], sums[n, -1]
        keys[n] = _key(levels[n], sums[n, _POINT] / count, sums[n, _POINT + 1] / count, last / count)
    return keys


@kernel
def _pool(
    points: np.ndarray, variance: np.ndarray, noise: np.ndarray, light: np.ndarray, window: tuple[int, int, int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The levels and sums of a window's cells, which a hash table finds."""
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
            key = _key(level, points[0, i, j], points[1, i, j], points[-1, i, j])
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


@kernel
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
