"""Which reader a file needs, by its first bytes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stokesbtd.io.container import Container, Frames, Stacked, read_start
from stokesbtd.io.formats import headerless
from stokesbtd.io.formats.bitmaps import open_bmp, open_png
from stokesbtd.io.formats.encoding import disagreement
from stokesbtd.io.formats.photographs import open_exr, open_jpeg
from stokesbtd.io.formats.tiff import open_tiff
from stokesbtd.io.formats.uncompressed import open_netpbm, open_npy
from stokesbtd.runtime.errors import InputError

SUFFIXES = (".tif", ".tiff", ".tf8", ".btf", ".png", ".bmp", ".npy", ".pgm", ".ppm", ".exr", ".jpg", ".jpeg")
KINDS = "TIFF, PNG, BMP, PGM, PPM, EXR, JPEG or .npy"
_OPENERS: dict[Any, Callable[[Path], Container]] = {
    b"\x89PNG": open_png,
    b"BM": open_bmp,
    b"\x93NUMPY": open_npy,
    (b"P2", b"P3", b"P5", b"P6"): open_netpbm,
    b"\xff\xd8": open_jpeg,
    b"v/1\x01": open_exr,
}


def open_file(path: Path) -> list[Container]:
    """One container for each position in the file."""
    start = read_start(path)
    if start.startswith((b"II", b"MM")):
        return _join_pages(open_tiff(path))
    for magic, opener in _OPENERS.items():
        if start.startswith(magic):
            return [opener(path)]
    if start and path.suffix.lower() in headerless.SUFFIXES:
        raise InputError(f"{path} has no header; give the camera's `width`, `height` and `pixel_format`.")
    kind = "is not an image" if start else "is empty"
    raise InputError(f"{path} {kind}; give a {KINDS} file, or an OME-Zarr.")


def open_image(path: Path) -> Container:
    """A file that must hold a single position."""
    first, *others = open_file(path)
    if others:
        raise InputError(f"{path} holds {len(others) + 1} positions, unlike the files beside it; give it on its own.")
    return first


@dataclass(frozen=True, kw_only=True)
class _Joined(Stacked):
    parts: tuple[Container, ...]

    def read_part(self, part: int, frames: Frames, rows: slice, columns: slice) -> None:
        self.parts[part].read_into(frames, rows, columns)


def _join_pages(parts: list[Container]) -> list[Container]:
    """A TIFF that was written one call at a time is one stack, though each call starts a series."""
    first = parts[0]
    if len(parts) == 1 or any(part.position for part in parts):
        return parts
    for part in parts:
        if (part.shape, part.dtype) != (first.shape, first.dtype):
            raise InputError(
                f"{first.path} holds pages of {first.shape} {first.dtype.name} and of {part.shape} {part.dtype.name}; "
                "save frames of one size and type."
            )
        if part.gamma != first.gamma:
            raise disagreement(f"One page of {first.path}", first.gamma, "another", part.gamma)
    layout = {"axes": "Q" + first.axes, "shape": (len(parts), *first.shape), "n_parts": len(parts)}
    lossy = max(part.lossy for part in parts)
    return [_Joined.based_on(first, parts=tuple(parts), channel_names=(), lossy=lossy, **layout)]
