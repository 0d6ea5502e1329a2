"""The passes over the tiles that write results: fit each, then blend their maps."""

from typing import Any

from stokesbtd.errors import InputError
from stokesbtd.pipeline.series.engine import Engine
from stokesbtd.pipeline.series.identity import never_acquired
from stokesbtd.pipeline.series.job import Job, Unreadable
from stokesbtd.pipeline.series.journal import Journal
from stokesbtd.pipeline.series.tasks import blend_tile, fit_tile
from stokesbtd.pipeline.series.tiles import Tile
from stokesbtd.unacquired import EMPTY_PLANE


def process_tiles(engine: Engine, job: Job, tiles: list[Tile], journal: Journal, identity: dict[str, Any]) -> None:
    """Do whatever the journal does not record as done."""
    fits, blends = journal.steps["fit"], journal.steps["blend"]
    absent = never_acquired(tiles, identity)
    for number in absent:
        journal.record("unreadable", number, EMPTY_PLANE)

    def is_done(tile: Tile) -> bool:
        return tile.number in fits or tile.number in absent

    for tile, outcome in engine.run("Processing", fit_tile, job, tiles, is_done):
        if isinstance(outcome, Unreadable):
            journal.record("unreadable", tile.number, outcome.cause)
        else:
            journal.record("fit", tile.number, *outcome)
    if not fits:
        raise InputError(next(iter(journal.failures.values())))

    def n_neighbours(tile: Tile) -> int:  # grows when an unreadable one has been repaired
        return sum(other.number in fits for other in job.tiling.around(tile))

    def is_blended(tile: Tile) -> bool:
        return blends.get(tile.number) == n_neighbours(tile)

    cut = [tile for tile in tiles if not tile.is_whole_plane and "ranks" in fits.get(tile.number, ())]
    for tile, outcome in engine.run("Blending", blend_tile, job, cut, is_blended):
        if isinstance(outcome, Unreadable):
            raise InputError(outcome.cause)
        journal.record("blend", tile.number, n_neighbours(tile), outcome)
