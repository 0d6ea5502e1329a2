"""The passes over the image: one for A and B, and one for the residual.

The image is cut into equal tiles, small enough that BLAS multiplies them without repacking, which is nearly twice as
fast. A row of tiles, a strip, is one task for a thread. The cut depends on sizes alone, so threads change no result.
"""

import threading
from collections.abc import Callable

import numpy as np

from stokesbtd.btd.factors import blocks_of
from stokesbtd.btd.pixel_kernels import combine, compare, impute, padded
from stokesbtd.btd.target import Target
from stokesbtd.btd.tiles import lay_out, plain_total, turned_total
from stokesbtd.runtime.lanes import LANES
from stokesbtd.runtime.memory import aligned
from stokesbtd.runtime.threads import Result, parallel_map

# (right-hand side, current values, which part of the block they are) -> better values
Step = Callable[[np.ndarray, np.ndarray, int], np.ndarray]
_SMALL_PRODUCT = 10**6  # multiplications, up to which OpenBLAS does not repack
_STRIP_HEIGHTS, _TILE_WIDTHS = (96, 256), (64, 256)
_STRIP_PIXELS = 2**18  # with more, a strip would leave the cache between two products
_WORTH_THREADS = 2 * 10**7  # multiplications in one product with the whole image


class Passes:
    def __init__(self, target: Target, ranks: tuple[int, ...]) -> None:
        self.planes = target.planes
        (height, width), count, dtype = target.shape, sum(ranks), target.planes.dtype
        self.threaded = height * width * (count + 8 * len(ranks)) >= _WORTH_THREADS
        # B' gives each term whole vectors, which makes its products a third faster.
        self.blocks, self.wide_blocks = blocks_of(ranks), blocks_of(tuple(_round_up(rank, LANES) for rank in ranks))
        firsts = (np.arange(wide.start, wide.start + rank) for wide, rank in zip(self.wide_blocks, ranks, strict=True))
        self.places = np.concatenate(list(firsts)).astype(np.uint64)

        # Tall tiles for many columns, or the strips' shares of B's right-hand side would outweigh the image.
        tallest = max(int(np.clip(_STRIP_PIXELS // width, *_STRIP_HEIGHTS)), count // 2)
        self.strips = _cut(height, _round_up(-(-height // tallest), 1 + self.threaded), 1)
        widest = _SMALL_PRODUCT // (self.strips[0].stop * _round_up(max(ranks), LANES)) // LANES * LANES
        self.columns = _cut(
            width, _round_up(-(-width // int(np.clip(widest, *_TILE_WIDTHS))), 1 + self.threaded), LANES
        )
        self.gaps = [target.gaps.within(rows, width) for rows in self.strips]

        across, tile_width = len(self.columns), _round_up(self.columns[0].stop, LANES)
        self.shares = aligned((across, len(self.strips), count, tile_width), dtype)
        self.b_tiles = aligned((across, count, tile_width), dtype)
        self.b_turned = aligned((across, tile_width, self.wide_blocks[-1].stop), dtype)
        self.b: np.ndarray | None = None
        self.scratch = threading.local()

    def products_of(self, b: np.ndarray) -> np.ndarray:
        """B'B. The passes that follow use this B."""
        if b is not self.b:
            self._renew_b(lambda index: np.ascontiguousarray(b[:, self.columns[index]]))
        return self.b_products

    def update_a(self, a: np.ndarray, whitened: np.ndarray, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """A new A and its A'A, from the right-hand sides W_r B_r, where W_r = sum_k whitened[r, k] u_k.

        Rows of A are independent, so a strip also forms its share of W_r' A_r while W_r is still in the cache.
        """
        t = padded(whitened)

        def strip(index: int) -> tuple[np.ndarray, np.ndarray]:
            rows = self.strips[index]
            tiles, parts = self._work_space(rows.stop - rows.start)
            combine(self.planes, self.scratch.images, t, rows.start, rows.stop - rows.start)
            for weighted, block in zip(tiles, self.wide_blocks, strict=True):
                np.matmul(weighted, self.b_turned[..., block], out=parts[:, : tiles.shape[2], block])
            new = step(
                turned_total(parts, self.places, rows.stop - rows.start), np.ascontiguousarray(a[:, rows]), index
            )
            for weighted, block in zip(tiles, self.blocks, strict=True):
                np.matmul(new[block], weighted, out=self.shares[:, index, block])
            return new, new @ new.T

        return _joined(self._map(strip, len(self.strips)))

    def update_b(self, step: Step) -> tuple[np.ndarray, float]:
        """A new B from the right-hand sides W_r' A_r that `update_a` left, and the product <u, model> that it gives."""
        agreements = np.zeros(len(self.columns))

        def part(index: int) -> np.ndarray:
            width = self.columns[index].stop - self.columns[index].start
            right_side = plain_total(self.shares[index], width)
            new = step(right_side, self.b_tiles[index, :, :width].copy(), index)
            agreements[index] = np.einsum("cj,cj->c", new, right_side).sum(dtype=np.float64)
            return new

        return self._renew_b(part), float(agreements.sum())

    def residual(self, a: np.ndarray, whitened: np.ndarray) -> tuple[float, np.ndarray]:
        """|D|^2 and <X_r, D_k> for the residual D, after filling in the missing samples from the model.

        Summing the residual itself avoids the cancellation of |u|^2 - 2<u, model> + |model|^2 in float32.
        """
        t = padded(whitened)

        def strip(index: int) -> tuple[float, np.ndarray]:
            rows, gaps = self.strips[index], self.gaps[index]
            height = rows.stop - rows.start
            for found, block in zip(self._work_space(height)[0], self.blocks, strict=True):
                np.matmul(a[block, rows].T, self.b_tiles[:, block], out=found)
            hidden = impute(self.planes, self.scratch.images, t, rows.start, gaps) if len(gaps.pixels) else 0.0
            cost, slopes = compare(self.planes, self.scratch.images, t, rows.start, height)
            return cost + hidden, slopes

        costs, slopes = zip(*self._map(strip, len(self.strips)), strict=True)
        return sum(costs), sum(slopes[1:], slopes[0])

    def _renew_b(self, part_of: Callable[[int], np.ndarray]) -> np.ndarray:
        def arrange(index: int) -> tuple[np.ndarray, np.ndarray]:
            part = part_of(index)
            lay_out(part, self.places, self.b_tiles[index], self.b_turned[index])
            return part, part @ part.T

        self.b, self.b_products = _joined(self._map(arrange, len(self.columns)))
        return self.b

    def _map(self, function: Callable[[int], Result], count: int) -> list[Result]:
        return parallel_map(function, range(count)) if self.threaded else list(map(function, range(count)))

    def _work_space(self, height: int) -> tuple[np.ndarray, np.ndarray]:
        """The tiles of this thread's R images of a strip, which stay 0 past its edge, and room for those times B."""
        scratch, (across, width, count) = self.scratch, self.b_turned.shape
        if not hasattr(scratch, "images"):
            # One vector more, or rows whose length is a power of two would all share one place in the cache.
            scratch.images = aligned((len(self.blocks), self.strips[0].stop, across * width + LANES), self.planes.dtype)
            scratch.parts = aligned((across, self.strips[0].stop, count), self.planes.dtype)
        images = scratch.images[:, :height, :-LANES]
        return images.reshape(-1, height, across, width).swapaxes(1, 2), scratch.parts


def join(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _joined(results: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    parts, products = zip(*results, strict=True)
    return join(list(parts)), sum(products[1:], products[0])


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def _cut(size: int, count: int, step: int) -> list[slice]:
    """At most `count` nearly equal parts, whose length is a multiple of `step`."""
    length = _round_up(-(-size // count), step)
    return [slice(start, min(start + length, size)) for start in range(0, size, length)]
