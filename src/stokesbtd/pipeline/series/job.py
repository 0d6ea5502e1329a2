"""All that a worker needs to know. It reaches the workers as a file, beside the results that they write."""

import hashlib
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from stokesbtd import __version__
from stokesbtd.atomic import write_whole
from stokesbtd.errors import InputError
from stokesbtd.io.dataset import Dataset
from stokesbtd.pipeline.series.journal import JOURNAL
from stokesbtd.pipeline.series.tiles import Tile, Tiling
from stokesbtd.pipeline.settings import Blank, Settings
from stokesbtd.threads import serial_blas, use_threads


@dataclass(frozen=True)
class Unreadable:
    """The result for a tile whose input cannot be read or used. The other tiles go on."""

    cause: str


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    settings: Settings  # without its images, which are the files named in `images`
    images: tuple[str, ...]
    tiling: Tiling
    store: Path
    zarr_version: str
    threads: int
    posted: Path | None = None  # on a worker, the file that it came from

    @classmethod
    def of(
        cls, dataset: Dataset, settings: Settings, tiling: Tiling, store: Path, zarr_version: str, threads: int
    ) -> Self:
        """Moves the correction images to files, from which each tile reads its own part."""
        images = {name: np.asarray(getattr(settings, name)) for name in ("dark", "mask")}
        images = {name: image for name, image in images.items() if image.ndim >= 2}
        emptied: dict[str, Any] = dict.fromkeys(images)
        if settings.blank is not None:
            images["blank"], emptied["blank"] = settings.blank.stokes, replace(settings.blank, stokes=np.empty(0))
        for name, image in images.items():
            with write_whole(store / JOURNAL / f"{name}.npy") as file:
                np.save(file, image)
        return cls(dataset, replace(settings, **emptied), tuple(images), tiling, store, zarr_version, threads)

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, settings=replace(self.settings, **changes))

    def load(self, tile: Tile) -> tuple[np.ndarray, Settings]:
        """The raw frames and the settings of a tile with its margin."""
        rows, columns = tile.rows.window, tile.columns.window
        raw = self.dataset.read(tile.plane, rows, columns)
        images: dict[str, Any] = {
            name: np.array(np.load(self.store / JOURNAL / f"{name}.npy", "r")[..., rows, columns])
            for name in self.images
        }
        if isinstance(self.settings.blank, Blank):
            images["blank"] = replace(self.settings.blank, stokes=images["blank"])
        return raw, replace(self.settings, **images)

    def check_wanted(self) -> None:
        """On a cluster, a task can outlive its driver. It must not write into the run that comes after."""
        if self.posted is not None and not self.posted.is_file():
            raise FileNotFoundError(f"The run that wrote to {self.store} has ended")

    def post(self) -> "Ticket":
        data = pickle.dumps(self)
        digest = hashlib.sha256(data).hexdigest()
        path = self.store / JOURNAL / f"{digest[:16]}.job"
        with write_whole(path) as file:
            file.write(data)
        return Ticket(path, digest, __version__)


@dataclass(frozen=True)
class Ticket:
    """Names a posted job. The digest comes by way of the scheduler, so a file that was altered is never unpickled."""

    path: Path
    digest: str
    version: str

    def __call__(self, task: Callable[[Job, Tile], Any], tile: Tile) -> Any:
        """Run a task on a worker."""
        if self.version != __version__:
            raise InputError(f"A worker has stokesbtd {__version__}, not {self.version}; install one version on all.")
        if not self.path.is_file():
            raise InputError(f"A worker cannot see {self.path.parent}; put the input and output on shared storage.")
        job = _fetch(self)
        with use_threads(job.threads), serial_blas():
            try:
                return task(job, tile)
            except InputError as error:
                return Unreadable(str(error))


@lru_cache(maxsize=1)
def _fetch(ticket: Ticket) -> Job:
    data = ticket.path.read_bytes()
    if hashlib.sha256(data).hexdigest() != ticket.digest:
        raise InputError(f"{ticket.path} changed during the run; repeat the command.")
    return replace(pickle.loads(data), posted=ticket.path)
