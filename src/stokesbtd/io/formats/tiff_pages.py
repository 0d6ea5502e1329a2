"""Regions of TIFF pages. tifffile fills in what is missing; here that is an error."""

import logging
import math
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import tifffile

from stokesbtd.io.container import Frames, Stacked, damaged, overlap, reading
from stokesbtd.io.formats.tiff_tags import check_values, is_white_zero
from stokesbtd.io.formats.uncompressed import RawArray
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError

ABSENT = -1
# The tags that reading depends on: layout, description, resolution, EXIF, the ICC profile and ImageJ's labels.
_NEEDED_TAGS = {*range(256, 260), 262, 270, 273, 274, *range(277, 280), *range(282, 285), 301, 317, 320}
_NEEDED_TAGS |= {*range(322, 326), 338, 339, 347, 34665, 34675, 50838, 50839}

# tifffile logs what it skips, in sound files too. Python prints the log of a library that has no handler.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@dataclass(frozen=True, kw_only=True)
class TiffPages(Stacked):
    """Frames in pages of one or more files. The last axes are those of a page."""

    paths: tuple[Path, ...]
    pages: np.ndarray  # (pages, 2): index into `paths`, or ABSENT, and the offset of the page's directory

    @property
    def sources(self) -> Iterable[Path]:
        return self.paths

    def locate(self, part: int) -> tuple[Path, int]:
        file, offset = map(int, self.pages[part])
        if file == ABSENT:
            raise InputError(
                f"{self.path} declares a frame that is not stored; "
                "restore the file that is missing or damaged, or pick the planes that were acquired."
            )
        return self.paths[file], offset

    def read_part(self, part: int, frames: Frames, rows: slice, columns: slice) -> None:
        path, offset = self.locate(part)
        with tiff_file(path) as tiff:
            tiff.filehandle.seek(offset)
            page = tifffile.TiffPage(tiff, index=part)
            if (page.imagelength, page.imagewidth) != self.size or page.dtype != self.dtype:
                raise damaged(path, f"a page of {page.shape} {page.dtype} among pages of {self.size} {self.dtype}")
            check_values(path, page)
            if page.is_final:
                dtype = self.dtype.newbyteorder(tiff.byteorder)
                raw = RawArray(path=path, axes="SQYXS", shape=page.shaped, dtype=dtype, offset=page.dataoffsets[0])
                raw.read_into(frames, rows, columns)
            else:
                _decode_region(path, page, frames, rows, columns)
            if is_white_zero(page):
                _invert(page, frames)


def _invert(page: tifffile.TiffPage, frames: Frames) -> None:
    has_alpha = any(page.extrasamples)
    for sample, frame in frames.items():
        if sample == 0 or not has_alpha:
            frame ^= frame.dtype.type(2**page.bitspersample - 1)


def _decode_region(path: Path, page: tifffile.TiffPage, frames: Frames, rows: slice, columns: slice) -> None:
    """Decode only the tiles or strips that meet the region."""
    _, _, height, width, n_interleaved = page.shaped
    tall, wide = (page.tilelength, page.tilewidth) if page.is_tiled else (min(page.rowsperstrip, height), width)
    limits.check_size(n_interleaved, tall, wide, f"One strip or tile of {path}")
    n_down, n_across = math.ceil(height / tall), math.ceil(width / wide)
    file = page.parent.filehandle
    for layer, i, j in product(
        {sample // n_interleaved for sample in frames},
        range(rows.start // tall, math.ceil(rows.stop / tall)),
        range(columns.start // wide, math.ceil(columns.stop / wide)),
    ):
        index = (layer * n_down + i) * n_across + j
        offset, length = page.dataoffsets[index], page.databytecounts[index]
        if not offset or not length or offset + length > file.size:
            raise damaged(path, f"the pixels from row {i * tall} are missing")
        file.seek(offset)
        data = file.read(length)  # before `decode` is first looked up, which may move the file
        block = page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
        from_rows, to_rows = overlap(slice(i * tall, (i + 1) * tall), rows)
        from_columns, to_columns = overlap(slice(j * wide, (j + 1) * wide), columns)
        for sample, frame in frames.items():
            if sample // n_interleaved == layer:
                frame[to_rows, to_columns] = np.asarray(block)[0, from_rows, from_columns, sample % n_interleaved]


@contextmanager
def tiff_file(path: Path) -> Iterator[tifffile.TiffFile]:
    with reading(path), tifffile.TiffFile(path) as tiff:
        yield tiff


def check_directories(path: Path, tiff: tifffile.TiffFile) -> None:
    """Follow the chain of pages to its end. Tags that reading does not depend on may be invalid."""
    form, file = tiff.tiff, tiff.filehandle

    def number(offset: int, code: str) -> int:
        file.seek(offset)
        data = file.read(struct.calcsize(code))
        if len(data) < struct.calcsize(code):
            raise damaged(path, f"it ends at byte {file.size:,}, before its last page")
        return struct.unpack(code, data)[0]

    offset = first = number(8 if tiff.is_bigtiff else 4, form.offsetformat)
    seen: set[int] = set()
    while offset:
        if offset in seen or len(seen) > limits.MAX_SERIES_FRAMES:
            raise damaged(path, "its chain of pages has no end")
        seen.add(offset)
        offset = number(offset + form.tagnosize + number(offset, form.tagnoformat) * form.tagsize, form.offsetformat)
    for place in range(number(first, form.tagnoformat)):
        entry = first + form.tagnosize + place * form.tagsize
        code, count = number(entry, tiff.byteorder + "H"), number(entry + 4, form.offsetformat)
        if code in _NEEDED_TAGS and count and code not in tiff.pages.first.tags:
            raise damaged(path, "part of its header is missing")
