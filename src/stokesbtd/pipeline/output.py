"""An analysis as a figure and as a folder of files."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stokesbtd import __version__
from stokesbtd.io.results import Image, write_csv, write_json, write_tiff
from stokesbtd.io.results_folder import RECORD, RESULTS, staged
from stokesbtd.palette import LABEL_COLORS
from stokesbtd.pipeline.analysis import Analysis
from stokesbtd.pipeline.record import CONVENTIONS, notes, run_record
from stokesbtd.preview import thin

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHOD_NAMES = {
    "patches": "Recovered",
    "pinv": "Pseudo-inverse",
    "cone": "Cone least squares",
    "model": "Low-rank model",
}


def report_content(analysis: Analysis) -> dict[str, Any]:
    """The fields of `ReportData`, with small images."""
    fit, settings, pixel_size = analysis.fit, analysis.settings, analysis.origin.pixel_size
    stokes = thin(analysis.stokes)
    content = {
        "stokes": stokes,
        "baseline": None if settings.method == "pinv" else analysis.baseline,
        "birefringence": settings.circular_light,
        "wavelength": settings.wavelength,
        "pixel_size": pixel_size and pixel_size * analysis.stokes.shape[2] / stokes.shape[2],
        "title": analysis.origin.name or "stokesbtd",
        "notes": notes(analysis),
        "method": METHOD_NAMES[settings.method],
        "truth": analysis.truth,
    }
    if fit is not None:
        content |= {"states": fit.states, "maps": thin(fit.maps), "labels": thin(fit.labels), "history": fit.history}
    return content


def draw_report(content: dict[str, Any]) -> "Figure":
    from stokesbtd.plot.report import ReportData, report  # Matplotlib is slow to import

    return report(ReportData(**content))


def write_report(content: dict[str, Any], path: Path) -> None:
    from stokesbtd.plot.report import save_png

    save_png(draw_report(content), path)


def save(
    analysis: Analysis, folder: Path, overwrite: bool, write_report: Callable[[dict[str, Any], Path], None] | None
) -> list[str]:
    """Write every result, the report beside the others, and return their names."""
    with staged(folder, overwrite, analysis.origin.files) as stage, ThreadPoolExecutor(1) as beside:
        drawing = write_report and beside.submit(write_report, report_content(analysis), stage / "report.png")
        _write_data(analysis, stage)
        if drawing:
            drawing.result()
        names = [name for name in RESULTS if name == RECORD or (stage / name).exists()]
        write_json(stage / RECORD, run_record(analysis, names))
    return names


def _write_data(analysis: Analysis, folder: Path) -> None:
    origin = analysis.origin
    about = {"software": f"stokesbtd {__version__}", "source": origin.name, "frames": ", ".join(origin.channel_names)}
    info = "\n".join(f"{key} = {value}" for key, value in (about | CONVENTIONS).items() if value)
    flags = {"saturated": Image(analysis.saturated[None], ("saturated samples",))}
    for name, image in (analysis.images() | flags).items():
        write_tiff(folder / f"{name}.tif", image, origin.pixel_size, info)
    if analysis.fit is not None:
        labels = Image(analysis.fit.labels[None], ("labels",))
        write_tiff(folder / "labels.tif", labels, origin.pixel_size, info, LABEL_COLORS)
        write_csv(folder / "states.csv", analysis.table())
        analysis.fit.save(folder / "model.npz")
