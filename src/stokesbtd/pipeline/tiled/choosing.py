"""`Pipeline.fit` for a data set: its sample is a collage of patches for the noise, and every tile for the states."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from stokesbtd.btd.checks import Request, given_states
from stokesbtd.core.instrument import Instrument
from stokesbtd.io.dataset import Dataset
from stokesbtd.pipeline.choices import Choices
from stokesbtd.pipeline.tiled.collage import Patch, cut_patches, fit_patches, misfit
from stokesbtd.pipeline.tiled.engine import Engine
from stokesbtd.pipeline.tiled.job import Job, Unreadable
from stokesbtd.pipeline.tiled.tasks import examine_tile, fit_states, survey_tile
from stokesbtd.pipeline.tiled.tiles import Tile
from stokesbtd.prepare.corrections import may_align
from stokesbtd.prepare.mosaic_check import check_mosaic
from stokesbtd.regions.states import choose_states
from stokesbtd.regions.survey import Survey, merge_surveys
from stokesbtd.runtime.errors import InputError

_SAMPLED_TILES = 16
_SAMPLED_PATCHES = 256
_CAMERA_SIDE = 6144


def check_first_mosaic(dataset: Dataset, instrument: Instrument) -> None:
    """Tiles skip this check, as only a whole frame shows views side by side."""
    if not instrument.cell:
        return
    for plane in islice(dataset.planes(), _SAMPLED_TILES):
        try:
            [raw] = dataset.read(plane, slice(_CAMERA_SIDE), slice(_CAMERA_SIDE))
        except InputError:  # reported with its tiles
            continue
        if raw.any():
            check_mosaic(np.nan_to_num(raw, posinf=0, neginf=0), instrument.bayer, dataset.name)
            return


def examine(engine: Engine, job: Job, refuse_order: bool) -> Choices:
    """The noise, the gamma and the order of the frames."""
    tiles = job.tiling.examined_tiles(job.dataset)
    engine.show("Checking the frames")
    if len(tiles) == 1:
        choices, _ = _result(engine, examine_tile, job, tiles[0])
    else:
        patches, by_tile = _sample(engine, job, tiles)
        choices = fit_patches(patches, job)
        if may_align(job.instrument, job.pipeline.settings):
            # Patches cannot be aligned, and motion hides a gamma and mimics a wrong order. One whole tile can be.
            worst = max(by_tile, key=lambda tile: misfit(by_tile[tile], job.instrument))
            of_tile, was_aligned = _result(engine, examine_tile, job, worst)
            if was_aligned and of_tile.gamma not in (1, choices.gamma):
                choices = fit_patches(patches, replace(job, pipeline=job.pipeline.with_settings(gamma=of_tile.gamma)))
            choices = replace(choices, order=of_tile.order) if was_aligned else choices
    if refuse_order and choices.order and choices.order.objection:
        raise InputError(choices.order.objection)
    saturation = job.pipeline.settings["saturation"]
    return replace(choices, saturation=None if saturation == "auto" and not job.instrument.takes_counts else saturation)


def choose(engine: Engine, job: Job, choices: Choices, requests: list[Request]) -> Choices:
    """Add the saturation level and the states, for which every tile is surveyed."""
    settings, tiles, saturation = job.pipeline.settings, job.tiling.tiles(job.dataset), choices.saturation
    if not settings["segment"] and saturation != "auto":
        return choices

    survey, richest, level = _survey(engine, job.with_choices(choices), tiles)
    if saturation == "auto":
        choices = replace(choices, saturation=level)
    if survey is None:
        return choices
    request, given = requests[0], given_states(requests)
    states, scene, summary = _choose_states(engine, job.with_choices(choices), request, survey, richest)
    chosen = tuple(name for name in ("n_states", "rank") if getattr(request, name) is None)
    states = states if given is None else given
    return replace(choices, states=states, scene=scene, summary=summary, chosen=chosen)


def _choose_states(
    engine: Engine, job: Job, request: Request, survey: Survey, richest: Tile
) -> tuple[np.ndarray, str | None, bool]:
    """The states, the kind of scene, and whether they are a summary. Those of a mixture come from a fit to one tile."""
    if request.objective == "paper":
        return _result(engine, fit_states, job, richest)[0] if request.states is None else request.states, None, False
    palette = choose_states(survey, request.n_states)
    if request.scene == "mixture" or (request.scene == "auto" and palette.may_be_mixture):
        [(_, fitted)] = engine.map(fit_states, job, [richest])
        if not isinstance(fitted, Unreadable) and fitted[1] == "mixture":
            return fitted[0], "mixture", False
    return palette.states, "regions" if request.scene == "auto" else request.scene, palette.summary


def _result(engine: Engine, task: Any, job: Job, tile: Tile) -> Any:
    [(_, result)] = engine.map(task, job, [tile])
    if isinstance(result, Unreadable):
        raise InputError(result.cause)
    return result


def _sample(engine: Engine, job: Job, tiles: list[Tile]) -> tuple[list[Patch], dict[Tile, list[Patch]]]:
    """Patches of tiles drawn at random, of more while those are empty or unreadable; and those of each tile."""
    rng = np.random.default_rng(0)
    shuffled, unreadable = rng.permutation(len(tiles)), []
    for start in range(0, len(tiles), _SAMPLED_TILES):
        drawn = (tiles[number] for number in shuffled[start : start + _SAMPLED_TILES])
        by_tile: dict[Tile, list[Patch]] = {}
        for tile, result in sorted(engine.map(cut_patches, job, drawn), key=lambda pair: pair[0]):
            if isinstance(result, Unreadable):
                unreadable.append(result)
            elif result:
                by_tile[tile] = result
        if by_tile:
            patches = [patch for of_tile in by_tile.values() for patch in of_tile]
            kept = rng.permutation(len(patches))[:_SAMPLED_PATCHES]
            return [patches[index] for index in kept], by_tile
    if unreadable:
        raise InputError(unreadable[0].cause)
    raise InputError(f"Every sample of {job.dataset.name} is 0, masked or below the dark level; check those settings.")


def _survey(engine: Engine, job: Job, tiles: list[Tile]) -> tuple[Survey | None, Tile, float | None]:
    """The survey of all tiles, the tile that tells most about the states, and the saturation level."""
    settings = job.pipeline.settings
    failure = f"Every sample of {job.dataset.name} is dark or saturated; check those levels."
    merged, richest, highest = None, (-np.inf, tiles[0]), (-np.inf, False)
    for tile, found in _in_order(engine.run("Surveying", survey_tile, job, tiles)):
        if isinstance(found, Unreadable):
            failure = found.cause
            continue
        highest = max(highest, (found.top, found.clips))  # a tile's own top value means nothing if another is higher
        if found.survey is not None:
            merged = found.survey if merged is None else merge_surveys([merged, found.survey])
            worth = found.survey.scatter() if settings["objective"] == "paper" else found.survey.light.sum()
            richest = max(richest, (worth, tile))
    if merged is None and settings["segment"]:
        raise InputError(failure)
    top, clips = highest
    return merged, richest[1], top if clips else None


def _in_order(results: Iterator[tuple[Tile, Any]]) -> Iterator[tuple[Tile, Any]]:
    """By tile number, so that the outcome does not depend on which worker was quicker."""
    early, expected = {}, 0
    for tile, result in results:
        early[tile.number] = tile, result
        while expected in early:
            yield early.pop(expected)
            expected += 1
