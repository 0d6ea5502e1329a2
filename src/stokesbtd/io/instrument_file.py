"""Instrument matrices as people type them and spreadsheets save them."""

import csv
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stokesbtd import limits
from stokesbtd.errors import InputError
from stokesbtd.io.calibration import is_calibration, read_calibration
from stokesbtd.io.container import read_start, read_text
from stokesbtd.io.raw import open_npy

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_COLUMN = re.compile(r"s[ _]?([0-3])\b.*|([iquv])", re.IGNORECASE)
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{NO-BREAK SPACE}[]₀₁₂₃", "--   0123")


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]

    @property
    def n_numbers(self) -> int:
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in self.cells)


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
        raise InputError(
            f"{path} holds a matrix of shape {matrix.shape}; give one row a frame, with columns s0, s1, s2[, s3]."
        )
    return matrix


def _parse(path: Path, text: str) -> np.ndarray:
    rows = _split(text)
    body = [
        index
        for index, row in enumerate(rows)
        if row.n_numbers >= 2 and 2 * row.n_numbers >= len(row.cells) - row.cells.count("") - 1
    ]
    if not body:
        raise InputError(f"{path} holds no rows of numbers; give one row a frame, with columns s0, s1, s2[, s3].")
    headers = [row for row in rows[: body[0]] if _named_columns(row)]
    table = [row for row in rows[body[0] : body[-1] + 1] if not _named_columns(row)]
    columns = _by_header(path, headers[-1], table) if headers else _by_content(path, table)
    for row in table:
        for column in columns:
            cell = row.cells[column] if column < len(row.cells) else ""
            if not _NUMBER.fullmatch(cell):
                raise InputError(
                    f"Line {row.line} of {path} has {repr(cell) if cell else 'nothing'} where a number should be; "
                    f"give {len(columns)} numbers in every row."
                )
    return np.array([[float(row.cells[column].replace(",", ".")) for column in columns] for row in table])


def _split(text: str) -> list[_Row]:
    """Cells, by the separator that gives the most rows of three or more numbers. A comma may be a decimal point."""
    lines = [
        line.partition("#")[0] if " #" in line or line.startswith("#") else line
        for line in text.translate(_TYPOGRAPHY).splitlines()
    ]
    readings = []
    for separator in ";\t| ,":
        prepared = (" ".join(line.split()) if separator == " " else line.strip(" ") for line in lines)
        cells = (next(csv.reader([line[:4096]], delimiter=separator, skipinitialspace=True), []) for line in prepared)
        rows = [_Row(line, [cell.strip().strip("'").rstrip(",;") for cell in row]) for line, row in enumerate(cells, 1)]
        readings.append([row for row in rows if any(row.cells)])
    return max(readings, key=lambda rows: sum(row.n_numbers >= 3 for row in rows))


def _named_columns(row: _Row) -> list[int]:
    """The places of s0, s1, s2[, s3] or I, Q, U[, V] in a header; empty for any other row."""
    matches = ((place, _COLUMN.fullmatch(cell)) for place, cell in enumerate(row.cells))
    found = sorted((int(m[1]) if m[1] else "iquv".index(m[2].lower()), place) for place, m in matches if m)
    return [place for _, place in found] if [index for index, _ in found] in ([0, 1, 2], [0, 1, 2, 3]) else []


def _by_header(path: Path, header: _Row, table: list[_Row]) -> list[int]:
    columns = _named_columns(header)
    width = _used_width(table[0])
    for row in table:
        if _used_width(row) > max(width, _used_width(header)) and _NUMBER.fullmatch(row.cells[_used_width(row) - 1]):
            raise _uneven(path, row, table[0])
    shift = width - _used_width(header)
    if shift > 0 and _NUMBER.fullmatch(table[0].cells[width - 1]):
        # R and pandas leave the row names without a heading.
        first = [row.cells[0] for row in table]
        if _NUMBER.fullmatch(table[0].cells[shift - 1]) and not (shift == 1 and _counts_rows(first)):
            raise _uneven(path, table[0], header)
        return [column + shift for column in columns]
    return columns


def _by_content(path: Path, table: list[_Row]) -> list[int]:
    """The columns of numbers, without one that only counts the rows."""
    filled = Counter(place for row in table for place, cell in enumerate(row.cells) if _NUMBER.fullmatch(cell))
    columns = sorted(place for place, count in filled.items() if 2 * count >= len(table))
    for row in table:
        if any(_NUMBER.fullmatch(cell) for cell in row.cells[max(columns, default=0) + 1 :]):
            raise _uneven(path, row, next(other for other in table if other is not row))
    if len(columns) > 3 and _counts_rows([row.cells[columns[0]] for row in table if len(row.cells) > columns[0]]):
        return columns[1:]
    return columns


def _counts_rows(cells: list[str]) -> bool:
    return len(cells) > 2 and any(cells == [str(start + index) for index in range(len(cells))] for start in (0, 1))


def _used_width(row: _Row) -> int:
    return max(place for place, cell in enumerate(row.cells) if cell) + 1


def _uneven(path: Path, row: _Row, other: _Row) -> InputError:
    return InputError(
        f"Line {row.line} of {path} has {_used_width(row)} cells but line {other.line} has {_used_width(other)}; "
        "give every row the same columns, and with decimal commas separate them by semicolons."
    )
