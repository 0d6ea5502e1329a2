"""New arrays: aligned ones, and those whose memory is used again once nothing refers to them.

The system clears new memory page by page, which takes as long as all the arithmetic on a live frame.
"""

import math
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

_CACHE_LINE = 64  # bytes
_SMALLEST, _LARGEST = 2**22, 2**28  # bytes
_idle: deque[np.ndarray] = deque(maxlen=5)  # the arrays of one frame
_lock = threading.Lock()

# glibc keeps as much freed memory as twice the largest block that it has seen, of up to 32 MiB. This one is never
# touched, and spares all later temporaries from being handed back to the system and cleared again.
np.empty(2**25 - 2**16, np.uint8)


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32, empty: Callable = np.zeros) -> np.ndarray:
    """An array that starts where a cache line does, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = empty(size + _CACHE_LINE, np.uint8)
    start = -spare.ctypes.data % _CACHE_LINE
    return spare[start : start + size].view(dtype).reshape(shape)


def recycled(shape: Sequence[int], dtype: DTypeLike) -> np.ndarray:
    """As `np.empty`."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not _SMALLEST <= size <= _LARGEST:
        return np.empty(shape, dtype)
    memory = _take(size)
    lease = np.frombuffer(memory.data, dtype)  # through a memoryview, so that all views of it keep it alive
    weakref.finalize(lease, _idle.append, memory)
    return lease.reshape(shape)


def _take(size: int) -> np.ndarray:
    with _lock:
        for _ in range(len(_idle)):
            memory = _idle.popleft()
            if len(memory) == size:
                return memory
            _idle.append(memory)
    return aligned((size,), np.uint8, np.empty)
