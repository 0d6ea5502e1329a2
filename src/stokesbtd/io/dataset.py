"""A data set of any size: positions x times x z, each a plane of M frames that is read by region."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from stokesbtd.core.origin import Origin
from stokesbtd.io.container import Container, Spacing
from stokesbtd.io.formats.encoding import disagreement
from stokesbtd.io.formats.headerless import FrameFormat
from stokesbtd.io.layout.axes import frame_table
from stokesbtd.io.layout.file_set import FileSet
from stokesbtd.io.layout.frame_names import Channels, choose_frames, listing, series_hint
from stokesbtd.io.layout.sources import Source, open_source
from stokesbtd.io.layout.unreadable import Broken, broken
from stokesbtd.io.layout.views import split_views
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError

Indices = int | slice | Sequence[int] | None
Positions = int | str | slice | Sequence[int | str] | None
Region = tuple[slice, slice]

_WHOLE = slice(None)


class Layout(TypedDict, total=False):
    """What users can say about their files; see `open_dataset`."""

    channels: Channels | None
    axes: str | None
    region: Region | None
    split: str | None
    width: int | None
    height: int | None
    pixel_format: str | None


class Plane(NamedTuple):
    """Places among the positions, times and z that were picked."""

    position: int
    time: int
    z: int


@dataclass(frozen=True)
class Position:
    name: str
    container: Container
    frames: np.ndarray  # (times, z, M[, B]): the container's frame numbers
    times: Sequence[int]  # as numbered in the source
    z: Sequence[int]
    rows: range
    columns: range

    @property
    def size(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "image": None,  # in a store of results
            "source": self.container.path,
            "times": list(self.times),
            "z": list(self.z),
            "rows": [self.rows.start, self.rows.stop],
            "columns": [self.columns.start, self.columns.stop],
        }


@dataclass(frozen=True)
class Dataset:
    """What `open_dataset` found in the headers. It holds no pixels and no open files."""

    name: str
    positions: tuple[Position, ...]
    channel_names: tuple[str, ...]  # of the frames, in the order used
    axes: str  # as the source was understood, such as TCYX
    order: str  # a sentence that says which frames are used, and why in this order
    band_names: tuple[str, ...] = ()  # if the source names them

    def shape(self, position: int = 0) -> tuple[int, ...]:
        """(M, [B,] H, W), of a plane."""
        return *self.positions[position].frames.shape[2:], *self.positions[position].size

    @property
    def n_frames(self) -> int:
        return len(self.channel_names)

    @property
    def n_planes(self) -> int:
        return sum(len(position.times) * len(position.z) for position in self.positions)

    @property
    def dtype(self) -> np.dtype:
        return self.positions[0].container.dtype.newbyteorder("=")

    @property
    def spacing(self) -> Spacing:
        return self.positions[0].container.spacing

    @property
    def pixel_size(self) -> float | None:
        return self.spacing.pixel

    @cached_property
    def origin(self) -> Origin:
        containers = [position.container for position in self.positions]
        files = tuple(sorted({path for container in containers for path in container.sources}))
        is_store = containers[0].path.is_dir() and files == (containers[0].path,)
        return Origin(
            Path(self.name).absolute().name,
            files,
            self.channel_names,
            self.band_names,
            self.spacing.pixel,
            self.spacing.pixel_height,
            gamma=containers[0].gamma,
            lossy=max(container.lossy for container in containers),
            is_sparse=is_store or "T" in self.axes or "Z" in self.axes,
            positions=tuple(position.as_json() for position in self.positions),
        )

    def describe(self) -> str:
        first = self.positions[0]
        counts = (len(self.positions), "positions"), (len(first.times), "times"), (len(first.z), "z planes")
        series = " x ".join(f"{count} {noun}" for count, noun in counts if count > 1)
        plane = f"{self.n_frames} frame{'s' * (self.n_frames > 1)} of {first.size[0]} x {first.size[1]} pixels"
        plane += "".join(f" in {count} bands" for count in first.frames.shape[3:])
        return f"{series}, each {plane}" if series else plane

    def planes(self) -> Iterator[Plane]:
        for index, position in enumerate(self.positions):
            for time, z in np.ndindex(position.frames.shape[:2]):
                yield Plane(index, time, z)

    def plane_name(self, plane: Plane) -> str:
        position = self.positions[plane.position]
        return f"position {position.name}, time {position.times[plane.time]}, z {position.z[plane.z]}"

    def file_of(self, plane: Plane) -> Path | None:
        """The file that holds this plane and no other, if there is one."""
        position = self.positions[plane.position]
        files = getattr(position.container, "whole", position.container)
        if isinstance(files, FileSet) and files.axes.startswith("T") and files.n_parts == files.shape[0]:
            return files.members.get(position.times[plane.time]) if len(position.z) == 1 else None
        return None

    def read(self, plane: Plane, rows: slice = _WHOLE, columns: slice = _WHOLE) -> np.ndarray:
        """The (M, [B,] h, w) frames of a region of a plane."""
        position = self.positions[plane.position]
        down, across = position.rows[rows], position.columns[columns]
        numbers = position.frames[plane.time, plane.z]
        limits.check_size(len(numbers), len(down), len(across), self.name, numbers[0].size)
        frames = np.empty((numbers.size, len(down), len(across)), self.dtype)
        region = slice(down.start, down.stop), slice(across.start, across.stop)
        position.container.read_into(dict(zip(numbers.ravel().tolist(), frames, strict=True)), *region)
        return frames.reshape(*numbers.shape, *frames.shape[1:])


def open_dataset(
    source: Source,
    *,
    n_frames: int | None = None,
    positions: Positions = None,
    times: Indices = None,
    z: Indices = None,
    **layout: Unpack[Layout],
) -> Dataset:
    """Open a file, a list of files, a folder or an OME-Zarr without loading it.

    `channels` picks and orders the frames, by name or by place from 0. `n_frames` is the number of frames in one
    measurement, 1 for a mosaic. `axes`, such as "TCYX", overrides what the file says. `positions` (by name or place),
    `times` and `z` pick planes, and `region` is (rows, columns), as two slices. `split`, such as "2x2", cuts views that
    lie side by side into frames. Headerless files need `width`, `height` and a `pixel_format` such as "Mono12p".
    """
    if unknown := sorted(layout.keys() - Layout.__annotations__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    channels, axes, region, split = (
        layout.get("channels"),
        layout.get("axes"),
        layout.get("region"),
        layout.get("split"),
    )
    frame_format = FrameFormat.of(layout.get("width"), layout.get("height"), layout.get("pixel_format"))
    n_stored = 1 if split else n_frames
    opened = open_source(source, n_stored, (axes or "").upper(), frame_format)
    names = [container.position or str(index) for index, container in enumerate(opened.positions)]
    channels = channels.split(",") if isinstance(channels, str) else channels
    n_picked = None if channels is None else len(channels)
    aside = f" Left out: {listing(opened.left_out)}." if opened.left_out else ""
    found: list[Position] = []
    for index in _pick_positions(names, positions):
        named = opened.positions[index]
        like = named.sound if isinstance(named, Broken) else named
        container, table, understood, bands = frame_table(like, n_stored, axes, None if split else n_picked)
        if split:
            container, table = split_views(container, table, split)
        if isinstance(named, Broken):
            container = broken(named.path, named.position, named.cause, container)
        stored = _channel_names(container, table.shape[2])
        picked, how = choose_frames(stored, channels, n_frames, opened.given)
        how = "in the order stored" if channels is None and stored[0] == "frame 0" else how
        used = tuple(stored[channel] for channel in picked)
        if n_frames is not None and len(used) != n_frames:
            raise _wrong_count(container, used, n_frames)
        kept_times, kept_z = _pick("time", times, table.shape[0]), _pick("z", z, table.shape[1])
        rows, columns = _pick_region(region, container.size, is_mosaic=n_frames == 1)
        frames = table[np.ix_(kept_times, kept_z, picked)]
        found.append(Position(names[index], container, frames, kept_times, kept_z, rows, columns))
        if len(found) == 1:
            summary = used, understood, f"Frames {how}: {listing(used, 40)}.{aside}{opened.remark}", bands
        elif _content(found[-1]) != _content(found[0]):
            raise InputError(
                f"Position {names[index]} has {_content(found[-1])} but {found[0].name} has {_content(found[0])}; "
                "pick positions that are alike with `positions`."
            )
        elif container.gamma != found[0].container.gamma:
            raise disagreement(f"Position {names[index]}", container.gamma, found[0].name, found[0].container.gamma)
    name = str(source) if isinstance(source, str | Path) else str(opened.positions[0].path)
    return Dataset(name, tuple(found), *summary)


def _content(position: Position) -> str:
    return f"{' x '.join(map(str, position.frames.shape[2:]))} frames of {position.container.dtype.name}"


def _wrong_count(container: Container, used: Sequence[str], n_frames: int) -> InputError:
    remedy = "add the frames that are missing"
    if len(used) > n_frames:
        remedy = "list with `channels` the frames that its rows describe" + series_hint(len(used), n_frames)
    return InputError(
        f"{container.path} gives {len(used)} frame{'s' * (len(used) > 1)} ({listing(used)}) but the instrument "
        f"has {n_frames}; give the instrument that took them, or {remedy}."
    )


def _channel_names(container: Container, count: int) -> tuple[str, ...]:
    stated = container.channel_names if len(container.channel_names) == count else ("",) * count
    return tuple(name or f"frame {index}" for index, name in enumerate(stated))


def _pick(what: str, wanted: Any, count: int) -> Sequence[int]:
    if wanted is None:
        return range(count)
    if isinstance(wanted, slice):
        picked: Sequence[Any] = range(count)[wanted] if wanted.stop is None or wanted.stop <= count else []
        asked = f"{wanted.start or 0}:{wanted.stop or ''}"
    else:
        picked = list(np.atleast_1d(wanted))
        asked = listing([str(index) for index in picked])
    if not picked or not all(isinstance(index, Integral) and 0 <= int(index) < count for index in picked):
        raise InputError(f"There is no {what} {asked} in the input, which has {count}; pick from 0 to {count - 1}.")
    return sorted(set(map(int, picked)))


def _pick_positions(names: list[str], wanted: Positions) -> Sequence[int]:
    """A name picks a position, or all the fields of a well or row; a number picks by place."""
    if wanted is None or isinstance(wanted, slice):
        return _pick("position", wanted, len(names))
    places: list[int] = []
    for one in [wanted] if isinstance(wanted, str | Integral) else wanted:  # type: ignore[union-attr]
        is_name = isinstance(one, str)
        named = [index for index, name in enumerate(names) if is_name and f"{name}/".startswith(f"{one}/")]
        if is_name and not named and not str(one).isdecimal():
            raise InputError(f"There is no position {one} in the input; pick from {listing(names)}.")
        places += named or [int(one)]
    return _pick("position", places, len(names))


def _pick_region(region: Region | None, size: tuple[int, int], is_mosaic: bool) -> tuple[range, range]:
    if region is None:
        return range(size[0]), range(size[1])
    if not isinstance(region, Sequence) or len(region) != 2 or not all(isinstance(one, slice) for one in region):
        raise InputError(f"The region is {region!r}; give rows and columns as two slices, such as np.s_[:512, :512].")
    for noun, wanted, length in zip(("rows", "columns"), region, size, strict=True):
        kept = range(length)[wanted]
        if not kept or kept.step != 1 or (wanted.stop or 0) > length:
            raise InputError(
                f"The region asks for {noun} {wanted.start or 0}:{wanted.stop or ''} of {length}; "
                f"give a range inside 0:{length}, without a step."
            )
        if is_mosaic and kept.start % 2:
            raise InputError(
                f"The region's {noun} start at {kept.start}, inside a mosaic cell; start at an even number."
            )
    return range(size[0])[region[0]], range(size[1])[region[1]]
