"""The decorators for compiled code.

Numba's cache does not notice edits to a callee in another file, so a kernel calls only kernels of its own file.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable)

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},  # True also assumes there is no NaN, which blinds isnan
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_INNER_OPTIONS: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True, "_nrt": False}
# Without these a kernel needs no reference counts, whose atomic steps slow its loops and stall other threads.
_ALLOCATORS = {"empty", "empty_like", "zeros", "full", "arange"}


def kernel(function: Function) -> Function:
    """Compile a serial loop that releases the GIL, and cache it on disk."""
    allocates = not _ALLOCATORS.isdisjoint(function.__code__.co_names)
    options: dict[str, Any] = {**_OPTIONS, "_nrt": allocates}
    dispatcher = numba.njit(**options)(function)
    with suppress(RuntimeError):  # nowhere to write: compile on each run instead
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def inner(function: Function) -> Function:
    """For a function that only kernels call. With no way in from Python and no cache, it compiles sooner."""
    return cast(Function, numba.njit(**_INNER_OPTIONS)(function))


def for_kernels(array: np.ndarray) -> np.ndarray:
    """A user's array, of a type that Numba knows. It is always C-ordered and read-only, so that it compiles once."""
    dtype = array.dtype.newbyteorder("=")
    if dtype.kind == "f" and dtype.itemsize != 8:
        dtype = np.dtype(np.float32 if dtype.itemsize < 8 else np.float64)
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
