"""What a run on a series hands back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from stokesbtd.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class SeriesResult:
    path: Path  # of the store
    states: np.ndarray | None  # (R, K); label r + 1 is states[r] in every plane and tile
    table: list[dict[str, Any]]  # the rows of states.csv
    notes: list[str]
    unreadable: dict[str, str]  # plane -> cause
    record: dict[str, Any]  # the content of run.json

    @classmethod
    def of(cls, path: Path, record: dict[str, Any]) -> Self:
        """From the content of run.json."""
        fit = record["fit"] or {}
        states = np.array(fit["states"]) if fit else None
        table = [{name: np.nan if cell is None else cell for name, cell in row.items()} for row in fit.get("table", ())]
        return cls(path, states, table, record["notes"], record["unreadable"], record)


class IncompleteError(InputError):
    """Some planes could not be read. The rest has been written, and `result` describes it."""

    def __init__(self, result: SeriesResult) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        (plane, cause), *others = self.result.unreadable.items()
        more = f" So are {len(others)} more, which run.json lists." if others else ""
        return (
            f"The plane at {plane} is unreadable: {cause}{more} "
            f"The rest is in {self.result.path}, and the same run fills in what has been repaired."
        )
