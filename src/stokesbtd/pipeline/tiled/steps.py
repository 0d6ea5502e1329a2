"""The steps of a run on a data set: check, choose, process the tiles, blend their maps and publish."""

import math
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stokesbtd.btd.checks import make_requests
from stokesbtd.core.origin import Origin
from stokesbtd.core.settings import one_of
from stokesbtd.io.dataset import Dataset
from stokesbtd.io.rois import RegionsLike, as_regions
from stokesbtd.pipeline.choices import Choices
from stokesbtd.pipeline.pipeline import Pipeline, Show
from stokesbtd.pipeline.record import Record
from stokesbtd.pipeline.tiled import store
from stokesbtd.pipeline.tiled.aligning import align, align_blank, with_alignments
from stokesbtd.pipeline.tiled.choosing import check_first_mosaic, choose, examine
from stokesbtd.pipeline.tiled.destination import Destination
from stokesbtd.pipeline.tiled.engine import Engine
from stokesbtd.pipeline.tiled.identity import digest, identify, never_acquired
from stokesbtd.pipeline.tiled.job import Job, Unreadable
from stokesbtd.pipeline.tiled.journal import Journal
from stokesbtd.pipeline.tiled.tasks import blend_tile, process_tile
from stokesbtd.pipeline.tiled.tiles import Tile, Tiling
from stokesbtd.pipeline.tiled.workers import open_workers, share_cores
from stokesbtd.prepare.arrays import as_image
from stokesbtd.prepare.corrections import may_align
from stokesbtd.prepare.door import check_layout
from stokesbtd.prepare.unacquired import EMPTY_PLANE
from stokesbtd.recovery.blank import Blank, check_blank_bands, check_blank_size
from stokesbtd.runtime.errors import InputError


