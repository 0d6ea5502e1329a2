"""The door: frames, instrument and missing samples are checked once, here."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd import limits
from stokesbtd.errors import InputError
from stokesbtd.optics.matrix import check_instrument
from stokesbtd.saturation import find_saturation

Saturation = float | Literal["auto"] | None


@dataclass(frozen=True)
class Measurement:
    """Checked input. The arrays may be the caller's own: never write to them."""

    frames: np.ndarray  # (M, H, W), finite, any real type and layout; 0 where a sample is missing
    instrument: np.ndarray  # (M, K) float64 of full column rank
    valid: np.ndarray | None  # (M, H, W), false where missing or saturated; None when all are valid
    saturated: np.ndarray | None  # (M, H, W); these keep their clipped value, a lower bound, in `frames`
    peak: float  # the largest magnitude in `frames`


def check_measurement(
    intensities: ArrayLike, instrument: ArrayLike, mask: ArrayLike | None = None, saturation: Saturation = "auto"
) -> Measurement:
    """Check what a user passed. Nothing under the mask reaches the result."""
    matrix = check_instrument(instrument)
    frames = _as_frames(intensities, len(matrix))
    valid = _combine_masks(frames.shape, mask, np.ma.getmask(frames))
    frames = np.asarray(frames)
    low, high = float(frames.min()), float(frames.max())
    if not np.isfinite([low, high]).all():
        valid = np.isfinite(frames) if valid is None else np.isfinite(frames) & valid
    if valid is not None:
        frames = np.where(valid, frames, 0)
        low, high = float(frames.min()), float(frames.max())
    peak = max(-low, high)
    if peak and not limits.MAGNITUDES[0] <= peak <= limits.MAGNITUDES[1]:
        raise InputError(
            f"The largest intensity is {peak:.3g}, outside the limits {limits.MAGNITUDES}; rescale the frames."
        )
    level = _saturation_level(frames, matrix, high, saturation)
    saturated = None
    if level is not None and high >= level:
        saturated = frames >= level
        valid = ~saturated if valid is None else valid & ~saturated
    if valid is not None and not valid.any():
        raise InputError("Every sample is masked, NaN or saturated; check the mask and the saturation level.")
    return Measurement(frames, matrix, valid, saturated, peak)


def _saturation_level(frames: np.ndarray, matrix: np.ndarray, highest: float, saturation: Saturation) -> float | None:
    if saturation is None:
        return None
    if isinstance(saturation, str) and saturation == "auto":
        return None if is_identity(matrix) else find_saturation(frames, matrix, highest)
    if not isinstance(saturation, Real) or not float(saturation) > 0:
        raise InputError(f"saturation is {saturation!r}; give a positive level, 'auto' or None.")
    return float(saturation)


def is_identity(matrix: np.ndarray) -> bool:
    return np.array_equal(matrix, np.eye(matrix.shape[1]))


def gather(source: Any) -> np.ndarray:
    """`np.asanyarray` that keeps the masks of a list's items and of a Dask array."""
    if hasattr(source, "__dask_graph__"):
        source = source.compute()
    if isinstance(source, list | tuple) and source and not np.isscalar(source[0]):
        parts = [gather(part) for part in source]
        return np.ma.stack(parts) if any(map(np.ma.is_masked, parts)) else np.array(parts)
    return np.asanyarray(source)


def _as_frames(intensities: ArrayLike, n_rows: int) -> np.ndarray:
    try:
        frames = gather(intensities)
    except ValueError:
        raise InputError("The frames have unequal sizes; pass M frames of one size, as (M, H, W).") from None
    if frames.dtype.kind not in "iuf":
        raise InputError(f"The intensities have type {frames.dtype}; pass an (M, H, W) array of real numbers.")
    if frames.ndim != 3 or frames.size == 0:
        raise InputError(f"The intensities have shape {frames.shape}; pass M frames that are not empty, as (M, H, W).")
    if len(frames) != n_rows:
        remedy = (
            "put the frames first, with np.moveaxis(intensities, -1, 0)"
            if frames.shape[-1] == n_rows
            else "give one row of the matrix for each frame"
        )
        raise InputError(f"There are {len(frames)} frames but the instrument matrix has {n_rows} rows; {remedy}.")
    limits.check_size(*frames.shape)
    return frames


def _combine_masks(shape: tuple[int, ...], mask: ArrayLike | None, hidden: np.ndarray | np.bool_) -> np.ndarray | None:
    """`mask` is true where valid; `hidden`, a masked array's own mask, is true where not."""
    valid = ~np.asarray(hidden)
    if mask is not None:
        given = np.asarray(mask)
        if given.dtype.kind not in "biuf" or given.shape not in (shape, shape[1:]):
            raise InputError(
                f"The mask has shape {given.shape} and type {given.dtype}; "
                f"pass booleans of shape {shape[1:]} or {shape}, true where a sample is valid."
            )
        valid = valid & (given > 0)
    return None if valid.all() else np.broadcast_to(valid, shape)
