"""The layout of the output: one image a position, with the Stokes image, its quantities, the maps and the errors."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from stokesbtd.core.quantity_table import GLARE, with_errors
from stokesbtd.io.dataset import Dataset
from stokesbtd.io.write.ome_zarr_chunks import Pyramid
from stokesbtd.pipeline.results import map_names
from stokesbtd.pipeline.tiled.job import Job
from stokesbtd.pipeline.tiled.tiles import Tiling

REGIONS, SATURATED = "regions", "saturated"
_FIELD = re.compile(r"[A-Za-z0-9]+/[A-Za-z0-9]+/[A-Za-z0-9]+")


def image_names(dataset: Dataset) -> list[str]:
    """Where each position lies in the store. A plate keeps its wells, and other positions make one row of a plate."""
    names = [position.name for position in dataset.positions]
    if len(names) == 1:
        return [""]
    if len(set(names)) == len(names) and all(map(_FIELD.fullmatch, names)):
        return names
    return [f"A/{column}/0" for column in range(1, len(names) + 1)]


def image_sizes(dataset: Dataset) -> dict[str, tuple[int, int]]:
    return dict(zip(image_names(dataset), (position.size for position in dataset.positions), strict=True))


def channel_names(job: Job) -> list[str]:
    """In their order. Each stands for all bands, which follow one another."""
    table = job.instrument.quantities
    errors = (one.error_channel for one in with_errors(table))
    return [*(one.channel for one in table), *map_names(len(job.states)), *errors, *(one.channel for one in GLARE)]


def label_names(segment: bool) -> list[str]:
    return [REGIONS] * segment + [SATURATED]


def array_paths(sizes: dict[str, tuple[int, int]], tiling: Tiling, settings: Mapping[str, Any]) -> list[str]:
    """Every array of a store whose images have these paths and sizes."""
    parts = ["", *(f"labels/{name}" for name in label_names(settings["segment"]))]
    return [
        PurePosixPath(image, part, str(level)).as_posix()
        for image, size in sizes.items()
        for part in parts
        for level in range(len(tiling.chunks(size, 2 if settings.get("half_size") else 1)))
    ]


def recorded_arrays(record: dict[str, Any]) -> list[str]:
    """`array_paths` of a finished store, from its run.json."""
    sizes = {
        position["image"]: (len(range(*position["rows"])), len(range(*position["columns"])))
        for position in record["input"]["positions"]
    }
    return array_paths(sizes, Tiling(record["settings"]["tile"]), record["settings"])


def pyramid(job: Job, index: int) -> Pyramid:
    position = job.dataset.positions[index]
    spacing = position.container.spacing.shrunk(job.instrument.shrink)
    spacing = replace(spacing, time=_step(spacing.time, position.times), z=_step(spacing.z, position.z))
    shrink, planes = job.instrument.shrink, (len(position.times), len(position.z))
    top, left = ((part.start + (shrink - 1) / 2) / shrink for part in (position.rows, position.columns))
    size, chunks = job.instrument.result_size(position.size), job.tiling.chunks(position.size, shrink)
    return Pyramid(planes, size, chunks, spacing, (top, left), job.zarr_version)


def _step(step: float | None, picked: Sequence[int]) -> float | None:
    """Planes that were picked at uneven intervals have no step."""
    gaps = set(np.diff(picked).tolist()) or {1}
    return step * gaps.pop() if step and len(gaps) == 1 else None


def create_arrays(job: Job) -> None:
    from stokesbtd.io.write.ome_zarr_metadata import create_levels  # imports Zarr, which workers can do without

    n_channels = len(channel_names(job)) * len(job.instrument.each)
    for index, name in enumerate(image_names(job.dataset)):
        create_levels(job.store / name, pyramid(job, index), n_channels)
        for label in label_names(job.pipeline.settings["segment"]):
            create_levels(job.store / name / "labels" / label, pyramid(job, index), None)
