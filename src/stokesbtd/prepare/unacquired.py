"""Frames that were never acquired. Files hold zeros in their place, which must not be taken for darkness.

A frame can be dark by right: its analyser may extinguish fully polarized light. The other frames then agree, in that
some physical Stokes vector fits them all.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stokesbtd.core.bands import each_band
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.metric_cone import MetricCone
from stokesbtd.core.origin import Origin
from stokesbtd.runtime.errors import InputError

_REMEDY = "restore it, or pick the planes that were acquired"
EMPTY_PLANE = f"Every sample of every frame is 0, so the plane was never acquired; {_REMEDY}."

_BLOCK = 16  # pixels a side of the smallest hole that is looked for
_MOST_BLOCKS = 256  # that are examined in one frame
_SIGNIFICANCE = 6  # standard errors of a block's mean
_TOLERANCE = 0.03  # of the misfit, relative to the light
_TOLERANCE_IF_CLIPPED = 0.3  # where the frame also fades into zero, as under a camera's black level
_CLIPPED_COUNTS = 4
_EXACT = 100  # the weight of a frame that has no noise

Decode = Callable[[np.ndarray], np.ndarray]  # undoes a gamma that is known


def check_acquired(measurement: Measurement, given: np.ndarray, decode: Decode, origin: Origin, what: str) -> None:
    """Refuse raw frames that hold nothing where they should. `given` are the same frames, still with their NaN."""
    if origin.is_sparse and not measurement.peak and measurement.valid is None:
        raise InputError(EMPTY_PLANE)
    if measurement.instrument.cell or not measurement.instrument.takes_counts:
        return
    for band, frames in zip(measurement.bands, each_band(given), strict=True):
        name = band.instrument.name
        _check_band(band, frames, decode, origin, f"{what}, in {name}," if name else what)


def _check_band(measurement: Measurement, given: np.ndarray, decode: Decode, origin: Origin, what: str) -> None:
    labels, matrix = origin.frame_labels(len(given)), measurement.matrix
    if measurement.valid is not None:
        is_nan = np.array([np.isnan(frame[0, 0]) and np.isnan(frame).all() for frame in np.asarray(given)])
        if is_nan.any() and not is_nan.all() and np.linalg.matrix_rank(matrix[~is_nan]) < matrix.shape[1]:
            raise InputError(f"{what} has only NaN in frame {labels[is_nan.argmax()]}, which is needed; {_REMEDY}.")
    if hole := _find_hole(measurement, decode):
        index, description = hole
        raise InputError(
            f"{what} has {description} of frame {labels[index]} while the other frames show light, "
            f"so that was never acquired or is missing from the file; {_REMEDY}."
        )


def _find_hole(measurement: Measurement, decode: Decode) -> tuple[int, str] | None:
    """The first frame that is constant, or 0 in a whole block, against the evidence of the others."""
    frames, matrix, valid = measurement.frames, measurement.matrix, measurement.valid
    blocks = _as_blocks(frames)
    tall, wide = blocks.shape[-2:]
    corners = blocks[..., :: max(tall - 1, 1), :: max(wide - 1, 1)]
    first = corners[..., 0, 0]
    has_zeros, is_even = (first == 0).any(axis=(1, 2)), (first == first[:, :1, :1]).all(axis=(1, 2))
    for index in np.flatnonzero(has_zeros | is_even):
        frame = frames[index]
        is_constant = bool(is_even[index] and frame.min() == frame.max())
        is_filled = is_constant and first[0].size > 1 and np.count_nonzero(is_even) == 1
        fill = frame[0, 0] if is_filled else 0
        rows, columns = np.nonzero((corners[index] == fill).all(axis=(2, 3)) & first.any(axis=0))
        step = 1 + len(rows) // _MOST_BLOCKS
        rows, columns = rows[::step], columns[::step]
        samples = blocks[:, rows, columns].astype(np.float64)
        is_empty = (samples[index] == fill).all(axis=(1, 2))
        if valid is not None:
            is_empty &= _as_blocks(valid)[:, rows, columns].all(axis=(0, 2, 3))
        if is_empty.any():
            is_clipped = not is_constant and fades_into_zero(frame)
            is_empty[is_empty] = contradicted(samples[:, is_empty], matrix, int(index), is_clipped, decode)
        if is_empty.any():
            place = f"around row {rows[is_empty][0] * tall}, column {columns[is_empty][0] * wide}"
            return int(index), f"{fill:g} {'in all' if is_constant else place}"
    return None


def _as_blocks(frames: np.ndarray) -> np.ndarray:
    """A view as (M, down, across, rows, columns)."""
    tall, wide = (min(_BLOCK, size) for size in frames.shape[1:])
    return sliding_window_view(frames, (tall, wide), (1, 2))[:, ::tall, ::wide]


def contradicted(blocks: np.ndarray, matrix: np.ndarray, empty: int, is_clipped: bool, decode: Decode) -> np.ndarray:
    """For each of (M, n, h, w) blocks, whether no physical vector fits its means and the `empty` frame."""
    are_counts, blocks = np.array_equal(blocks, np.rint(blocks)), decode(blocks)
    means = blocks.mean(axis=(2, 3))
    weights = np.ones((len(matrix), 1))
    weights[empty] = 1 if is_clipped else _EXACT
    weighted = weights * matrix
    fitted = matrix @ MetricCone(weighted.T @ weighted).project(np.linalg.pinv(weighted) @ (weights * means))
    misfit = np.linalg.norm(means - fitted, axis=0)
    error = np.sqrt(blocks.var(axis=(2, 3)).max(axis=0) / blocks[0, 0].size)
    if are_counts:
        error += (_CLIPPED_COUNTS if is_clipped else 1) / _SIGNIFICANCE
    tolerance = _TOLERANCE_IF_CLIPPED if is_clipped else _TOLERANCE
    return misfit > np.maximum(tolerance * np.linalg.norm(means, axis=0), _SIGNIFICANCE * error)


def fades_into_zero(frame: np.ndarray, is_straight: bool = True) -> bool:
    """A real zero has a ragged edge, or values next to it in the histogram. A hole in a file has neither.

    The edge tells only for holes that would be `is_straight`, along rows and columns.
    """
    is_zero = frame == 0
    across, down = np.diff(is_zero, axis=1), np.diff(is_zero, axis=0)
    corners, edge = np.count_nonzero(np.diff(across, axis=0)), np.count_nonzero(across) + np.count_nonzero(down)
    if is_straight and corners > 2 / _BLOCK * edge:  # twice those of a square block
        return True
    magnitudes = np.abs(frame[~is_zero])
    return bool(magnitudes.size and magnitudes.min() <= max(0.01 * magnitudes.mean(), frame.dtype.kind != "f"))
