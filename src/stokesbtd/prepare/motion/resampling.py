"""Undoing a motion."""

from functools import cache

import numpy as np

from stokesbtd.core.motion import Motion
from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import parallel_map

_REACH = 4  # of the interpolator, in pixels
_PHASES = 512  # fractions of a pixel that it is tabled for
_TAINT = 0.2  # the bilinear weight of gaps that spoils a result; below 1/4, so no gap vanishes
_AROUND = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]


def resample(
    frames: np.ndarray, valid: np.ndarray | None, saturated: np.ndarray | None, motion: Motion
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """New (M, H, W) frames, `valid` and `saturated`, with the motion undone.

    What moves in from outside is invalid. Invalid results are 0, but saturated ones hold a lower
    bound. A mask that marks nothing is None.
    """
    if frames.shape != (len(motion.maps), *motion.shape):
        raise InputError(
            f"The motion is for frames of shape {(len(motion.maps), *motion.shape)} "
            f"but these have {frames.shape}; give the motion of these frames."
        )
    dtype = np.dtype(np.float64 if frames.dtype.kind == "f" and frames.itemsize > 4 else np.float32)
    moved, known = np.empty(frames.shape, dtype), np.empty(frames.shape, bool)
    clipped = np.zeros(frames.shape, bool)

    def move(m: int) -> None:
        def interpolate(image: np.ndarray, table: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
            out = np.empty(image.shape, dtype) if out is None else out
            _interpolate(np.ascontiguousarray(image, dtype), motion.maps[m], table.astype(dtype), out)
            return out

        known[m] = inside = _inside(motion.maps[m], motion.shape)
        if valid is None or valid[m].all():
            interpolate(frames[m], _sinc(), moved[m])
            moved[m] *= inside
            return
        bounded = np.zeros_like(inside) if saturated is None else saturated[m]
        # A clipped area is near its bound, but a lone hot pixel must not ring into its neighbours.
        image = _filled(frames[m], valid[m] | (bounded & _beside(bounded)), dtype)
        known[m] &= interpolate(~valid[m], _tent()) < _TAINT
        interpolate(image, _sinc(), moved[m])
        moved[m] *= known[m]
        if bounded.any():
            clipped[m] = inside & ~known[m] & (interpolate(bounded, _tent()) >= _TAINT / 2)
            np.copyto(image, frames[m], where=bounded)
            np.copyto(moved[m], interpolate(image, _tent()), where=clipped[m])

    parallel_map(move, range(len(frames)))
    return moved, None if known.all() else known, clipped if clipped.any() else None


@cache
def _sinc() -> np.ndarray:
    """(phases + 1, taps) of a Lanczos window: sharp, so that the noise stays nearly white."""
    distances = np.arange(1 - _REACH, _REACH + 1) - np.linspace(0, 1, _PHASES + 1)[:, None]
    taps = (np.sinc(distances) * np.sinc(distances / _REACH)).round(15)
    # As it is, the window misses a ramp by a hundredth of a pixel; the least change makes it exact.
    powers = np.stack([np.ones_like(distances), distances], axis=1)
    misses = [[1], [0]] - powers @ taps[:, :, None]
    return taps + (np.linalg.pinv(powers) @ misses)[:, :, 0]


def _tent() -> np.ndarray:
    fractions = np.linspace(0, 1, _PHASES + 1)
    return np.c_[1 - fractions, fractions]


def _inside(affine: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    rows, columns = (np.arange(side, dtype=np.float32) for side in shape)
    inside = np.ones(shape, bool)
    for (down, across, offset), side in zip(affine.tolist(), shape, strict=True):
        start, along = (down * rows + offset)[:, None], across * columns
        inside &= (along > -_TAINT - start) & (along < side - 1 + _TAINT - start)
    return inside


def _beside(marked: np.ndarray) -> np.ndarray:
    """True where one of the eight neighbours is marked."""
    padded, (height, width) = np.pad(marked, 1), marked.shape
    shifted = [padded[1 + i : 1 + i + height, 1 + j : 1 + j + width] for i, j in _AROUND]
    return np.logical_or.reduce(shifted)


def _filled(frame: np.ndarray, known: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A copy whose holes are filled from their rims, as deep as the interpolator reaches."""
    image, known = np.pad(np.where(known, frame, 0).astype(dtype), 1), np.pad(known, 1)
    steps = np.array(_AROUND) @ [image.shape[1], 1]
    closeness = np.array([1 / (i * i + j * j) ** 2 for i, j in _AROUND], dtype)
    for _ in range(_REACH):
        if known[1:-1, 1:-1].all():
            break
        rim = np.flatnonzero(np.pad((_beside(known) & ~known)[1:-1, 1:-1], 1))
        neighbours = rim[:, None] + steps
        weights = known.take(neighbours) * closeness
        image.flat[rim] = np.sum(image.take(neighbours) * weights, axis=1) / weights.sum(axis=1)
        known.flat[rim] = True
    return image[1:-1, 1:-1].copy()


@kernel
def _interpolate(image: np.ndarray, affine: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """Each row of the result is a slanted line: read it at whole columns, then between them.

    Beyond the image, its edge is repeated.
    """
    height, width = image.shape
    taps = table.shape[1]
    first = 1 - taps // 2
    line = np.empty(width + 2 * taps, out.dtype)
    slant = affine[0, 1] / affine[1, 1]
    for row in range(height):
        left = affine[1, 0] * row + affine[1, 2]
        top = affine[0, 0] * row + affine[0, 2] - slant * left
        if slant == 0:  # one set of taps for the whole line, which vectorizes
            whole, phase = _split(top)
            for column in range(width):
                line[taps + column] = 0
            for k in range(taps):
                weight, source = table[phase, k], image[min(max(whole + first + k, 0), height - 1)]
                for column in range(width):
                    line[taps + column] += weight * source[column]
        else:
            for column in range(width):
                whole, phase = _split(top + slant * column)
                total = 0.0
                for k in range(taps):
                    source_row = min(max(whole + first + k, 0), height - 1)
                    total += table[phase, k] * image[source_row, column]
                line[taps + column] = total
        for k in range(taps):
            line[k], line[taps + width + k] = line[taps], line[taps + width - 1]
        begin = end = 0
        if affine[1, 1] == 1:  # likewise, for the columns whose taps lie within the line
            whole, phase = _split(left)
            start = whole + first + taps
            begin = min(max(-start, 0), width)
            end = max(min(width + taps - start, width), begin)
            part = out[row, begin:end]
            part[:] = 0
            for k in range(taps):
                weight, source = table[phase, k], line[start + begin + k :]
                for column in range(end - begin):
                    part[column] += weight * source[column]
        for rest in range(width - (end - begin)):
            column = rest if rest < begin else rest + end - begin
            whole, phase = _split(left + affine[1, 1] * column)
            start = min(max(whole + first + taps, 0), width + taps)
            total = 0.0
            for k in range(taps):
                total += table[phase, k] * line[start + k]
            out[row, column] = total


@inner
def _split(position: float) -> tuple[int, int]:
    whole = np.floor(position)
    return int(whole), int((position - whole) * _PHASES + 0.5)
