"""The work for each pixel in a strip of tiles, between the matrix products of an iteration.

The kernels unroll four planes and four terms. The whitened states are padded with zeros to fit, and the last plane or
term stands in for any that is missing. Unsigned indices spare a check for negative ones that would stop vectorizing.
"""

import numpy as np

from stokesbtd.compiled import kernel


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


@kernel
def compare(planes: np.ndarray, maps: np.ndarray, t: np.ndarray, top: int) -> tuple[float, np.ndarray]:
    size, height, width = planes.shape
    zero, has_s3 = planes.dtype.type(0), planes.dtype.type(size == 4)
    d = np.empty((4, maps.shape[3]), planes.dtype)
    cost, slopes = 0.0, np.zeros((len(t), 4))
    last = len(maps) - 1
    for i in range(min(maps.shape[2], height - top)):
        row = top + i
        for tile in range(maps.shape[1]):
            start = np.uint64(tile * maps.shape[3])
            length = np.uint64(min(maps.shape[3], width - tile * maps.shape[3]))
            for j in range(length):
                d[0, j], d[1, j] = planes[0, row, start + j], planes[1, row, start + j]
                d[2, j], d[3, j] = planes[2, row, start + j], planes[size - 1, row, start + j] * has_s3
            for r in range(0, len(t), 4):
                r1, r2, r3 = min(r + 1, last), min(r + 2, last), min(r + 3, last)
                for k in range(size):
                    t0, t1, t2, t3 = t[r, k], t[r + 1, k], t[r + 2, k], t[r + 3, k]
                    for j in range(length):
                        x0, x1, x2, x3 = (
                            maps[r, tile, i, j],
                            maps[r1, tile, i, j],
                            maps[r2, tile, i, j],
                            maps[r3, tile, i, j],
                        )
                        d[k, j] -= t0 * x0 + t1 * x1 + t2 * x2 + t3 * x3
            squares = zero
            for j in range(length):
                squares += d[0, j] ** 2 + d[1, j] ** 2 + d[2, j] ** 2 + d[3, j] ** 2
            cost += squares
            for r in range(len(maps)):
                h0 = h1 = h2 = h3 = zero
                for j in range(length):
                    x = maps[r, tile, i, j]
                    h0 += d[0, j] * x
                    h1 += d[1, j] * x
                    h2 += d[2, j] * x
                    h3 += d[3, j] * x
                slopes[r, 0] += h0
                slopes[r, 1] += h1
                slopes[r, 2] += h2
                slopes[r, 3] += h3
    return cost, slopes[: len(maps), :size]


@kernel
def impute(
    planes: np.ndarray,
    maps: np.ndarray,
    whitened: np.ndarray,
    top: int,
    pixels: np.ndarray,
    values: np.ndarray,
    patterns: np.ndarray,
    seen: np.ndarray,
) -> float:
    """Set u = model + Q d where samples are missing, and return the cost d'Q d less the |Q d|^2 that `compare` finds.

    The sum of squares then has the masked cost's slope here and lies above it elsewhere, so each step lowers both.
    """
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
