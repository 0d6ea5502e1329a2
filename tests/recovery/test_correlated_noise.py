"""Noise that is correlated between pixels: its description, its estimate, and its removal."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

import stokesbtd as sb
from stokesbtd.core.correlation import as_table
from stokesbtd.recovery import pyramid

SIX, QLIPP, LINEAR = sb.instruments.six_state(), sb.instruments.qlipp(0.05, 4), sb.instruments.linear()
FILTERS = {
    "scan lines": [[0.45, 1, 0.45]],
    "columns": [[0.3], [0.7], [1], [0.7], [0.3]],
    "diagonal": np.diag([0.5, 1, 0.5]),
    "sharpened": [[-0.3, 1, -0.3]],
    "bilinear": np.outer([0.5, 0.5], [0.7, 0.3]),
}


def scene(instrument, shape=(160, 180)):
    stokes = 1000 * sb.simulate.regions(shape, snr=np.inf, instrument=instrument).stokes
    return stokes, np.tensordot(instrument, stokes, 1)


def grain(name, shape, seed=0):
    """Noise of variance 1, and its description."""
    taps = FILTERS[name] / np.linalg.norm(FILTERS[name])
    white = np.random.default_rng(seed).standard_normal(shape)
    described = sb.Noise(floor=1).filtered(signal.correlate2d(taps, taps))
    return ndimage.convolve(white, taps[None], mode="wrap"), described


def error(frames, instrument, stokes, noise):
    return np.linalg.norm(sb.recover(frames, instrument, noise=noise) - stokes)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("instrument", [SIX, LINEAR, QLIPP])
def test_the_level_and_the_correlation_are_found(name, instrument):
    _, clean = scene(instrument)
    unit, truth = grain(name, clean.shape)
    noise = sb.estimate_noise(clean + 60 * unit, instrument)
    assert noise.variance(np.median(clean)) == pytest.approx(60**2, rel=0.2)
    np.testing.assert_allclose(as_table(noise.correlation), as_table(truth.correlation), atol=0.15)


def test_resampled_shot_noise_keeps_its_gain():
    _, clean = scene(SIX)
    noise = sb.estimate_noise(clean + np.sqrt(3 * clean) * grain("bilinear", clean.shape)[0], SIX)
    levels = np.quantile(clean, [0.1, 0.5, 0.9])
    np.testing.assert_allclose(noise.variance(levels), 3 * levels, rtol=0.2)


def test_an_inexact_matrix_does_not_hide_the_correlation():
    _, clean = scene(SIX + np.random.default_rng(0).normal(0, 0.02, SIX.shape))
    noise = sb.estimate_noise(clean + 30 * grain("scan lines", clean.shape)[0], SIX)
    assert noise.variance(500) == pytest.approx(30**2, rel=0.15)


@given(
    st.integers(0, 10**6),
    st.sampled_from([SIX, QLIPP, LINEAR, LINEAR[:3]]),
    st.floats(0.5, 3),
    st.floats(0, 2.5),
    st.sampled_from([0, 3]),
)
def test_texture_and_moved_frames_are_not_correlated_noise(seed, instrument, width, exponent, shift):
    rng = np.random.default_rng(seed)
    shape = (instrument.shape[1], *rng.integers(40, 130, 2))
    texture = ndimage.gaussian_filter(rng.standard_normal(shape), (0, width, width))
    stokes = 300 * texture / texture.std()
    stokes[0] += 2000
    clean = np.tensordot(instrument, stokes, 1)
    moved = np.array([ndimage.shift(frame, rng.uniform(-shift, shift, 2), mode="reflect") for frame in clean])
    frames = moved + rng.normal(0, 10**exponent, moved.shape)
    assert not sb.estimate_noise(frames, instrument).correlation


@pytest.mark.parametrize("name", FILTERS)
def test_the_filter_beats_any_level_of_white_noise(name):
    stokes, clean = scene(LINEAR, (96, 96))
    unit, truth = grain(name, clean.shape)
    frames = clean + 60 * unit
    white = min(error(frames, LINEAR, stokes, sigma) for sigma in (40, 60, 85, 120))
    assert error(frames, LINEAR, stokes, truth.scaled(60)) < white


def test_threads_do_not_change_the_result():
    _, clean = scene(SIX)
    frames = clean + 60 * grain("diagonal", clean.shape)[0]
    with sb.use_threads(1):
        serial = sb.recover(frames, SIX)
    np.testing.assert_array_equal(sb.recover(frames, SIX), serial)


@pytest.mark.parametrize("value", [-1, 1])
def test_a_correlation_that_no_noise_can_have_does_no_harm(value):
    _, clean = scene(SIX, (64, 64))
    noise = sb.Noise(0, 100, [(0, 1, value), (1, 0, value), (1, 1, -1)])
    assert np.isfinite(sb.recover(clean, SIX, noise=noise)).all()


@pytest.mark.parametrize("name", FILTERS)
def test_the_pyramid_knows_its_noise(name):
    unit, noise = grain(name, (4, 400, 400))
    half, expected = pyramid.halve(unit.astype(np.float32)), pyramid.halve_noise(noise)
    assert expected.floor == pytest.approx(half.var(), rel=0.03)
    for down, across, value in expected.correlation:
        measured = np.mean(half * np.roll(half, (down, across), (1, 2))) / half.var()
        assert value == pytest.approx(measured, abs=0.02)


def test_filters_compose():
    pair = [[0.25, 0.5, 0.25]]  # what the mean of two neighbours makes of white noise
    once = sb.Noise(2, 8).filtered(pair)
    assert once == sb.Noise(once.gain, once.floor, [(0, 1, 0.5)])
    assert (once.gain, once.floor) == pytest.approx((1, 4))
    twice = once.filtered(pair)
    assert twice.floor == pytest.approx(8 * 6 / 16)
    assert twice.correlation == ((0, 1, 0.667), (0, 2, 0.167))


@given(st.dictionaries(st.tuples(st.integers(1, 5), st.integers(-5, 5)), st.floats(-1, 1), max_size=5))
def test_noise_is_plain_data(lags):
    noise = sb.Noise(2, -3, [(*lag, value) for lag, value in lags.items()])
    opposite = sb.Noise(2, -3, [(-down, -across, value) for (down, across), value in lags.items()])
    assert {noise, opposite, sb.Noise.from_dict(json.loads(json.dumps(noise.to_dict())))} == {noise}
    assert noise.scaled(2) == sb.Noise(4, -12, noise.correlation)


def test_noise_in_words():
    assert sb.Noise().describe() == "none"
    assert sb.Noise(2, -3).describe() == "variance 2 x signal - 3"
    words = sb.Noise(0, 9, [(0, 1, 0.2), (1, 0, -0.5)]).describe()
    assert words == "standard deviation 3, correlated between pixels (up to -0.50)"


@pytest.mark.parametrize(
    "lags",
    [
        0.5,
        "ab",
        [(0, 0, 1)],
        [(0, 6, 0.1)],
        [(0, 1, 2)],
        [(0, 1, np.nan)],
        [(0.5, 1, 0.1)],
        [(0, 1, 0.1), (0, -1, 0.1)],
    ],
)
def test_an_impossible_correlation_is_refused(lags):
    with pytest.raises(sb.InputError, match="correlation"):
        sb.Noise(0, 1, lags)
