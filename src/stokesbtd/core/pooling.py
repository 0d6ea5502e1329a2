"""Sums over squares of pixels, and the way back to full size."""

import numpy as np

from stokesbtd.runtime.threads import parallel_map, row_bands


def cell_sums(planes: np.ndarray, cell: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Sums over squares of `cell` pixels; those at the bottom and right edges may be smaller."""
    _, height, width = planes.shape

    def sum_band(cell_rows: slice) -> np.ndarray:
        rows = slice(cell_rows.start * cell, cell_rows.stop * cell)
        band = planes[:, rows] if weights is None else planes[:, rows] * weights[rows]
        for _ in range(2):
            total = band[:, ::cell].copy()
            for offset in range(1, cell):
                total[:, : -(-(band.shape[1] - offset) // cell)] += band[:, offset::cell]
            band = total.mT
        return band

    return np.concatenate(parallel_map(sum_band, row_bands(-(-height // cell), width * cell)), axis=1)


def box_sums(planes: np.ndarray, side: int) -> np.ndarray:
    """Sums over the square of odd `side` around each pixel, as far as it lies in the image."""
    for _ in range(2):
        total = planes.copy()
        for offset in range(1, side // 2 + 1):
            total[..., offset:, :] += planes[..., :-offset, :]
            total[..., :-offset, :] += planes[..., offset:, :]
        planes = total.mT
    return planes


def enlarged(cells: np.ndarray, cell: int, shape: tuple[int, ...]) -> np.ndarray:
    """Each value over its square of pixels."""
    return cells.repeat(cell, axis=-1)[..., : shape[-1]].repeat(cell, axis=-2)[..., : shape[-2], :]


def shrunk(counts: np.ndarray, cell: int) -> np.ndarray:
    """`cell_sums` of (n, H, W) counts or flags. Flags add up to whether any is set."""
    return counts if cell == 1 else cell_sums(counts, cell)


def shrunk_part(part: slice, cell: int) -> slice:
    """The cells of some rows or columns."""
    return slice(part.start // cell, -(-part.stop // cell))
