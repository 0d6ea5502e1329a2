"""Zero borders, as other programs leave them when they register frames. These samples are missing, not dark."""

from itertools import product

import numpy as np

from stokesbtd.core.bands import each_band
from stokesbtd.core.measurement import Measurement
from stokesbtd.prepare.unacquired import Decode, contradicted, fades_into_zero

_LEAST_LENGTH = 1 / 3  # of a side; a frame that was turned leaves zeros along half of it
_MOST_DEPTH = 1 / 4  # of the image
_GROUP, _MOST_GROUPS = 16, 256  # of neighbouring samples, which are judged together


def without_zero_borders(measurement: Measurement, decode: Decode) -> Measurement:
    """Zeros that reach in from a side of one frame are missing where the other frames contradict them."""
    kept, widest = None, 0
    for (number, band), turns in product(enumerate(measurement.bands), range(4)):
        turned = np.rot90(band.frames, turns, axes=(1, 2))  # each side comes to the top in turn
        for index in np.flatnonzero(np.mean(turned[:, 0] == 0, axis=1) >= _LEAST_LENGTH).tolist():
            border = _border(turned, index, band, turns, decode)
            if border is not None:
                kept = np.ones(measurement.frames.shape, bool) if kept is None else kept
                np.rot90(each_band(kept)[number, index], turns)[: len(border)] &= ~border
                widest = max(widest, len(border) - 1)
    return measurement if kept is None else measurement.only(kept).after(border=widest)


def _border(turned: np.ndarray, index: int, measurement: Measurement, turns: int, decode: Decode) -> np.ndarray | None:
    """The missing samples in the top rows of one frame, or None if its zeros there are real."""
    top = turned[:, : int(_MOST_DEPTH * turned.shape[1]) + 1]
    runs = np.logical_and.accumulate(top[index] == 0, axis=0)
    deeper = runs[-1].copy()  # belongs to another side, or is no border
    is_lit = top.any(axis=0)  # where all frames are 0 there is no light to speak of
    runs &= is_lit & ~deeper
    witnesses = runs
    if measurement.valid is not None:
        witnesses = runs & np.rot90(measurement.valid, turns, axes=(1, 2))[:, : len(runs)].all(axis=0)
    samples = top[:, witnesses].astype(np.float64)
    count = samples.shape[1] // _GROUP
    if not count or runs.any(axis=0).mean() < _LEAST_LENGTH / 2:
        return None
    groups = samples[:, : count * _GROUP].reshape(len(top), count, 1, _GROUP)[:, :: 1 + count // _MOST_GROUPS]
    inner = top[index, :, top.shape[2] // 4 : -top.shape[2] // 4]
    if not contradicted(groups, measurement.matrix, index, fades_into_zero(inner, is_straight=False), decode).any():
        return None
    runs |= runs.any(axis=1, keepdims=True) & deeper & is_lit  # the corners, where two borders meet
    runs[1:] |= runs[:-1].copy()  # the first sample beyond was interpolated with a zero
    return runs[: np.flatnonzero(runs.any(axis=1))[-1] + 1]
