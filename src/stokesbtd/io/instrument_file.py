"""Instrument matrices as people type them and spreadsheets save them."""

import csv
import math
import os
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from stokesbtd.io.calibration import is_calibration, read_calibration
from stokesbtd.io.container import read_start, read_text
from stokesbtd.io.formats.uncompressed import open_npy
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError

_NUMBER = re.compile(r"[+-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
_COLUMN = re.compile(r"s[ _]?([0-3])\b.*|([iquv])", re.IGNORECASE)
_COMMENT = re.compile(r"^\s*[#%](?![,;\t]|[A-Z/0]+[!?]|N/A).*|\s[#%]\s.*")  # but not a spreadsheet's #REF!
_NUMBERED_HEADERS = (["0", "1", "2"], ["0", "1", "2", "3"])  # as pandas writes; no analyser has such a row
_SUMMARY = re.compile(r"(total|sum|mean|average):?", re.IGNORECASE)
_LAYOUT = "give the matrix that turns Stokes vectors into frames: one row a frame, with columns s0, s1, s2[, s3]"
_LONGEST_LINE = 4096
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{NO-BREAK SPACE}[]₀₁₂₃", "--   0123")


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]

    @cached_property
    def numeric(self) -> list[int]:
        return [place for place, cell in enumerate(self.cells) if _NUMBER.fullmatch(cell)]

    @property
    def width(self) -> int:
        return max(place for place, cell in enumerate(self.cells) if cell) + 1


def read_instrument(path: str | os.PathLike, n_frames: int | None = None) -> np.ndarray:
    """The (M, 4) or (M, 3) matrix in a CSV, text, .npy or calibration file.

    `n_frames` is needed only for a calibration file that does not state its scheme.
    """
    path = Path(path)
    if is_calibration(path):
        return read_calibration(path).matrix(n_frames)
    start = read_start(path)
    if start.startswith(b"\x93NUMPY"):
        stored = open_npy(path).mapped()
        matrix = np.array(stored, float) if stored.size <= limits.MAX_TEXT_BYTES else stored
    elif b"\0" in start:
        raise InputError(f"{path} is not UTF-8 text; save the matrix as CSV (UTF-8) or .npy.")
    else:
        matrix = _parse(path, read_text(path, limits.MAX_TEXT_BYTES))
    if matrix.ndim != 2 or matrix.shape[1] not in (3, 4):
        raise InputError(f"{path} holds a matrix of shape {matrix.shape}; {_LAYOUT}.")
    return matrix


def _parse(path: Path, text: str) -> np.ndarray:
    rows = _split(text)
    header = next((row for row in rows if _named_columns(row.cells)), None)
    rows = [row for row in rows if not _named_columns(row.cells) and (header is None or row.line > header.line)]
    rows = [row for row in rows if not _SUMMARY.fullmatch(row.cells[0])]
    full = [row for row in rows if len(row.numeric) >= 3]
    if full and [full[0].cells[place] for place in full[0].numeric] in _NUMBERED_HEADERS:
        rows.remove(full.pop(0))
    if not full:
        raise InputError(f"{path} holds no rows of numbers; {_LAYOUT}.")
    columns = _by_header(path, header, full) if header else _by_content(path, full)
    # Titles and footnotes have no place in the columns; a row that is only partly filled is a mistake.
    table = [row for row in rows if min(columns) in row.numeric or len(set(columns) & set(row.numeric)) > 1]
    cells = [[_cell(path, row, column) for column in columns] for row in table]
    if all(any(mark in cell for row in cells for cell in row) for mark in ".,"):
        raise InputError(f"{path} has numbers with points and numbers with commas; use one decimal mark throughout.")
    matrix = np.char.replace(cells, ",", ".").astype(float)
    is_rising = len(matrix) > 2 and (np.diff(matrix[:, 0]) > 0).all()
    if is_rising and matrix[-1, 0] - matrix[0, 0] > 10 * np.abs(matrix[:, 1:]).max():
        raise InputError(f"The first column of {path} looks like angles; add a header, as in angle, s0, s1, s2.")
    return matrix


def _cell(path: Path, row: _Row, column: int) -> str:
    cell = row.cells[column] if column < len(row.cells) else ""
    if not _NUMBER.fullmatch(cell) or not math.isfinite(float(cell.replace(",", "."))):
        raise InputError(
            f"Line {row.line} of {path} has {repr(cell) if cell else 'nothing'} where a number should be; "
            "give a plain number in every column."
        )
    return cell


def _split(text: str) -> list[_Row]:
    """Cells, by the separator that gives the most rows of three or more numbers. A comma may be a decimal mark."""
    lines = [_COMMENT.sub("", line)[:_LONGEST_LINE] for line in text.translate(_TYPOGRAPHY).splitlines()]
    readings = []
    for separator in ";\t| ,":
        rows = []
        for number, line in enumerate(lines, 1):
            tidy = " ".join(line.split()) if separator == " " else line.strip(" ")
            cells = next(csv.reader([tidy], delimiter=separator, skipinitialspace=True), [])
            rows.append(_Row(number, [cell.strip().strip("'").rstrip(",;") for cell in cells]))
        readings.append([row for row in rows if any(row.cells)])
    return max(readings, key=lambda rows: sum(len(row.numeric) >= 3 for row in rows))


def _named_columns(cells: list[str]) -> list[int]:
    """The places of s0, s1, s2[, s3] or I, Q, U[, V] in a header; empty for any other row."""
    matches = ((place, _COLUMN.fullmatch(cell)) for place, cell in enumerate(cells))
    found = sorted((int(m[1]) if m[1] else "iquv".index(m[2].lower()), place) for place, m in matches if m)
    return [place for _, place in found] if [index for index, _ in found] in ([0, 1, 2], [0, 1, 2, 3]) else []


def _by_header(path: Path, header: _Row, rows: list[_Row]) -> list[int]:
    first = [row.cells[0] for row in rows]
    has_names = not any(map(_NUMBER.fullmatch, first)) or _counts_rows(first)
    # R and many people leave the column of row names without a heading.
    shift = int(has_names and all(row.numeric[-1] == header.width for row in rows))
    for row in rows:
        if row.numeric[-1] >= header.width + shift:
            raise _uneven(path, row, header)
    return [column + shift for column in _named_columns(header.cells)]


def _by_content(path: Path, rows: list[_Row]) -> list[int]:
    """The columns of numbers, without one that only counts the rows."""
    if _named_columns([row.cells[0] for row in rows]):
        raise InputError(f"The rows of {path} are named like Stokes parameters; {_LAYOUT}.")
    columns = Counter(tuple(row.numeric) for row in rows).most_common(1)[0][0]
    for row in rows:
        if not set(row.numeric) <= set(columns):
            raise _uneven(path, row, next(other for other in rows if tuple(other.numeric) == columns))
    has_counter = len(columns) > 3 and _counts_rows([row.cells[columns[0]] for row in rows])
    return list(columns[1:] if has_counter else columns)


def _counts_rows(cells: list[str]) -> bool:
    return len(cells) > 2 and any(cells == [str(start + index) for index in range(len(cells))] for start in (0, 1))


def _uneven(path: Path, row: _Row, other: _Row) -> InputError:
    return InputError(
        f"The {row.width} cells on line {row.line} of {path} do not match the {other.width} on line {other.line}; "
        "give every row the same columns, and with decimal commas separate them by semicolons."
    )
