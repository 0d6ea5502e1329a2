"""Scenes, flaws and encodings for the tests of gamma and flicker."""

from functools import partial

import ingredients
import numpy as np
from hypothesis import strategies as st

import stokesbtd as sb

INSTRUMENTS = {
    "linear 4": sb.instruments.linear(),
    "qlipp 5": sb.instruments.qlipp(0.1, 5),
    "six-state": sb.instruments.six_state(),
    "linear 6": sb.instruments.linear(np.arange(6) * 30),
    "retarder 8": sb.instruments.retarder(np.arange(8) * 22.5),
}
instruments = st.sampled_from(sorted(INSTRUMENTS)).map(INSTRUMENTS.get)
seeds = st.integers(0, 10**6)


texture = partial(ingredients.texture, shape=(128, 128))


def scene(matrix, seed=0, strength=0.6, light=2000):
    """Clean frames of a polarization that varies smoothly, under uneven light."""
    rng = np.random.default_rng(seed)
    polarization = strength * np.array([texture(rng, 10) for _ in matrix.T[1:]])
    stokes = np.insert(polarization / np.sqrt(1 + np.sum(polarization**2, axis=0)), 0, 1, axis=0)
    return np.tensordot(matrix, stokes, 1) * light * np.exp(0.3 * texture(rng, 8))


def expose(clean, seed=0):
    noise = np.random.default_rng([seed, 1]).standard_normal(clean.shape)
    return np.rint(clean + np.sqrt(clean.clip(0) + 4) * noise).clip(0).astype(np.uint16)


def lamp(matrix, seed=0):
    return np.random.default_rng(seed).uniform(0.95, 1.05, (len(matrix), 1, 1))


def inexact(matrix, seed, size):
    errors = size * np.random.default_rng(seed).standard_normal(matrix.shape)
    return matrix + errors * matrix[:, :1] * (np.arange(matrix.shape[1]) > 0)


def second_harmonic(count, ratio, seed=0):
    """The two-photon signal of fibres, as the polarization of the laser turns."""
    rng = np.random.default_rng(seed)
    angle = np.arange(count)[:, None, None] * np.pi / count - texture(rng, 12)
    pattern = (ratio * np.cos(angle) ** 2 + np.sin(angle) ** 2) ** 2 + np.sin(2 * angle) ** 2
    return 100 * pattern * np.exp(0.3 * texture(rng, 8))


def encode(frames, gamma, bits=8, white=None):
    level = (frames / (white or 1.02 * frames.max())).clip(0, 1)
    level = ingredients.srgb(level) if gamma == "srgb" else level ** (1 / gamma)
    return np.rint((2**bits - 1) * level).astype(np.uint8 if bits == 8 else np.uint16)
