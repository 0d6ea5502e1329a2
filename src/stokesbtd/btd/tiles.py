"""Moving factors and right-hand sides into and out of tiles. NumPy would hold the GIL for much of that time."""

import numpy as np

from stokesbtd.runtime.compiled import kernel


@kernel
def turned_total(parts: np.ndarray, places: np.ndarray, height: int) -> np.ndarray:
    """(places, height): the sum of (tiles, rows, columns) products, at some of their columns."""
    total, line = np.empty((len(places), height), parts.dtype), np.empty(parts.shape[2], parts.dtype)
    for i in range(height):
        line[:] = 0
        for tile in range(len(parts)):
            for c in range(len(line)):
                line[c] += parts[tile, i, c]
        for c in range(len(places)):
            total[c, i] = line[places[c]]
    return total


@kernel
def plain_total(parts: np.ndarray, width: int) -> np.ndarray:
    total = np.zeros((parts.shape[1], width), parts.dtype)
    for part in range(len(parts)):
        for c in range(len(total)):
            for j in range(width):
                total[c, j] += parts[part, c, j]
    return total


@kernel
def lay_out(part: np.ndarray, places: np.ndarray, tile: np.ndarray, turned: np.ndarray) -> None:
    """Copy some columns of B into their tile, and into its transpose at `places`."""
    for c in range(len(part)):
        for j in range(part.shape[1]):
            tile[c, j] = part[c, j]
    for j in range(part.shape[1]):
        for c in range(len(part)):
            turned[j, places[c]] = part[c, j]
