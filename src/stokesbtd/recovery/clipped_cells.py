"""The saturated samples of a mosaic, estimated at the speed of a live camera.

Crossed polarizers add up to the same, so one sample follows from the other three of its cell. A cell that has lost
more takes the polarization of the blocks around it, at the brightness that its own samples ask for.
"""

import numpy as np

from stokesbtd.recovery.pixelwise import result_type
from stokesbtd.recovery.spreading import spread_inward
from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.memory import recycled
from stokesbtd.runtime.threads import parallel_map, row_bands

_BLOCK = 16  # pixels a side that share one polarization
_MOST_EXCESS = 2.0  # over the least brightness that reaches the bounds


def mend_clipped(raw: np.ndarray, saturated: np.ndarray, period: int, crossed: int) -> np.ndarray:
    """A copy of the (H, W) image, with room above its clipped samples. `crossed` is at right angles to corner 0."""
    samples = recycled(raw.shape, np.uint16 if raw.dtype == np.uint8 else result_type(raw))
    blocks = [-(-side // _BLOCK) for side in raw.shape]
    patterns = np.zeros((period // 2, period // 2, 4, *blocks), result_type(raw))  # by colour and by corner
    tops = np.unique(np.flatnonzero(saturated.any(axis=1)) // 2 * 2)
    parts = np.array_split(tops[tops + 1 < len(raw)], 8)

    def copy(rows: slice) -> None:
        samples[rows] = raw[rows]

    parallel_map(copy, row_bands(raw.shape[0], raw.shape[1], 2**19))
    if any(parallel_map(lambda part: _complete(samples, saturated, part, crossed), parts)):
        _gather(samples, saturated, patterns)
        for pattern in patterns.reshape(-1, *patterns.shape[2:]):
            known = pattern.any(axis=0)
            pattern += not known.any()
            for plane in pattern:
                spread_inward(plane, known)
            pattern /= pattern.max(axis=0)
        parallel_map(lambda part: _extrapolate(samples, saturated, part, patterns), parts)
    return samples


@inner
def _count(saturated: np.ndarray, top: int, left: int) -> int:
    upper = np.uint8(saturated[top, left]) + np.uint8(saturated[top, left + 1])
    return int(upper + np.uint8(saturated[top + 1, left]) + np.uint8(saturated[top + 1, left + 1]))


@kernel
def _complete(samples: np.ndarray, saturated: np.ndarray, tops: np.ndarray, crossed: int) -> bool:
    """Mend the cells that have lost one sample, and tell whether any has lost more."""
    has_worse = False
    for top in tops:
        for left in range(0, samples.shape[1] - 1, 2):
            count = _count(saturated, top, left)
            has_worse |= count > 1
            if count == 1:
                total, lost = 0.0, 0
                for corner in range(4):
                    total += samples[top + corner // 2, left + corner % 2]
                    lost = corner if saturated[top + corner // 2, left + corner % 2] else lost
                other = lost ^ crossed
                bound, opposite = samples[top + lost // 2, left + lost % 2], samples[top + other // 2, left + other % 2]
                samples[top + lost // 2, left + lost % 2] = max(bound, total - bound - 2.0 * opposite)
    return has_worse


@kernel
def _gather(samples: np.ndarray, saturated: np.ndarray, patterns: np.ndarray) -> None:
    """Sum the cells that are known, from the first period of every eight pixels."""
    colours = len(patterns)
    for i in range(colours):
        for top in range(2 * i, len(samples) - 1, 8):
            for j in range(colours):
                for left in range(2 * j, samples.shape[1] - 1, 8):
                    if _count(saturated, top, left) < 2:
                        for corner in range(4):
                            sample = samples[top + corner // 2, left + corner % 2]
                            patterns[i, j, corner, top // _BLOCK, left // _BLOCK] += max(sample, 0)


@kernel
def _extrapolate(samples: np.ndarray, saturated: np.ndarray, tops: np.ndarray, patterns: np.ndarray) -> None:
    colours = len(patterns)
    for top in tops:
        for left in range(0, samples.shape[1] - 1, 2):
            if _count(saturated, top, left) < 2:
                continue
            i, j, down, across = top // 2 & (colours - 1), left // 2 & (colours - 1), top // _BLOCK, left // _BLOCK
            fitted = squares = least = 0.0
            for corner in range(4):
                share = patterns[i, j, corner, down, across]
                sample = samples[top + corner // 2, left + corner % 2]
                if saturated[top + corner // 2, left + corner % 2]:
                    least = max(least, sample / max(share, 1 / _MOST_EXCESS))
                else:
                    fitted, squares = fitted + share * sample, squares + share * share
            brightness = min(fitted / squares, _MOST_EXCESS * least) if squares > 0 else least
            for corner in range(4):
                y, x = top + corner // 2, left + corner % 2
                if saturated[y, x]:
                    samples[y, x] = max(samples[y, x], brightness * patterns[i, j, corner, down, across])
