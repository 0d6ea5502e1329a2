"""Where tasks run: in processes on this machine, which talk through pipes, or on the user's Dask cluster."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Protocol

from stokesbtd.core.settings import whole
from stokesbtd.pipeline.tiled.tiles import Tile
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import thread_count

_WORKER_BYTES, _BYTES_A_PIXEL, _BYTES_A_SAMPLE = 4e8, 160, 12  # a generous guess at a worker's peak memory
_WORKER_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # or the first large tile is taken for a leak
}


class Workers(Protocol):
    @property
    def deaths(self) -> tuple[type[BaseException], ...]:
        """What a future raises when its worker has died."""

    def submit(self, call: Callable[[], Any]) -> Future: ...

    def slots(self) -> int:
        """How many tasks keep all workers busy."""


class LocalWorkers:
    """Unlike the standard library's pool, loky does not run the user's script again in each process."""

    deaths = (BrokenExecutor,)

    def __init__(self, count: int) -> None:
        self.count = count
        self._start()

    def submit(self, call: Callable[[], Any]) -> Future:
        with suppress(BrokenExecutor):
            return self.pool.submit(call)
        self.close()
        self._start()
        return self.pool.submit(call)

    def slots(self) -> int:
        return self.count

    def close(self) -> None:
        self.pool.shutdown(kill_workers=True)  # every write is safe to interrupt

    def _start(self) -> None:
        from loky import ProcessPoolExecutor

        self.pool = ProcessPoolExecutor(
            self.count, initializer=_follow_driver, initargs=(os.getpid(),), env=_WORKER_ENVIRONMENT
        )
        self.pool.submit(int)  # the first task starts the processes


class ClusterWorkers:
    def __init__(self, client: Any) -> None:
        from distributed import KilledWorker

        self.client, self.deaths = client, (KilledWorker,)
        self.submit = client.get_executor(pure=False).submit

    def slots(self) -> int:
        return 2 * sum(self.client.nthreads().values())  # a second task hides the network's delay


@contextmanager
def open_workers(scheduler: Any, count: int) -> Iterator[Workers]:
    """`scheduler` is a Dask `Client`, a cluster or an address, all left running; or None for `count` processes."""
    with ExitStack() as stack:
        if scheduler is None:
            local = LocalWorkers(count)
            stack.callback(local.close)
            yield local
        else:
            yield ClusterWorkers(_client(scheduler, stack))


def share_cores(workers: int | None, scheduler: Any, tiles: list[Tile], n_frames: int, n_bands: int) -> tuple[int, int]:
    """Local processes, and threads in each. Cores that tiles or memory cannot fill with processes get threads."""
    if workers is not None:
        if scheduler is not None:
            raise InputError("The workers of an existing cluster are not set here; give `workers` or `scheduler`.")
        whole(1, limits.MAX_WORKERS).check("`workers`", workers)
        return min(workers, len(tiles)), 1
    from distributed.system import MEMORY_LIMIT  # knows the limits of containers and batch systems

    each = _WORKER_BYTES + n_bands * max(tile.n_pixels for tile in tiles) * (
        _BYTES_A_PIXEL + _BYTES_A_SAMPLE * n_frames
    )
    count = max(min(thread_count(), len(tiles), int(0.8 * MEMORY_LIMIT / each)), 1)
    return count, 1 if scheduler is not None else thread_count() // count


def _client(scheduler: Any, stack: ExitStack) -> Any:
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    if isinstance(scheduler, Client):
        return scheduler
    address = getattr(scheduler, "scheduler_address", scheduler)
    if not isinstance(address, str) or not address:
        raise InputError(f"The scheduler is {scheduler!r}; give a Dask Client, a cluster or its address.")
    stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # a lost scheduler gets one sentence
    try:
        return stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {address}; check the address, as in tcp://host:8786.") from None


def _follow_driver(driver_id: int) -> None:
    """In a worker: leave Ctrl-C to the driver, and end when the driver is gone."""
    import psutil

    def watch() -> None:
        with suppress(psutil.Error):
            driver = psutil.Process(driver_id)
            while driver.is_running() and driver.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
