"""From the record of a run, on one plane or on a series, to its report."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stokesbtd.core.quantity_table import quantities, with_errors

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WriteReport = Callable[[dict[str, Any], Path], None]

_METHOD_NAMES = {
    "patches": "Recovered",
    "pinv": "Pseudo-inverse",
    "cone": "Cone least squares",
    "model": "Low-rank model",
}


def report_content(record: dict[str, Any], stokes: np.ndarray, errors: np.ndarray, reduction: float) -> dict[str, Any]:
    """Fields of `ReportData`, for the content of run.json and images that are `reduction` times smaller."""
    settings, shown = record["settings"], record["shown"]
    names = [one.name for one in with_errors(quantities(len(stokes), settings["birefringence"]))]
    return {
        "stokes": stokes,
        "angle_error": errors[names.index("aolp")],
        "states": record["fit"] and np.array(record["fit"]["states"]),
        "birefringence": settings["birefringence"],
        "wavelength": settings["wavelength"],
        "bands": record["measurement"]["bands"] or (),
        "pixel_size": shown["pixel_size_um"] and shown["pixel_size_um"] * reduction,
        "title": shown["title"],
        "notes": [note.replace("`", "") for note in record["notes"]],
        "method": _METHOD_NAMES[settings["method"]],
    }


def draw_report(content: dict[str, Any]) -> "Figure":
    from stokesbtd.plot.report import ReportData, report  # Matplotlib is slow to import

    return report(ReportData(**content))


def write_report(content: dict[str, Any], path: Path) -> None:
    from stokesbtd.plot.report import save_png

    save_png(draw_report(content), path)
