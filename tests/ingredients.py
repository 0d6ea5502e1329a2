"""What several kinds of simulated scene are made with."""

import numpy as np
from scipy import ndimage


def texture(rng, width, shape):
    field = ndimage.gaussian_filter(rng.standard_normal(shape), width)
    return field / field.std()


def srgb(light):
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def as_mosaic(frames):
    """The raw image that the usual camera takes of frames at 0, 45, 90 and 135 degrees."""
    rows, columns = np.indices(frames.shape[1:])
    return frames[np.array([[2, 1], [3, 0]])[rows % 2, columns % 2], rows, columns]


def cells_of(raw):
    """The samples of each angle in such an image."""
    return np.array([raw[1::2, 1::2], raw[::2, 1::2], raw[::2, ::2], raw[1::2, ::2]])
