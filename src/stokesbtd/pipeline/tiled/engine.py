"""Running one task on many tiles, with progress, and again where a worker died."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Any

from stokesbtd.pipeline.tiled.job import Job
from stokesbtd.pipeline.tiled.tiles import Tile
from stokesbtd.pipeline.tiled.workers import Workers
from stokesbtd.runtime.errors import InputError

Task = Callable[[Job, Tile], Any]

_POLL = 0.5  # seconds between looks for workers that have joined
_ATTEMPTS = 5  # at one tile


@dataclass(frozen=True)
class Engine:
    workers: Workers
    show: Callable[[str], None]

    def map(self, task: Task, job: Job, tiles: Iterable[Tile]) -> Iterator[tuple[Tile, Any]]:
        """Results as they come. Few tasks are submitted at a time, so that memory stays flat."""
        posted, waiting = job.post(), deque(tiles)
        running: dict[Future, Tile] = {}
        deaths: Counter[Tile] = Counter()
        try:
            while waiting or running:
                slots = self.workers.slots()
                if not slots:
                    self.show("Waiting for a worker to join the cluster")
                while waiting and len(running) < max(slots, 1):
                    tile = waiting.popleft()
                    running[self.workers.submit(partial(posted, task, tile))] = tile
                for future in wait(running, _POLL, FIRST_COMPLETED).done:
                    tile = running.pop(future)
                    if not isinstance(future.exception(), self.workers.deaths):
                        yield tile, future.result()
                        continue
                    deaths[tile] += 1
                    if deaths[tile] == _ATTEMPTS:
                        raise InputError(
                            f"Workers keep dying on {job.dataset.plane_name(tile.plane)}, most likely for lack of "
                            "memory; use fewer `workers` or a smaller `tile`."
                        ) from future.exception()
                    waiting.appendleft(tile)
        except CancelledError:
            raise InputError("The scheduler was lost or cancelled the work; repeat the command to resume.") from None
        finally:
            for future in running:
                future.cancel()

    def run(
        self, step: str, task: Task, job: Job, tiles: list[Tile], is_done: Callable[[Tile], bool] = lambda _: False
    ) -> Iterator[tuple[Tile, Any]]:
        """`map` over the tiles that are not done, showing the progress and the time left."""
        pending = [tile for tile in tiles if not is_done(tile)]
        if not pending:
            return
        count = len(tiles) - len(pending)
        done, total = 0, sum(tile.n_pixels for tile in pending)
        self.show(f"{step}: {count} of {len(tiles)} tiles")
        start = time.monotonic()
        for tile, result in self.map(task, job, pending):
            yield tile, result
            count += 1
            done += tile.n_pixels
            left = _duration((time.monotonic() - start) * (total - done) / done)
            self.show(f"{step}: {count} of {len(tiles)} tiles, about {left} left")


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
