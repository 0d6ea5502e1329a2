"""Small blocks of pixels from all over the frames. Their means show what noise hides in one pixel."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Blocks:
    """Where N blocks of P pixels lie."""

    size: tuple[int, int]
    rows: np.ndarray  # (N,), in units of blocks
    columns: np.ndarray
    usable: np.ndarray  # (N, P), true where a pixel is valid in every frame

    @classmethod
    def choose(cls, shape: tuple[int, ...], valid: np.ndarray | None, side: int, count: int) -> Self:
        """Up to `count` blocks, the same on every call, less those that are mostly invalid."""
        height, width = shape[-2:]
        tall, wide = min(side, height), min(side, width)
        grid = height // tall, width // wide
        total = grid[0] * grid[1]
        chosen = np.random.default_rng(0).choice(total, min(total, count), replace=False)
        rows, columns = np.unravel_index(chosen, grid)
        blocks = cls((tall, wide), rows, columns, np.ones((len(rows), tall * wide), bool))
        if valid is None:
            return blocks
        usable = np.logical_and.reduce(blocks.cut(valid))
        sizes = usable.sum(axis=1)
        return replace(blocks, usable=usable).only(sizes >= max(sizes.max() / 2, 1))

    def only(self, kept: np.ndarray) -> Self:
        return replace(self, rows=self.rows[kept], columns=self.columns[kept], usable=self.usable[kept])

    def cut(self, frames: np.ndarray) -> np.ndarray:
        """The (M, N, P) pixels of (M, H, W) frames, with 0 for those that are not usable."""
        count, height, width = frames.shape
        tall, wide = self.size
        whole = frames[:, : height - height % tall, : width - width % wide]
        tiles = whole.reshape(count, height // tall, tall, width // wide, wide).swapaxes(2, 3)
        pixels = tiles[:, self.rows, self.columns].reshape(count, *self.usable.shape)
        if not self.usable.all():
            pixels[:, ~self.usable] = 0
        return pixels

    def center(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (M, N) means of (M, N, P) pixels, and each usable pixel's deviation from its mean."""
        deviations = pixels.astype(np.float64)
        means = np.einsum("mnp->mn", deviations) / self.usable.sum(axis=1)
        deviations -= means[..., None]
        if not self.usable.all():
            deviations *= self.usable
        return means, deviations

    def moments(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (M, N) means of (M, N, P) pixels, and the (N,) variance within each block."""
        means, deviations = self.center(pixels)
        squares = np.einsum("mnp,mnp->n", deviations, deviations)
        return means, squares / (len(pixels) * self.usable.sum(axis=1))
