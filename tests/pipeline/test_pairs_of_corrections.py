"""Every pair of corrections, on frames that are spoilt in just those ways, gives the sample's own Stokes image."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import stokesbtd as sb

SHAPE = (24, 32)
SLOPE = np.linspace(0, 1, SHAPE[1]) * np.ones(SHAPE)
SAMPLE = np.multiply.outer([0.8, 0.2, -0.3, 0.6], 1 - 0.2 * SLOPE)
CORRECTIONS = ("dark", "gamma", "mask", "saturation", "blank", "flip", "offset", "birefringence")


def turned(stokes, rotation):
    return np.concatenate([stokes[:1], np.tensordot(Rotation.from_rotvec(rotation).as_matrix(), stokes[1:], 1)])


@pytest.mark.parametrize("pair", list(combinations(CORRECTIONS, 2)), ids="+".join)
def test_a_pair_of_corrections(pair):
    six, rng = sb.instruments.six_state(), np.random.default_rng(0)
    settings = {"saturation": None}
    dark = rng.uniform(20, 60, SHAPE) * ("dark" in pair)
    gamma = 2.2 if "gamma" in pair else 1
    light, background = (1000 * (1 + SLOPE), [0.2, -0.1, 0]) if "blank" in pair else (1000, [0, 0, 0])

    def shoot(stokes):
        return (np.tensordot(six, light * turned(stokes, background), 1) + dark) ** (1 / gamma)

    frames, expected = shoot(SAMPLE), SAMPLE * (1 if "blank" in pair else 1000)
    settings |= {"dark": dark ** (1 / gamma), "gamma": gamma, "birefringence": "birefringence" in pair or None}
    if "blank" in pair:
        settings["blank"] = shoot(np.multiply.outer([1, 0, 0, 1], np.ones(SHAPE)))
    if "saturation" in pair:  # only the brightest frame clips
        settings["saturation"] = level = 0.95 * frames[4].max()
        frames = frames.clip(max=level)
    if "mask" in pair:
        settings["mask"] = np.ones(frames.shape, bool)
        settings["mask"][0] = rng.random(SHAPE) > 0.1
        frames = np.where(settings["mask"], frames, 1e6)
    if "flip" in pair:
        settings["flip"] = True
        expected = expected * np.reshape((1, -1, 1, 1) if "birefringence" in pair else (1, 1, -1, -1), (4, 1, 1))
    if "offset" in pair:
        settings["offset"] = 20
        expected = turned(expected, [0, 0, np.radians(40)])
    found = sb.analyze(frames, six, method="pinv", segment=False, **settings).stokes
    assert_allclose(found, expected, atol=1e-4 * expected.max())
