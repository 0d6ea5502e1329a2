"""One value for each cell of a mono mosaic, quickly, without false polarization at edges.

The contrast between two neighbouring columns is polarization plus a change of brightness. From one pair of columns to
the next the change flips its sign, so the mean of two contrasts is free of a slope, and their difference shows an edge.
A cell takes the mean around it, in which edges count less. The same holds for rows. Crossed polarizers must lie on
the cell's diagonals.
"""

from typing import Any

import numpy as np

from stokesbtd.core.cells import whole_cells
from stokesbtd.runtime.compiled import for_kernels, inner, kernel
from stokesbtd.runtime.lanes import LANES, load, magnitude, splat, store
from stokesbtd.runtime.memory import aligned
from stokesbtd.runtime.threads import parallel_map, row_bands

_RIM = 2  # cells
_ROWS = 24  # of cells, at a time
_LEAST_EDGE = 0.12  # in contrast: below it, pixels count alike
_FROM_CONTRASTS = np.array([[1, 1, 1], [1, -1, 1], [1, 1, -1], [1, -1, -1]]) / 4  # the corners of a cell
# The planes of the work space: a cell's two columns and two rows, the sums of weights, and the results.
_WEIGHTED, _CONTRASTS, _PLANES = 4, 8, 10


def mix_cells(raw: np.ndarray, mixing: np.ndarray, result: np.ndarray) -> None:
    """Fill the (n, H / 2, W / 2) result with `mixing` times the four corners, as they are at the cell's centre."""
    raw = for_kernels(whole_cells(raw))
    weights, width = (mixing @ _FROM_CONTRASTS).astype(np.float32), result.shape[2]

    def fill(rows: slice) -> None:
        work = aligned((_PLANES, _ROWS + 2 * _RIM + 2, -(-(width + 2 * _RIM) // LANES) * LANES))
        for top in range(rows.start, rows.stop, _ROWS):
            _halve_cells(raw, top - _RIM, work)
            _contrasts(work)
            _combine(work, weights, top, min(top + _ROWS, rows.stop), result)

    parallel_map(fill, row_bands(result.shape[1], 1, 6 * _ROWS))


@kernel
def _halve_cells(raw: np.ndarray, top: int, work: np.ndarray) -> None:
    """The sums of each cell's columns and rows. The outer cells go on beyond the image."""
    height, width = raw.shape[0] // 2, raw.shape[1] // 2
    for i in range(work.shape[1]):
        row = 2 * min(max(top + i, 0), height - 1)
        upper, lower = raw[row], raw[row + 1]
        left, right, first, second = work[0, i, _RIM:], work[1, i, _RIM:], work[2, i, _RIM:], work[3, i, _RIM:]
        for j in range(width):
            a, b = np.float32(upper[2 * j]), np.float32(upper[2 * j + 1])
            c, d = np.float32(lower[2 * j]), np.float32(lower[2 * j + 1])
            left[j], right[j], first[j], second[j] = a + c, b + d, a + b, c + d
        for plane in range(_WEIGHTED):
            for j in range(_RIM):
                work[plane, i, j] = work[plane, i, _RIM]
            for j in range(_RIM + width, work.shape[2]):
                work[plane, i, j] = work[plane, i, _RIM + width - 1]


@kernel
def _contrasts(work: np.ndarray) -> None:
    """Between columns and between rows, times the light of the cell."""
    area, width = work[0].size, work.shape[2]
    for turn in range(2):
        across, along = (width, 1) if turn else (1, width)
        first, second, weighted = 2 * turn * area, (2 * turn + 1) * area, _WEIGHTED * area
        for n in range(width, area - width, LANES):
            a, b = load(work, first + n), load(work, second + n)
            own = _contrast(a, b)
            beside = _contrast(a, load(work, second + n - across)), _contrast(load(work, first + n + across), b)
            for side in range(2):
                weight = 1 / ((own - beside[side]) * (own - beside[side]) + _LEAST_EDGE**2)
                store(work, weighted + side * area + n, weight * (own + beside[side]))
                store(work, weighted + (2 + side) * area + n, 2 * weight)
        for n in range(_RIM * width, (_RIM + _ROWS) * width, LANES):
            summed = _around(work, weighted + n, area, across, along)
            light = magnitude(load(work, first + n)) + magnitude(load(work, second + n))
            contrast = summed / _around(work, weighted + 2 * area + n, area, across, along)
            store(work, (_CONTRASTS + turn) * area + n, light * contrast)


@inner
def _contrast(a: Any, b: Any) -> Any:
    return (a - b) / (magnitude(a) + magnitude(b) + 1e-36)


@inner
def _around(work: np.ndarray, place: int, area: int, across: int, along: int) -> Any:
    """A weighted sum over 3 x 3 cells, whose two halves lie one plane apart."""
    summed = splat(0)
    for step, tap in ((-along, 0.5), (0, 1.0), (along, 0.5)):
        first, second = place + step, place + step + area
        near = load(work, second - across) + load(work, first + across)
        far = load(work, first - across) + load(work, second + across)
        summed += tap * (load(work, first) + load(work, second) + 0.6 * near + 0.2 * far)
    return summed


@kernel
def _combine(work: np.ndarray, weights: np.ndarray, top: int, bottom: int, result: np.ndarray) -> None:
    for row in range(top, bottom):
        i = row - top + _RIM
        left, right = work[0, i, _RIM:], work[1, i, _RIM:]
        columns, rows = work[_CONTRASTS, i, _RIM:], work[_CONTRASTS + 1, i, _RIM:]
        for k in range(len(weights)):
            light, x, y = weights[k, 0], weights[k, 1], weights[k, 2]
            for j in range(result.shape[2]):
                result[k, row, j] = light * (left[j] + right[j]) + x * columns[j] + y * rows[j]
