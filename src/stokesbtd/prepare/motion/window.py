"""The part of a plane that registration reads, so that the plane may be larger than memory."""

import math
from typing import Any

import numpy as np

from stokesbtd.core.measurement import peak_of
from stokesbtd.runtime.compiled import for_kernels, kernel

Window = tuple[slice, slice, slice]

_LARGEST_SIDE, _MOST_SAMPLES = 2560, 2**26


def choose_window(frames: Any, valid: Any) -> Window:
    """The whole plane, or as much as may be read, around the probe that has the most contrast."""
    count, height, width = frames.shape
    side = min(_LARGEST_SIDE, math.isqrt(_MOST_SAMPLES // count))

    def around(place: tuple[int, int], side: int) -> Window:
        top = max(min(place[0] - side // 2, height - side), 0)
        left = max(min(place[1] - side // 2, width - side), 0)
        return np.s_[:, top : top + side, left : left + side]

    def contrast(place: tuple[int, int]) -> float:
        probe = around(place, 128)
        samples = np.asarray(frames[probe], np.float64)
        hidden = False if valid is None else ~np.asarray(valid[probe])
        spreads = np.ma.masked_array(np.where(hidden, 0, samples), hidden).std(axis=(1, 2))
        return float(np.median(spreads.filled(0)) * (1 - np.mean(hidden)))

    if max(height, width) <= side:
        return around((0, 0), side)
    places = [(height * i // 10, width * j // 10) for i in (5, 3, 7, 1, 9) for j in (5, 3, 7, 1, 9)]
    return around(max(places, key=contrast), side)


def read_window(
    frames: Any,
    valid: Any,
    window: Window,
    saturated: Any = None,
) -> tuple[np.ndarray, np.ndarray | None]:
    """A window in units whose squares fit float32, and its validity. Gaps are bridged if all are narrow, or else 0."""
    samples = np.asarray(frames[window])
    seen = None if valid is None else np.asarray(valid[window])
    if seen is not None:
        if saturated is not None and seen[:, ::3, ::3].all(axis=0).mean() < 1 / 3:
            seen = seen | np.asarray(saturated[window])
        samples, seen = (samples, None) if seen.all() else (np.where(seen, samples, 0), seen)
    peak = peak_of(samples)
    if peak and not 1e-3 < peak < 1e9:
        samples = samples / np.float64(peak)
    if seen is not None and _bridge(bridged := samples.astype(np.float32, order="C"), for_kernels(seen)):
        return bridged, None
    return samples, seen


@kernel
def _bridge(samples: np.ndarray, seen: np.ndarray) -> bool:
    """Give each gap the mean of its neighbours in the frame. False as soon as one has none."""
    count, height, width = samples.shape
    for m in range(count):
        for i in range(height):
            for j in range(width):
                if seen[m, i, j]:
                    continue
                total, found = 0.0, 0
                for y in range(max(i - 1, 0), min(i + 2, height)):
                    for x in range(max(j - 1, 0), min(j + 2, width)):
                        total += samples[m, y, x] * seen[m, y, x]
                        found += seen[m, y, x]
                if not found:
                    return False
                samples[m, i, j] = total / found
    return True
