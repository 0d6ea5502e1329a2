"""The choices that hold for every tile: noise, saturation level and states."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from stokesbtd.btd import options
from stokesbtd.btd.selection import choose_states
from stokesbtd.btd.survey import Survey, merge_surveys
from stokesbtd.errors import InputError
from stokesbtd.pipeline.series.collage import Findings, Patch, cut_patches, examine_patches, examine_tile
from stokesbtd.pipeline.series.engine import Engine
from stokesbtd.pipeline.series.job import Job, Unreadable
from stokesbtd.pipeline.series.tasks import find_mixture, fit_states, survey_tile
from stokesbtd.pipeline.series.tiles import Tile
from stokesbtd.pipeline.settings import Settings
from stokesbtd.recovery.noise import Noise

_SAMPLED_TILES = 16
_SAMPLED_PATCHES = 256


def make_plan(engine: Engine, job: Job) -> dict[str, Any]:
    """The choices as plain data, which a resumed run reads back."""
    settings, tiles = job.settings, job.tiling.survey_tiles(job.dataset)
    given, count = _given_states(settings)
    noise, order = _examine(engine, job, tiles)
    plan: dict[str, Any] = {
        "noise": asdict(noise),
        "order": order and asdict(order),
        "saturation": None if settings.already_inverted and settings.saturation == "auto" else settings.saturation,
        "states": None if given is None else given.tolist(),
        "scene": settings.scene,
    }
    if not settings.segment and plan["saturation"] != "auto":
        return plan
    survey, richest, level = _survey(engine, follow_plan(job, plan), tiles)
    if plan["saturation"] == "auto":
        plan["saturation"] = level
    if survey is None:
        return plan
    if settings.objective == "paper":
        if given is None:
            [(_, states)] = engine.map(fit_states, follow_plan(job, plan), [richest])
            if isinstance(states, Unreadable):
                raise InputError(states.cause)
            plan["states"] = states.tolist()
        return plan
    palette, mixed = choose_states(survey, count, settings.seed), None
    if settings.scene == "mixture" or (settings.scene == "auto" and not palette.distinct):
        [(_, mixed)] = engine.map(find_mixture, follow_plan(job, plan), [richest])
    is_mixture = isinstance(mixed, np.ndarray)
    plan["scene"] = "mixture" if is_mixture else "regions" if settings.scene == "auto" else settings.scene
    plan["states"] = plan["states"] or np.asarray(mixed if is_mixture else palette.states).tolist()
    return plan


def follow_plan(job: Job, plan: dict[str, Any]) -> Job:
    chosen = {name: plan[name] for name in ("saturation", "states", "scene")}
    return job.with_settings(noise=Noise(**plan["noise"]), check_order=False, **chosen)


def _given_states(settings: Settings) -> tuple[np.ndarray | None, int | None]:
    """The user's states, and the number of states that any setting implies."""
    states = None if settings.states is None else options.check_states(settings.states, settings.matrix.shape[1])
    counts = {
        "n_states": settings.n_states,
        "rank": len(settings.rank) if np.ndim(settings.rank) else None,
        "states": None if states is None else len(states),
    }
    return states, options.agreed_count(counts)


def _examine(engine: Engine, job: Job, tiles: list[Tile]) -> Findings:
    engine.show("Checking the frames")
    if len(tiles) > 1:
        return examine_patches(_sample(engine, job, tiles), job)
    [(_, findings)] = engine.map(examine_tile, job, tiles)
    if isinstance(findings, Unreadable):
        raise InputError(findings.cause)
    return findings


def _sample(engine: Engine, job: Job, tiles: list[Tile]) -> list[Patch]:
    """Patches of tiles drawn at random, and of more tiles for as long as those are empty or unreadable."""
    rng = np.random.default_rng(0)
    shuffled, unreadable = rng.permutation(len(tiles)), []
    for start in range(0, len(tiles), _SAMPLED_TILES):
        drawn = (tiles[number] for number in shuffled[start : start + _SAMPLED_TILES])
        results = [result for _, result in sorted(engine.map(cut_patches, job, drawn), key=lambda pair: pair[0])]
        unreadable += [result for result in results if isinstance(result, Unreadable)]
        if patches := [patch for result in results if not isinstance(result, Unreadable) for patch in result]:
            return [patches[index] for index in rng.permutation(len(patches))[:_SAMPLED_PATCHES]]
    if unreadable:
        raise InputError(unreadable[0].cause)
    raise InputError(f"Every sample of {job.dataset.name} is 0, masked or below the dark level; check those settings.")


def _survey(engine: Engine, job: Job, tiles: list[Tile]) -> tuple[Survey | None, Tile, float | None]:
    """The survey of all tiles, the tile that tells most about the states, and the saturation level."""
    failure = f"Every sample of {job.dataset.name} is dark or saturated; check those levels."
    merged, richest, highest = None, (-np.inf, tiles[0]), (-np.inf, False)
    for tile, look in _in_order(engine.run("Surveying", survey_tile, job, tiles)):
        if isinstance(look, Unreadable):
            failure = look.cause
            continue
        highest = max(highest, (look.top, look.clips))  # a tile's own top value means nothing if another is higher
        if look.survey is not None:
            merged = look.survey if merged is None else merge_surveys([merged, look.survey])
            worth = look.survey.scatter() if job.settings.objective == "paper" else look.survey.light.sum()
            richest = max(richest, (worth, tile))
    if merged is None and job.settings.segment:
        raise InputError(failure)
    return merged, richest[1], highest[0] if highest[1] else None


def _in_order(results: Iterator[tuple[Tile, Any]]) -> Iterator[tuple[Tile, Any]]:
    """By tile number, so that the outcome does not depend on which worker was quicker."""
    early, expected = {}, 0
    for tile, result in results:
        early[tile.number] = tile, result
        while expected in early:
            yield early.pop(expected)
            expected += 1
