from itertools import permutations

import numpy as np
import pytest
from colour_scenes import LINEAR, STATES, expose, mosaic, regions
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import stokesbtd as sb
from stokesbtd.metrics import error_db, label_accuracy, state_error

PHASES = ["rggb", "grbg", "gbrg", "bggr"]
CELLS = st.sampled_from([(90, 45, 135, 0), (0, 45, 135, 90)]) | st.sampled_from(list(permutations((0, 45, 90, 135))))
CAMERA = sb.instruments.mosaic(bayer="RGGB")
TRUTH, LABELS = regions((192, 256))


@given(st.sampled_from(PHASES), CELLS, st.integers(4, 25), st.integers(4, 25), st.integers(0, 99))
def test_constant_frames_come_back_for_any_pattern_and_size(bayer, cell, height, width, seed):
    frames = np.random.default_rng(seed).integers(-20, 200, (4, 3, 1, 1)) * np.ones((height, width))
    assert_allclose(sb.demosaic(mosaic(frames, bayer, cell), cell, bayer), frames, atol=5e-3)


@given(st.sampled_from(PHASES), CELLS)
def test_measured_samples_keep_their_values(bayer, cell):
    raw = np.random.default_rng(0).integers(0, 200, (23, 18), np.uint8)
    assert_array_equal(mosaic(sb.demosaic(raw, cell, bayer), bayer, cell), raw)


@pytest.mark.parametrize(("bayer", "top", "left"), [("rggb", 8, 4), ("grbg", 0, 2), ("gbrg", 2, 0), ("bggr", 6, 2)])
def test_a_crop_in_any_phase_gives_the_same_pixels(bayer, top, left):
    raw = mosaic(expose(regions((260, 360))[0]))
    whole, part = sb.demosaic(raw, bayer="rggb"), sb.demosaic(raw[top:, left:], bayer=bayer)
    assert_allclose(part[..., 40:, 40:], whole[..., top + 40 :, left + 40 :], atol=0.02)


@pytest.mark.parametrize("method", ["patches", "cone"])
def test_texture_and_edges_of_colour_gain_little_polarization(method):
    truth = regions((192, 256), np.eye(3)[None, :, :1] * np.ones(3))[0]
    found = sb.recover(mosaic(expose(truth, 2)), CAMERA, method=method)
    assert np.quantile(sb.dolp(found), 0.9) < {"patches": 0.03, "cone": 0.1}[method]
    assert error_db(found[0], truth[0]) < -22


@pytest.mark.parametrize("bayer", PHASES)
def test_a_noisy_mosaic_is_analysed(bayer):
    camera, raw = sb.instruments.mosaic(bayer=bayer), mosaic(expose(TRUTH, 20), bayer)[:-1, :-3]
    analysis, truth = sb.analyze(raw, camera), TRUTH[..., :-1, :-3]
    assert analysis.band_names == ("red", "green", "blue") and sb.is_physical(analysis.stokes).all()
    assert error_db(analysis.stokes, truth) < error_db(sb.recover(raw, camera, method="pinv"), truth) - 2
    assert label_accuracy(analysis.fit.labels, LABELS[:-1, :-3]) > 0.97
    assert state_error(analysis.fit.states, STATES) < 0.03
    assert 0.88 < np.mean(abs(analysis.stokes - truth) < 1.96 * analysis.uncertainty) < 0.999


def test_gaps_a_blank_and_a_low_rank_model_work_on_a_mosaic():
    lamp = np.array([0.6, 1, 0.4])[:, None, None] * np.linspace(0.5, 1, 256)
    raw, blank = mosaic(expose(TRUTH * lamp, 3)), mosaic(500 * lamp * np.ones((4, 3, 192, 1)))
    mask = np.random.default_rng(0).random(raw.shape) > 0.01
    analysis = sb.analyze(np.where(mask, raw, np.nan), CAMERA, blank=blank, rank=8, n_states=4, max_iter=5)
    assert error_db(analysis.stokes, TRUTH / 1000) < -20
    assert label_accuracy(analysis.fit.labels[mask], LABELS[mask]) > 0.97


@pytest.mark.parametrize("bayer", PHASES)
def test_a_colour_mosaic_is_not_taken_for_a_mono_one(bayer):
    raw = mosaic(expose(TRUTH, 30), bayer)
    with pytest.raises(sb.InputError, match="bayer="):
        sb.recover(raw, sb.instruments.mosaic())
    assert sb.recover(raw, sb.instruments.mosaic(), method="pinv", check_order=False).shape == (3, 192, 256)


@pytest.mark.parametrize(("right", "given"), [("rggb", "grbg"), ("gbrg", "bggr")])
def test_greens_on_the_wrong_diagonal_are_refused(right, given):
    raw = mosaic(expose(TRUTH * np.array([1, 0.6, 0.3])[:, None, None]), right)
    with pytest.raises(sb.InputError, match=f"other diagonal.*{right}"):
        sb.recover(raw, sb.instruments.mosaic(bayer=given))


@pytest.mark.parametrize("layout", ["2x2", "1x4", "4x1"])
def test_views_side_by_side_are_not_taken_for_a_mosaic(layout):
    views = [frame[shift : shift + 180, shift : shift + 240] for shift, frame in enumerate(expose(TRUTH)[:, 0])]
    raw = np.block([views[start : start + int(layout[2])] for start in range(0, 4, int(layout[2]))])
    with pytest.raises(sb.InputError, match=f"split='{layout}'"):
        sb.recover(raw, sb.instruments.mosaic())


@pytest.mark.parametrize("period", [4, 8, 16, 64])
def test_gratings_and_tiled_scenes_are_mono_mosaics(period):
    stripes = 100.0 + 50 * (np.arange(256) % period < period // 2) * np.ones((256, 1))
    tiled = np.tile(np.random.default_rng(0).random((128, 128)), (2, 2))
    for raw in (stripes, stripes.T, tiled):
        assert sb.recover(raw, sb.instruments.mosaic(), method="pinv").shape == (3, 256, 256)


def test_demosaiced_frames_may_be_given_with_their_camera():
    frames = expose(TRUTH)
    assert_array_equal(sb.recover(frames, CAMERA, method="pinv"), sb.recover(frames, LINEAR, method="pinv"))


@pytest.mark.parametrize(("shape", "bayer", "cause"), [((8, 8), "rgbg", "choose from"), ((3, 8), "rggb", "4 x 4")])
def test_bad_input_is_refused(shape, bayer, cause):
    with pytest.raises(sb.InputError, match=cause):
        sb.demosaic(np.ones(shape), bayer=bayer)
