"""How to resample a blank so that it still cancels what it shares with a registered sample."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.core.motion import Motion
from stokesbtd.prepare.motion import evidence
from stokesbtd.prepare.motion.blocks import Blocks, Level
from stokesbtd.prepare.motion.registration import find_motion
from stokesbtd.prepare.motion.resampling import resample
from stokesbtd.prepare.motion.window import choose_window, read_window
from stokesbtd.runtime.threads import serial_blas


def find_blank_motion(
    frames: Any,
    valid: Any,
    blank: Any,
    blank_valid: Any,
    motion: Motion | None,
    matrix: ArrayLike | None = None,
) -> Motion | None:
    """The motion that takes a blank to where `motion` takes the sample. Give both unmoved.

    What a blank shows lies on the same pixels of the same frame of the sample, whether it is dust
    on the sensor or moves with a wedge. So the answer is `motion` itself, unless the blank's detail
    is clearly found elsewhere.
    """
    count, height, width = frames.shape
    window = choose_window(blank, blank_valid)
    sample, reference = read_window(frames, valid, window), read_window(blank, blank_valid, window)
    corner, shape = (window[1].start, window[2].start), sample[0].shape[1:]
    own = find_motion(*reference, matrix=matrix)
    pattern, beside = _mean(*reference, own), _mean(*sample, own)
    base, offset = motion, _offset(beside, pattern)
    if own is not None:  # the blank need not have moved as the sample did
        registered = _mean(*sample, motion and motion.window(*corner, shape))
        other = _offset(registered, pattern)
        if _shows_more([beside, registered, pattern], [-offset, -other, np.zeros(2)]):
            base, offset = own.window(-corner[0], -corner[1], (height, width)), other
    if not offset.any():
        return base
    maps = np.tile(np.eye(2, 3), (count, 1, 1)) if base is None else base.maps
    return Motion(maps + offset[:, None] * [0, 0, 1], (height, width))


def _mean(frames: np.ndarray, valid: np.ndarray | None, motion: Motion | None) -> np.ndarray:
    """The mean of the aligned frames, NaN where one is missing."""
    if motion is not None:
        frames, valid, _ = resample(frames, valid, None, motion)
    mean = frames.mean(axis=0, dtype=np.float32)
    return mean if valid is None else np.where(valid.all(axis=0), mean, np.nan)


def _offset(image: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """How far the pattern lies from its trace in the image; 0 without clear evidence."""
    images = np.array([image, pattern])
    pair = find_motion(images, np.isfinite(images))
    return np.zeros(2) if pair is None else pair.shifts[1] - pair.shifts[0]


def _shows_more(images: list[np.ndarray], shifts: list[np.ndarray]) -> bool:
    level = Level(np.nan_to_num(images), np.isfinite(images), 1, (np.array(images[0].shape) - 1) / 2)
    warp = np.array(shifts)[:, :, None] * [1, 0, 0]
    with serial_blas():
        return evidence.shows_more(Blocks(level, [warp], np.ones((1, 1)), 2**16), warp)
