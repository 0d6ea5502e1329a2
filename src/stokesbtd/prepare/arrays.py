"""What users pass as frames and images, as NumPy arrays of the right shape."""

from typing import Any

import numpy as np

from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError


def as_frames(source: Any, what: str) -> np.ndarray:
    """(M, H, W) or (M, B, H, W) real numbers, masked where the source is. One image gives M = 1."""
    _check_size(getattr(source, "shape", ()), what)  # before a lazy array is computed
    frames = _gather(source, what)
    if frames.dtype.kind not in "iuf" or frames.ndim not in (2, 3, 4) or frames.size == 0:
        raise InputError(
            f"{what} has shape {frames.shape} and type {frames.dtype}; pass real numbers that are not empty, "
            "as (M, H, W) or with bands as (M, B, H, W), or open a file with sb.read."
        )
    _check_size(frames.shape, what)
    return frames[None] if frames.ndim == 2 else frames


def _check_size(shape: tuple[int, ...], what: str) -> None:
    if len(shape) == 4 and shape[3] in (3, 4) and shape[1] > shape[3]:
        raise InputError(
            f"{what} has shape {shape}, which looks like photographs with their colours last; "
            "put the bands before the rows, with np.moveaxis(frames[..., :3], -1, 1)."
        )
    if len(shape) == 4 and shape[1] == 1:
        raise InputError(f"{what} has shape {shape}, with one band; leave out that axis, with frames[:, 0].")
    if len(shape) in (2, 3, 4):
        count, n_bands = (*shape[:-2], 1, 1)[:2]
        limits.check_size(count, shape[-2], shape[-1], what, n_bands)


def as_image(image: Any, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """A dark level or a mask, which must fit frames of `shape`. What is masked in a mask counts as left out."""
    array = _gather(image, f"The {name} image")
    if array.dtype.kind not in "biuf":
        raise InputError(f"The {name} image has type {array.dtype}; pass numbers, or open a file with sb.read.")
    if name == "dark" and (np.ma.is_masked(array) or not np.isfinite(array).all()):
        raise InputError("The dark level holds NaN or infinity; give finite numbers, and mask bad pixels instead.")
    if shape and not (name == "dark" and array.ndim == 0):
        array = _fitted(array, name, shape)
    return np.ma.filled(array, 0)


def _fitted(image: np.ndarray, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """So that it broadcasts. With bands, a stack of images could be one for each frame or one for each band."""
    leading = image.shape[:-2]
    if len(shape) == 4 and len(leading) == 1 and leading[0] == shape[0] == shape[1]:
        raise InputError(
            f"The {name} image has shape {image.shape}, which could be one for each frame or one for each band; "
            "give it as (M, 1, H, W) or as (1, B, H, W)."
        )
    if len(shape) == 4 and leading == shape[:1]:
        image = image[:, None]
    sides = zip(image.shape[-3::-1], shape[-3::-1], strict=False)
    if image.shape[-2:] != shape[-2:] or image.ndim > len(shape) or any(side not in (1, full) for side, full in sides):
        raise InputError(
            f"The {name} image has shape {image.shape} but the frames have {shape}; "
            "give one image of their size, or one for each frame."
        )
    return image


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
