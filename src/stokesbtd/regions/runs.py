"""Regions of any shape, which may overlap, as runs of pixels along rows. That is small even on a slide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class Regions:
    labels: tuple[int, ...]
    names: tuple[str, ...]
    runs: np.ndarray  # (4, n): the region from 0, in order; the row; the first column and the one after the last
    size: tuple[int, ...] | None = None  # of the image that they were given as
    files: tuple[Path, ...] = ()

    @classmethod
    def of_labels(cls, image: np.ndarray, count: int | None = None) -> Self:
        """One for each value but 0 or, with a `count`, for each from 1 to that."""
        begins = np.ones(image.shape, bool)
        np.not_equal(image[:, 1:], image[:, :-1], out=begins[:, 1:])
        starts = np.flatnonzero(begins)
        values, lengths = image.ravel()[starts], np.diff(starts, append=image.size)
        order = np.argsort(values, kind="stable")[np.count_nonzero(values == 0) :]
        labels = np.unique(values[order]).astype(np.int64) if count is None else np.arange(1, count + 1)
        check_count(len(labels))
        rows, columns = np.divmod(starts[order], image.shape[1])
        runs = np.array([np.searchsorted(labels, values[order]), rows, columns, columns + lengths[order]])
        return cls(tuple(labels.tolist()), tuple(map(str, labels)), runs, image.shape)

    @classmethod
    def of_outline(cls, name: str, paths: Sequence[np.ndarray]) -> Self:
        """The pixels whose centres are inside an odd number of closed (n, 2) paths of x and y.

        As in ImageJ, the image's corner is at (0, 0), and so the first pixel's centre at (0.5, 0.5). A centre
        that is on the outline belongs to what is left of it.
        """
        (x0, y0), (x1, y1) = (np.vstack([np.roll(path, step, 0) for path in paths]).T - 0.5 for step in (0, 1))
        top, bottom = (np.ceil(end(y0, y1)).clip(0) for end in (np.minimum, np.maximum))
        if not np.sum(bottom - top) <= limits.MAX_OUTLINE or not np.isfinite(x0).all():
            raise InputError(f"The outline of {name!r} is above the limit of {limits.MAX_OUTLINE:,} pixels.")
        counts = (bottom - top).astype(np.int64)
        edges, rows = np.repeat(np.arange(len(counts)), counts), _ranges(top.astype(np.int64), counts)
        crossings = x0[edges] + (rows - y0[edges]) * (x1 - x0)[edges] / (y1 - y0)[edges]
        order = np.lexsort((crossings, rows))
        columns = np.floor(crossings[order] + 1 + 1e-8).clip(0, limits.MAX_SERIES_SIDE).astype(np.int64)
        rows = rows[order][::2]
        return cls((1,), (name,), np.array([0 * rows, rows, columns[::2], columns[1::2]]))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Numbered anew, unless there is one part."""
        if len(parts) == 1:
            return parts[0]
        names = tuple(name for part in parts for name in part.names)
        check_count(len(names))
        sizes = {part.size for part in parts} - {None}
        if len(sizes) > 1:
            raise InputError("The images of the regions differ in size; give each the size of the results.")
        firsts = np.cumsum([0, *(len(part.names) for part in parts)])
        runs = np.hstack([part.runs + np.c_[[first, 0, 0, 0]] for part, first in zip(parts, firsts, strict=False)])
        files = tuple(dict.fromkeys(file for part in parts for file in part.files))
        return cls(tuple(range(1, len(names) + 1)), names, runs, next(iter(sizes), None), files)

    @property
    def columns(self) -> dict[str, tuple]:
        """The first of their table."""
        return {"label": self.labels, "name": self.names}

    def check_fit(self, size: tuple[int, int]) -> None:
        """Refuse regions that were drawn on another image than a result of this size."""
        if self.size not in (None, size):
            raise InputError(
                f"The image of the regions has shape {self.size} but the results have {size}; draw them on the results."
            )
        inside = self.runs_within(size)[0]
        if self.size is None and len(outside := np.setdiff1d(np.arange(len(self.names)), inside)):
            raise InputError(
                f"The region {self.names[outside[0]]!r} holds no pixel of the results, which have shape {size}; "
                "draw it on the results."
            )

    def cut(self, rows: slice, columns: slice, corner: tuple[int, int] = (0, 0)) -> Self:
        """What lies in a part of the image, moved so that the part begins at `corner`."""
        runs = self.runs[:, (self.runs[1] >= rows.start) & (self.runs[1] < rows.stop)]
        runs[1] += corner[0] - rows.start
        runs[2:] = runs[2:].clip(columns.start, columns.stop) + (corner[1] - columns.start)
        return replace(self, runs=runs[:, runs[3] > runs[2]], size=None)

    def runs_within(self, size: tuple[int, ...]) -> np.ndarray:
        return self.cut(slice(0, size[0]), slice(0, size[1])).runs

    def pixels(self, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat places of those that are true in an (H, W) image, region by region, and how many each has."""
        regions, rows, starts, stops = self.runs_within(kept.shape)
        places = _ranges(rows * kept.shape[1] + starts, stops - starts)
        if not (is_kept := kept.ravel()[places]).all():
            owners = np.repeat(regions, stops - starts)[is_kept]
            return places[is_kept], np.bincount(owners, minlength=len(self.names))
        return places, np.bincount(regions, stops - starts, len(self.names)).astype(np.int64)


def check_count(count: int) -> None:
    if count > limits.MAX_REGIONS:
        raise InputError(f"There are {count:,} regions, above the limit of {limits.MAX_REGIONS:,}; give fewer.")


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """One after another."""
    steps = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    steps += np.arange(len(steps))
    return steps
