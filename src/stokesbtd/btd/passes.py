"""The two passes over the image that an iteration makes: one for A and B, and one for the residual.

The image is cut into equal tiles, small enough that BLAS multiplies them without repacking, which is nearly twice as
fast. A row of tiles, a strip, is one task for a thread. The cut depends on sizes alone, so threads change no result.
"""

import threading
from collections.abc import Callable

import numpy as np

from stokesbtd.btd.factors import Factors, blocks_of
from stokesbtd.btd.pixel_kernels import combine, compare, impute
from stokesbtd.btd.target import Target
from stokesbtd.runtime.threads import Result, parallel_map

# (right-hand side, current values, which part of the block they are) -> better values
Step = Callable[[np.ndarray, np.ndarray, int], np.ndarray]

_SMALL_PRODUCT = 10**6  # multiplications, up to which OpenBLAS does not repack
_TILE_HEIGHT, _TILE_WIDTHS = 128, (64, 128)
_STRIP_PIXELS = 2**18  # more would leave the cache between two products
_WORTH_THREADS = 2 * 10**7  # multiplications in one product with the whole image


class Passes:
    def __init__(self, target: Target, ranks: tuple[int, ...]) -> None:
        self.planes = target.planes
        self.blocks = blocks_of(ranks)
        height, width = target.shape
        self.threaded = height * width * (sum(ranks) + 8 * len(ranks)) >= _WORTH_THREADS
        # Tall tiles for many columns, or the strips' shares of B's right-hand side would outweigh the image.
        tallest = max(min(_TILE_HEIGHT, _STRIP_PIXELS // width), sum(ranks) // 2, 16)
        self.strips = _cut(height, tallest, even=self.threaded)
        self.columns = _cut(width, int(np.clip(_SMALL_PRODUCT // (_TILE_HEIGHT * max(ranks)), *_TILE_WIDTHS)))
        self.gaps = [target.gaps.within(rows, width) for rows in self.strips]
        self.tile_shape = self.strips[0].stop, self.columns[0].stop
        self.shares = np.empty((len(self.strips), len(self.columns), sum(ranks), self.tile_shape[1]), self.planes.dtype)
        self.scratch = threading.local()

    def update_a(self, factors: Factors, whitened: np.ndarray, step: Step) -> np.ndarray:
        """A new A from the right-hand sides W_r B_r, where W_r = sum_k whitened[r, k] u_k.

        Rows of A are independent, so a strip also forms its share of W_r' A_r while W_r is still in the cache.
        """
        b_tiles = np.ascontiguousarray(self._tiled(factors.b).mT)

        def strip(index: int) -> np.ndarray:
            rows, tiles = self.strips[index], self._tiles()
            combine(self.planes, whitened, rows.start, tiles)
            tiles = tiles[:, :, : rows.stop - rows.start]
            parts = np.empty((len(self.columns), tiles.shape[2], len(factors.b)), tiles.dtype)
            for weighted, block in zip(tiles, self.blocks, strict=True):
                np.matmul(weighted, b_tiles[:, :, block], out=parts[:, :, block])
            a = step(np.ascontiguousarray(_total(parts).T), np.ascontiguousarray(factors.a[:, rows]), index)
            for weighted, block in zip(tiles, self.blocks, strict=True):
                np.matmul(a[block], weighted, out=self.shares[index, :, block])
            return a

        return join(self._map(strip, len(self.strips)))

    def update_b(self, factors: Factors, step: Step) -> np.ndarray:
        """A new B from the right-hand sides W_r' A_r that `update_a` left."""

        def part(index: int) -> np.ndarray:
            current = np.ascontiguousarray(factors.b[:, self.columns[index]])
            return step(np.ascontiguousarray(_total(self.shares[:, index])[:, : current.shape[1]]), current, index)

        return join(self._map(part, len(self.columns)))

    def residual(self, factors: Factors, whitened: np.ndarray) -> tuple[float, np.ndarray]:
        """|D|^2 and <X_r, D_k> for the residual D, after filling in the missing samples from the model.

        Summing the residual itself avoids the cancellation of |u|^2 - 2<u, model> + |model|^2 in float32.
        """
        b_tiles = self._tiled(factors.b)

        def strip(index: int) -> tuple[float, np.ndarray]:
            rows, maps = self.strips[index], self._tiles()
            for found, block in zip(maps, self.blocks, strict=True):
                np.matmul(factors.a[block, rows].T, b_tiles[:, block], out=found[:, : rows.stop - rows.start])
            gaps = self.gaps[index]
            hidden = impute(self.planes, maps, whitened, rows.start, gaps) if len(gaps.pixels) else 0.0
            cost, slopes = compare(self.planes, maps, whitened, rows.start)
            return cost + hidden, slopes

        costs, slopes = zip(*self._map(strip, len(self.strips)), strict=True)
        return sum(costs), sum(slopes[1:], slopes[0])

    def _map(self, function: Callable[[int], Result], count: int) -> list[Result]:
        return parallel_map(function, range(count)) if self.threaded else [function(part) for part in range(count)]

    def _tiles(self) -> np.ndarray:
        """This thread's (R, tiles, height, width) work space. Past the image's right edge it stays 0."""
        if not hasattr(self.scratch, "tiles"):
            self.scratch.tiles = np.zeros((len(self.blocks), len(self.columns), *self.tile_shape), self.planes.dtype)
        return self.scratch.tiles

    def _tiled(self, b: np.ndarray) -> np.ndarray:
        """B as (tiles, n, tile width), padded with zeros."""
        if len(self.columns) == 1:
            return b[None]
        tiles = np.zeros((len(self.columns), len(b), self.tile_shape[1]), b.dtype)
        for tile, columns in zip(tiles, self.columns, strict=True):
            tile[:, : columns.stop - columns.start] = b[:, columns]
        return tiles


def join(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _cut(size: int, longest: int, even: bool = False) -> list[slice]:
    """Nearly equal parts, whose length suits vector instructions; an even number of them shares out better."""
    count = -(-size // longest)
    count += even and count % 2
    length = -(-size // (16 * count)) * 16
    return [slice(start, min(start + length, size)) for start in range(0, size, length)]


def _total(parts: np.ndarray) -> np.ndarray:
    return parts[0] if len(parts) == 1 else parts.sum(axis=0)
