"""Filling the unknown pixels of an image smoothly."""

import numpy as np

from stokesbtd.runtime.compiled import kernel


def spread_inward(image: np.ndarray, known: np.ndarray) -> None:
    """Interpolate, in place, the unknown pixels of an image, from ever coarser means of the known ones."""
    if known.all() or not known.any():
        return
    shape = (known.shape[0] + 1) // 2, (known.shape[1] + 1) // 2
    coarse, coarse_known = np.empty(shape, image.dtype), np.empty(shape, bool)
    _pool_known(image, known.view(np.uint8), coarse, coarse_known)
    spread_inward(coarse, coarse_known)
    _interpolate_unknown(coarse, known.view(np.uint8), image)


@kernel
def _pool_known(image: np.ndarray, known: np.ndarray, coarse: np.ndarray, coarse_known: np.ndarray) -> None:
    """A last row or column without a partner counts twice."""
    height, width = known.shape
    zero, one = image.dtype.type(0), image.dtype.type(1)
    sums, counts = np.empty(width + 1, image.dtype), np.empty(width + 1, image.dtype)
    for i in range(len(coarse)):
        upper, lower = 2 * i, min(2 * i + 1, height - 1)
        for j in range(width):
            first, second = image[upper, j], image[lower, j]
            sums[j] = (first if known[upper, j] else zero) + (second if known[lower, j] else zero)
            counts[j] = known[upper, j] + known[lower, j]
        sums[width], counts[width] = sums[width - 1], counts[width - 1]
        for j in range(coarse.shape[1]):
            count = counts[2 * j] + counts[2 * j + 1]
            coarse[i, j], coarse_known[i, j] = (sums[2 * j] + sums[2 * j + 1]) / max(count, one), count > 0


@kernel
def _interpolate_unknown(coarse: np.ndarray, known: np.ndarray, image: np.ndarray) -> None:
    height, width = coarse.shape
    near, far = image.dtype.type(0.75), image.dtype.type(0.25)
    line, doubled = np.empty(width + 2, image.dtype), np.empty(2 * width, image.dtype)
    for row in range(len(known)):
        own, other = coarse[row // 2], coarse[min(max(row // 2 + 2 * (row % 2) - 1, 0), height - 1)]
        for j in range(width):
            line[j + 1] = near * own[j] + far * other[j]
        line[0], line[width + 1] = line[1], line[width]
        for j in range(width):
            doubled[2 * j], doubled[2 * j + 1] = (
                near * line[j + 1] + far * line[j],
                near * line[j + 1] + far * line[j + 2],
            )
        for j in range(known.shape[1]):
            kept, filled = image[row, j], doubled[j]
            image[row, j] = kept if known[row, j] else filled
