"""Micro-Manager acquisitions: image stack files, and folders of one TIFF a frame."""

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from stokesbtd.io.container import Container, Spacing, check_extent, micrometres, read_text, reading, seconds
from stokesbtd.io.file_set import FileSet
from stokesbtd.io.tiff_pages import ABSENT, TiffPages, open_file

_FRAME_NAMES = (
    re.compile(r"img_channel(?P<C>\d+)_position(?P<P>\d+)_time(?P<T>\d+)_z(?P<Z>\d+)\.tiff?"),  # version 2.0
    re.compile(r"img_(?P<T>\d{9})_(?P<C>.*)_(?P<Z>\d{3,})\.tiff?"),  # version 1.4
)
_COUNTS = {"T": "Frames", "Z": "Slices", "C": "Channels"}


def open_stack(path: Path) -> list[Container]:
    """Every position of the acquisition that an `_MMStack` file belongs to, through the index maps of its files."""
    prefix, mark, _ = path.name.rpartition("_MMStack")
    siblings = [file for file in path.parent.iterdir() if file.name.startswith(prefix + mark) and file.suffix == ".tif"]
    paths = tuple(sorted(siblings) if mark else ()) or (path,)
    maps = []
    for number, file in enumerate(paths):
        with reading(file), file.open("rb") as handle, open_file(file) as tiff:
            metadata = tifffile.read_micromanager_metadata(handle, {"Summary", "IndexMap"})
            summary, entries = metadata["Summary"], metadata["IndexMap"].astype(np.int64)
            maps.append(np.c_[entries, np.full(len(entries), number)][entries[:, 4] > 0])
            page = tiff.pages.first
            size, dtype, samples = page.shape, np.dtype(page.dtype), page.samplesperpixel
            pixel_size = page.tags.valueof("MicroManagerMetadata", {}).get("PixelSizeUm")
    channel, z, time, position, offset, file_number = np.concatenate(maps).T
    containers: list[Container] = []
    with reading(path):
        found = {"T": time, "Z": z, "C": channel}
        grid = tuple(max(int(found[axis].max()) + 1, int(summary.get(key, 1))) for axis, key in _COUNTS.items())
        check_extent(path, math.prod(grid) * len(np.unique(position)))
        for index in np.unique(position):
            here = position == index
            pages = np.full((*grid, 2), ABSENT)
            pages[time[here], z[here], channel[here]] = np.c_[file_number[here], offset[here]]
            first = paths[file_number[here][0]]
            containers.append(
                TiffPages(
                    path=first,
                    axes="TZCYXS"[: 3 + len(size)],
                    shape=grid + size,
                    dtype=dtype,
                    paths=paths,
                    pages=pages.reshape(-1, 2),
                    samples=samples,
                    channel_names=tuple(map(str, summary.get("ChNames", ()))),
                    spacing=_spacing(summary, pixel_size),
                    position=first.name.rpartition("_MMStack")[2].partition(".ome")[0].strip("_"),
                )
            )
    return containers


def parse_frame_name(path: Path) -> dict[str, str] | None:
    return next((match.groupdict() for form in _FRAME_NAMES if (match := form.fullmatch(path.name))), None)


def open_frames(paths: list[Path], template: Container, whole: bool) -> Container:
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
        steps: list[Any] = [sorted(set(column)) for column in zip(*keys, strict=True)]
        if whole and summary:
            counts = [int(summary.get(key, 1)) for key in _COUNTS.values()]
            steps = [range(max(found[-1] + 1, count)) for found, count in zip(steps, counts, strict=True)]
        grid = tuple(map(len, steps))
        check_extent(folder, math.prod(grid))
        places = [{step: place for place, step in enumerate(axis)} for axis in steps]
        members = {
            int(np.ravel_multi_index([places[axis][step] for axis, step in enumerate(key)], grid)): path
            for key, path in zip(keys, paths, strict=True)
        }
        return FileSet.of(
            template,
            members,
            "TZC",
            grid,
            path=folder,
            channel_names=tuple(names[index] if index < len(names) else "" for index in steps[2]),
            spacing=_spacing(summary, template.spacing.pixel),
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


def _spacing(summary: dict[str, Any], pixel_size: float | None) -> Spacing:
    return Spacing(
        micrometres(summary.get("PixelSize_um") or pixel_size, "um"),
        micrometres(summary.get("z-step_um"), "um"),
        seconds(summary.get("Interval_ms"), "ms"),
    )
