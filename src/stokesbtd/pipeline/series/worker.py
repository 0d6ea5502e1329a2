"""A local worker process. It reads the scheduler's address from its standard input, and ends when that closes.

Dask's own local workers start by importing the user's script again, which runs it twice unless it has a guard.
"""

import asyncio
import logging
import os
import sys
import threading

import dask
from distributed import Worker

import stokesbtd.pipeline.series.tasks  # noqa: F401  (loads while the scheduler starts)
from stokesbtd.pipeline.series.cluster import LOOPBACK, QUIET


def _end_with_the_driver() -> None:
    sys.stdin.read()
    os._exit(0)  # at once: every write is safe to interrupt


async def _serve(address: str, scratch: str) -> None:
    # There is nothing to spill to disk, so a memory limit could only pause the work for good.
    options = {"nthreads": 1, "memory_limit": 0, "local_directory": scratch, "name": os.getpid()}
    async with Worker(address, host=LOOPBACK, dashboard_address=f"{LOOPBACK}:0", **options) as worker:  # type: ignore[arg-type]
        await worker.finished()


if __name__ == "__main__":
    if address := sys.stdin.readline().strip():
        threading.Thread(target=_end_with_the_driver, daemon=True).start()
        logging.disable(logging.INFO)
        with dask.config.set(QUIET):
            asyncio.run(_serve(address, sys.argv[1]))
