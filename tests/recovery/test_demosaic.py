from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import measured
from scipy import ndimage

import stokesbtd as sb
from stokesbtd.metrics import error_db
from stokesbtd.recovery.recover import Recovery

ANGLES, SONY = (0, 45, 90, 135), (90, 45, 135, 0)
CAMERA, LINEAR = sb.instruments.mosaic(), sb.instruments.linear()
CELLS = st.sampled_from(list(permutations(ANGLES)))


def owners(shape, cell=SONY):
    """(4, H, W), true where the camera measures each frame."""
    rows, columns = np.indices(shape)
    return np.array(cell)[2 * (rows % 2) + columns % 2] == np.array(ANGLES)[:, None, None]


def capture(stokes, cell=SONY):
    return np.sum(np.tensordot(LINEAR, stokes, 1) * owners(stokes.shape[1:], cell), axis=0)


def bilinear(raw, cell=SONY):
    tent = np.outer([1, 2, 1], [1, 2, 1])[None] / 4
    return sb.recover(ndimage.convolve(raw * owners(raw.shape, cell), tent, mode="mirror"), LINEAR, method="pinv")


def shapes(state):
    """Sharp edges of brightness in every direction, all in one state."""
    rows, columns = np.indices((90, 110))
    disc, bar = (rows - 40) ** 2 + (columns - 35) ** 2 < 500, (abs(columns - 85) < 9) & (abs(rows - 45) < 30)
    return np.array(state)[:, None, None] * (100.0 + 300 * disc + 200 * bar)


def smooth_scene(shape=(128, 160)):
    return 200 * ndimage.gaussian_filter(sb.simulate.regions(shape, snr=np.inf, instrument=LINEAR).stokes, (0, 2, 2))


def test_the_cell_decides_the_angles():
    raw = np.tile([[350, 700], [300, 650]], (4, 5))
    np.testing.assert_allclose(sb.recover(raw, CAMERA)[:, 3, 4], (1000, 300, 400), rtol=1e-5)
    np.testing.assert_allclose(sb.recover(raw[:, 1:], CAMERA)[:, 3, 4], (1000, -400, -300), rtol=1e-5)


@given(CELLS, st.integers(2, 25), st.integers(2, 25), st.lists(st.integers(-50, 200), min_size=4, max_size=4))
def test_constant_frames_come_back_for_any_cell_and_size(cell, height, width, levels):
    frames = np.array(levels)[:, None, None] * np.ones((height, width))
    raw = np.sum(frames * owners((height, width), cell), axis=0)
    np.testing.assert_allclose(sb.demosaic(raw, cell), frames, atol=1e-3)


@given(CELLS, st.sampled_from(["u1", ">i2", "f4"]))
def test_measured_samples_keep_their_values(cell, dtype):
    raw = np.random.default_rng(0).integers(0, 3, (23, 18)).astype(dtype).T
    np.testing.assert_array_equal(np.sum(sb.demosaic(raw, cell) * owners(raw.shape, cell), axis=0), raw)


@pytest.mark.parametrize("cell", [SONY, (0, 90, 45, 135), (0, 45, 90, 135)])
@pytest.mark.parametrize("state", [(1, 0, 0), (1, 0.3, -0.4)])
def test_edges_of_brightness_gain_little_polarization(cell, state):
    stokes = shapes(state)
    raw = capture(stokes, cell)
    found = sb.recover(raw, sb.instruments.mosaic(cell), method="pinv")
    assert error_db(found, stokes) < error_db(bilinear(raw, cell), stokes) - 10
    assert (
        np.abs(sb.dolp(found) - sb.dolp(stokes)).max()
        < np.abs(sb.dolp(bilinear(raw, cell)) - sb.dolp(stokes)).max() / 2
    )


def test_edges_of_polarization_are_as_good_as_bilinear():
    stokes = sb.simulate.regions((128, 128), snr=np.inf, instrument=LINEAR).stokes
    raw = capture(stokes)
    assert error_db(sb.recover(raw, CAMERA, method="pinv"), stokes) < error_db(bilinear(raw), stokes) + 0.2


def test_a_real_scene(real_data):
    raw = np.asarray(sb.read(real_data / "fruits/fruits_IMX250MZR.png"))
    frames = raw.reshape(256, 4, 2, 306, 4, 2).mean(axis=(1, 4)).transpose(1, 3, 0, 2).reshape(4, 256, 306)
    stokes = sb.recover(frames, sb.instruments.linear(SONY), method="cone")
    raw = capture(stokes)
    assert error_db(sb.recover(raw, CAMERA, method="pinv"), stokes) < error_db(bilinear(raw), stokes) - 6


def test_a_crop_gives_the_same_pixels():
    raw = np.random.default_rng(0).random((260, 360))
    np.testing.assert_allclose(sb.demosaic(raw[50:, 70:])[:, 28:, 28:], sb.demosaic(raw)[:, 78:, 98:], atol=1e-4)


@pytest.mark.parametrize("shape", [(128, 160), (127, 161)])
def test_a_noisy_mosaic_is_denoised(shape):
    stokes = smooth_scene(shape)
    raw = capture(stokes) + np.random.default_rng(0).normal(0, 12, shape)
    found = sb.recover(raw, CAMERA)
    assert sb.estimate_noise(raw, CAMERA).variance(100) == pytest.approx(144, rel=0.15)
    assert sb.is_physical(found).all()
    assert error_db(found, stokes) < error_db(sb.recover(raw, CAMERA, method="pinv"), stokes) - 6


def test_saturated_samples_are_estimated_and_flagged():
    stokes = np.array([1, 0.5, 0.2])[:, None, None] * np.linspace(200, 400, 60) * np.ones((40, 1))
    raw = capture(stokes).clip(max=255)
    assert error_db(sb.recover(raw, CAMERA), stokes) < error_db(sb.recover(raw, CAMERA, saturation=None), stokes) - 15
    measurement = Recovery(measured(raw, CAMERA)).frames()
    assert measurement.saturated[:, :, -1].all(axis=1).tolist() == [True, False, False, False]
    np.testing.assert_array_equal(measurement.valid, ~measurement.saturated)


def test_nothing_under_a_mask_changes_the_result():
    stokes = smooth_scene((61, 64))
    raw = capture(stokes) + np.random.default_rng(0).normal(0, 5, (61, 64))
    mask = np.random.default_rng(1).random(raw.shape) > 0.05
    expected = sb.recover(raw, CAMERA, mask=mask)
    assert error_db(expected, stokes) < error_db(sb.recover(raw, CAMERA), stokes) + 2
    for hidden in (np.where(mask, raw, np.nan), np.ma.array(np.where(mask, raw, 1e9), mask=~mask)):
        np.testing.assert_array_equal(sb.recover(hidden, CAMERA), expected)
    assert not Recovery(measured(raw, CAMERA, mask=mask, saturation=None)).frames().valid[:, ~mask].any()


@pytest.mark.parametrize(
    ("raw", "options", "cause"),
    [
        (np.ones((3, 8, 8)), {}, "shape"),
        (np.ones((1, 8)), {}, "2 x 2"),
        ([[1, 2], [3]], {}, "unequal"),
        (np.ones((8, 8), complex), {}, "real numbers"),
        (np.ones((8, 8)), {"mask": np.ones((4, 4))}, "mask"),
        (np.ones((8, 8)), {"cell": (0, 0, 45, 90)}, "once each"),
        (np.full((8, 8), np.nan), {}, "Every sample"),
    ],
)
def test_bad_input_is_refused(raw, options, cause):
    with pytest.raises(sb.InputError, match=cause):
        sb.demosaic(raw, **options)
