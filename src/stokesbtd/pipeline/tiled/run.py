"""`run_series`: any data set, from files to an OME-Zarr."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Unpack

from stokesbtd.core.instrument import InstrumentLike
from stokesbtd.core.settings import Settings, documents
from stokesbtd.io.dataset import Dataset
from stokesbtd.io.formats.ome_zarr import require_large
from stokesbtd.io.layout.sources import Source
from stokesbtd.io.rois import RegionsLike
from stokesbtd.pipeline.pipeline import Pipeline, Show, show_nothing
from stokesbtd.pipeline.series import SeriesSettings, open_series
from stokesbtd.pipeline.tiled.result import IncompleteError, SeriesResult


@documents(Settings)
def run_series(
    source: Source | Dataset,
    instrument: InstrumentLike | Pipeline,
    output: str | os.PathLike,
    *,
    regions: RegionsLike | None = None,
    tile: int = 2048,
    workers: int | None = None,
    scheduler: Any = None,
    zarr_version: Literal["0.4", "0.5"] = "0.4",
    overwrite: bool = False,
    report: bool = True,
    progress: Show | None = None,
    inputs: Iterable[Path] = (),
    **settings: Unpack[SeriesSettings],
) -> SeriesResult:
    """Analyse a series, plate or slide in tiles, with one set of states, and write an OME-Zarr.

    `source` is what `open_dataset` takes or returns. `instrument` and the other keywords are those of `analyze`, and
    those of `open_dataset` that pick channels, planes and a region. `workers` single-threaded processes are started
    on this machine, by default one a core, unless `scheduler` is a Dask `Client`, a cluster or its address. `inputs`
    are further files that must not be replaced. A fitted `Pipeline` can stand for the instrument and the settings.
    `regions`, as in `Analysis.table`, are measured in every plane, for rois.csv.

    A call that was interrupted resumes when it is repeated. If planes are unreadable, the rest is written and an
    `InputError` names them; its `result` is what would have been returned.
    """
    require_large("zarr", "loky", "distributed")
    from stokesbtd.pipeline.tiled.steps import SeriesRun

    dataset, pipeline = open_series(source, instrument, settings)
    run = SeriesRun(dataset, pipeline.as_given(), tile, zarr_version, progress or show_nothing, regions)
    result = SeriesResult.of(*run.write(output, overwrite, report, inputs, scheduler, workers))
    if result.unreadable:
        raise IncompleteError(result)
    return result
