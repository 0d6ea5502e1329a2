"""Patches of the frames, drawn at random, from which the noise is estimated."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stokesbtd.core.measurement import Measurement
from stokesbtd.runtime.threads import parallel_map

MAX_FRAMES = 8  # more would add time, not accuracy
_LEVELS = 8
_CANDIDATES = 4  # places looked at for each one drawn

Window = tuple[int, int]  # rows and columns


def best_frames(measurement: Measurement, count: int) -> np.ndarray:
    """`count` frames, evenly spread over those that are about as complete as the best."""
    valid, usable = measurement.valid, np.arange(len(measurement.frames))
    if valid is not None and count < len(usable):
        stride = math.isqrt(valid[0].size // 2**14) | 1
        present = np.count_nonzero(valid[:, ::stride, ::stride], axis=(1, 2))
        usable = np.flatnonzero(present >= 0.9 * np.sort(present)[-count])
    return usable[np.linspace(0, len(usable) - 1, count).round().astype(int)]


def level_bins(levels: np.ndarray) -> np.ndarray:
    """Which of a few ranges of brightness each level is in. The dark ranges are the narrowest."""
    above = levels - levels.min()
    shares = np.sqrt(above / (above.max() or 1))
    return np.minimum(_LEVELS * shares, _LEVELS - 1).astype(np.uint8)


def quantile_by_bin(values: np.ndarray, bins: np.ndarray, share: float = 0.5) -> np.ndarray:
    """For each value, a quantile of those in its bin."""
    quantiles = np.zeros(_LEVELS)
    for level in np.flatnonzero(np.bincount(bins.ravel())):
        members = values[bins == level]
        rank = round(share * (len(members) - 1))
        quantiles[level] = np.partition(members, rank)[rank]
    return quantiles[bins]


def sample_patches(
    measurement: Measurement,
    chosen: np.ndarray,
    window: Window,
    count: int,
    step: int = 1,
) -> np.ndarray:
    """Up to `count` complete patches, as (frames, N, rows, columns), from a grid `step` apart.

    Rare levels of brightness get more than their share. The zeros that pad an image are left out.
    The two halves of the result lie on alternate rows, as a whole row may share some of its noise.
    """
    frames = measurement.frames
    if frames.shape[1] < window[0] or frames.shape[2] < window[1]:
        return np.empty((len(chosen), 0, *window))
    rng = np.random.default_rng(0)
    rows, columns = _complete_places(measurement, chosen, window, step, _CANDIDATES * count, rng)
    if len(rows) > count:
        bins = level_bins(_light_beside(frames, chosen, rows, columns, window))
        # A level that is n times rarer is drawn sqrt(n) times more readily.
        turns = rng.random(len(bins)) * np.sqrt(np.bincount(bins))[bins]
        drawn = np.sort(np.argpartition(turns, count)[:count])
        rows, columns = rows[drawn], columns[drawn]
    order = np.argsort(rows // step % 2 == 0, kind="stable")
    views = sliding_window_view(frames, window, axis=(1, 2))
    patches = _gather(views, chosen, rows[order], columns[order])
    lit = np.any(patches, axis=(0, 2, 3))
    return patches if lit.all() else patches[:, lit]


def _complete_places(
    measurement: Measurement,
    chosen: np.ndarray,
    window: Window,
    step: int,
    count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The top-left corners of up to `count` patches without a missing sample, in random order."""
    height, width = np.subtract(measurement.frames.shape[1:], window) + 1
    grid = len(range(0, height, step)), len(range(0, width, step))
    if measurement.valid is None:
        places = rng.choice(math.prod(grid), min(count, math.prod(grid)), replace=False)
    else:
        whole = np.logical_and.reduce([measurement.valid[m] for m in chosen])
        whole = np.logical_and.reduce([whole[i : i + height : step] for i in range(window[0])])
        whole = np.logical_and.reduce([whole[:, j : j + width : step] for j in range(window[1])])
        places = np.flatnonzero(whole)
        places = rng.choice(places, min(count, len(places)), replace=False)
    rows, columns = np.divmod(places, grid[1])
    return step * rows, step * columns


def _light_beside(
    frames: np.ndarray,
    chosen: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    window: Window,
) -> np.ndarray:
    """The lesser light at two corners outside each patch: blind to its noise and to hot pixels."""
    lights = []
    for down, across in ((-1, -1), window):
        row = (rows + down).clip(0, frames.shape[1] - 1)
        column = (columns + across).clip(0, frames.shape[2] - 1)
        lights.append(_gather(frames, chosen, row, column).sum(axis=0))
    return np.minimum(*lights)


def _gather(frames: np.ndarray, chosen: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Scattered reads wait for memory, so the frames are read side by side."""
    return np.array(parallel_map(lambda m: frames[m][rows, columns], chosen.tolist()), np.float64)
