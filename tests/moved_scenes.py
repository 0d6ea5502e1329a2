"""Frames with a known motion, for the tests of registration."""

from functools import partial

import ingredients
import numpy as np
from scipy import ndimage

import stokesbtd as sb
from stokesbtd.core.motion import Motion

INSTRUMENTS = {
    "four angles": sb.instruments.linear([0, 45, 90, 135]),
    "six states": sb.instruments.six_state(),
    "wave plate": sb.instruments.retarder(np.arange(0, 180, 22.5)),
    "three angles": sb.instruments.linear([0, 60, 120]),
    "qlipp": sb.instruments.qlipp(0.07),
}
SHAPE = (150, 170)


texture = partial(ingredients.texture, shape=SHAPE)


def regions(matrix, seed=0, shape=SHAPE):
    """Noise-free frames of strongly polarized regions, whose contrast inverts from frame to frame."""
    stokes = sb.simulate.regions(shape, 4, 0.8, instrument=matrix, seed=seed).stokes
    light = 2000 * np.exp(0.1 * texture(np.random.default_rng(seed), 2, shape=shape))
    return ndimage.gaussian_filter(np.tensordot(matrix, light * stokes, 1), (0, 0.8, 0.8))


def linear_frames(matrix, light, polarized):
    """Frames of s0 = `light` and s1 + i s2 = `polarized`."""
    return np.tensordot(np.asarray(matrix)[:, :3], [light, polarized.real, polarized.imag], 1)


def random_motion(rng, count, shift, turn=0.0, shape=SHAPE):
    shifts, linear = rng.uniform(-shift, shift, (count, 2)), rng.uniform(-turn, turn, (count, 2, 2))
    shifts, linear = shifts - shifts.mean(axis=0), linear - linear.mean(axis=0)
    return Motion(np.dstack([np.eye(2) + linear, shifts - linear @ np.array(shape) / 2]), shape)


def move(frames, motion):
    inverses = np.linalg.inv(motion.maps[:, :, :2])
    return np.array(
        [
            ndimage.affine_transform(frame, inverse, -inverse @ affine[:, 2], mode="reflect")
            for frame, inverse, affine in zip(frames, inverses, motion.maps, strict=True)
        ]
    )


def expose(frames, rng):
    return rng.poisson(frames.clip(0)) + 2 * rng.standard_normal(frames.shape)


def distance(found, truth):
    """The largest error in pixels."""
    return Motion(found.maps - truth.maps + np.eye(2, 3), truth.shape).largest
