"""How work spreads over cores: serial kernels and serial BLAS under one pool of Python threads."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numpy as np  # noqa: F401  (loads the BLAS that the controller must find)
from threadpoolctl import ThreadpoolController

from stokesbtd.runtime.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """Threads that the calling code may use."""
    return min(_limit.get() or _cores(), _cores())


@contextmanager
def use_threads(count: int) -> Iterator[None]:
    """Use at most `count` threads inside the `with` block. The default is one for each core."""
    if count < 1:
        raise InputError(f"The number of threads is {count}; give 1 or more.")
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Keyed by process, as a forked child inherits no threads."""
    return ThreadPoolExecutor(_cores(), thread_name_prefix="stokesbtd")


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]` on all allowed threads. Nested calls run serially."""
    queue = list(items)
    n_threads = min(thread_count(), len(queue))
    if n_threads <= 1:
        return [function(item) for item in queue]
    results: list[Any] = [None] * len(queue)
    pending = iter(range(len(queue)))

    def drain() -> None:
        try:
            with use_threads(1):
                for index in pending:
                    results[index] = function(queue[index])
        finally:
            list(pending)  # an error or Ctrl-C stops the other threads too

    with serial_blas():
        helpers = [_pool(os.getpid()).submit(drain) for _ in range(n_threads - 1)]
        try:
            drain()
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
    return results


def row_bands(height: int, width: int, pixels: int = 2**17) -> list[slice]:
    """Cut an image into bands of about `pixels` pixels. The cut, and so any result, ignores the number of cores."""
    step = max(1, pixels // max(width, 1))
    return [slice(start, min(start + step, height)) for start in range(0, height, step)]


class _SerialBlas:
    """Holds BLAS to one thread, as its own pool makes small products many times slower.

    The count belongs to the process, so the first caller to enter sets it and the last to leave restores it.
    """

    def __init__(self) -> None:
        controller = ThreadpoolController()
        self.blas = controller.select(user_api="blas")
        # threadpoolctl heeds only the first thread that set a limit, until that thread leaves a `with` block.
        self.handing_over = controller.select(user_api=[]).limit
        self.lock = threading.Lock()
        self.callers = 0

    def __enter__(self) -> None:
        with self.lock:
            if self.callers == 0:
                with self.handing_over():
                    self.limiter = self.blas.limit(limits=1)
            self.callers += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            if self.callers == 0:
                with self.handing_over():
                    self.limiter.restore_original_limits()


_serial_blas = _SerialBlas()


def serial_blas() -> _SerialBlas:
    return _serial_blas
