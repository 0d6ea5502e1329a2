"""Micro-Manager acquisitions: image stack files, and folders of one TIFF a frame."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from stokesbtd.io.container import Container, Spacing, check_extent, micrometres, read_text, reading, seconds
from stokesbtd.io.formats.tiff_pages import ABSENT, TiffPages, tiff_file
from stokesbtd.io.formats.tiff_tags import micromanager_pixel_size
from stokesbtd.io.layout.file_set import FileSet
from stokesbtd.runtime.errors import InputError

_FRAME_NAMES = (
    re.compile(r"img_channel(?P<C>\d+)_position(?P<P>\d+)_time(?P<T>\d+)_z(?P<Z>\d+)\.tiff?"),  # version 2.0
    re.compile(r"img_(?P<T>\d{9})_(?P<C>.*)_(?P<Z>\d{3,})\.tiff?"),  # version 1.4
)
_COUNTS = {"T": "Frames", "Z": "Slices", "C": "Channels"}


def open_stack(path: Path) -> list[Container]:
    """Every position of the acquisition that an `MMStack` file belongs to, through the index maps of its files.

    Frames in a file that is missing or damaged are errors when they are read. A file on its own is its own positions.
    """
    prefix, mark, _ = path.name.rpartition("MMStack")
    siblings = [file for file in path.parent.iterdir() if file.name.startswith(prefix + mark) and file.suffix == ".tif"]
    paths = tuple(sorted({path, *siblings})) if mark else (path,)
    with tiff_file(path) as tiff:
        summary, page = (tiff.micromanager_metadata or {})["Summary"], tiff.pages.first
        spacing = summary_spacing(summary, micromanager_pixel_size(page))
        channel, z, time, position, offset, file = np.concatenate([_index_map(*one) for one in enumerate(paths)]).T
        found = {"T": time, "Z": z, "C": channel}
        grid = tuple(max(int(found[axis].max()) + 1, int(summary.get(key, 1))) for axis, key in _COUNTS.items())
        declared = int(summary.get("Positions", 1)) if len(paths) > 1 else 0
        check_extent(path, math.prod(grid) * max(declared, len(np.unique(position))))
        containers: list[Container] = []
        for index in np.union1d(position, np.arange(declared)):
            here = position == index
            pages = np.full((*grid, 2), ABSENT)
            pages[time[here], z[here], channel[here]] = np.c_[file[here], offset[here]]
            names = [paths[number].name.rpartition("MMStack")[2].partition(".ome")[0] for number in set(file[here])]
            containers.append(
                TiffPages(
                    path=path,
                    axes="TZCYXS"[: 3 + page.ndim],
                    shape=grid + page.shape,
                    dtype=np.dtype(page.dtype),
                    paths=paths,
                    pages=pages.reshape(-1, 2),
                    n_parts=math.prod(grid),
                    channel_names=tuple(map(str, summary.get("ChNames", ()))),
                    spacing=spacing,
                    position=min(names, default="").strip("_") if mark else "",
                )
            )
    return containers


def _index_map(number: int, path: Path) -> np.ndarray:
    """Rows of channel, z, time, position, offset and the file's number; none if the file is damaged."""
    with suppress(InputError), reading(path), path.open("rb") as file:
        entries = tifffile.read_micromanager_metadata(file, {"IndexMap"})["IndexMap"].astype(np.int64)
        return np.c_[entries, np.full(len(entries), number)][entries[:, 4] > 0]
    return np.empty((0, 6), np.int64)


def parse_frame_name(path: Path) -> dict[str, str] | None:
    return next((match.groupdict() for form in _FRAME_NAMES if (match := form.fullmatch(path.name))), None)


def open_frames(
    paths: list[Path], template: Container, whole: bool, open_member: Callable[[Path], Container]
) -> Container:
    """One position from files named as `parse_frame_name` expects, each laid out like `template`.

    For a `whole` folder, frames that the summary declares and the folder lacks are errors when they are read.
    """
    folder = paths[0].parent
    summary = _read_summary(folder / "metadata.txt")
    fields = [parse_frame_name(path) or {} for path in paths]
    with reading(folder / "metadata.txt"):
        names = list(map(str, summary.get("ChNames", ())))
        if "P" not in fields[0]:
            names += sorted({field["C"] for field in fields} - set(names))
        keys = [
            (int(field["T"]), int(field["Z"]), int(field["C"]) if "P" in field else names.index(field["C"]))
            for field in fields
        ]
        columns = list(zip(*keys, strict=True))
        steps: list[Any] = [sorted(set(column)) for column in columns]
        if whole and summary:
            counts = [int(summary.get(key, 1)) for key in _COUNTS.values()]
            steps = [range(max(found[-1] + 1, count)) for found, count in zip(steps, counts, strict=True)]
        grid = tuple(map(len, steps))
        check_extent(folder, math.prod(grid))
        places = [np.searchsorted(axis, column) for axis, column in zip(steps, columns, strict=True)]
        members = dict(zip(np.ravel_multi_index(places, grid).tolist(), paths, strict=True))
        return FileSet.of(
            template,
            members,
            "TZC",
            grid,
            path=folder,
            open_member=open_member,
            channel_names=tuple(names[index] if index < len(names) else "" for index in steps[2]),
            spacing=summary_spacing(summary, template.spacing.pixel if summary.get("PixelSize_um") != 0 else None),
            position=folder.name,
        )


def read_summary(text: str) -> dict[str, Any]:
    """The first record alone: an acquisition that was stopped leaves the rest of the file unclosed."""
    start = re.search(r'"Summary"\s*:\s*', text)
    return json.JSONDecoder().raw_decode(text, start.end())[0] if start else {}


def _read_summary(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    with reading(path):
        return read_summary(read_text(path))


def summary_spacing(summary: dict[str, Any], pixel_size: float | None) -> Spacing:
    """Micro-Manager's pixels are square, and of size 0 when it has no calibration."""
    side = micrometres(summary.get("PixelSize_um") or pixel_size, "um")
    return Spacing(side, micrometres(summary.get("z-step_um"), "um"), seconds(summary.get("Interval_ms"), "ms"), side)
