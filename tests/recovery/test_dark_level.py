import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import measured
from scipy import ndimage

import stokesbtd as sb
from stokesbtd.prepare.noise.dark_level import dark_level_bound

SIX = sb.instruments.six_state()
CLEAN = sb.simulate.regions((150, 160), dop=0.9, snr=np.inf, instrument=SIX).intensities


def bound(clean, gain=1.0, read=0.0, dark=0.0, seed=0):
    rng = np.random.default_rng(seed)
    frames = np.rint(gain * rng.poisson(clean / gain) + rng.normal(dark, read, clean.shape))
    return dark_level_bound(measured(frames.clip(0), SIX))


@pytest.mark.parametrize(("light", "gain", "dark"), [(300, 2, 100), (1000, 0.5, 400), (100, 0.05, 40)])
def test_a_dark_level_is_bounded_from_below(light, gain, dark):
    assert 0.75 * dark < bound(light * CLEAN, gain, dark=dark) <= dark


def test_read_noise_hides_part_of_it():
    assert 150 < bound(1000 * CLEAN, read=10, dark=400) <= 400 - 10**2


@given(st.integers(0, 1000), st.floats(1, 4), st.sampled_from([0.002, 0.05, 1, 3]), st.sampled_from([0, 2]))
def test_none_is_found_where_there_is_none(seed, exponent, gain, read):
    assert bound(10**exponent * CLEAN, gain, read, seed=seed) is None


def test_bright_beads_do_not_look_like_one():
    places = np.random.default_rng(0).random(CLEAN.shape[1:]) < 0.003
    beads = ndimage.gaussian_filter(1e5 * places, 1)
    assert bound(200 + CLEAN * beads) is None


def test_frames_without_noise_or_too_small_show_none():
    assert dark_level_bound(measured(CLEAN + 5, SIX)) is None
    assert bound(300 * CLEAN[:, :2, :2], dark=100) is None
