"""The rank L that a low-rank model needs for each region's map."""

from collections.abc import Callable

import numpy as np

from stokesbtd.core.pooling import cell_sums
from stokesbtd.runtime.threads import parallel_map, row_bands, serial_blas

_LARGEST, _LARGEST_SUM, _ALWAYS_ALLOWED = 64, 256, 16  # an iteration's time grows with the square of the sum
_LEFT_OUT = 0.001  # the share of a map's energy that may go, beyond its noise
_PREVIEW = 256  # pixels a side


def needed_ranks(maps: Callable[[slice], np.ndarray], shape: tuple[int, int], noise: np.ndarray) -> tuple[int, ...]:
    """From singular values. `maps` gives some rows of all R maps, and `noise` is the energy of each one's noise."""
    cell = -(-min(shape) // _PREVIEW)
    largest = max(min(_LARGEST, min(shape) // 4, max(_LARGEST_SUM // len(noise), _ALWAYS_ALLOWED)), 1)

    def binned(cell_rows: slice) -> np.ndarray:
        return cell_sums(maps(slice(cell_rows.start * cell, cell_rows.stop * cell)), cell).astype(np.float64)

    def rank(image: np.ndarray, allowance: float) -> int:
        energies = np.linalg.eigvalsh(image @ image.T if image.shape[0] <= image.shape[1] else image.T @ image)
        return int(np.clip(np.count_nonzero(np.cumsum(energies) > _LEFT_OUT * energies.sum() + allowance), 1, largest))

    images = np.concatenate(parallel_map(binned, row_bands(-(-shape[0] // cell), cell * shape[1])), axis=1)
    with serial_blas():
        return tuple(map(rank, images, noise))
