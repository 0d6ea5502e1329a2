"""Arrays stored whole and uncompressed: .npy, PGM and PPM files, and most TIFF stacks."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stokesbtd.io.container import Container, Frames, damaged, reading
from stokesbtd.runtime.errors import InputError

_NETPBM = re.compile(rb"P([56])" + rb"(?:\s|#[^\r\n]*+)++(\d{1,9})" * 3 + rb"\s")
_LONGEST_HEADER = 2**16


@dataclass(frozen=True, kw_only=True)
class RawArray(Container):
    offset: int
    is_fortran: bool = False

    def read_into(self, frames: Frames, rows: slice, columns: slice) -> None:
        for number, frame in frames.items():
            frame[...] = self.mapped()[self.index(number, rows, columns)]

    def mapped(self) -> np.ndarray:
        with reading(self.path):
            missing = self.offset + math.prod(self.shape) * self.dtype.itemsize - self.path.stat().st_size
            if missing > 0:
                raise damaged(self.path, f"the last {missing:,} bytes are missing")
            return np.memmap(self.path, self.dtype, "r", self.offset, self.shape, "F" if self.is_fortran else "C")


def open_npy(path: Path) -> RawArray:
    with reading(path), path.open("rb") as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        if len(shape) < 2:
            raise InputError(f"{path} holds an array of shape {shape}; save the frames as (M, H, W).")
        axes = "Q" * (len(shape) - 2) + "YX"
        return RawArray(path=path, axes=axes, shape=shape, dtype=dtype, offset=file.tell(), is_fortran=is_fortran)


def open_netpbm(path: Path) -> RawArray:
    """Binary PGM or PPM. The counts stay as stored: image libraries scale them by the header's highest value."""
    with reading(path), path.open("rb") as file:
        header = _NETPBM.match(file.read(_LONGEST_HEADER))
    if header is None:
        raise InputError(f"{path} is not a binary PGM or PPM with a whole header; save it as P5 or P6, or as PNG.")
    kind, width, height, highest = map(int, header.groups())
    shape, dtype = (height, width, 1 if kind == 5 else 3), np.dtype("u1" if highest < 256 else ">u2")
    image = RawArray(path=path, axes="YXS", shape=shape, dtype=dtype, offset=header.end())
    if path.stat().st_size >= image.offset + 2 * math.prod(shape) * dtype.itemsize:
        raise InputError(f"{path} holds several images; save each as a file.")
    return image
