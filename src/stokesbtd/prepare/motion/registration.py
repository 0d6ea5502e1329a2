"""Whether the frames moved, and how."""

import math
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.core.motion import Motion
from stokesbtd.prepare.motion import alignment, evidence
from stokesbtd.prepare.motion.blocks import Blocks, Level
from stokesbtd.prepare.motion.search import search
from stokesbtd.prepare.motion.window import choose_window, read_window
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import serial_blas

Model = Literal["auto", "shift", "affine"]

_SMALLEST_SIDE = 32
_GROUP = 9  # frames that are aligned at once
_GROUPS_CHECKED = 3
_BLOCKS, _FEWEST_BLOCKS = 448, 4


def find_motion(
    frames: Any,
    valid: Any = None,
    model: Model = "auto",
    matrix: ArrayLike | None = None,
    saturated: Any = None,
) -> Motion | None:
    """The motion of (M, H, W) frames about their mean position, or None.

    With "auto", None means no clear evidence, and the motion is affine only where that is clearly
    better than shifts. Otherwise it means too little data. `frames` and the masks are only sliced,
    so they may lie on disk. The (M, K) `matrix` takes no part in the estimate: its spare frames
    tell small shifts from polarization. Invalid samples that are `saturated` are used after all if
    few pixels are whole without them.
    """
    if model not in get_args(Model):
        raise InputError(f"register is {model!r}; choose 'auto', 'shift', 'affine' or False.")
    count, height, width = frames.shape
    rows = None if matrix is None else np.asarray(matrix)
    if model == "auto" and rows is not None and (rows[:, 0] <= 0).any():
        return None  # Stokes images, not exposures
    if count < 2 or min(height, width) < _SMALLEST_SIDE:
        return None
    window = choose_window(frames, valid)
    samples, seen = read_window(frames, valid, window, saturated)
    with serial_blas():
        warp = _register_groups(samples, seen, model, rows)
    if warp is None:
        return None
    centre = (np.array(samples.shape[1:]) - 1) / 2
    linear = warp[:, :, 1:]
    maps = np.eye(2, 3) + np.dstack([linear / centre, warp[:, :, 0] - linear.sum(axis=2)])
    if np.abs(maps[:, :, :2] - np.eye(2)).max() > 0.3:  # the fit ran away
        return None
    return Motion(maps, samples.shape[1:]).window(-window[1].start, -window[2].start, (height, width))


def _register_groups(
    frames: np.ndarray, valid: np.ndarray | None, model: Model, matrix: np.ndarray | None
) -> np.ndarray | None:
    """Align many frames in groups that share one. A mostly missing frame is not moved."""
    usable = np.arange(len(frames))
    if valid is not None:
        shares = valid[:, ::3, ::3].mean(axis=(1, 2))
        usable = usable[shares > 0.2 * shares.max()]
    if len(usable) < 2:
        return None
    if len(usable) == len(frames) <= _GROUP:
        return _register(frames, valid, model, matrix)
    shared = usable[frames[usable, ::7, ::7].std(axis=(1, 2), dtype=np.float64).argmax()]
    others = usable[usable != shared]
    n_groups = math.ceil(len(others) / (_GROUP - 1))
    groups = [np.r_[shared, others[start::n_groups]] for start in range(n_groups)]

    def register(group: np.ndarray, model: Model) -> np.ndarray | None:
        seen, rows = (None if array is None else array[group] for array in (valid, matrix))
        return _register(frames[group], seen, model, rows)

    if model == "auto":
        trials = (register(group, model) for group in groups[:_GROUPS_CHECKED])
        if (first := next((trial for trial in trials if trial is not None), None)) is None:
            return None
        model = "affine" if first[:, :, 1:].any() else "shift"
    warp = np.zeros((len(frames), 2, 3))
    for group in groups:
        if (found := register(group, model)) is None:
            return None
        warp[group] = found - found[0]
    warp[usable] -= warp[usable].mean(axis=0)
    return warp


def _register(
    frames: np.ndarray, valid: np.ndarray | None, model: Model, matrix: np.ndarray | None
) -> np.ndarray | None:
    """The warp of a few frames. With "auto", a cheap first look lets most still frames off."""
    levels = [Level(frames, valid, 1, (np.array(frames.shape[1:]) - 1) / 2)]
    while min(levels[-1].frames.shape[1:]) >= 96:
        levels.append(levels[-1].halved())
    small = max(160**2, frames[0].size // 60)
    overview = next((level for level in levels if level.frames[0].size <= small), levels[-1])
    guess, interest = search(overview)
    still = np.zeros_like(guess)

    def strained(looks: list[Level], warp: np.ndarray, most: int) -> bool:
        return any(evidence.strained(Blocks(level, [warp], interest, most), warp, matrix) for level in looks)

    looks = [overview] if overview is levels[0] else [overview, levels[0]]
    few = min(48 + frames[0].size // 4000, _BLOCKS)  # keeps the check a small share of the work
    if model == "auto" and not guess.any() and not strained(looks, still, few):
        return None
    shift = _descend(levels, [guess, still], interest, 1)
    if shift is None or model == "shift":
        return None if shift is None else shift[0]
    warp, level = shift
    if model == "affine" or strained([*looks[:-1], level], warp, _BLOCKS):
        affine = _descend(levels, [warp, still], interest, 3) or shift
        if model == "affine":
            return affine[0]
        if evidence.turned(Blocks(affine[1], [warp, affine[0]], interest, _BLOCKS), warp, affine[0], matrix):
            warp, level = affine
    common = Blocks(level, [still, warp, -warp], interest, _BLOCKS)
    return warp if evidence.moved(common, warp, matrix) else None


def _descend(
    levels: list[Level], starts: list[np.ndarray], interest: np.ndarray, terms: int
) -> tuple[np.ndarray, Level] | None:
    """Refine from coarse to fine, and return the best result: blurred images are best coarse."""
    best, highest = None, -np.inf
    found: list[np.ndarray] = []
    for level in reversed(levels):
        warp, *rivals = found + starts
        for rival in rivals:
            warp = evidence.better(Blocks(level, [warp, rival], interest, _BLOCKS // 3), warp, rival)
        blocks = Blocks(level, [warp], interest, _BLOCKS)
        if len(blocks) >= _FEWEST_BLOCKS * terms:
            found = [alignment.refine(blocks, warp, terms)]
            precision = alignment.precision(blocks, found[0])
            if precision > 0.75 * highest:  # the finer level has less bias
                best, highest = (found[0], level), max(precision, highest)
    return best
