"""PNG and BMP. They are decoded whole, by imagecodecs, which keeps all 16 bits of a colour PNG."""

import io
import struct
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import tifffile

from stokesbtd.core.settings import Gamma
from stokesbtd.io.container import Container, Frames, damaged, reading
from stokesbtd.io.formats import encoding
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError

_PNG_SAMPLES = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # by colour type; a palette expands to three
_PNG_DECLARATIONS = (b"acTL", b"cICP", b"iCCP", b"sRGB", b"gAMA", b"eXIf")
_TRANSFERS: dict[int, Gamma | None] = {4: 2.2, 5: 2.8, 8: None, 13: "srgb"}  # by their codes in cICP
_LARGEST_PROFILE = 2**24


@dataclass(frozen=True, kw_only=True)
class Bitmap(Container):
    """An image with the samples of a pixel on its last axis."""

    def read_into(self, frames: Frames, rows: slice, columns: slice) -> None:
        height, width, n_samples = self.shape
        limits.check_size(n_samples, height, width, str(self.path))
        with reading(self.path):
            pixels = self.decode().reshape(height, width, -1)
        for number, frame in frames.items():
            frame[...] = pixels[rows, columns, min(number, pixels.shape[2] - 1)]  # a grey palette decodes to one sample

    def decode(self) -> np.ndarray:
        data = self.path.read_bytes()
        return imagecodecs.bmp_decode(data) if data.startswith(b"BM") else imagecodecs.png_decode(data)


def open_png(path: Path) -> Bitmap:
    with reading(path), path.open("rb") as file:
        width, height, bits, colour_type = struct.unpack(">16xIIBB7x", file.read(33))
        chunks = {}
        while (name := (head := file.read(8))[4:]) not in (b"IEND", b""):
            length = int.from_bytes(head[:4])
            if name in _PNG_DECLARATIONS:
                chunks[name] = file.read(length)
                length = 0
            file.seek(length + 4, 1)
        if name != b"IEND":
            raise damaged(path, "its end is missing")
        if b"acTL" in chunks:
            raise InputError(f"{path} is an animated PNG; save its frames as a TIFF stack or one file a frame.")
        exif = _exif_tags(chunks.get(b"eXIf", b""))
        encoding.check_orientation(path, exif.get("Orientation", 1))
        return Bitmap(
            path=path,
            axes="YXS",
            shape=(height, width, _PNG_SAMPLES[colour_type]),
            dtype=np.dtype(np.uint16 if bits == 16 else np.uint8),
            gamma=_png_gamma(path, chunks, exif.get("ExifTag") or {}),
        )


def _exif_tags(chunk: bytes) -> dict[str, Any]:
    """EXIF data is a TIFF directory without pixels. Viewers ignore it if they cannot parse it."""
    file = io.BytesIO(chunk.removeprefix(b"Exif\0\0"))
    with suppress(tifffile.TiffFileError, IndexError, struct.error), tifffile.TiffFile(file) as exif:
        return {tag.name: tag.value for tag in exif.pages.first.tags}
    return {}


def _png_gamma(path: Path, chunks: dict[bytes, bytes], exif: dict[str, Any]) -> Gamma | None:
    """The chunks are tried in the order of precedence that PNG gives them."""
    if b"cICP" in chunks:
        _, transfer, _, is_full_range = chunks[b"cICP"]
        if transfer not in _TRANSFERS or not is_full_range:
            raise encoding.unknown_curve(path)
        return _TRANSFERS[transfer]
    if b"iCCP" in chunks:
        packed = chunks[b"iCCP"].partition(b"\0")[2][1:]  # after its name and method
        return encoding.gamma_of_profile(path, zlib.decompressobj().decompress(packed, _LARGEST_PROFILE))
    if b"sRGB" in chunks:
        return "srgb"
    if inverse := int.from_bytes(chunks.get(b"gAMA", b"")):
        return encoding.gamma_of_exponent(100000 / inverse)
    return encoding.gamma_of_exif(exif)


def open_bmp(path: Path) -> Bitmap:
    with reading(path), path.open("rb") as file:
        start, width, height, bits, compression = struct.unpack("<10xI4xii2xHI", file.read(34))
        if bits not in (8, 24, 32) or compression not in (0, 3):
            raise InputError(f"{path} is a packed or compressed BMP of {bits} bits a pixel; save it as TIFF or PNG.")
        shape, gamma = (abs(height), width, 3), _bmp_gamma(path, file)
        bitmap = Bitmap(path=path, axes="YXS", shape=shape, dtype=np.dtype(np.uint8), gamma=gamma)
        missing = start + abs(height) * ((width * bits + 31) // 32 * 4) - path.stat().st_size
        if missing > 0:
            raise damaged(path, f"the last {missing:,} bytes are missing")
        return bitmap


def _bmp_gamma(path: Path, file: BinaryIO) -> Gamma | None:
    file.seek(14)
    header = file.read(124)
    if int.from_bytes(header[:4], "little") < 108:  # older than version 4
        return None
    space = header[56:60][::-1]
    if space == b"MBED":
        offset, length = struct.unpack_from("<II", header, 112)
        file.seek(14 + offset)
        return encoding.gamma_of_profile(path, file.read(min(length, _LARGEST_PROFILE)))
    if space in (b"sRGB", b"Win "):
        return "srgb"
    return None if any(space) else encoding.gamma_of_exponent(struct.unpack_from("<I", header, 100)[0] / 2**16)
