import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import stokesbtd as sb
from stokesbtd.core.matrix import mix

SIX = sb.instruments.six_state()
STOKES = 100 * sb.simulate.regions((20, 30), seed=1).stokes
CLEAN = mix(SIX, STOKES)


def pinv(frames, instrument=SIX, **settings):
    return sb.analyze(frames, instrument, method="pinv", segment=False, **settings)


@given(st.sampled_from([(), (20, 30), (1, 20, 30), (6, 20, 30)]), st.sampled_from([1.0, 1.8, 2.2]))
def test_dark_and_gamma_are_undone(dark_shape, gamma):
    dark = np.random.default_rng(0).uniform(5, 20, dark_shape)
    raw = (CLEAN + dark) ** (1 / gamma)
    before = raw.copy()
    assert_allclose(pinv(raw, dark=dark ** (1 / gamma), gamma=gamma).stokes, STOKES, atol=1e-8)
    assert_array_equal(raw, before)


def test_counts_below_the_dark_level_do_not_wrap_around():
    raw = np.full((6, 8, 8), 100, np.uint16)
    raw[:, 0, 0] = 90
    assert pinv(raw, dark=95).stokes[0, 0, 0] == pytest.approx(-10)


def test_gamma_keeps_the_full_scale_of_counts():
    raw = np.full((6, 8, 8), 51, np.uint8)
    assert_allclose(pinv(raw, gamma=2).stokes[0], 2 * 255 * 0.2**2, rtol=1e-6)


@pytest.mark.parametrize(("scale", "level"), [(1, 4095), (16, 65520)])
@pytest.mark.parametrize("dark", [0, 100, np.linspace(90, 110, 600).reshape(20, 30)])
def test_saturated_samples_are_flagged_and_estimated(scale, level, dark):
    gain = 4400 / CLEAN.max()
    raw = (scale * np.minimum(gain * CLEAN + dark, 4095).round()).astype(np.uint16)
    analysis = pinv(raw, dark=scale * dark)
    assert analysis.record.choices.saturation_level == level
    assert_array_equal(analysis.saturated, (raw == level).sum(axis=0))
    once = analysis.saturated == 1
    assert once.any()
    assert_allclose(analysis.stokes[:, once] / scale, gain * STOKES[:, once], atol=3)
    assert not pinv(raw, saturation=None).saturated.any()


def test_a_stokes_image_has_no_saturation_level():
    stokes = np.round(STOKES * 255 / STOKES.max())
    assert_array_equal(pinv(stokes, sb.instruments.stokes()).stokes, stokes)


@pytest.mark.parametrize("junk", [0, 4095, 1e20, np.nan])
def test_what_lies_under_the_mask_changes_nothing(junk):
    mask = np.random.default_rng(0).random(CLEAN.shape) > 0.05
    expected = pinv(CLEAN + 3, mask=mask, dark=3)
    for found in (
        pinv(np.where(mask, CLEAN + 3, junk), mask=mask, dark=3),
        pinv(np.ma.array(np.where(mask, CLEAN + 3, junk), mask=~mask), dark=3),
    ):
        assert_array_equal(found.stokes, expected.stokes)
        assert not found.saturated.any()


@pytest.mark.parametrize("cell", [(90, 45, 135, 0), (0, 135, 45, 90)])
def test_a_mosaic_comes_out_at_full_resolution_with_turned_angles(cell):
    counts = {0: 650, 45: 700, 90: 350, 135: 300}
    raw = np.tile(np.reshape([counts[angle] + 7 for angle in cell], (2, 2)), (8, 10)).astype(np.uint16)
    stokes = pinv(raw, sb.instruments.mosaic(cell), dark=7, flip=True, offset=40).stokes
    assert stokes.shape == (3, 16, 20)
    assert_allclose(stokes[0], 1000, rtol=1e-4)
    assert_allclose(sb.aolp(stokes), 40 - 26.565051, atol=0.01)


def test_cropped_settings_give_the_crop_of_the_result():
    rng = np.random.default_rng(0)
    images = {"dark": rng.random((20, 30)), "blank": 50 + rng.random(CLEAN.shape), "mask": np.ones(CLEAN.shape)}
    pipeline = pickle.loads(pickle.dumps(sb.Pipeline(SIX, method="pinv", segment=False, **images).fit(CLEAN)))
    part = pipeline.crop(slice(4, 16), slice(2, 20)).apply(CLEAN[:, 4:16, 2:20])
    assert_allclose(part.stokes, pipeline.apply(CLEAN).stokes[:, 4:16, 2:20])


def test_a_bad_pixel_is_filled_in_but_a_masked_area_has_no_data():
    mask = np.ones((20, 30), bool)
    mask[:8, 10:20] = mask[15, 5] = False
    analysis = sb.analyze(CLEAN, SIX, mask=mask, segment=False)
    mask[15, 5] = True
    assert_array_equal(np.isfinite(analysis.images()["polarization"].data[0]), mask)
    assert_array_equal(analysis.stokes[0] > 0, mask)


def test_one_dark_pixel_does_not_move_saturated_ones():
    raw = np.minimum(np.multiply.outer(SIX @ [4000, 3000, 0, 0], np.ones((20, 30))) + 700, 4095).astype(np.uint16)
    dark = np.full((20, 30), 700.0)
    dark[0, 0] = 0
    assert_allclose(pinv(raw, dark=dark).stokes[:, 5:], pinv(raw, dark=700).stokes[:, 5:], atol=1e-3)
    assert_allclose(pinv(raw, dark=dark).stokes[:, 9, 9], (4000, 3000, 0, 0), atol=0.01)
