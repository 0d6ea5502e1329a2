"""The chunks of an OME-Zarr pyramid, each with a checksum.

Tiles own whole chunks, so these are encoded and written directly. Zarr's general path costs 2 ms a chunk, which is a
third of the work on a small plane.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from numcodecs import CRC32C, Zstd

from stokesbtd.io.container import Spacing

ZSTD_LEVEL = -1  # noise hardly compresses, so this is the level that spends least on trying


@dataclass(frozen=True)
class Pyramid:
    """The layout that an image and its label images share. Each level halves the one before, rounding up."""

    planes: tuple[int, int]  # times and z
    size: tuple[int, int]
    chunks: tuple[int, ...]  # side of a chunk at each level
    spacing: Spacing
    origin: tuple[float, float]  # of the first pixel in the source
    version: str

    def size_at(self, level: int) -> tuple[int, int]:
        return -(-self.size[0] // 2**level), -(-self.size[1] // 2**level)

    def chunk_at(self, level: int) -> tuple[int, int]:
        height, width = self.size_at(level)
        return min(self.chunks[level], height), min(self.chunks[level], width)

    def encode(
        self, level: int, place: tuple[int, ...], corner: tuple[int, int], image: np.ndarray
    ) -> Iterator[tuple[str, bytes]]:
        """The path and the bytes of each chunk of an image that starts at the `corner` of one.

        `place` is on the axes before y and x.
        """
        tall, wide = self.chunk_at(level)
        folder = [level, "c", *place] if self.version == "0.5" else [level, *place]
        for top, left in product(range(0, image.shape[0], tall), range(0, image.shape[1], wide)):
            chunk = image[top : top + tall, left : left + wide]
            if chunk.shape != (tall, wide):
                chunk = np.pad(chunk, [(0, tall - chunk.shape[0]), (0, wide - chunk.shape[1])])
            data = Zstd(ZSTD_LEVEL, checksum=True).encode(np.ascontiguousarray(chunk))
            if self.version == "0.5":
                data = CRC32C(location="end").encode(data)
            key = *folder, (corner[0] + top) // tall, (corner[1] + left) // wide
            yield "/".join(map(str, key)), data
