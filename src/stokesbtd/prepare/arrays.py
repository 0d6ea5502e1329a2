"""What users pass as frames and images, as NumPy arrays of the right shape."""

from typing import Any

import numpy as np

from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError


def as_frames(source: Any, what: str) -> np.ndarray:
    """(M, H, W) real numbers, masked where the source is. One image gives M = 1."""
    if len(shape := getattr(source, "shape", ())) in (2, 3):
        count, height, width = (1, *shape)[-3:]
        limits.check_size(count, height, width, what)  # before a lazy array is computed
    frames = _gather(source, what)
    if frames.dtype.kind not in "iuf" or frames.ndim not in (2, 3) or frames.size == 0:
        raise InputError(
            f"{what} has shape {frames.shape} and type {frames.dtype}; pass real numbers that are not empty, "
            "as (M, H, W), or open a file with sb.read."
        )
    frames = frames.reshape(-1, *frames.shape[-2:])
    limits.check_size(len(frames), frames.shape[1], frames.shape[2], what)
    return frames


def as_image(image: Any, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """A dark level or a mask, which must fit frames of `shape`. What is masked in a mask counts as left out."""
    array = _gather(image, f"The {name} image")
    if array.dtype.kind not in "biuf":
        raise InputError(f"The {name} image has type {array.dtype}; pass numbers, or open a file with sb.read.")
    if name == "dark" and (np.ma.is_masked(array) or not np.isfinite(array).all()):
        raise InputError("The dark level holds NaN or infinity; give finite numbers, and mask bad pixels instead.")
    is_level = name == "dark" and array.ndim == 0
    if shape and not is_level and array.shape not in (shape, shape[1:], (1, *shape[1:])):
        raise InputError(
            f"The {name} image has shape {array.shape} but the frames have {shape}; "
            "give one image of their size, or one for each frame."
        )
    return np.ma.filled(array, 0)


def _gather(source: Any, what: str) -> np.ndarray:
    """`np.asanyarray` that keeps the masks of a Dask array and of the items of a list."""
    if hasattr(source, "__dask_graph__"):
        source = source.compute()
    parts = None
    if isinstance(source, list | tuple) and source and not np.isscalar(source[0]):
        parts = [_gather(part, what) for part in source]
    try:
        if parts is None:
            return np.asanyarray(source)
        return np.ma.stack(parts) if any(map(np.ma.is_masked, parts)) else np.array(parts)
    except ValueError:
        raise InputError(f"{what} has frames or rows of unequal sizes; pass them in one size, as (M, H, W).") from None