class SeriesRun:
    def __init__(
        self,
        dataset: Dataset,
        pipeline: Pipeline,
        tile: int,
        zarr_version: str,
        show: Show,
        regions: RegionsLike | None,
    ) -> None:
        """Refuses now what would otherwise go wrong on a worker, or pass unnoticed once it is cropped to a tile."""
        one_of("0.4", "0.5").check("`zarr_version`", zarr_version)
        self.dataset, self.zarr_version, self.show = dataset, zarr_version, show
        self.origin, self.settings = dataset.origin, pipeline.settings
        self.tiling = Tiling(tile)
        self.tiles = self.tiling.tiles(dataset)
        self.pipeline = pipeline.with_settings(**_images_of_region(dataset, pipeline))
        size = dataset.positions[0].size
        self.instrument = check_layout(dataset.shape(), pipeline.instrument, self.settings, self.origin, dataset.name)
        self.regions = as_regions(regions, *{self.instrument.result_size(one.size) for one in dataset.positions})
        if not isinstance(self.settings["init"], str):
            raise InputError("An earlier fit cannot start the tiles of a series; give its states as `states` instead.")
        self.requests = make_requests(self.settings, self.instrument.result_size(size), self.instrument)
        shortest = min(span.window.stop - span.window.start for one in self.tiles for span in (one.rows, one.columns))
        shortest //= self.instrument.shrink
        if np.max(self.requests[0].rank or 0) > shortest:
            raise InputError(
                f"The rank is {self.requests[0].rank}, above the shortest side of a tile, {shortest}; lower it."
            )

    def write(
        self,
        output: str | os.PathLike,
        overwrite: bool,
        report: bool,
        inputs: Iterable[Path],
        scheduler: Any,
        workers: int | None,
    ) -> tuple[Path, dict[str, Any]]:
        """Returns the path of the store and the content of its run.json."""
        n_workers, n_threads = share_cores(
            workers, scheduler, self.tiles, self.dataset.n_frames, len(self.instrument.each)
        )
        arrays = store.array_paths(store.image_sizes(self.dataset), self.tiling, self.settings)
        others = [path for value in self.settings.values() for path in Origin.of(value).files]
        others += self.regions.files if self.regions else ()
        destination = Destination(output, overwrite, [*self.origin.files, *others, *inputs], arrays)
        options = {"tile": self.tiling.side, "zarr_version": self.zarr_version}
        recipe = {"instrument": self.pipeline.instrument, **self.pipeline.settings, **options}
        recipe["regions"] = self.regions and (self.regions.labels, self.regions.names, self.regions.runs)
        identity = identify(self.dataset, self.tiles, recipe, self.show)
        if record := destination.finished_record(identity):
            from stokesbtd.pipeline.tiled.overview import add_report

            if report:
                add_report(destination.final, record)
            return destination.final, record

        with destination.claim(identity) as (journal, resume):
            with open_workers(scheduler, n_workers) as pool:
                engine, job = Engine(pool, self.show), self._job(destination.draft, n_threads)
                from stokesbtd.pipeline.tiled.finishing import finish  # Zarr loads while the workers start

                stored = journal.plan if resume else None
                job, choices, planes = self._settle(engine, job, stored)
                # Only now that the settings have proved usable is an earlier draft cleared.
                destination.start(journal, identity | {"choices": choices.as_json(), "planes": planes}, resume)
                store.create_arrays(job)
                self._process_tiles(engine, job, journal, never_acquired(self.tiles, identity))
            self.show("Writing the tables and the report")
            extent = f"{self.dataset.describe()}, in {len(self.tiles)} tile{'s' * (len(self.tiles) > 1)}"
            of_store: dict[str, Any] = {"top": {"fingerprint": digest(identity)}, "settings": options}
            origin = self.origin.shrunk(self.instrument.shrink)
            setup = Record(origin, self.instrument, self.settings, choices, extent, of_store=of_store)
            record = finish(job, self.tiles, journal, setup, report)
        destination.publish(keep_journal=not record["complete"])
        return destination.final, record

    def _job(self, draft: Path, n_threads: int) -> Job:
        """Without the blank, which waits for the gamma and the motion."""
        pipeline = self.pipeline.with_settings(check_order=False, blank=None)
        if self.settings["gamma"] in ("auto", None) and self.origin.gamma:
            pipeline = pipeline.with_settings(gamma=self.origin.gamma)
        if self.settings["blank"] is not None and isinstance(self.settings["flicker"], str):
            pipeline = pipeline.with_settings(flicker=False)  # as for one plane
        job = Job(
            self.dataset, pipeline, self.instrument, self.tiling, draft, self.zarr_version, n_threads, self.regions
        )
        return job.with_images_in_files()

    def _settle(self, engine: Engine, job: Job, stored: dict[str, Any] | None) -> tuple[Job, Choices, list[Any]]:
        """The job with all choices made or read back, those choices, and the corrections of each plane."""
        if not stored and self.settings["check_order"]:
            check_first_mosaic(self.dataset, self.instrument)
        choices = Choices.from_json(stored["choices"]) if stored else examine(engine, job, self.settings["check_order"])
        planes = align(engine, job.with_choices(choices), stored["planes"] if stored else [])
        if blank := self.pipeline.blank_frames(choices.gamma):
            readable = [plane for plane, done in zip(self.dataset.planes(), planes, strict=True) if done is not None]
            if not stored and readable and may_align(self.instrument, job.pipeline.settings):
                choices = replace(choices, blank_motion=align_blank(job.with_choices(choices), blank, readable[0]))
            job.pipeline.blank = Blank.of(blank, choices.blank_motion, self.settings["method"])
            job = job.with_images_in_files()
        job = with_alignments(job, planes)
        if not stored:
            choices = choose(engine, job, choices, self.requests)
        return job.with_choices(choices), choices, planes

    def _process_tiles(self, engine: Engine, job: Job, journal: Journal, absent: set[int]) -> None:
        """Do whatever the journal does not record as done."""
        fits, blends = journal.steps["fit"], journal.steps["blend"]
        for number in absent:
            journal.record("unreadable", number, EMPTY_PLANE)

        def is_done(tile: Tile) -> bool:
            return tile.number in fits or tile.number in absent

        for tile, outcome in engine.run("Processing", process_tile, job, self.tiles, is_done):
            if isinstance(outcome, Unreadable):
                journal.record("unreadable", tile.number, outcome.cause)
            else:
                journal.record("fit", tile.number, *outcome)
        if not fits:
            raise InputError(next(iter(journal.failures.values())))

        def n_neighbours(tile: Tile) -> int:  # grows when an unreadable one has been repaired
            return sum(other.number in fits for other in self.tiling.around(tile))

        def is_blended(tile: Tile) -> bool:
            return blends.get(tile.number) == n_neighbours(tile)

        cut = [tile for tile in self.tiles if not tile.is_whole_plane and fits.get(tile.number, {}).get("low_rank")]
        for tile, outcome in engine.run("Blending", blend_tile, job, cut, is_blended):
            if isinstance(outcome, Unreadable):
                raise InputError(outcome.cause)
            journal.record("blend", tile.number, n_neighbours(tile), outcome)


def _images_of_region(dataset: Dataset, pipeline: Pipeline) -> dict[str, np.ndarray]:
    """The correction images that need a change. They may cover the whole frame, or only the region that was picked."""
    first = dataset.positions[0]
    region = np.s_[..., first.rows.start : first.rows.stop, first.columns.start : first.columns.stop]
    images = {}
    for name, image in pipeline.images().items():
        if np.shape(image)[-2:] == first.container.size != first.size:
            image = images[name] = np.asanyarray(image)[region]
        for shape in set(map(dataset.shape, range(len(dataset.positions)))):
            if name == "blank":
                check_blank_size(np.shape(image), (shape[-2], shape[-1]))
                check_blank_bands(math.prod(np.shape(image)[1:-2]), math.prod(shape[1:-2]))
            else:
                images[name] = as_image(image, name, shape)
    return images
