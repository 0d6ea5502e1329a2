import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import stokesbtd as sb

SIX, QLIPP, LINEAR = sb.instruments.six_state(), sb.instruments.qlipp(0.05, 4), sb.instruments.linear()
MANY = sb.instruments.retarder(np.arange(36) * 5)


def clean_frames(instrument, shape=(120, 140)):
    return 1000 * sb.simulate.regions(shape, snr=np.inf, instrument=instrument).intensities


def noisy(frames, sigma=10, seed=0):
    return frames + np.random.default_rng(seed).normal(0, sigma, frames.shape)


def deviation(frames, instrument, **options):
    return float(np.sqrt(sb.estimate_noise(frames, instrument, **options).variance(np.nanmedian(frames))))


@pytest.mark.parametrize("instrument", [SIX, QLIPP, LINEAR, LINEAR[:3], MANY])
@pytest.mark.parametrize("sigma", [3, 300])
def test_gaussian_noise(instrument, sigma):
    assert deviation(noisy(clean_frames(instrument), sigma), instrument) == pytest.approx(sigma, rel=0.08)


@pytest.mark.parametrize("instrument", [SIX, QLIPP])
@pytest.mark.parametrize("dark", [0, 500])
def test_shot_noise_over_a_dark_level(instrument, dark):
    clean = clean_frames(instrument)
    frames = noisy(2.0 * np.random.default_rng(1).poisson(clean / 2), 5) + dark
    levels = np.quantile(clean, [0.1, 0.5, 0.9])
    np.testing.assert_allclose(sb.estimate_noise(frames, instrument).variance(levels + dark), 2 * levels + 25, rtol=0.2)


@pytest.mark.parametrize("snr", [10, 25, 60])
def test_texture_as_fine_as_noise_is_not_noise(snr):
    scene = sb.simulate.mixture(snr=snr)
    sigma = np.sqrt(scene.noise_energy / scene.intensities.size)
    assert deviation(scene.intensities, SIX) == pytest.approx(sigma, rel=0.05)


def test_inexact_matrix_and_moved_frames_are_not_noise():
    rng = np.random.default_rng(0)
    frames = clean_frames(SIX + rng.normal(0, 0.03, SIX.shape))
    moved = np.array([ndimage.shift(frame, rng.uniform(-2, 2, 2), mode="nearest") for frame in frames])
    assert deviation(frames, SIX) == 0
    assert deviation(noisy(moved, 3), SIX) == pytest.approx(3, rel=0.15)


def test_hot_pixels_and_padding_are_not_noise():
    frames = noisy(clean_frames(SIX))
    frames[np.random.default_rng(0).random(frames.shape) < 0.003] = 1e5
    assert deviation(frames, SIX, saturation=None) == pytest.approx(10, rel=0.1)
    padded = np.pad(frames, ((0, 0), (0, 0), (0, 200)))
    assert sb.estimate_noise(padded, SIX, saturation=None).variance(500) == pytest.approx(100, rel=0.2)


@pytest.mark.parametrize("instrument", [SIX, QLIPP, MANY])
@pytest.mark.parametrize("lost", [0.05, 0.3, 0.6])
def test_missing_samples(instrument, lost):
    frames = noisy(clean_frames(instrument), 30)
    frames[np.random.default_rng(0).random(frames.shape) < lost] = np.nan
    assert deviation(frames, instrument) == pytest.approx(30, rel=0.2)


def test_a_frame_that_is_wholly_missing():
    frames = noisy(clean_frames(SIX))
    frames[2] = np.nan
    assert deviation(frames, SIX) == pytest.approx(10, rel=0.1)


@given(st.floats(-20, 20))
def test_units_do_not_matter(exponent):
    scale = 10.0**exponent
    frames = sb.simulate.regions((40, 50), noise="shot").intensities
    plain, scaled = sb.estimate_noise(frames, SIX), sb.estimate_noise(scale * frames, SIX)
    assert (scaled.gain / scale, scaled.floor / scale**2) == pytest.approx((plain.gain, plain.floor), rel=1e-6)


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([0, 7]))
def test_constant_and_clean_images_of_any_size_have_no_noise(height, width, level):
    assert deviation(np.full((4, height, width), level), QLIPP) == 0
    clean = np.tensordot(SIX, np.random.default_rng(0).random((4, height, width)), 1)
    assert deviation(clean, SIX) < 1e-9


@pytest.mark.parametrize("arguments", [(-1, 0), (0, -1), (np.nan, 0), (0, np.inf), ("1", 0)])
def test_impossible_noise_is_refused(arguments):
    with pytest.raises(sb.InputError, match="gain"):
        sb.Noise(*arguments)


def shot(clean, read=2, seed=0):
    rng = np.random.default_rng(seed)
    return rng.poisson(clean) + rng.normal(0, read, clean.shape)


@pytest.mark.parametrize("n_frames", [4, 5])
@pytest.mark.parametrize("dark", [0, 100])
def test_a_blank_shows_its_gain_between_its_frames(n_frames, dark):
    instrument = sb.instruments.qlipp(0.07, n_frames)
    levels = np.asarray(instrument) @ [4000, 0, 0, 3950]
    frames = shot(levels[:, None, None] * np.ones((150, 150))) + dark
    found = sb.estimate_noise(frames, instrument).variance(levels + dark)
    np.testing.assert_allclose(found, levels + 4, rtol=0.15)


@pytest.mark.parametrize("instrument", [SIX, LINEAR, LINEAR[:3]])
@pytest.mark.parametrize("clipped", [False, True])
def test_a_small_sample_on_black(instrument, clipped):
    clean = np.pad(clean_frames(instrument)[:, :30, :30], ((0, 0), (70, 120), (100, 90)))
    frames = shot(clean, 3)
    noise = sb.estimate_noise(frames.round().clip(0).astype(np.uint16) if clipped else frames, instrument)
    assert noise.variance(500) == pytest.approx(509, rel=0.2)
    assert noise.variance(1) < 12
    assert not noise.correlation


def test_a_narrow_range_of_levels_gives_no_gain():
    clean = 1000 + clean_frames(SIX) / 50
    assert all(sb.estimate_noise(noisy(clean, 50, seed), SIX).gain == 0 for seed in range(10))


@pytest.mark.parametrize("photons", [1, 30])
def test_eight_bits_that_were_encoded_and_made_linear_again(photons):
    clean = photons * clean_frames(SIX)
    top = 1.2 * clean.max()
    frames = top * (np.rint(255 * (shot(clean).clip(0) / top) ** (1 / 2.2)) / 255) ** 2.2
    noise = sb.estimate_noise(frames, SIX)
    for level in np.quantile(clean, [0.1, 0.5, 0.9]):
        near = np.abs(clean / level - 1) < 0.1
        assert noise.variance(level) == pytest.approx(np.var((frames - clean)[near]), rel=0.15)
    assert not noise.correlation


@pytest.mark.parametrize("instrument", [SIX, QLIPP, MANY])
@pytest.mark.parametrize("lit_rows", [0, 3, 8, 20, 60])
def test_a_frame_that_is_extinguished_does_not_hide_the_noise_of_the_others(instrument, lit_rows):
    stokes = np.multiply.outer([3000.0, 0, 0, 3000], np.ones((120, 140)) * np.linspace(0.8, 1.2, 140))
    stokes[3, :lit_rows] *= 0.5
    frames = np.random.default_rng(0).poisson(np.tensordot(instrument, stokes, 1).round(6))
    level = np.median(frames.mean(axis=(1, 2)))
    assert sb.estimate_noise(frames, instrument).variance(level) == pytest.approx(level, rel=0.15)
