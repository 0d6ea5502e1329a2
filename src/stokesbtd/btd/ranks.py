"""The rank L that each region's map needs."""

import numpy as np

from stokesbtd.btd.survey import cell_sums
from stokesbtd.limits import MAX_TOTAL_RANK

_LARGEST = 64
_LEFT_OUT = 0.005  # the share of a map's energy that may go, beyond its noise
_PREVIEW = 256  # pixels a side


def choose_ranks(owners: np.ndarray, brightness: np.ndarray, count: int, variance: float) -> tuple[int, ...]:
    """From the singular values of each region's image. `variance` is that of the noise in `brightness`."""
    cell = -(-min(owners.shape) // _PREVIEW)
    largest = max(min(_LARGEST, min(owners.shape) // 2, MAX_TOTAL_RANK // count), 1)
    ranks = []
    for r in range(count):
        inside = owners == r
        image = cell_sums(brightness[None], cell, inside)[0].astype(np.float64)
        energies = np.linalg.eigvalsh(image @ image.T if image.shape[0] <= image.shape[1] else image.T @ image)
        droppable = np.cumsum(energies) <= _LEFT_OUT * energies.sum() + variance * np.count_nonzero(inside)
        ranks.append(int(np.clip(np.count_nonzero(~droppable), 1, largest)))
    return tuple(ranks)
