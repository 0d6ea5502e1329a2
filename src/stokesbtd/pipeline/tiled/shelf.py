"""A tile is recovered for the survey, and waits on the disk until the states are known. That saves doing it twice."""

from pathlib import Path

import numpy as np

from stokesbtd.pipeline.tiled.job import Job
from stokesbtd.pipeline.tiled.journal import JOURNAL
from stokesbtd.pipeline.tiled.tiles import Tile
from stokesbtd.recovery.patches import Denoised
from stokesbtd.recovery.recover import Recovery
from stokesbtd.runtime.files import write_whole

SHELVED = ".recovered"


def shelve(job: Job, tile: Tile, recovery: Recovery) -> None:
    job.check_wanted()
    with write_whole(_path(job, tile)) as file:
        np.save(file, _clipping(recovery))
        for array in (recovery.denoised.image, recovery.denoised.variances):
            np.save(file, array.swapaxes(0, -3))  # as bands lie in memory


def unshelve(job: Job, tile: Tile, recovery: Recovery) -> None:
    """Hand over the tile's image, unless there is none or the survey took other samples for saturated."""
    if not (path := _path(job, tile)).is_file():
        return
    with path.open("rb") as file:
        if np.load(file) == _clipping(recovery):
            recovery.denoised = Denoised(*(array.swapaxes(0, -3) for array in (np.load(file), np.load(file))))
    path.unlink(missing_ok=True)


def _clipping(recovery: Recovery) -> np.ndarray:
    measurement = recovery.measurement
    return np.array(np.inf if measurement.sensor.saturated is None else measurement.saturation_level)


def _path(job: Job, tile: Tile) -> Path:
    """Only this attempt reads it, since a power cut may have damaged what an earlier one left."""
    return job.store / JOURNAL / f"{job.attempt}-{tile.number}{SHELVED}"
