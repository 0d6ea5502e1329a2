"""Reading OME-Zarr 0.4 and 0.5: images, plates, and the collections that bioformats2raw writes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import count, product, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from stokesbtd.io.container import Container, Spacing, damaged, micrometres, read_json, read_start, reading, seconds
from stokesbtd.io.layout.unreadable import open_each
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError

_BLOSC_HEADER = 16
UNFINISHED = ".unfinished"  # ends the name of a store until every tile has been written


def require_large(*modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise InputError(
                f"OME-Zarr and series need the package {module}, which is in the extra 'large'; "
                'run pip install ".[large]" in the stokesbtd source folder.'
            )


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zattrs", ".zarray"))


@dataclass(frozen=True, kw_only=True)
class ZarrArray(Container):
    chunks: tuple[int, ...]  # of one file
    first_key: str  # of the first chunk, such as c/0/0/0 or 0.0.0
    is_blosc: bool  # each file is one Blosc frame

    def read_into(self, frames: dict[int, np.ndarray], rows: slice, columns: slice) -> None:
        import zarr

        for file in filter(Path.exists, {file for n in frames for file in self._chunk_files(n, rows, columns)}):
            self._check_length(file)
        with reading(self.path):
            array = zarr.open_array(self.path, mode="r")
            indices = [self.index(number, rows, columns) for number in frames]
            varying = [axis for axis in range(len(self.axes) - 2) if len({index[axis] for index in indices}) > 1]
            if len(varying) == 1:  # one request, so that a chunk of several frames is decoded once
                [axis] = varying
                selection: Any = (*indices[0][:axis], [index[axis] for index in indices], *indices[0][axis + 1 :])
                regions: Any = array.oindex[selection]
            else:
                regions = (array[index] for index in indices)
            for frame, region in zip(frames.values(), regions, strict=True):
                frame[...] = region

    def _chunk_files(self, number: int, rows: slice, columns: slice) -> Iterator[Path]:
        spans = [
            range(at.start // size, math.ceil(at.stop / size)) if isinstance(at, slice) else [at // size]
            for at, size in zip(self.index(number, rows, columns), self.chunks, strict=True)
        ]
        key = self.first_key.replace("0", "{}")
        return (self.path / key.format(*chunk) for chunk in product(*spans))

    def _check_length(self, file: Path) -> None:
        """Zarr takes an empty shard for zeros, and Blosc reads on past the end of a chunk that was cut short."""
        with reading(file):
            size = file.stat().st_size
        declared = max(int.from_bytes(read_start(file)[12:16], "little"), _BLOSC_HEADER) if self.is_blosc else 1
        if size < declared:
            raise damaged(file, f"it has only {size:,} bytes")


def open_zarr(path: Path) -> list[Container]:
    """One container for each position; those of a plate are named row/column/field."""
    require_large("zarr")
    with reading(path):
        attributes = _attributes(path)
        if "multiscales" in attributes:
            return [_open_image(path)]
        if "plate" in attributes:
            wells = [well["path"] for well in attributes["plate"]["wells"]]
            names = [f"{well}/{field}" for well in wells for field in _fields(_inside(path, well))]
        elif "well" in attributes:
            names = _fields(path)
        else:
            names = list(takewhile(lambda name: is_zarr(path / name), map(str, count())))
        if not names:
            raise InputError(f"{path} is Zarr without OME metadata; name the image or plate that holds it.")
        return open_each({_inside(path, name): name for name in names}, lambda image: [_open_image(image)])


def _attributes(path: Path) -> dict[str, Any]:
    if (path / "zarr.json").is_file():
        return read_json(path / "zarr.json").get("attributes", {}).get("ome", {})
    return read_json(path / ".zattrs") if (path / ".zattrs").is_file() else {}


def _fields(well: Path) -> list[str]:
    return [image["path"] for image in _attributes(well)["well"]["images"]]


def _inside(parent: Path, name: str) -> Path:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(f"{parent} refers to {name}, outside itself; export the data set again.")
    return parent / name


def _open_image(path: Path) -> Container:
    import zarr

    with reading(path):
        attributes = _attributes(path)
        image = attributes["multiscales"][0]
        finest = image["datasets"][0]
        folder = _inside(path, finest["path"])
        array = zarr.open_array(folder, mode="r")
        described = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", "tczyx")]
        axes = "".join(map(_letter, described))
        if not axes.endswith("YX") or len(axes) != array.ndim:
            raise InputError(f"{path} has the axes {axes} and the shape {array.shape}; save it with y and x last.")
        if math.prod(array.chunks) > limits.MAX_SAMPLES:
            raise InputError(f"{path} has chunks of {array.chunks}, above {limits.MAX_SAMPLES:,} samples; rechunk it.")
        scale = np.ones(array.ndim)
        for transform in finest.get("coordinateTransformations", []) + (image.get("coordinateTransformations") or []):
            scale *= transform.get("scale", 1)
        channels = (attributes.get("omero") or {}).get("channels", ())
        return ZarrArray(
            path=folder,
            axes=axes,
            shape=array.shape,
            is_one_channel="image-label" in attributes,
            dtype=array.dtype,
            chunks=array.shards or array.chunks,
            is_blosc=not array.shards and any("Blosc" in type(last).__name__ for last in array.compressors[-1:]),
            first_key=array.metadata.encode_chunk_key((0,) * array.ndim),
            channel_names=tuple(str(channel.get("label") or "") for channel in channels),
            spacing=_spacing(axes, scale, [axis.get("unit") for axis in described]),
        )


def _spacing(axes: str, scale: np.ndarray, units: list[Any]) -> Spacing:
    steps = dict(zip(axes, zip(scale, units, strict=True), strict=True))
    x, y, z, time = (steps.get(axis, (1, None)) for axis in "XYZT")
    if x == y == z and x[0] == 1:  # a scale is required, so writers that know none give all axes 1 and a unit
        return Spacing(time=None if time[0] == 1 else seconds(*time))
    return Spacing(micrometres(*x), micrometres(*z), seconds(*time), micrometres(*y))


def _letter(axis: dict[str, str]) -> str:
    name = axis["name"].upper()
    return {"time": "T", "channel": "C"}.get(axis.get("type", ""), name if name in tuple("TCZYX") else "Q")
