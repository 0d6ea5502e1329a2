"""The user's own regions: label images, masks and ImageJ's ROI files."""

import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.core.origin import Origin
from stokesbtd.io.container import read_start, reading
from stokesbtd.io.stack import read
from stokesbtd.regions.runs import Regions, check_count
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError

RegionsLike = Regions | ArrayLike | os.PathLike | Sequence[str | os.PathLike] | Mapping[str, ArrayLike]

_ROI = b"Iout"
_PALETTE = 3  # a colour type of PNG
_AREAS = ("POLYGON", "RECT", "OVAL", "FREEHAND", "TRACED")


def as_regions(given: RegionsLike | None, *sizes: tuple[int, int]) -> Regions | None:
    """Checked against the sizes of the results."""
    if given is None:
        return None
    regions = _gathered(given)
    if not regions.names:
        raise InputError("There are no regions; give a label image that is not all 0, or ImageJ ROIs.")
    for size in sizes:
        regions.check_fit(size)
    return regions


def _gathered(given: Any) -> Regions:
    if isinstance(given, Regions):
        return given
    if isinstance(given, str | os.PathLike):
        return replace(_from_file(Path(given)), files=(Path(given).absolute(),))
    if isinstance(given, Mapping):
        masks = ((str(name), Regions.of_labels(_as_labels(mask) > 0, 1)) for name, mask in given.items())
        return Regions.joined([replace(one, names=(name,)) for name, one in masks] or [_none()])
    if isinstance(given, list | tuple) and given and all(isinstance(one, str | os.PathLike) for one in given):
        return Regions.joined(list(map(_gathered, given)))
    return replace(Regions.of_labels(_as_labels(given)), files=Origin.of(given).files)


def _none() -> Regions:
    return Regions((), (), np.empty((4, 0), np.int64))


def _as_labels(given: ArrayLike) -> np.ndarray:
    image = np.asarray(given)
    image = image[0] if image.ndim == 3 and len(image) == 1 else image
    is_image = image.ndim == 2 and image.size and image.dtype.kind in "biuf"
    if not is_image or not 0 <= image.min() <= image.max() < 2**62 or (image.dtype.kind == "f" and np.any(image % 1)):
        raise InputError(
            f"The regions, of shape {image.shape} and type {image.dtype}, are not a label image; "
            "give one grey (H, W) image with 0 outside and a positive whole number for each region."
        )
    return image


def _from_file(path: Path) -> Regions:
    start = b"" if path.is_dir() else read_start(path)
    with reading(path):
        if start.startswith((_ROI, b"PK")):
            return Regions.joined([_outlined(*entry, path) for entry in _entries(path)] or [_none()])
        if start.startswith(b"\x89PNG") and start[25] == _PALETTE:  # its numbers count, not their colours
            from PIL import Image

            with Image.open(path) as picture:
                return _gathered(np.asarray(picture))
    return _gathered(read(path, n_frames=1))


def _entries(path: Path) -> Iterator[tuple[str, bytes]]:
    """The name and the bytes of each ROI. An archive's other files, such as those that macOS adds, are passed over."""
    if read_start(path).startswith(_ROI):
        _check_bytes(path, path.stat().st_size)
        yield path.stem, path.read_bytes()
        return
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        check_count(len(names) // 3)  # an archive from macOS has two or three entries for each
        check_count(sum(name.endswith(".roi") and not name.startswith("__MACOSX") for name in names))
        _check_bytes(path, sum(entry.file_size for entry in archive.infolist()))
        for entry in archive.infolist():
            if (data := archive.read(entry)).startswith(_ROI):
                yield PurePosixPath(entry.filename).stem, data


def _check_bytes(path: Path, count: int) -> None:
    if count > limits.MAX_ROI_BYTES:
        raise InputError(f"{path} holds {count:,} bytes, above the limit of {limits.MAX_ROI_BYTES:,} for ROIs.")


def _outlined(stem: str, data: bytes, path: Path) -> Regions:
    from roifile import ImagejRoi

    roi = ImagejRoi.frombytes(data)
    name, kind = roi.name or stem, roi.roitype.name
    if kind not in _AREAS:
        raise InputError(
            f"{name!r} in {path} is of the kind {kind.lower()}, and has no area; leave it out, or use Line to Area."
        )
    if kind not in ("RECT", "OVAL") or roi.composite:
        return Regions.of_outline(name, [np.asarray(points, float) for points in roi.coordinates(multi=True)])
    corner, sides = np.array([roi.left, roi.top]), np.array([roi.right - roi.left, roi.bottom - roi.top])
    radii = sides / 2 if kind == "OVAL" else np.minimum(roi.rounded_rect_arc_size, sides) / 2
    return Regions.of_outline(name, [_rounded_box(corner, sides, radii)])


def _rounded_box(corner: np.ndarray, sides: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """An oval is one whose radii are half its sides."""
    turns = (np.arange(4)[:, None] + np.linspace(0, 1, 512)) * np.pi / 2
    arcs = np.stack([np.cos(turns), np.sin(turns)], axis=-1) * radii
    centres = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])[:, None] * (sides / 2 - radii)
    return np.asarray(corner + sides / 2 + centres + arcs).reshape(-1, 2)
