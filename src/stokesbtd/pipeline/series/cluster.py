"""Running tasks on dask.distributed: on the user's cluster, or on one started here that listens on loopback only."""

import logging
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

from stokesbtd.child_process import start_module
from stokesbtd.errors import InputError
from stokesbtd.pipeline.series.job import Job
from stokesbtd.pipeline.series.tiles import Tile

LOOPBACK = "127.0.0.1"
QUIET = {  # monitors that cost time, and that nobody reads without a dashboard
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.tick.interval": "1s",
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}
_LESS_MEMORY = "most likely for lack of memory; use fewer --workers or a smaller --tile."
_POLL = 0.5  # seconds between looks at the workers
_RESTARTS = 8  # for each worker, with no task finished between them


class Workers:
    """Local worker processes. One that dies is replaced."""

    def __init__(self, count: int, scratch: Path) -> None:
        self.scratch, self.address, self.restarts = scratch, "", 0
        self.processes = [self._start() for _ in range(count)]

    def connect(self, address: str) -> None:
        self.address = address
        for process in self.processes:
            self._tell(process)

    def replace_dead(self) -> None:
        for index, process in enumerate(self.processes):
            if process.poll() is not None:
                self.restarts += 1
                if self.restarts > _RESTARTS * len(self.processes):
                    raise self._failure(process.returncode)
                _stop(process)
                self.processes[index] = self._start()
                self._tell(self.processes[index])

    def close(self) -> None:
        for process in self.processes:
            _stop(process)

    def _failure(self, status: int) -> InputError:
        if status < 0:
            return InputError(f"Workers keep being killed, {_LESS_MEMORY}")
        last = (self.scratch / "workers.log").read_text(errors="replace").strip().rpartition("\n")[2]
        return InputError(f"Workers keep failing ({last}); check the installation and the free space.")

    def _start(self) -> subprocess.Popen:
        with (self.scratch / "workers.log").open("ab") as log:
            # In a session of its own, so that Ctrl-C reaches only the driver.
            return start_module(
                f"{__package__}.worker", str(self.scratch), stdout=log, stderr=log, start_new_session=True
            )

    def _tell(self, process: Any) -> None:
        with suppress(BrokenPipeError):  # it has died, and will be replaced
            process.stdin.write(f"{self.address}\n".encode())
            process.stdin.flush()


def _stop(process: Any) -> None:
    process.kill()
    process.wait()
    with suppress(BrokenPipeError):
        process.stdin.close()


class Engine:
    def __init__(self, client: Any, workers: Workers | None, show: Callable[[str], None]) -> None:
        self.client, self.workers, self.show = client, workers, show

    def map(self, task: Callable[[Job, Tile], Any], job: Job, tiles: Iterable[Tile]) -> Iterator[tuple[Tile, Any]]:
        """Results as they come. Few tasks are submitted at a time, so the scheduler's memory stays flat."""
        ticket, waiting = job.post(), iter(tiles)
        running: dict[Any, Tile] = {}
        done: SimpleQueue = SimpleQueue()
        try:
            while True:
                slots = self._slots()
                for tile in islice(waiting, max(max(slots, 1) - len(running), 0)):
                    future = self.client.submit(partial(ticket, task, tile), key=f"{task.__name__}-{uuid4().hex}")
                    running[future] = tile
                    future.add_done_callback(done.put)
                if not running:
                    return
                if not slots:
                    self.show("Waiting for a worker to join the cluster")
                with suppress(Empty):
                    future = done.get(timeout=_POLL)
                    yield running[future], self._result(future, job, running.pop(future))
        finally:
            with suppress(Exception):  # the scheduler may be gone
                self.client.cancel(list(running))

    def run(
        self,
        step: str,
        task: Callable[[Job, Tile], Any],
        job: Job,
        tiles: list[Tile],
        is_done: Callable[[Tile], bool] = lambda _: False,
    ) -> Iterator[tuple[Tile, Any]]:
        """`map` over the tiles that are not done, showing the progress and the time left."""
        pending = [tile for tile in tiles if not is_done(tile)]
        if not pending:
            return
        count, done, left = len(tiles) - len(pending), 0, sum(tile.n_pixels for tile in pending)
        self.show(f"{step}: {count} of {len(tiles)} tiles")
        start = time.monotonic()
        for tile, result in self.map(task, job, pending):
            yield tile, result
            count, done, left = count + 1, done + tile.n_pixels, left - tile.n_pixels
            estimate = _duration((time.monotonic() - start) * left / done)
            self.show(f"{step}: {count} of {len(tiles)} tiles, about {estimate} left")

    def _slots(self) -> int:
        if self.workers is None:
            return 2 * sum(self.client.nthreads().values())  # a second task hides the network's delay
        self.workers.replace_dead()
        return len(self.workers.processes)

    def _result(self, future: Any, job: Job, tile: Tile) -> Any:
        from distributed import KilledWorker

        try:
            result = future.result()
        except KilledWorker:
            raise InputError(f"Workers keep dying on {job.dataset.plane_name(tile.plane)}, {_LESS_MEMORY}") from None
        except CancelledError:
            raise InputError("The scheduler was lost or cancelled the work; repeat the command to resume.") from None
        if self.workers:
            self.workers.restarts = 0
        return result


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def open_engine(client: Any, n_workers: int, scratch: Path, show: Callable[[str], None]) -> Iterator[Engine]:
    """`client` is a `Client`, which is left open, the address of a scheduler, or None to start `n_workers` here."""
    with ExitStack() as stack:
        workers = None
        if client is None:
            workers = Workers(n_workers, scratch)
            stack.callback(workers.close)
            client = _local_client(stack)
            stack.callback(workers.close)  # before the scheduler closes, which would otherwise wait for them
            workers.connect(client.scheduler.address)
        elif isinstance(client, str):
            client = _connect(stack, client)
        yield Engine(client, workers, show)


def _local_client(stack: ExitStack) -> Any:
    import dask
    from distributed import Client, LocalCluster

    stack.enter_context(dask.config.set(QUIET))
    cluster = LocalCluster(
        n_workers=0,
        host=LOOPBACK,
        scheduler_port=0,
        dashboard_address=None,  # type: ignore[arg-type]
        scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
        silence_logs=logging.CRITICAL,
    )
    return stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))


def _connect(stack: ExitStack, address: str) -> Any:
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # a lost scheduler gets one sentence, not tracebacks
    try:
        return stack.enter_context(Client(address, timeout=10, set_as_default=False))
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {address}; check the address, as in tcp://host:8786.") from None
