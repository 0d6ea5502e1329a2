"""What is written once the tiles are done: the tables, the OME metadata, run.json and the report."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from stokesbtd.core.bands import in_band
from stokesbtd.core.label_colors import LABEL_COLORS
from stokesbtd.io.container import read_json
from stokesbtd.io.dataset import Plane
from stokesbtd.io.write.files import display_range, write_csv, write_json
from stokesbtd.io.write.folder import RECORD
from stokesbtd.io.write.ome_zarr_metadata import Channel, describe_image, describe_plate
from stokesbtd.pipeline.record import Record, TileFacts
from stokesbtd.pipeline.results import shown_bands
from stokesbtd.pipeline.tiled import store
from stokesbtd.pipeline.tiled.job import Job
from stokesbtd.pipeline.tiled.journal import Journal
from stokesbtd.pipeline.tiled.overview import add_report, read_overview
from stokesbtd.pipeline.tiled.tiles import Tile
from stokesbtd.regions.table import table_rows, totals
from stokesbtd.regions.tally import from_texts
from stokesbtd.runtime.files import DRAFT_SUFFIX


def finish(job: Job, tiles: list[Tile], journal: Journal, setup: Record, with_report: bool) -> dict[str, Any]:
    """Returns the content of run.json."""
    dataset, images = job.dataset, store.image_names(job.dataset)
    for draft in job.store.rglob("[0-9a-f]" * 32 + DRAFT_SUFFIX):  # of workers that died
        draft.unlink(missing_ok=True)
    facts = dict(sorted(journal.steps["fit"].items()))
    by_plane: dict[Plane, list[TileFacts]] = {}
    for number, of_tile in facts.items():
        by_plane.setdefault(tiles[number].plane, []).append(of_tile)
    unreadable: dict[str, str] = {}
    for number, cause in journal.failures.items():
        unreadable.setdefault(dataset.plane_name(tiles[number].plane), cause)

    shown = _shown(job, by_plane, setup.origin.name)
    positions = [one | {"image": image} for one, image in zip(setup.origin.positions, images, strict=True)]
    of_store = setup.of_store | {"input": {"positions": positions}, "shown": shown}
    of_store["top"] = of_store["top"] | {"complete": not unreadable, "unreadable": unreadable}
    remarks = [f"INCOMPLETE: {len(unreadable)} of {dataset.n_planes} planes are unreadable."] if unreadable else []
    planes = _corrections(job, {tiles[number]: of_tile for number, of_tile in facts.items()})
    record = replace(setup, tiles=list(facts.values()), planes=planes, remarks=remarks, of_store=of_store)

    files = [RECORD]
    if len(job.states):
        write_csv(job.store / "states.csv", record.table())
        labels = {"label": range(1, len(job.states) + 1)}
        write_csv(job.store / "regions.csv", _plane_rows(job, by_plane, "states", labels))
        files += ["states.csv", "regions.csv"]
    if job.regions is not None:
        write_csv(job.store / "rois.csv", _plane_rows(job, by_plane, "rois", job.regions.columns))
        files.append("rois.csv")
    title = setup.origin.name + " (incomplete)" * bool(unreadable)
    _describe_images(job, title, read_overview(job.store, shown, len(job.instrument.bands))[0])
    write_json(job.store / RECORD, record.as_json(sorted(files)))
    written = read_json(job.store / RECORD)
    if with_report:
        add_report(job.store, written)
    return written


def _corrections(job: Job, facts: dict[Tile, Any]) -> list[dict[str, Any]]:
    planes = dict(job.alignments)
    for tile, of_tile in facts.items():
        widest = max(planes[tile.plane].border, of_tile.get("border", 0))
        planes[tile.plane] = replace(planes[tile.plane], border=widest)
    described = {plane: corrections.as_json() for plane, corrections in planes.items()}
    return [{"plane": job.dataset.plane_name(plane)} | done for plane, done in described.items() if done]


def _tallies(job: Job, facts: list[TileFacts], kind: str) -> np.ndarray:
    return from_texts((of_tile.get(kind, "") for of_tile in facts), job.instrument)


def _shown(job: Job, by_plane: dict[Plane, list[TileFacts]], name: str) -> dict[str, Any]:
    """The plane that shows the most states, and those most evenly. Without states, the one in the middle."""
    dataset, planes = job.dataset, list(by_plane)
    plane = planes[len(planes) // 2]
    if len(job.states):
        areas = [totals(_tallies(job, own, "states")[:, 0], "area", len(job.states)) for own in by_plane.values()]
        plane = planes[np.log1p(areas).sum(axis=1).argmax()]
    return {
        "title": f"{name}: {dataset.plane_name(plane)}" if dataset.n_planes > 1 else name,
        "pixel_size_um": dataset.positions[plane.position].container.spacing.shrunk(job.instrument.shrink).pixel,
        "image": store.image_names(dataset)[plane.position],
        "time": plane.time,
        "z": plane.z,
    }


def _plane_rows(
    job: Job, by_plane: dict[Plane, list[TileFacts]], kind: str, keys: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    images = store.image_names(job.dataset)
    has_sizes = all(position.container.spacing.pixel for position in job.dataset.positions)
    for plane, of_plane in by_plane.items():
        position = job.dataset.positions[plane.position]
        spacing = position.container.spacing.shrunk(job.instrument.shrink)
        area = (spacing.pixel or 0) * (spacing.pixel_height or 0) * has_sizes
        where = {
            "position": position.name,
            "image": images[plane.position],
            "time": position.times[plane.time],
            "z": position.z[plane.z],
        }
        for row in table_rows(_tallies(job, of_plane, kind), keys, job.instrument, area):
            yield where | row


def _describe_images(job: Job, title: str, overview: np.ndarray) -> None:
    quantities, colors = job.instrument.quantities, LABEL_COLORS[1 : 1 + len(job.states)]
    bands, white = shown_bands(job.instrument), np.ones(3)
    names = store.channel_names(job)
    tints = [*[white] * len(quantities), *colors, *[white] * (len(names) - len(quantities) - len(colors))]
    channels = []
    for index, (name, tint, images) in enumerate(zip(names, tints, overview, strict=True)):
        for band, image in zip(bands or [""], images.reshape(-1, *images.shape[-2:]), strict=True):
            low, high = display_range(image)
            low = low if index < len(quantities) else 0.0
            channels.append(Channel(in_band(name, band), low, high, bands.get(band, tint), is_shown=index == 0))
    reds = np.tile([1, 0, 0], (min(math.prod(job.dataset.shape()[:-2]), 255), 1))
    labels = {name: colors if name == store.REGIONS else reds for name in store.label_names(bool(len(colors)))}
    paths = store.image_names(job.dataset)
    for index, (path, position) in enumerate(zip(paths, job.dataset.positions, strict=True)):
        describe_image(job.store / path, position.name if path else title, store.pyramid(job, index), channels, labels)
    if len(paths) > 1:
        describe_plate(job.store, title, paths, job.zarr_version)
