"""Write an analysis to a folder."""

from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure

from stokesbtd import __version__
from stokesbtd.io.results import Image, write_csv, write_json, write_tiff
from stokesbtd.io.results_folder import RECORD, RESULTS, staged
from stokesbtd.pipeline.analysis import Analysis
from stokesbtd.pipeline.record import CONVENTIONS, notes, run_record
from stokesbtd.plot.report import ReportData, report, save_png
from stokesbtd.plot.style import LABEL_COLORS
from stokesbtd.threads import parallel_map

METHOD_NAMES = {
    "patches": "Recovered",
    "pinv": "Pseudo-inverse",
    "cone": "Cone least squares",
    "model": "Low-rank model",
}


def draw_report(analysis: Analysis) -> Figure:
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
        jobs: list[Callable[[], None]] = [lambda: _write_data(analysis, stage)]
        if with_report:  # drawing is mostly Python, and the rest mostly not, so they share the cores well
            jobs.insert(0, lambda: save_png(draw_report(analysis), stage / "report.png"))
        parallel_map(lambda job: job(), jobs)
        names = [name for name in RESULTS if name == RECORD or (stage / name).exists()]
        write_json(stage / RECORD, run_record(analysis, names))
    return names


def _write_data(analysis: Analysis, folder: Path) -> None:
    origin = analysis.origin
    about = {"software": f"stokesbtd {__version__}", "source": origin.name, "frames": ", ".join(origin.channel_names)}
    info = "\n".join(f"{key} = {value}" for key, value in (about | CONVENTIONS).items() if value)
    images = analysis.images() | {"saturated": Image(analysis.saturated[None], ("saturated samples",))}
    for name, image in images.items():
        write_tiff(folder / f"{name}.tif", image, origin.pixel_size, info)
    if analysis.fit is not None:
        labels = Image(analysis.fit.labels[None], ("labels",))
        write_tiff(folder / "labels.tif", labels, origin.pixel_size, info, LABEL_COLORS)
        write_csv(folder / "states.csv", analysis.table())
        analysis.fit.save(folder / "model.npz")
