"""The work for each pixel in a strip of tiles, between the matrix products of an iteration.

The kernels unroll four planes and four terms. The whitened states are padded with zeros to fit, and the last plane or
term stands in for any that is missing. Unsigned indices spare a check for negative ones that would stop vectorizing.
"""

import numpy as np

from stokesbtd.btd.target import Gaps
from stokesbtd.runtime.compiled import kernel


@kernel
def combine(planes: np.ndarray, whitened: np.ndarray, top: int, tiles: np.ndarray) -> None:
    """Write W_r into the (R, across, height, width) strip of tiles that starts at row `top`."""
    size, height, width = planes.shape
    for i in range(min(tiles.shape[2], height - top)):
        row = top + i
        for tile in range(tiles.shape[1]):
            start = np.uint64(tile * tiles.shape[3])
            for r in range(len(tiles)):
                t0, t1, t2, t3 = whitened[r, 0], whitened[r, 1], whitened[r, 2], whitened[r, 3]
                for j in range(np.uint64(min(tiles.shape[3], width - tile * tiles.shape[3]))):
                    n = start + j
                    tiles[r, tile, i, j] = (
                        t0 * planes[0, row, n]
                        + t1 * planes[1, row, n]
                        + t2 * planes[2, row, n]
                        + t3 * planes[size - 1, row, n]
                    )


def compare(planes: np.ndarray, maps: np.ndarray, t: np.ndarray, top: int) -> tuple[float, np.ndarray]:
    """|D|^2 and the (R, K) products <X_r, D_k>, for the residual D of the strip that starts at row `top`."""
    if len(maps) <= 4:
        return _compare_four(planes, maps, t, top)
    residual, nothing = _subtract(planes, maps, t, top), np.zeros((4, 4), t.dtype)
    parts = [_compare_four(residual, maps[r : r + 4], nothing, 0) for r in range(0, len(maps), 4)]
    return parts[0][0], np.concatenate([slopes for _, slopes in parts])


@kernel
def _subtract(planes: np.ndarray, maps: np.ndarray, t: np.ndarray, top: int) -> np.ndarray:
    size, height, width = planes.shape
    residual, last = np.empty((size, min(maps.shape[2], height - top), width), planes.dtype), len(maps) - 1
    for i in range(residual.shape[1]):
        for tile in range(maps.shape[1]):
            start = np.uint64(tile * maps.shape[3])
            length = np.uint64(min(maps.shape[3], width - tile * maps.shape[3]))
            for k in range(size):
                for j in range(length):
                    residual[k, i, start + j] = planes[k, top + i, start + j]
                for r in range(0, len(t), 4):
                    r1, r2, r3 = min(r + 1, last), min(r + 2, last), min(r + 3, last)
                    t0, t1, t2, t3 = t[r, k], t[r + 1, k], t[r + 2, k], t[r + 3, k]
                    for j in range(length):
                        first = t0 * maps[r, tile, i, j] + t1 * maps[r1, tile, i, j]
                        residual[k, i, start + j] -= first + t2 * maps[r2, tile, i, j] + t3 * maps[r3, tile, i, j]
    return residual


@kernel
def _compare_four(planes: np.ndarray, maps: np.ndarray, t: np.ndarray, top: int) -> tuple[float, np.ndarray]:
    """All sums stay in registers, which makes this twice as fast as a loop over terms."""
    size, height, width = planes.shape
    zero, has_s3 = planes.dtype.type(0), planes.dtype.type(size == 4)
    r1, r2, r3 = min(1, len(maps) - 1), min(2, len(maps) - 1), len(maps) - 1
    (t00, t01, t02, t03), (t10, t11, t12, t13), (t20, t21, t22, t23), (t30, t31, t32, t33) = t[0], t[1], t[2], t[3]
    cost, slopes = 0.0, np.zeros(16)
    for i in range(min(maps.shape[2], height - top)):
        row = top + i
        for tile in range(maps.shape[1]):
            start = np.uint64(tile * maps.shape[3])
            squares = h00 = h01 = h02 = h03 = h10 = h11 = h12 = h13 = zero
            h20 = h21 = h22 = h23 = h30 = h31 = h32 = h33 = zero
            for j in range(np.uint64(min(maps.shape[3], width - tile * maps.shape[3]))):
                x0, x1, x2, x3 = maps[0, tile, i, j], maps[r1, tile, i, j], maps[r2, tile, i, j], maps[r3, tile, i, j]
                d0 = planes[0, row, start + j] - t00 * x0 - t10 * x1 - t20 * x2 - t30 * x3
                d1 = planes[1, row, start + j] - t01 * x0 - t11 * x1 - t21 * x2 - t31 * x3
                d2 = planes[2, row, start + j] - t02 * x0 - t12 * x1 - t22 * x2 - t32 * x3
                d3 = planes[size - 1, row, start + j] * has_s3 - t03 * x0 - t13 * x1 - t23 * x2 - t33 * x3
                squares += d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
                h00, h01, h02, h03 = h00 + x0 * d0, h01 + x0 * d1, h02 + x0 * d2, h03 + x0 * d3
                h10, h11, h12, h13 = h10 + x1 * d0, h11 + x1 * d1, h12 + x1 * d2, h13 + x1 * d3
                h20, h21, h22, h23 = h20 + x2 * d0, h21 + x2 * d1, h22 + x2 * d2, h23 + x2 * d3
                h30, h31, h32, h33 = h30 + x3 * d0, h31 + x3 * d1, h32 + x3 * d2, h33 + x3 * d3
            cost += squares
            for n, h in enumerate((h00, h01, h02, h03, h10, h11, h12, h13, h20, h21, h22, h23, h30, h31, h32, h33)):
                slopes[n] += h
    return cost, slopes.reshape(4, 4)[: len(maps), :size]


@kernel
def impute(planes: np.ndarray, maps: np.ndarray, whitened: np.ndarray, top: int, gaps: Gaps) -> float:
    """Set u = model + Q d where samples are missing, and return the cost d'Q d less the |Q d|^2 that `compare` finds.

    The sum of squares then has the masked cost's slope here and lies above it elsewhere, so each step lowers both.
    """
    pixels, values, patterns, seen = gaps
    size, hidden = len(planes), 0.0
    model = np.empty(size, planes.dtype)
    for n in range(len(pixels)):
        i, column = divmod(np.uint32(pixels[n]), np.uint32(planes.shape[2]))
        tile, j = divmod(np.uint32(column), np.uint32(maps.shape[3]))
        for k in range(size):
            total = planes.dtype.type(0)
            for r in range(len(maps)):
                total += whitened[r, k] * maps[r, tile, i, j]
            model[k] = total
        for k in range(size):
            pull = planes.dtype.type(0)
            for other in range(size):
                pull += seen[patterns[n], k, other] * (values[n, other] - model[other])
            planes[k, top + i, column] = model[k] + pull
            hidden += pull * (values[n, k] - model[k] - pull)
    return hidden
