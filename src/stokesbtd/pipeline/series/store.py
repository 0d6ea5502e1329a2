"""The layout of the output: one image a position, whose channels are the Stokes image, its quantities and the maps."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from stokesbtd.io.dataset import Dataset
from stokesbtd.io.ome_zarr_chunks import Pyramid
from stokesbtd.pipeline.analysis import stokes_images
from stokesbtd.pipeline.series.job import Job
from stokesbtd.pipeline.series.tiles import Tile
from stokesbtd.pipeline.settings import Settings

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


def image_path(job: Job, position: int) -> Path:
    return job.store / image_names(job.dataset)[position]


def n_states(settings: Settings) -> int:
    return len(settings.states) if settings.segment else 0


def quantity_names(settings: Settings) -> list[str]:
    """The channels before the maps."""
    images = stokes_images(np.ones((settings.matrix.shape[1], 1, 1), np.float32), settings)
    return [name for image in images.values() for name in image.channel_names]


def label_names(settings: Settings) -> list[str]:
    return [REGIONS] * settings.segment + [SATURATED]


def pyramid(job: Job, index: int) -> Pyramid:
    position = job.dataset.positions[index]
    spacing = position.container.spacing
    spacing = replace(spacing, time=_step(spacing.time, position.times), z=_step(spacing.z, position.z))
    origin = position.rows.start, position.columns.start
    planes = len(position.times), len(position.z)
    return Pyramid(planes, position.size, job.tiling.chunks(position.size), spacing, origin, job.zarr_version)


def _step(step: float | None, picked: Sequence[int]) -> float | None:
    """Planes that were picked at uneven intervals have no step."""
    gaps = set(np.diff(picked).tolist()) or {1}
    return step * gaps.pop() if step and len(gaps) == 1 else None


def create_arrays(job: Job) -> None:
    from stokesbtd.io.ome_zarr_metadata import create_levels  # imports Zarr, which workers can do without

    n_channels = len(quantity_names(job.settings)) + n_states(job.settings)
    for index, name in enumerate(image_names(job.dataset)):
        create_levels(job.store / name, pyramid(job, index), n_channels, np.float32)
        for label in label_names(job.settings):
            create_levels(job.store / name / "labels" / label, pyramid(job, index), 1, np.uint8)


def write_stokes(job: Job, tile: Tile, stokes: np.ndarray) -> None:
    """Each level derives its own quantities, as an angle can only be averaged by way of the Stokes vector."""

    def quantities(image: np.ndarray) -> list[np.ndarray]:
        return [channel for named in stokes_images(image, job.settings).values() for channel in named.data]

    _write(job, tile, "", 0, map(quantities, _halves(stokes)))


def write_maps(job: Job, tile: Tile, maps: np.ndarray) -> None:
    _write(job, tile, "", len(quantity_names(job.settings)), _halves(maps.astype(np.float32, copy=False)))


def write_labels(job: Job, tile: Tile, name: str, labels: np.ndarray) -> None:
    _write(job, tile, f"labels/{name}", 0, ([labels[:: 2**level, :: 2**level]] for level in count()))


def _write(job: Job, tile: Tile, part: str, first_channel: int, levels: Iterable[Iterable[np.ndarray]]) -> None:
    layout, path = pyramid(job, tile.plane.position), image_path(job, tile.plane.position) / part
    for level, channels in zip(range(len(layout.chunks)), levels, strict=False):
        job.check_wanted()
        corner = tile.rows.start >> level, tile.columns.start >> level
        for channel, image in enumerate(channels, first_channel):
            layout.write(path, level, (tile.plane.time, channel, tile.plane.z), corner, image)


def _halves(image: np.ndarray) -> Iterator[np.ndarray]:
    while True:
        yield image
        image = _halve(image)


def _halve(image: np.ndarray) -> np.ndarray:
    """The mean of each 2 x 2 block. A last row or column without a partner stands alone."""
    if image.shape[1] % 2 or image.shape[2] % 2:
        image = np.pad(image, [(0, 0), (0, image.shape[1] % 2), (0, image.shape[2] % 2)], "edge")
    rows = image[:, ::2] + image[:, 1::2]
    half = rows[:, :, ::2] + rows[:, :, 1::2]
    half *= 0.25
    return half
