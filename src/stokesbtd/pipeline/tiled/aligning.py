"""The motion and the lamp's gains of each plane, which all of its tiles share."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from stokesbtd.core.bands import each_band
from stokesbtd.core.measurement import Corrections, Measurement
from stokesbtd.core.motion import Motion
from stokesbtd.io.dataset import Dataset, Plane
from stokesbtd.pipeline.tiled.engine import Engine
from stokesbtd.pipeline.tiled.job import Job
from stokesbtd.pipeline.tiled.tasks import has_signal, valid_samples
from stokesbtd.pipeline.tiled.tiles import Span, Tile
from stokesbtd.prepare.corrections import may_align
from stokesbtd.prepare.motion.window import choose_window
from stokesbtd.recovery.blank import blank_motion
from stokesbtd.runtime.errors import InputError

Window = tuple[slice, slice]


def align(engine: Engine, job: Job, stored: list[Any]) -> list[dict[str, Any] | None]:
    """The corrections of each plane as plain data, None where it is unreadable. Those in `stored` are kept."""
    planes = list(job.dataset.planes())
    found: list[Any] = stored or [None] * len(planes)
    if not may_align(job.instrument, job.pipeline.settings):
        return [{}] * len(planes)
    sizes = [job.dataset.positions[plane.position].size for plane in planes]
    whole = [Tile(n, plane, *(Span(0, side, side) for side in sizes[n])) for n, plane in enumerate(planes)]
    for tile, result in engine.run("Aligning", _align_plane, job, whole, lambda tile: found[tile.number] is not None):
        found[tile.number] = result if isinstance(result, dict) else None
    return found


def with_alignments(job: Job, stored: list[dict[str, Any] | None]) -> Job:
    alignments = {}
    for plane, done in zip(job.dataset.planes(), stored, strict=True):
        motion, gains = (done or {}).get("motion"), (done or {}).get("gains")
        alignments[plane] = Corrections(motion=motion and Motion.from_dict(motion), gains=gains and np.array(gains))
    return replace(job, alignments=alignments)


def align_blank(job: Job, blank: Measurement, plane: Plane) -> Motion | None:
    """The blank is recovered once, so it follows one plane."""
    if (found := _telling_part(job, plane)) is None:
        return None
    sample, window = found
    motion = blank_motion(blank.sampled(lambda image: image[..., *window]), sample, job.pipeline.settings["register"])
    return _in_plane(motion, window, blank.size)


def _align_plane(job: Job, tile: Tile) -> dict[str, Any]:
    if (found := _telling_part(job, tile.plane)) is None:
        return {}
    sample, window = found
    motion = _in_plane(sample.corrections.motion, window, (tile.rows.length, tile.columns.length))
    return Corrections(motion=motion, gains=sample.corrections.gains).as_json()


def _in_plane(motion: Motion | None, window: Window, size: tuple[int, int]) -> Motion | None:
    return motion and motion.window(-window[0].start, -window[1].start, size)


def _telling_part(job: Job, plane: Plane) -> tuple[Measurement, Window] | None:
    """The first window with light that can be read, corrected on its own."""
    failure = None
    for window in _windows(job, plane):
        try:
            raw, pipeline = job.load_window(plane, *window)
            if has_signal(valid_samples(raw, pipeline), job, pipeline, None):
                return pipeline.measure(raw, job.origin), window
        except InputError as error:
            failure = failure or error
    if failure:
        raise failure
    return None


def _windows(job: Job, plane: Plane) -> Iterator[Window]:
    """As much as registration looks at, where the contrast is highest; if that fails, each tile."""
    frames = _FramesOnDisk(job.dataset, plane)
    height, width = frames.shape[1:]
    with suppress(InputError):
        _, rows, columns = choose_window(frames, None)
        yield slice(rows.start, min(rows.stop, height)), slice(columns.start, min(columns.stop, width))
    for down, across in product(job.tiling.spans(height), job.tiling.spans(width)):
        yield down.window, across.window


@dataclass(frozen=True)
class _FramesOnDisk:
    dataset: Dataset
    plane: Plane

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.dataset.n_frames, *self.dataset.positions[self.plane.position].size

    def __getitem__(self, window: tuple[slice, slice, slice]) -> np.ndarray:
        return np.nan_to_num(each_band(self.dataset.read(self.plane, *window[1:]))).mean(axis=0)
