"""The passes over a data set: make a plan, fit the tiles, blend their maps and sum up."""

from typing import Any

from stokesbtd.errors import InputError
from stokesbtd.pipeline.series.cluster import Engine
from stokesbtd.pipeline.series.job import Job, Unreadable
from stokesbtd.pipeline.series.journal import Journal
from stokesbtd.pipeline.series.plan import follow_plan, make_plan
from stokesbtd.pipeline.series.store import create_arrays
from stokesbtd.pipeline.series.tasks import blend_tile, fit_tile
from stokesbtd.pipeline.series.tiles import Tile


def run_steps(engine: Engine, job: Job, tiles: list[Tile], journal: Journal, identity: dict[str, Any]) -> Job:
    """Write every tile, from wherever the journal stands. Returns the job with the choices that were made."""
    plan = journal.plan or make_plan(engine, job)
    planned = follow_plan(job, plan)
    if journal.plan is None:
        journal.clear()  # only now, when the new settings have proved usable
        create_arrays(planned)
    journal.save_plan(plan | identity)
    _process_tiles(engine, planned, tiles, journal)
    return planned


def _process_tiles(engine: Engine, job: Job, tiles: list[Tile], journal: Journal) -> None:
    """Do whatever the journal does not record as done."""
    fits, blends = journal.steps["fit"], journal.steps["blend"]
    for tile, result in engine.run("Processing", fit_tile, job, tiles, lambda tile: tile.number in fits):
        if isinstance(result, Unreadable):
            journal.record("unreadable", tile.number, result.cause)
        else:
            journal.record("fit", tile.number, result)
    if not fits:
        raise InputError(next(iter(journal.failures.values())))

    def n_neighbours(tile: Tile) -> int:  # grows when an unreadable one has been repaired
        return sum(other.number in fits for other in job.tiling.around(tile))

    cut = [tile for tile in tiles if not tile.is_whole_plane and "ranks" in fits.get(tile.number, ())]
    for tile, failure in engine.run(
        "Blending", blend_tile, job, cut, lambda t: blends.get(t.number) == n_neighbours(t)
    ):
        if failure:
            raise InputError(failure.cause)
        journal.record("blend", tile.number, n_neighbours(tile))
