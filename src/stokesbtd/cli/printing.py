"""What a command prints when it ends."""

import math
from typing import Any

import numpy as np

from stokesbtd.cli.arguments import in_options
from stokesbtd.core.quantity_table import quantities


def print_record(record: dict[str, Any]) -> None:
    """The notes of a run and the main columns of its states. Angles are in degrees."""
    print(*map(in_options, record["notes"]), sep="\n", end="\n\n")
    if not record["fit"]:
        return
    settings = record["settings"]
    wavelength = settings["wavelength"] and np.min(settings["wavelength"])
    table = quantities(record["measurement"]["n_stokes"], settings["birefringence"], wavelength)
    shown = [("label", "State", "d"), ("area_fraction", "Area", ".1%")]
    shown += [("band", "Band", "s")] * bool(record["measurement"]["bands"])
    shown += [(one.column, one.heading, one.style) for one in table if one.style and one.of_states]
    rows = record["fit"]["table"]
    columns = [[heading, *(_cell(row[name], style) for row in rows)] for name, heading, style in shown]
    padded = ([cell.rjust(max(map(len, column))) for cell in column] for column in columns)
    for line in zip(*padded, strict=True):
        print("  ".join(line))
    print()


def _cell(value: float | str | None, style: str) -> str:
    return "-" if value is None or (isinstance(value, float) and math.isnan(value)) else format(value, style)


def print_facts(facts: dict[str, str]) -> None:
    """Names on the left, and their texts, of one or more lines, aligned on the right."""
    width = max(map(len, facts)) + 2
    for name, text in facts.items():
        print(name.ljust(width) + in_options(text).replace("\n", "\n" + " " * width))
