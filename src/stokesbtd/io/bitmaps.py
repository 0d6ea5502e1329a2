"""PNG and BMP. They are decoded whole, by imagecodecs, which keeps all 16 bits of a colour PNG."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np

from stokesbtd import limits
from stokesbtd.errors import InputError
from stokesbtd.io.container import Container, damaged, reading

_PNG_SAMPLES = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # by colour type; a palette expands to three


@dataclass(frozen=True, kw_only=True)
class Bitmap(Container):
    def read_into(self, out: np.ndarray, numbers: Sequence[int], rows: slice, columns: slice) -> None:
        height, width, n_samples = self.shape
        limits.check_size(n_samples, height, width, str(self.path))
        with reading(self.path):
            data = self.path.read_bytes()
            pixels = imagecodecs.bmp_decode(data) if data.startswith(b"BM") else imagecodecs.png_decode(data)
            pixels = pixels.reshape(height, width, -1)
        for frame, number in zip(out, numbers, strict=True):
            frame[...] = pixels[rows, columns, min(number, pixels.shape[2] - 1)]  # a grey palette decodes to one sample


def open_png(path: Path) -> Bitmap:
    with reading(path), path.open("rb") as file:
        width, height, bits, colour_type = struct.unpack(">16xIIBB7x", file.read(33))
        while (chunk := struct.unpack(">I4s", file.read(8)))[1] != b"IDAT":
            if chunk[1] == b"acTL":
                raise InputError(f"{path} is an animated PNG; save its frames as a TIFF stack or one file a frame.")
            file.seek(chunk[0] + 4, 1)
        dtype = np.dtype(np.uint16 if bits == 16 else np.uint8)
        return Bitmap(path=path, axes="YXS", shape=(height, width, _PNG_SAMPLES[colour_type]), dtype=dtype)


def open_bmp(path: Path) -> Bitmap:
    with reading(path), path.open("rb") as file:
        start, width, height, bits, compression = struct.unpack("<10xI4xii2xHI", file.read(34))
        if bits not in (8, 24, 32) or compression not in (0, 3):
            raise InputError(f"{path} is a packed or compressed BMP of {bits} bits a pixel; save it as TIFF or PNG.")
        bitmap = Bitmap(path=path, axes="YXS", shape=(abs(height), width, 3), dtype=np.dtype(np.uint8))
        missing = start + abs(height) * ((width * bits + 31) // 32 * 4) - path.stat().st_size
        if missing > 0:
            raise damaged(path, f"the last {missing:,} bytes are missing")
        return bitmap
