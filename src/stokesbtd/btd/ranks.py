"""The rank L that each region's map needs."""

import numpy as np

from stokesbtd.btd.binning import cell_sums
from stokesbtd.btd.target import Target
from stokesbtd.core.matrix import mix

_LARGEST, _LARGEST_SUM, _ALWAYS_ALLOWED = 64, 256, 16  # an iteration's time grows with the square of the sum
_LEFT_OUT = 0.001  # the share of a map's energy that may go, beyond its noise
_PREVIEW = 256  # pixels a side


def choose_ranks(target: Target, states: np.ndarray, labels: np.ndarray, covariance: np.ndarray) -> tuple[int, ...]:
    """From the singular values of each region's image. `covariance` is that of the noise in the target's planes."""
    cell = -(-min(target.shape) // _PREVIEW)
    largest = max(min(_LARGEST, min(target.shape) // 4, max(_LARGEST_SUM // len(states), _ALWAYS_ALLOWED)), 1)
    ranks = []
    for label, whitened in enumerate(states @ target.root, start=1):
        inside = labels == label
        brightness = mix(whitened[None].astype(target.planes.dtype), target.planes)
        image = cell_sums(brightness, cell, inside)[0].astype(np.float64)
        energies = np.linalg.eigvalsh(image @ image.T if image.shape[0] <= image.shape[1] else image.T @ image)
        noise = whitened @ covariance @ whitened * np.count_nonzero(inside)
        droppable = np.cumsum(energies) <= _LEFT_OUT * energies.sum() + noise
        ranks.append(int(np.clip(np.count_nonzero(~droppable), 1, largest)))
    return tuple(ranks)
