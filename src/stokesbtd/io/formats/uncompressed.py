"""Arrays stored whole and uncompressed: .npy files, and most TIFF stacks."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stokesbtd.io.container import Container, Frames, damaged, reading
from stokesbtd.runtime.errors import InputError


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
