"""The decorators for compiled code.

Numba's cache does not notice edits to a callee in another file, so a kernel calls only kernels of its own file.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},  # True also assumes there is no NaN, which blinds isnan
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_INNER_OPTIONS: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a serial loop that releases the GIL, and cache it on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # nowhere to write: compile on each run instead
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def inner(function: Function) -> Function:
    """For a function that only kernels call. With no way in from Python and no cache, it compiles sooner."""
    return cast(Function, numba.njit(**_INNER_OPTIONS)(function))
