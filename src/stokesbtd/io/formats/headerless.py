"""Frames as a machine-vision camera sends them, in a GenICam pixel format and with no header."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stokesbtd.core.settings import whole
from stokesbtd.io.container import Container, Frames, reading
from stokesbtd.io.formats.uncompressed import RawArray
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError

SUFFIXES = (".raw", ".bin", ".dat")
# Makers put other words in the place of Mono for a polarized or a colour sensor. The bits lie the same.
_FORMAT = re.compile(r"(?:mono|polarized?(?:mono)?|bayer[rgb]{2}(?:polarized)?)(8|10|12|14|16|12p|12packed)")
_BITS = {"8": 8, "12p": 12, "12packed": 12}  # that a pixel takes; else 16


@dataclass(frozen=True)
class FrameFormat:
    width: int
    height: int
    packing: str

    @classmethod
    def of(cls, width: int | None, height: int | None, pixel_format: str | None) -> "FrameFormat | None":
        if width is None and height is None and pixel_format is None:
            return None
        if width is None or height is None or pixel_format is None:
            raise InputError(
                "A headerless frame needs its `width`, its `height` and its `pixel_format`; give all three."
            )
        for name, side in (("`width`", width), ("`height`", height)):
            whole(1, limits.MAX_SERIES_SIDE).check(name, side)
        if not (match := _FORMAT.fullmatch(str(pixel_format).lower())):
            raise InputError(
                f"`pixel_format` is {pixel_format!r}; "
                "give Mono8, Mono10, Mono12, Mono14, Mono16, Mono12p or Mono12Packed."
            )
        if _BITS.get(match[1]) == 12 and width * height % 2:
            raise InputError(f"{width} x {height} pixels cannot be packed in pairs; check `width` and `height`.")
        return cls(int(width), int(height), match[1])

    def open(self, path: Path) -> Container:
        """A file may hold several frames, one after another."""
        bits = _BITS.get(self.packing, 16)
        with reading(path):
            length, of_frame = path.stat().st_size, self.width * self.height * bits // 8
        if length % of_frame or not length:
            raise InputError(
                f"{path} has {length:,} bytes but a frame of {self.width} x {self.height} pixels has {of_frame:,}; "
                "check `width`, `height` and `pixel_format`, and that the file is whole and has no header."
            )
        shape = length // of_frame, self.height, self.width
        if bits == 12:
            return _Packed(
                path=path, axes="QYX", shape=shape, dtype=np.dtype(np.uint16), is_stream=self.packing == "12p"
            )
        return RawArray(path=path, axes="QYXS", shape=(*shape, 1), dtype=np.dtype(f"<u{bits // 8}"), offset=0)


@dataclass(frozen=True, kw_only=True)
class _Packed(Container):
    """Two pixels in three bytes. The last byte and the high half of the middle one hold the second pixel.

    Mono12p is a stream from the lowest bit, so its first byte is the first pixel's low 8 bits. In Mono12Packed it is
    the high 8 bits.
    """

    is_stream: bool

    def read_into(self, frames: Frames, rows: slice, columns: slice) -> None:
        height, width = self.size
        count = (rows.stop - rows.start) * width
        for number, frame in frames.items():
            pair, odd = divmod((number * height + rows.start) * width, 2)
            with reading(self.path):
                stored = np.fromfile(self.path, np.uint8, 3 * ((odd + count + 1) // 2), offset=3 * pair)
                low, middle, high = stored.reshape(-1, 3).T.astype(np.uint16)
                first = (middle & 15) << 8 | low if self.is_stream else low << 4 | middle & 15
                pixels = np.stack([first, high << 4 | middle >> 4], axis=1).ravel()
                frame[...] = pixels[odd : odd + count].reshape(-1, width)[:, columns]
