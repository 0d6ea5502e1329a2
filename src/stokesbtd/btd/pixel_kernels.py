"""The work for each pixel in a strip, whose R maps start at row `top` of the K planes.

The kernels unroll four planes and four terms. The whitened states are padded with zeros to fit, and the last plane or
term stands in for any that is missing.
"""

import numpy as np

from stokesbtd.btd.target import Gaps
from stokesbtd.runtime.compiled import inner, kernel

_RUN = 4096  # pixels whose sums are formed in float32


def padded(whitened: np.ndarray) -> np.ndarray:
    t = np.zeros((-(-len(whitened) // 4) * 4, 4), whitened.dtype)
    t[: len(whitened), : whitened.shape[1]] = whitened
    return t


@kernel
def combine(planes: np.ndarray, images: np.ndarray, t: np.ndarray, top: int, height: int) -> None:
    """Write each W_r into `images`. Four at a time, so that reading and writing overlap."""
    size, _, width = planes.shape
    for i in range(height):
        for r in range(0, len(images), 4):
            a, b = (t[r, 0], t[r, 1], t[r, 2], t[r, 3]), (t[r + 1, 0], t[r + 1, 1], t[r + 1, 2], t[r + 1, 3])
            c, d = (
                (t[r + 2, 0], t[r + 2, 1], t[r + 2, 2], t[r + 2, 3]),
                (t[r + 3, 0], t[r + 3, 1], t[r + 3, 2], t[r + 3, 3]),
            )
            for j in range(width):
                u = planes[0, top + i, j], planes[1, top + i, j], planes[2, top + i, j], planes[size - 1, top + i, j]
                images[r, i, j] = _dot(a, u)
                if r + 1 < len(images):
                    images[r + 1, i, j] = _dot(b, u)
                if r + 2 < len(images):
                    images[r + 2, i, j] = _dot(c, u)
                if r + 3 < len(images):
                    images[r + 3, i, j] = _dot(d, u)


@inner
def _dot(left: tuple[float, ...], right: tuple[float, ...]) -> float:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2] + left[3] * right[3]


def compare(planes: np.ndarray, maps: np.ndarray, t: np.ndarray, top: int, height: int) -> tuple[float, np.ndarray]:
    """|D|^2 and the (R, K) products <X_r, D_k>, for the residual D of the strip."""
    if len(maps) <= 4:
        return _compare_four(planes, maps, t, top, height)
    residual, nothing = np.empty_like(planes[:, :height]), np.zeros((4, 4), t.dtype)
    models = maps[:, :height, : planes.shape[2]].swapaxes(0, 1)
    np.matmul(t[: len(maps), : len(planes)].T, models, out=residual.swapaxes(0, 1))
    np.subtract(planes[:, top : top + height], residual, out=residual)
    parts = [_compare_four(residual, maps[r : r + 4], nothing, 0, height) for r in range(0, len(maps), 4)]
    return parts[0][0], np.concatenate([slopes for _, slopes in parts])


@kernel
def _compare_four(
    planes: np.ndarray, maps: np.ndarray, t: np.ndarray, top: int, height: int
) -> tuple[float, np.ndarray]:
    """All sums stay in registers, which makes this twice as fast as a loop over terms."""
    size, _, width = planes.shape
    zero, has_s3 = planes.dtype.type(0), planes.dtype.type(size == 4)
    r1, r2, r3 = min(1, len(maps) - 1), min(2, len(maps) - 1), len(maps) - 1
    (t00, t01, t02, t03), (t10, t11, t12, t13), (t20, t21, t22, t23), (t30, t31, t32, t33) = t[0], t[1], t[2], t[3]
    cost, slopes = 0.0, np.zeros(16)
    for i in range(height):
        row = top + i
        for start in range(0, width, _RUN):
            squares = h00 = h01 = h02 = h03 = h10 = h11 = h12 = h13 = zero
            h20 = h21 = h22 = h23 = h30 = h31 = h32 = h33 = zero
            # Unsigned, since a check for negative indices would stop vectorizing.
            for j in range(np.uint64(start), np.uint64(min(start + _RUN, width))):
                x0, x1, x2, x3 = maps[0, i, j], maps[r1, i, j], maps[r2, i, j], maps[r3, i, j]
                d0 = planes[0, row, j] - t00 * x0 - t10 * x1 - t20 * x2 - t30 * x3
                d1 = planes[1, row, j] - t01 * x0 - t11 * x1 - t21 * x2 - t31 * x3
                d2 = planes[2, row, j] - t02 * x0 - t12 * x1 - t22 * x2 - t32 * x3
                d3 = planes[size - 1, row, j] * has_s3 - t03 * x0 - t13 * x1 - t23 * x2 - t33 * x3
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
        for k in range(size):
            total = planes.dtype.type(0)
            for r in range(len(maps)):
                total += whitened[r, k] * maps[r, i, column]
            model[k] = total
        for k in range(size):
            pull = planes.dtype.type(0)
            for other in range(size):
                pull += seen[patterns[n], k, other] * (values[n, other] - model[other])
            planes[k, top + i, column] = model[k] + pull
            hidden += pull * (values[n, k] - model[k] - pull)
    return hidden
