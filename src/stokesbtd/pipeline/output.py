"""An analysis as a figure and as a folder of files."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stokesbtd import __version__
from stokesbtd.io.results import Image, write_csv, write_json, write_tiff
from stokesbtd.io.results_folder import RECORD, RESULTS, staged
from stokesbtd.palette import LABEL_COLORS
from stokesbtd.pipeline.analysis import Analysis
from stokesbtd.pipeline.record import CONVENTIONS, notes, run_record
from stokesbtd.threads import parallel_map

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHOD_NAMES = {
    "patches": "Recovered",
    "pinv": "Pseudo-inverse",
    "cone": "Cone least squares",
    "model": "Low-rank model",
}


def draw_report(analysis: Analysis) -> "Figure":
    from stokesbtd.plot.report import ReportData, report  # Matplotlib is slow to import

    fit, settings = analysis.fit, analysis.settings
    of_fit = {} if fit is None else {name: getattr(fit, name) for name in ("states", "maps", "labels", "history")}
    return report(
        ReportData(
            analysis.stokes,
            None if settings.method == "pinv" else analysis.baseline,
            birefringence=settings.circular_light,
            wavelength=settings.wavelength,
            pixel_size=analysis.origin.pixel_size,
            title=analysis.origin.name or "stokesbtd",
            notes=notes(analysis),
            method=METHOD_NAMES[settings.method],
            truth=analysis.truth,
            **of_fit,
        )
    )


def save(analysis: Analysis, folder: Path, overwrite: bool, with_report: bool) -> list[str]:
    """Write every result, and return their names."""
    with staged(folder, overwrite, analysis.origin.files) as stage:
        images, table = analysis.images(), analysis.table()
        # Drawing is mostly Python and writing is not, so they go on side by side.
        jobs = [partial(_write_report, analysis, stage)] * with_report
        parallel_map(lambda job: job(), [*jobs, partial(_write_data, analysis, images, table, stage)])
        names = [name for name in RESULTS if name == RECORD or (stage / name).exists()]
        write_json(stage / RECORD, run_record(analysis, names))
    return names


def _write_report(analysis: Analysis, folder: Path) -> None:
    from stokesbtd.plot.report import save_png

    save_png(draw_report(analysis), folder / "report.png")


def _write_data(analysis: Analysis, images: dict[str, Image], table: list[dict[str, Any]], folder: Path) -> None:
    origin = analysis.origin
    about = {"software": f"stokesbtd {__version__}", "source": origin.name, "frames": ", ".join(origin.channel_names)}
    info = "\n".join(f"{key} = {value}" for key, value in (about | CONVENTIONS).items() if value)
    flags = {"saturated": Image(analysis.saturated[None], ("saturated samples",))}
    for name, image in (images | flags).items():
        write_tiff(folder / f"{name}.tif", image, origin.pixel_size, info)
    if analysis.fit is not None:
        labels = Image(analysis.fit.labels[None], ("labels",))
        write_tiff(folder / "labels.tif", labels, origin.pixel_size, info, LABEL_COLORS)
        write_csv(folder / "states.csv", table)
        analysis.fit.save(folder / "model.npz")
