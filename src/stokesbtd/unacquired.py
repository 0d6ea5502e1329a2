"""Frames that were never acquired. Files hold zeros in their place, which must not be taken for darkness.

A frame can be dark by right: its analyser may extinguish fully polarized light. The other frames then agree, in that
some physical Stokes vector fits them all.
"""

from collections.abc import Sequence

import numpy as np

from stokesbtd.errors import InputError
from stokesbtd.optics.metric_cone import MetricCone

_REMEDY = "restore it, or pick the planes that were acquired"
EMPTY_PLANE = f"Every sample of every frame is 0, so the plane was never acquired; {_REMEDY}."

_BLOCK = 16  # pixels a side of the smallest hole that is looked for
_MOST_BLOCKS = 256  # that are examined in one frame
_SIGNIFICANCE = 6  # standard errors of a block's mean
_TOLERANCE = 0.03  # of the misfit, relative to the light
_TOLERANCE_IF_CLIPPED = 0.3  # where the frame also fades into zero, as under a camera's black level
_CLIPPED_COUNTS = 4


def check_acquired(frames: np.ndarray, matrix: np.ndarray, valid: np.ndarray | None, names: Sequence[str]) -> None:
    """Refuse (M, H, W) frames of which one holds nothing, all over or in part, where the others show light."""
    tall, wide = (min(_BLOCK, size) for size in frames.shape[1:])
    down, across = frames.shape[1] // tall, frames.shape[2] // wide
    grid = len(frames), down, tall, across, wide
    blocks = frames[:, : down * tall, : across * wide].reshape(grid)
    corners = blocks[:, :, :: max(tall - 1, 1), :, :: max(wide - 1, 1)]
    is_lit = corners[:, :, 0, :, 0].any(axis=0)
    for index, frame in enumerate(frames):
        is_constant = bool(np.all(corners[index] == frame[0, 0]) and frame.min() == frame.max())
        fill = frame[0, 0] if is_constant and np.ptp(corners[index - 1]) else 0
        rows, columns = np.nonzero((corners[index] == fill).all(axis=(1, 3)) & is_lit)
        step = 1 + len(rows) // _MOST_BLOCKS
        rows, columns = rows[::step], columns[::step]
        samples = blocks[:, rows, :, columns].astype(np.float64)  # (blocks, M, tall, wide)
        is_empty = (samples[:, index] == fill).all(axis=(1, 2))
        if valid is not None:
            is_empty &= valid[:, : down * tall, : across * wide].reshape(grid)[:, rows, :, columns].all(axis=(1, 2, 3))
        if not is_empty.any():
            continue
        contradicted = _contradicted(samples[is_empty], matrix, not is_constant and _fades_into_zero(frame))
        if contradicted.any():
            row, column = rows[is_empty][contradicted][0] * tall, columns[is_empty][contradicted][0] * wide
            where = "" if is_constant else f" around row {row}, column {column}"
            raise InputError(
                f"The frame {names[index].removeprefix('frame ')} is {fill:g}{where or ' all over'} while the others "
                f"show light, so it was never acquired or is missing from its file; {_REMEDY}."
            )


def check_determined(absent: np.ndarray, matrix: np.ndarray, names: Sequence[str]) -> None:
    """Refuse frames that are NaN all over, flagged in `absent`, unless the others can do without them."""
    if absent.any() and not absent.all() and np.linalg.matrix_rank(matrix[~absent]) < matrix.shape[1]:
        name = names[int(absent.argmax())].removeprefix("frame ")
        raise InputError(f"The frame {name} is NaN all over, and the others do not determine the light; {_REMEDY}.")


def _contradicted(blocks: np.ndarray, matrix: np.ndarray, is_clipped: bool) -> np.ndarray:
    """For each of (n, M, h, w) blocks, whether no physical vector fits its means."""
    means = blocks.mean(axis=(2, 3)).T
    fitted = matrix @ MetricCone(matrix.T @ matrix).project(np.linalg.pinv(matrix) @ means)
    misfit = np.linalg.norm(means - fitted, axis=0)
    error = np.sqrt(blocks.var(axis=(2, 3)).max(axis=1) / blocks[0, 0].size)
    if np.array_equal(blocks, np.rint(blocks)):
        error += (_CLIPPED_COUNTS if is_clipped else 1) / _SIGNIFICANCE
    tolerance = _TOLERANCE_IF_CLIPPED if is_clipped else _TOLERANCE
    return misfit > np.maximum(tolerance * np.linalg.norm(means, axis=0), _SIGNIFICANCE * error)


def _fades_into_zero(frame: np.ndarray) -> bool:
    magnitudes = np.abs(frame[frame != 0])
    return bool(magnitudes.size and magnitudes.min() <= max(0.01 * magnitudes.mean(), frame.dtype.kind != "f"))
