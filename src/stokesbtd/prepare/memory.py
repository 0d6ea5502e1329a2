"""Refuse a plane that cannot fit in memory, since Linux would kill the program rather than raise MemoryError."""

import math
import os

import numpy as np

from stokesbtd.core.instrument import Instrument
from stokesbtd.core.settings import ResultSettings
from stokesbtd.runtime.errors import InputError

# The fewest float32 Stokes images that are held at once, beside the frames.
_COPIES_PER_PIXEL_METHOD, _COPIES = 2, 4


def check_memory(shape: tuple[int, ...], dtype: np.dtype, instrument: Instrument, settings: ResultSettings) -> None:
    """For (M, [B,] H, W) raw frames of this type."""
    per_pixel = settings["method"] != "patches" and not settings["segment"]
    stokes = 4 * instrument.n_stokes * len(instrument.each) * math.prod(shape[-2:])
    needed = math.prod(shape) * dtype.itemsize + stokes * (_COPIES_PER_PIXEL_METHOD if per_pixel else _COPIES)
    if needed > (installed := _installed_memory()):
        raise InputError(
            f"An image of {shape[-2]} x {shape[-1]} pixels needs at least {needed / 1e9:.1f} GB of memory but this "
            f"machine has {installed / 1e9:.1f} GB; process it in tiles with `sb.run_series`."
        )


def _installed_memory() -> float:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
