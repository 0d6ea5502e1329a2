"""What a command prints when it ends."""

import math
from collections.abc import Sequence
from typing import Any

# Column of the states table -> its heading and format.
_COLUMNS = {
    "label": ("State", "d"),
    "area_fraction": ("Area", ".1%"),
    "s1": ("s1", "z.3f"),
    "s2": ("s2", "z.3f"),
    "s3": ("s3", "z.3f"),
    "dop": ("DoP", ".3f"),
    "aolp_deg": ("AoLP", ".1f"),
    "ellipticity_deg": ("Ellipticity", "z.1f"),
    "retardance_deg": ("Retardance", ".1f"),
    "retardance_nm": ("Retardance (nm)", ".1f"),
    "slow_axis_deg": ("Slow axis", ".1f"),
}


def print_states(rows: Sequence[dict[str, Any]]) -> None:
    """The main columns of the states table. Angles are in degrees."""
    columns = [
        [heading, *("-" if math.isnan(row[name]) else format(row[name], style) for row in rows)]
        for name, (heading, style) in _COLUMNS.items()
        if rows and name in rows[0]
    ]
    padded = ([cell.rjust(max(map(len, column))) for cell in column] for column in columns)
    for line in zip(*padded, strict=True):
        print("  ".join(line))


def print_facts(facts: dict[str, str]) -> None:
    """Names on the left, and their texts, of one or more lines, aligned on the right."""
    width = max(map(len, facts)) + 2
    for name, text in facts.items():
        print(name.ljust(width) + text.replace("\n", "\n" + " " * width))
