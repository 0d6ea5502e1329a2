"""Halving an image, and giving an image the low frequencies of a half-size one."""

import numpy as np

from stokesbtd.core.noise import Noise
from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.threads import parallel_map, row_bands


def _symmetric(*half: float) -> np.ndarray:
    return np.array([*half[::-1], *half], np.float32) / np.float32(2 * sum(half))


_SHARP = _symmetric(1, 0.17, -0.17, 0)  # nearly orthogonal to its own shifts by two, so that white noise stays white
_SOFT = _symmetric(35, 21, 7, 1)  # passes only the lower frequencies of the half-size image, which are its best


def halve(image: np.ndarray) -> np.ndarray:
    """A float32 (C, H, W) image at half its size, rounded up."""
    half = np.empty((len(image), (image.shape[1] + 1) // 2, (image.shape[2] + 1) // 2), np.float32)
    parallel_map(lambda rows: _halve(image, _SHARP, rows.start, rows.stop, half), row_bands(*half.shape[1:]))
    return half


def halve_noise(noise: Noise) -> Noise:
    """The noise after `halve`. White noise stays white, at about a quarter of its variance."""
    if not noise.correlation:
        return Noise(noise.gain / 4, noise.floor / 4)
    overlaps = np.correlate(_SHARP, _SHARP, "full")
    return noise.filtered(np.outer(overlaps, overlaps), step=2)


def blend_in(image: np.ndarray, coarse: np.ndarray, share: float) -> None:
    """Move the low frequencies of `image`, in place, by `share` of the way to those of `coarse`."""
    change = halve(image)
    np.subtract(coarse, change, out=change)
    taps = _SOFT * np.float32(2 * share**0.5)
    parallel_map(lambda rows: _add_doubled(change, taps, rows.start, rows.stop, image), row_bands(*image.shape[1:]))


@inner
def _mirrored(index: int, size: int) -> int:
    return min(max(-1 - index if index < 0 else 2 * size - 1 - index if index >= size else index, 0), size - 1)


@kernel
def _halve(image: np.ndarray, taps: np.ndarray, top: int, bottom: int, half: np.ndarray) -> None:
    size, height, width = image.shape
    line = np.empty(width + 8, np.float32)
    for c in range(size):
        for i in range(top, bottom):
            for j in range(len(line)):
                line[j] = 0
            for t in range(8):
                source, tap = image[c, _mirrored(2 * i + t - 3, height)], taps[t]
                for j in range(width):
                    line[j + 3] += tap * source[j]
            for j in range(4):
                line[3 + width + j] = line[3 + _mirrored(width + j, width)]
                line[3 - j] = line[3 + _mirrored(-j, width)]
            for j in range(half.shape[2]):
                value = np.float32(0)
                for t in range(8):
                    value += taps[t] * line[2 * j + t]
                half[c, i, j] = value


@kernel
def _add_doubled(half: np.ndarray, taps: np.ndarray, top: int, bottom: int, image: np.ndarray) -> None:
    size, height, width = half.shape
    line = np.empty(width + 4, np.float32)
    for c in range(size):
        for i in range(top, bottom):
            for j in range(len(line)):
                line[j] = 0
            for t in range((i + 1) % 2, 8, 2):
                source, tap = half[c, _mirrored((i + 3 - t) // 2, height)], taps[t]
                for j in range(width):
                    line[j + 2] += tap * source[j]
            for j in range(2):
                line[2 + width + j] = line[2 + _mirrored(width + j, width)]
                line[1 - j] = line[2 + _mirrored(-1 - j, width)]
            target = image[c, i]
            for j in range((len(target) + 1) // 2):
                target[2 * j] += (
                    taps[7] * line[j] + taps[5] * line[j + 1] + taps[3] * line[j + 2] + taps[1] * line[j + 3]
                )
            for j in range(len(target) // 2):
                target[2 * j + 1] += (
                    taps[6] * line[j + 1] + taps[4] * line[j + 2] + taps[2] * line[j + 3] + taps[0] * line[j + 4]
                )
