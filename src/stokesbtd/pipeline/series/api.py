"""`run_series`: any data set, from files to an OME-Zarr."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from stokesbtd import limits
from stokesbtd.btd.options import check_rank
from stokesbtd.errors import InputError
from stokesbtd.io.calibration import Calibration
from stokesbtd.io.dataset import Dataset, open_dataset
from stokesbtd.io.ome_zarr import require_large
from stokesbtd.io.sources import Source
from stokesbtd.optics.instruments import Mosaic
from stokesbtd.optics.matrix import check_instrument
from stokesbtd.pipeline.blank import check_blank_size, with_measured_blank
from stokesbtd.pipeline.corrections import raw_frames
from stokesbtd.pipeline.series.result import IncompleteError, SeriesResult
from stokesbtd.pipeline.series.tiles import Tile, Tiling
from stokesbtd.pipeline.settings import Settings, make_settings
from stokesbtd.threads import thread_count

_PICKS = ("channels", "axes", "positions", "times", "z", "region")
_TILE = 2048
_VERSIONS = ("0.4", "0.5")
_WORKER_BYTES, _BYTES_A_PIXEL, _BYTES_A_SAMPLE = 4e8, 160, 12  # a generous guess at a worker's peak memory


def run_series(
    source: Source | Dataset,
    instrument: Any,
    output: str | os.PathLike,
    *,
    tile: int = _TILE,
    workers: int | None = None,
    scheduler: Any = None,
    zarr_version: str = _VERSIONS[0],
    overwrite: bool = False,
    report: bool = True,
    progress: Callable[[str], None] | None = None,
    **settings: Any,
) -> SeriesResult:
    """Analyse a series, plate or slide in tiles, with one set of states, and write an OME-Zarr.

    `source` is what `open_dataset` takes or returns. `instrument` and the other keywords are those of `analyze`, and
    those of `open_dataset` that pick channels, planes and a region. `workers` single-threaded processes are started
    on this machine, by default one a core, unless `scheduler` is a Dask `Client`, a cluster or its address.
    A call that was interrupted resumes when it is repeated. If planes are unreadable, the rest is written and an
    `InputError` names them; its `result` is what would have been returned.
    """
    if not isinstance(source, Dataset):
        picks = {name: settings.pop(name) for name in _PICKS if name in settings}
        source = open_dataset(source, n_frames=_frames_of(instrument), **picks)
    return process_series(
        source,
        make_settings(instrument, source.n_frames, **settings),
        output,
        tile=tile,
        workers=workers,
        scheduler=scheduler,
        zarr_version=zarr_version,
        overwrite=overwrite,
        report=report,
        progress=progress,
    )


def process_series(
    dataset: Dataset,
    settings: Settings,
    output: str | os.PathLike,
    *,
    overwrite: bool,
    report: bool,
    progress: Callable[[str], None] | None,
    tile: int = _TILE,
    workers: int | None = None,
    scheduler: Any = None,
    zarr_version: str = _VERSIONS[0],
    inputs: Iterable[Path] = (),
) -> SeriesResult:
    """`run_series` for settings that are already made. `inputs` are further files that must not be replaced."""
    require_large("zarr", "loky", "distributed")
    from stokesbtd.pipeline.series import store
    from stokesbtd.pipeline.series.destination import Destination
    from stokesbtd.pipeline.series.engine import Engine
    from stokesbtd.pipeline.series.identity import identify
    from stokesbtd.pipeline.series.job import Job
    from stokesbtd.pipeline.series.overview import add_report
    from stokesbtd.pipeline.series.plan import follow_plan, make_plan
    from stokesbtd.pipeline.series.steps import process_tiles
    from stokesbtd.pipeline.series.workers import open_workers

    if zarr_version not in _VERSIONS:
        raise InputError(f"zarr_version is {zarr_version!r}; choose '0.4' or '0.5'.")
    tiling = Tiling(tile)
    tiles = tiling.tiles(dataset)
    settings = _cropped_to_region(dataset, settings)
    _check_settings(dataset, settings, tiles)
    n_workers, n_threads = _share_cores(workers, scheduler, tiles, dataset.n_frames)
    show = progress or (lambda _: None)
    sizes = dict(zip(store.image_names(dataset), (position.size for position in dataset.positions), strict=True))
    arrays = store.array_paths(sizes, tiling, settings.segment)
    destination = Destination(output, overwrite, [*dataset.paths, *inputs], arrays)
    identity = identify(dataset, settings, tiles, show, tile=tile, zarr_version=zarr_version)
    record = destination.finished_record(identity)
    if record is None:
        with destination.claim(identity) as (journal, resume):
            with open_workers(scheduler, n_workers) as pool:
                engine = Engine(pool, show)
                job = Job.of(dataset, with_measured_blank(settings), tiling, destination.draft, zarr_version, n_threads)
                from stokesbtd.pipeline.series.summary import Summary  # Matplotlib loads while the workers start

                plan = journal.plan if resume and journal.plan else make_plan(engine, job)
                job = follow_plan(job, plan)
                destination.start(journal, plan | identity, resume)  # only now that the settings have proved usable
                store.create_arrays(job)
                process_tiles(engine, job, tiles, journal, identity)
            show("Writing the tables and the report")
            record = Summary(job, settings, tiles, journal).write(identity)
            if report:
                add_report(destination.draft, record)
        destination.publish(keep_journal=not record["complete"])
    elif report:
        add_report(destination.final, record)
    result = SeriesResult.of(destination.final, record)
    if result.unreadable:
        raise IncompleteError(result)
    return result


def _frames_of(instrument: Any) -> int | None:
    if isinstance(instrument, Calibration):
        return None
    return 1 if isinstance(instrument, Mosaic) else len(check_instrument(instrument))


def _cropped_to_region(dataset: Dataset, settings: Settings) -> Settings:
    """Correction images may cover the whole frame, or only the region that was picked."""
    first = dataset.positions[0]
    part = np.s_[..., first.rows.start : first.rows.stop, first.columns.start : first.columns.stop]
    whole = (
        name for name in ("dark", "blank", "mask") if np.shape(getattr(settings, name))[-2:] == first.container.size
    )
    cropped: dict[str, Any] = {name: np.asarray(getattr(settings, name))[part] for name in whole}
    return replace(settings, **cropped)


def _check_settings(dataset: Dataset, settings: Settings, tiles: list[Tile]) -> None:
    """Refuse now what would otherwise go wrong on a worker, or pass unnoticed once it is cropped to a tile."""
    raw_frames(np.zeros((dataset.n_frames, 2, 2), dataset.dtype), settings, dataset.name)
    if not isinstance(settings.init, str):
        raise InputError("An earlier fit cannot start the tiles of a series; give its states with --states instead.")
    for size in {position.size for position in dataset.positions}:
        check_blank_size(settings, size)
        for name in ("dark", "mask"):
            shape = np.shape(getattr(settings, name))
            if shape not in ((), size, (1, *size), (dataset.n_frames, *size)):
                raise InputError(
                    f"The {name} image has shape {shape} but the frames have {(dataset.n_frames, *size)}; "
                    "give one image of their size, or one for each frame."
                )
    shortest = min(span.window.stop - span.window.start for tile in tiles for span in (tile.rows, tile.columns))
    if np.max(check_rank(settings.rank, dataset.positions[0].size) or 0) > shortest:
        raise InputError(f"The rank is {settings.rank}, above the shortest side of a tile, {shortest}; lower the rank.")


def _share_cores(workers: int | None, scheduler: Any, tiles: list[Tile], n_frames: int) -> tuple[int, int]:
    """Local processes, and threads in each. Cores that tiles or memory cannot fill with processes get threads."""
    if workers is not None:
        if scheduler is not None:
            raise InputError("The workers of an existing cluster are not set here; give workers or a scheduler.")
        if not isinstance(workers, Integral) or not 1 <= workers <= limits.MAX_WORKERS:
            raise InputError(f"The number of workers is {workers!r}; give 1 to {limits.MAX_WORKERS}.")
        return min(workers, len(tiles)), 1
    from distributed.system import MEMORY_LIMIT  # knows the limits of containers and batch systems

    each = _WORKER_BYTES + max(tile.n_pixels for tile in tiles) * (_BYTES_A_PIXEL + _BYTES_A_SAMPLE * n_frames)
    count = max(min(thread_count(), len(tiles), int(0.8 * MEMORY_LIMIT / each)), 1)
    return count, 1 if scheduler is not None else thread_count() // count
