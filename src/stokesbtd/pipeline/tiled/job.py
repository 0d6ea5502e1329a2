"""All that a worker needs to know. It reaches the workers as a file, beside the results that they write."""

import hashlib
import math
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np

from stokesbtd import __version__
from stokesbtd.core.instrument import Instrument
from stokesbtd.core.measurement import Corrections
from stokesbtd.core.origin import Origin
from stokesbtd.core.pooling import shrunk_part
from stokesbtd.io.container import overlap
from stokesbtd.io.dataset import Dataset, Plane
from stokesbtd.pipeline.choices import Choices
from stokesbtd.pipeline.pipeline import Pipeline
from stokesbtd.pipeline.tiled.journal import JOURNAL
from stokesbtd.pipeline.tiled.tiles import Tile, Tiling
from stokesbtd.regions.runs import Regions
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.files import write_whole
from stokesbtd.runtime.threads import serial_blas, use_threads

_INTERPOLATION = 8  # pixels that resampling may look beyond a sample


@dataclass(frozen=True)
class Unreadable:
    """The result for a tile whose input cannot be read or used. The other tiles go on."""

    cause: str


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    pipeline: Pipeline
    instrument: Instrument  # as the door sets it up
    tiling: Tiling
    store: Path
    zarr_version: str
    threads: int
    regions: Regions | None = None  # the user's own
    alignments: Mapping[Plane, Corrections] = field(default_factory=dict)  # the tiles of a plane share one
    images: tuple[str, ...] = ()  # of the pipeline, which are in files
    attempt: str = field(default_factory=lambda: uuid4().hex)
    posted: Path | None = None  # on a worker, the file that the job came from

    @property
    def origin(self) -> Origin:
        """Of any one tile."""
        return Origin(channel_names=self.dataset.channel_names, band_names=self.dataset.band_names)

    @property
    def states(self) -> np.ndarray:
        """(R, K[, B]), with R = 0 if nothing is decomposed."""
        choices = self.pipeline.choices
        return np.empty((0, self.instrument.n_stokes)) if choices is None or choices.states is None else choices.states

    def with_images_in_files(self) -> Self:
        """So that each tile reads only its own part of them."""
        images = self.pipeline.images()
        pipeline = self.pipeline.with_settings(**dict.fromkeys(images))
        if pipeline.blank is not None:
            images["blank"] = pipeline.blank.stokes
            pipeline.blank = replace(pipeline.blank, stokes=np.empty(0))
        for name, image in images.items():
            with write_whole(self.store / JOURNAL / f"{name}.npy") as file:
                np.save(file, image)
        return replace(self, pipeline=pipeline, images=(*self.images, *images))

    def with_choices(self, choices: Choices) -> Self:
        pipeline = self.pipeline.with_settings(**choices.as_settings())
        pipeline.choices = choices
        return replace(self, pipeline=pipeline)

    def load(self, tile: Tile) -> tuple[np.ndarray, Pipeline]:
        """The raw frames and the pipeline of a tile with its margin."""
        return self.load_window(tile.plane, tile.rows.window, tile.columns.window)

    def load_window(self, plane: Plane, rows: slice, columns: slice) -> tuple[np.ndarray, Pipeline]:
        """The frames of a plane that moved are read wider, and the pipeline cuts them down once they are aligned."""
        images = {name: np.load(self.store / JOURNAL / f"{name}.npy", "r") for name in self.images}
        blank = images.pop("blank", None)
        pipeline = self.pipeline.with_settings(**images)
        pipeline.blank, wide = None, (rows, columns)
        if alignment := self.alignments.get(plane):
            motion, gains = alignment.motion, alignment.gains
            if motion is not None:
                reach = math.ceil(motion.largest) + _INTERPOLATION
                tall, broad = (_widened(part, reach, side) for part, side in zip(wide, motion.shape, strict=True))
                pipeline.kept = overlap(tall, rows)[0], overlap(broad, columns)[0]
                motion = motion.window(tall.start, broad.start, (tall.stop - tall.start, broad.stop - broad.start))
                wide = tall, broad
            pipeline = pipeline.with_settings(register=motion, flicker=gains)
        pipeline = pipeline.crop(*wide)
        if self.pipeline.blank is not None:
            pipeline.blank = replace(self.pipeline.blank, stokes=np.asarray(blank)).cut(rows, columns)
        return self.dataset.read(plane, *wide), pipeline

    def core_of_result(self, tile: Tile) -> tuple[slice, slice]:
        """What a tile owns of the result for its window."""
        shrink = self.instrument.shrink
        return shrunk_part(tile.rows.core_in_window, shrink), shrunk_part(tile.columns.core_in_window, shrink)

    def check_wanted(self) -> None:
        """A task can outlive its driver. It must not write into the run that comes after."""
        if self.posted is not None and not self.posted.is_file():
            raise FileNotFoundError(f"The run that wrote to {self.store} has ended")

    def post(self) -> "PostedJob":
        data = pickle.dumps(self)
        digest = hashlib.sha256(data).hexdigest()
        path = self.store / JOURNAL / f"{digest[:16]}.job"
        with write_whole(path) as file:
            file.write(data)
        return PostedJob(path, digest, __version__)


def _widened(part: slice, reach: int, length: int) -> slice:
    return slice(max(part.start - reach, 0), min(part.stop + reach, length))


@dataclass(frozen=True)
class PostedJob:
    """The digest comes with each task, so a file that was altered is never unpickled."""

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
def _fetch(posted: PostedJob) -> Job:
    data = posted.path.read_bytes()
    if hashlib.sha256(data).hexdigest() != posted.digest:
        raise InputError(f"{posted.path} changed during the run; repeat the command.")
    return replace(pickle.loads(data), posted=posted.path)
