"""The report of a series. It is drawn from the store alone, so that it can be added later."""

import csv
import os
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from stokesbtd.core.quantity_table import GLARE, quantities, with_errors
from stokesbtd.io.write.files import write_json
from stokesbtd.io.write.folder import RECORD
from stokesbtd.pipeline.report import report_content, write_report
from stokesbtd.pipeline.tiled.store import REGIONS

_SIDE = 768  # the first level that is at most this large is drawn


def read_overview(store: Path, shown: dict[str, Any], n_bands: int) -> tuple[np.ndarray, int]:
    """All channels of the plane that stands for the series, and the level of the pyramid that they are from."""
    image = store / shown["image"]
    for level in count():
        array = zarr.open_array(image / str(level), mode="r")
        if max(array.shape[-2:]) <= _SIDE or not (image / str(level + 1)).exists():
            break
    channels = np.asarray(array[shown["time"], :, shown["z"]])
    return channels.reshape(-1, n_bands, *channels.shape[1:]) if n_bands else channels, level


def add_report(store: Path, record: dict[str, Any]) -> None:
    """Draw report.png unless there is one, and list it in the record."""
    if os.path.lexists(store / "report.png"):
        return
    shown, n_bands = record["shown"], len(record["measurement"]["bands"] or ())
    channels, level = read_overview(store, shown, n_bands)
    n_stokes = record["measurement"]["n_stokes"]
    table = quantities(n_stokes, record["settings"]["birefringence"])
    errors = channels[: -len(GLARE)][-len(with_errors(table)) :]
    content = report_content(record, channels[:n_stokes], errors, 2**level)
    if record["fit"]:
        n_states = record["fit"]["n_states"]
        labels = zarr.open_array(store / shown["image"] / "labels" / REGIONS / str(level), mode="r")
        content["labels"] = labels[shown["time"], shown["z"]]
        content["maps"] = channels[len(table) :][:n_states]
        content["areas"] = _areas(store / "regions.csv", n_states, n_bands or 1)
    record["files"] = sorted({*record["files"], "report.png"})
    write_json(store / RECORD, record)
    write_report(content, store / "report.png")


def _areas(table: Path, n_states: int, n_bands: int) -> np.ndarray | None:
    """(planes, R), if there are several planes."""
    if not table.is_file():
        return None
    with table.open(newline="", encoding="utf-8") as file:
        areas = [int(row["area_px"]) for row in csv.DictReader(file)][::n_bands]
    return np.reshape(areas, (-1, n_states)) if len(areas) > n_states else None
