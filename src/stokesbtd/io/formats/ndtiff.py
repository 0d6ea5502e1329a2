"""NDTiff acquisitions of Micro-Manager and Pycro-Manager, read through their index."""

import json
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stokesbtd.io.container import Container, Frames, check_extent, damaged, reading
from stokesbtd.io.formats.micromanager import summary_spacing
from stokesbtd.io.formats.tiff_pages import ABSENT, TiffPages, tiff_file
from stokesbtd.io.formats.tiff_tags import micromanager_pixel_size
from stokesbtd.io.formats.uncompressed import RawArray
from stokesbtd.runtime.errors import InputError

INDEX = "NDTiff.index"
FULL_SIZE = "Full resolution"  # the folder of a pyramid's finest level
_PLACES = ("position", "row", "column")


class _Image(NamedTuple):
    axes: dict[str, Any]
    file: str
    offset: int  # of the pixels
    form: tuple[int, ...]  # width, height, pixel type and compression


class NDTiff(TiffPages):
    """The index gives the offsets of the pixels, which are uncompressed, so no directory is read."""

    def read_part(self, part: int, frames: Frames, rows: slice, columns: slice) -> None:
        path, offset = self.locate(part)
        page = RawArray(path=path, offset=offset, axes=self.axes[3:], shape=self.shape[3:], dtype=self.dtype)
        page.read_into(frames, rows, columns)


def open_ndtiff(path: Path) -> list[Container]:
    """Every position of the acquisition that a file belongs to. Each tile of a grid is a position."""
    index = path.with_name(INDEX)
    with tiff_file(path) as tiff:
        summary, page = (tiff.micromanager_metadata or {}).get("Summary") or {}, tiff.pages.first
        spacing = summary_spacing(summary, micromanager_pixel_size(page))
        dtype = np.dtype(page.dtype).newbyteorder(tiff.byteorder)
    with reading(index):
        images = list(_read_index(index))
        if not images:
            raise damaged(index, "it lists no images")
        if len({image.form for image in images}) > 1:
            raise InputError(f"{index} lists images of several sizes or types; save the frames on their own.")
        steps = _steps(images)
        *along, others = _roles(steps)
        grid = tuple(len(steps.get(axis, [0])) for axis in along)
        files = {name: number for number, name in enumerate(dict.fromkeys(image.file for image in images))}
        tables: dict[tuple[int, ...], np.ndarray] = {}
        for image in images:  # one that was taken again replaces the earlier
            at = {axis: steps[axis][value] for axis, value in image.axes.items()}
            position = tuple(at.get(axis, 0) for axis in others)
            if position not in tables:
                check_extent(index, math.prod(grid) * (len(tables) + 1))
                tables[position] = np.full((*grid, 2), ABSENT)
            tables[position][tuple(at.get(axis, 0) for axis in along)] = files[image.file], image.offset
        values = {axis: list(places) for axis, places in steps.items()}
        return [
            NDTiff(
                path=index,
                axes="TZCYXS"[: 3 + page.ndim],
                shape=grid + page.shape,
                dtype=dtype,
                paths=(*map(path.with_name, files), index),
                pages=tables[position].reshape(-1, 2),
                n_parts=math.prod(grid),
                channel_names=_channel_names(along[2], values.get(along[2], []), summary),
                spacing=spacing,
                position="/".join(_name(axis, values[axis][at]) for axis, at in zip(others, position, strict=True)),
            )
            for position in sorted(tables)
        ]


def _read_index(path: Path) -> Iterator[_Image]:
    """tifffile's reader stops silently where an index is cut short."""
    with path.open("rb") as file:
        # The index of an acquisition that was never closed ends in zeros.
        while length := int.from_bytes(file.read(4), "little"):
            axes = json.loads(file.read(length))
            name = file.read(int.from_bytes(file.read(4), "little")).decode()
            offset, *form = struct.unpack("<I4i12x", file.read(32))
            yield _Image(axes, name, offset, tuple(form))


def _steps(images: list[_Image]) -> dict[str, dict[Any, int]]:
    """The place of each value along each axis: numbers by size, and names as they were acquired."""
    steps = {}
    for axis in sorted({axis for image in images for axis in image.axes}):
        values = list(dict.fromkeys(image.axes[axis] for image in images if axis in image.axes))
        if not any(isinstance(value, str) for value in values):
            values.sort()
        steps[axis] = {value: place for place, value in enumerate(values)}
    return steps


def _roles(steps: dict[str, dict[Any, int]]) -> tuple[str, str, str, list[str]]:
    """The axes of time, z and frames, and those that tell positions apart."""
    varying = [axis for axis, places in steps.items() if len(places) > 1]
    z = "Z" if "Z" in steps and "z" not in steps else "z"
    own = [axis for axis in varying if axis not in ("time", z, "channel", *_PLACES)]
    frames = own.pop() if len(own) == 1 and "channel" not in varying else "channel"
    return "time", z, frames, [axis for axis in _PLACES if axis in steps] + own


def _channel_names(axis: str, values: list[Any], summary: dict[str, Any]) -> tuple[str, ...]:
    stated = dict(enumerate(summary.get("ChNames") or ())) if axis == "channel" else {}
    return tuple(str(stated.get(value) or _name(axis, value)) for value in values)


def _name(axis: str, value: Any) -> str:
    return value if isinstance(value, str) else f"{axis}{value}"
