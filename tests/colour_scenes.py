"""Scenes with bands, whose truth is known."""

import numpy as np
from scipy import ndimage

import stokesbtd as sb

LINEAR = sb.instruments.linear()
# (R, K, B). The first two differ only in blue. The last two have one mean, so that only single bands tell them apart.
STATES = np.array(
    [
        [[1, 1, 1], [0.5, 0.5, 0.5], [0, 0, 0]],
        [[1, 1, 1], [0.5, 0.5, 0], [0, 0, 0.5]],
        [[1, 1, 1], [-0.4, -0.4, -0.4], [0.4, 0, -0.4]],
        [[1, 1, 1], [-0.4, -0.4, -0.4], [-0.4, 0, 0.4]],
    ]
)


def regions(shape=(96, 128), states=STATES, seed=0):
    """A (K, B, H, W) Stokes image and its labels. The colours have regions of their own."""
    rng = np.random.default_rng(seed)
    rows, columns = np.indices(shape)
    labels = 1 + (2 * (rows > 0.45 * shape[0] + 0.1 * columns) + (columns > 0.55 * shape[1])) % len(states)
    colours = rng.uniform(0.4, 1, (states.shape[2], 3))[:, (rows + columns) // 50 % 3]
    texture = ndimage.gaussian_filter(rng.standard_normal(shape), 1.5)
    return 1000 * np.moveaxis(states[labels - 1], (0, 1), (2, 3)) * colours * np.exp(1.2 * texture), labels


def expose(stokes, noise=10.0, instrument=LINEAR, seed=1):
    frames = np.tensordot(np.asarray(instrument), stokes, 1)
    return frames + np.reshape(noise, (-1, 1, 1)) * np.random.default_rng(seed).standard_normal(frames.shape)


def mosaic(frames, bayer="rggb", cell=(90, 45, 135, 0)):
    """The raw image of (4, 3, H, W) frames."""
    rows, columns = np.indices(frames.shape[2:])
    angles = (np.array(cell) // 45)[2 * (rows % 2) + columns % 2]
    bands = np.array(["rgb".index(colour) for colour in bayer])[2 * (rows // 2 % 2) + columns // 2 % 2]
    return frames[angles, bands, rows, columns]
