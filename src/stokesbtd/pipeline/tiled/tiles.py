"""How planes are cut. Tiles own whole chunks at every level of the pyramid, so no two write to one file."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from numbers import Integral
from typing import NamedTuple

import numpy as np

from stokesbtd.io.dataset import Dataset, Plane
from stokesbtd.recovery.patches import TILE_MARGIN
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError

MARGIN = TILE_MARGIN  # read around a tile. A multiple of the mosaic cell and of the coarsest scale of recovery.
_BLEND = 48  # maps fade from tile to tile over this many pixels on each side of their border
_LARGEST_TILE = 8192
_LARGEST_CHUNK, _SMALLEST_CHUNK = 1024, 8
_EXAMINED_WHOLE = 2560**2  # pixels
_OVERVIEW = 512  # the pyramid ends at this side


class Span(NamedTuple):
    """A tile along one axis of `length` pixels."""

    start: int
    stop: int
    length: int

    @property
    def core(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def window(self) -> slice:
        return slice(max(self.start - MARGIN, 0), min(self.stop + MARGIN, self.length))

    @property
    def core_in_window(self) -> slice:
        return slice(self.start - self.window.start, self.stop - self.window.start)

    def weights(self) -> np.ndarray:
        """Over the window: smooth ramps, such that the weights of neighbours add up to 1."""
        centres = np.arange(self.window.start, self.window.stop) + 0.5
        rise = centres - self.start if self.start else np.inf
        fall = self.stop - centres if self.stop < self.length else np.inf
        inside = np.minimum(np.minimum(rise, fall), np.full_like(centres, _BLEND))
        return ((1 + np.sin(np.pi / 2 * np.maximum(inside / _BLEND, -1))) / 2).astype(np.float32)


class Tile(NamedTuple):
    number: int  # in the whole data set
    plane: Plane
    rows: Span
    columns: Span

    @property
    def is_whole_plane(self) -> bool:
        return all(span.stop - span.start == span.length for span in (self.rows, self.columns))

    @property
    def n_pixels(self) -> int:
        return (self.rows.stop - self.rows.start) * (self.columns.stop - self.columns.start)


@dataclass(frozen=True)
class Tiling:
    side: int

    def __post_init__(self) -> None:
        if not isinstance(self.side, Integral) or self.side % MARGIN or not 2 * MARGIN <= self.side <= _LARGEST_TILE:
            raise InputError(
                f"`tile` is {self.side!r}; give a multiple of {MARGIN} from {2 * MARGIN} to {_LARGEST_TILE}."
            )

    def spans(self, length: int) -> list[Span]:
        """A remainder of up to a quarter of a tile joins the last one, so that a camera's frame is rarely cut."""
        starts = range(0, max(length - self.side // 4, 1), self.side)
        return [Span(start, stop, length) for start, stop in pairwise([*starts, length])]

    def tiles(self, dataset: Dataset) -> list[Tile]:
        count = sum(
            len(one.times) * len(one.z) * math.prod(len(self.spans(n)) for n in one.size) for one in dataset.positions
        )
        if count > limits.MAX_TILES:
            raise InputError(
                f"{dataset.name} makes {count:,} tiles, above the limit of {limits.MAX_TILES:,}; "
                "use larger tiles, or pick some positions or times."
            )
        return _numbered(dataset, [list(product(*map(self.spans, one.size))) for one in dataset.positions])

    def examined_tiles(self, dataset: Dataset) -> list[Tile]:
        """The checks of the frames need little memory, so they take a plane whole where they can."""
        largest = max(_EXAMINED_WHOLE, 4 * self.side**2)
        grids = [
            list(product(*([Span(0, n, n)] if math.prod(one.size) <= largest else self.spans(n) for n in one.size)))
            for one in dataset.positions
        ]
        return _numbered(dataset, grids)

    def around(self, tile: Tile) -> Iterator[Tile]:
        """The tile and those that touch it."""
        rows, columns = self.spans(tile.rows.length), self.spans(tile.columns.length)
        row, column = tile.rows.start // self.side, tile.columns.start // self.side
        for down, across in product((-1, 0, 1), repeat=2):
            if 0 <= row + down < len(rows) and 0 <= column + across < len(columns):
                number = tile.number + down * len(columns) + across
                yield Tile(number, tile.plane, rows[row + down], columns[column + across])

    def chunks(self, size: tuple[int, int], shrink: int) -> tuple[int, ...]:
        """The side of a chunk at each level of the pyramid, for results that are `shrink` times smaller."""
        sides = [self.side // shrink]
        while sides[-1] % 2 == 0 and sides[-1] > _SMALLEST_CHUNK:
            if len(sides) > 1 and max(size) <= shrink * _OVERVIEW << (len(sides) - 1):
                break
            sides.append(sides[-1] // 2)
        return tuple(side >> (-(-side // _LARGEST_CHUNK) - 1).bit_length() for side in sides)


def _numbered(dataset: Dataset, grids: list[list[tuple[Span, ...]]]) -> list[Tile]:
    places = ((plane, spans) for plane in dataset.planes() for spans in grids[plane.position])
    return [Tile(number, plane, *spans) for number, (plane, spans) in enumerate(places)]
