"""Files of one layout, stacked along new axes. A file is opened only when its frames are read."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from stokesbtd.io.container import Container, Frames, Stacked
from stokesbtd.io.formats.encoding import disagreement
from stokesbtd.io.layout.colour import Photograph, as_grey, as_photograph
from stokesbtd.runtime.errors import InputError


@dataclass(frozen=True, kw_only=True)
class FileSet(Stacked):
    template: Container
    open_member: Callable[[Path], Container]
    members: dict[int, Path]  # by place in the new axes; a file that should exist and does not has no entry

    @classmethod
    def of(cls, template: Container, members: dict[int, Path], axes: str, grid: tuple[int, ...], **known: Any) -> Self:
        layout = {"axes": axes + template.axes, "shape": grid + template.shape, "n_parts": math.prod(grid)}
        return cls.based_on(template, template=template, members=members, **layout, **known)

    @property
    def sources(self) -> Iterable[Path]:
        return self.members.values()

    def read_part(self, part: int, frames: Frames, rows: slice, columns: slice) -> None:
        if part not in self.members:
            n_new = len(self.axes) - len(self.template.axes)
            indices = np.unravel_index(part, self.shape[:n_new])
            where = ", ".join(f"{axis} = {index}" for axis, index in zip(self.axes, indices, strict=False))
            raise InputError(f"{self.path} has no file for {where}; restore it, or pick the planes that were acquired.")
        self._open(self.members[part]).read_into(frames, rows, columns)

    def _open(self, path: Path) -> Container:
        template = self.template
        found = template if path == template.path else self.open_member(path)
        if (type(found), found.shape) == (type(template), template.shape) and set(found.axes) == set("QYX"):
            found = replace(found, axes=template.axes)
        if isinstance(template, Photograph) and found.axes.endswith("S"):
            found = as_photograph(found)
        elif template.n_frames == 1 and "S" in found.axes:
            found = as_grey(found)
        if _layout(found) != _layout(template):
            raise InputError(
                f"{path} holds {_layout(found)} but {template.path} holds {_layout(template)}; "
                "give files of one size and type."
            )
        if "C" in found.axes and found.channel_names != template.channel_names:
            raise InputError(
                f"{path} has the channels {found.channel_names} but {template.path} has {template.channel_names}; "
                "give files with the same channels."
            )
        if found.gamma != template.gamma:
            raise disagreement(path, found.gamma, template.path, template.gamma)
        if found.lossy and not template.lossy:
            raise InputError(
                f"{path} has lossy {found.lossy} compression, unlike {template.path}; "
                "export it again from the raw frame."
            )
        return found


def _layout(container: Container) -> str:
    lengths = [str(length) for length in container.shape if length > 1]
    return f"{' x '.join(lengths)} values of type {container.dtype.name}"
