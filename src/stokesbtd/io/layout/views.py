"""Views that lie side by side on one sensor, as behind a polarizing beam splitter, read as frames."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stokesbtd.io.container import Container, Frames
from stokesbtd.runtime.errors import InputError


@dataclass(frozen=True, kw_only=True)
class _Views(Container):
    whole: Container
    across: int

    @property
    def sources(self) -> Iterable[Path]:
        return self.whole.sources

    def read_into(self, frames: Frames, rows: slice, columns: slice) -> None:
        n_views, (height, width) = self.shape[1], self.size
        for view in {number % n_views for number in frames}:
            down, across = divmod(view, self.across)
            top, left = down * height, across * width
            own = {number // n_views: frame for number, frame in frames.items() if number % n_views == view}
            self.whole.read_into(
                own, slice(top + rows.start, top + rows.stop), slice(left + columns.start, left + columns.stop)
            )


def split_views(container: Container, table: np.ndarray, split: str) -> tuple[Container, np.ndarray]:
    """The views, row by row, in the place of the one frame of each plane in a (T, Z, 1[, B]) table."""
    match = re.fullmatch(r"\s*([1-9])\s*[x×]\s*([1-9])\s*", str(split).lower())  # noqa: RUF001
    if match is None or match[1] == match[2] == "1":
        raise InputError(f"`split` is {split!r}; give the rows and columns of views, such as 2x2 or 1x4.")
    down, across = int(match[1]), int(match[2])
    height, width = container.size[0] // down, container.size[1] // across
    if table.shape[2] > 1:
        raise InputError(
            f"{container.path} has {table.shape[2]} channels; leave out `split`, or give `axes` without C."
        )
    names = tuple(f"view {view}" for view in range(down * across))
    layout = {"axes": "QCYX", "shape": (container.n_frames, len(names), height, width), "channel_names": names}
    views = _Views.based_on(container, position=container.position, whole=container, across=across, **layout)
    return views, np.concatenate([table * len(names) + view for view in range(len(names))], axis=2)
