"""The second stage of demosaicing: a small network corrects each cell from the interpolated pixels around it.

Interpolation takes polarization from beside any sharp detail. That is right at an edge, but it erases a bead or a
fibre, and the network has learned to tell them apart. It is blind to the level of light and scales with the
contrast, so flat areas stay flat. training/ makes `cell_network.npz`.
"""

from functools import cache
from pathlib import Path

import numpy as np

REACH = 4  # pixels, in whole cells
WEIGHTS = Path(__file__).with_suffix(".npz")
_BRIGHTNESS, _POLARIZATION = range(-3, 5), range(-1, 3)  # the rows and columns that are seen, from a cell's corner
_CHUNK = 96  # rows of pixels at a time: fewer leave the threads waiting for each other


@cache
def _layers() -> list[np.ndarray]:
    """Each has a column for every input, and then one for the bias."""
    with np.load(WEIGHTS) as stored:
        return list(stored.values())


def correct_cells(frames: np.ndarray) -> None:
    """Change, in place, the (4, H, W) frames of a cell's corners, row by row, but not within REACH of their rim.

    H and W are even, and the polarizers of opposite corners are at right angles.
    """
    phases, (height, width) = cell_phases(frames), frames.shape[1:]
    for top in range(REACH, height - REACH, _CHUNK):
        bottom = min(top + _CHUNK, height - REACH)
        values, contrast = cell_features(phases[..., (top - REACH) // 2 : (bottom + REACH) // 2, :])
        for layer in _layers():
            values = layer[:, :-1] @ values
            values += layer[:, -1:]
            if layer is not _layers()[-1]:
                np.maximum(values, 0, out=values)
        values *= contrast
        for (i, j), change in zip(np.ndindex(2, 2), values.reshape(4, 4, (bottom - top) // 2, -1), strict=True):
            frames[:, top + i : bottom : 2, REACH + j : width - REACH : 2] += change


def cell_phases(frames: np.ndarray) -> np.ndarray:
    """(2, 2, 3, H / 2, W / 2): the brightness and the two differences of opposite corners, at each place in a cell."""
    planes = np.array([frames.sum(axis=0) / 2, frames[0] - frames[3], frames[1] - frames[2]])
    return np.array([[planes[:, i::2, j::2] for j in range(2)] for i in range(2)])


def cell_features(phases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The network's inputs for the inner cells, one cell a column, and the contrast that they were divided by."""
    down, across = (size - REACH for size in phases.shape[-2:])

    def windows(span: range, planes: slice) -> np.ndarray:
        places = [divmod(REACH + offset, 2) for offset in span]
        parts = [phases[i, j, planes, y : y + down, x : x + across] for y, i in places for x, j in places]
        return np.array(parts).reshape(len(parts), -1, down * across)

    bright, near = windows(_BRIGHTNESS, slice(1))[:, 0], windows(_POLARIZATION, slice(3))
    level = np.abs(bright).mean(axis=0) + np.float32(1e-37)
    state = (near[:, 1:].mean(axis=0) / (np.abs(near[:, 0]).mean(axis=0) + np.float32(1e-37))).clip(-1, 1)
    features = np.empty((len(bright) + 2 * len(near) + 3, down * across), np.float32)
    detail = features[:-3]
    np.subtract(bright, bright.mean(axis=0), out=detail[: len(bright)])
    np.multiply(near[:, 1:] - state * near[:, :1], 2, out=detail[len(bright) :].reshape(len(near), 2, -1))
    detail /= level
    contrast = np.sqrt(np.einsum("fn,fn->n", detail, detail) / len(detail))
    detail /= contrast + np.float32(1e-6)
    features[-3:-1], features[-1] = 2 * state, 3 * np.sqrt(contrast)
    return features, contrast * level
