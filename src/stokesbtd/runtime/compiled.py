"""The one decorator for compiled kernels.

Numba's cache does not notice edits to a callee in another file, so a kernel calls only kernels of its own file.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)

# Not fastmath=True: that also assumes there is no NaN, which blinds isnan.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    """Compile a serial loop that releases the GIL, and cache it on disk."""
    dispatcher = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # nowhere to write: compile on each run instead
        dispatcher.enable_caching()
    return cast(Function, dispatcher)
