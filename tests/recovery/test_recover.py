import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import stokesbtd as sb
from stokesbtd.metrics import error_db
from stokesbtd.recovery.patches import TILE_ALIGNMENT, TILE_MARGIN

SIX, QLIPP, LINEAR = sb.instruments.six_state(), sb.instruments.qlipp(0.05, 4), sb.instruments.linear()
METHODS = ["patches", "pinv", "cone"]


def gain_db(frames, instrument, truth, **options):
    """Over the pseudo-inverse."""
    baseline = error_db(sb.recover(frames, instrument, method="pinv"), truth)
    return baseline - error_db(sb.recover(frames, instrument, **options), truth)


@pytest.mark.parametrize("instrument", [SIX, QLIPP, LINEAR])
@pytest.mark.parametrize("noise", ["gaussian", "shot"])
@pytest.mark.parametrize(("snr", "least"), [(5, 11), (25, 7.5), (60, 3)])
def test_regions_come_out_physical_and_far_better_than_the_pseudo_inverse(instrument, noise, snr, least):
    scene = sb.simulate.regions((96, 110), snr=snr, instrument=instrument, noise=noise)
    assert sb.is_physical(sb.recover(scene.intensities, instrument)).all()
    assert gain_db(scene.intensities, instrument, scene.stokes) > least


@pytest.mark.parametrize("snr", [5, 20, 40, 60, 90])
def test_fine_texture_is_never_made_worse(snr):
    scene = sb.simulate.mixture((64, 64), snr=snr)
    assert gain_db(scene.intensities, SIX, scene.stokes) > -0.05


def test_real_tissue(real_data):
    frames = np.asarray(sb.read(real_data / "brain/brain.tif")).reshape(4, 125, 2, 125, 2).mean(axis=(2, 4))
    truth = sb.project_to_cone(sb.recover(frames, QLIPP, method="pinv"))
    assert gain_db(sb.simulate.measure(truth, SIX, snr=15), SIX, truth) > 10


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_clean_data_is_inverted_exactly_even_with_an_inexact_matrix(dtype):
    scene = sb.simulate.mixture((50, 60), snr=np.inf)
    frames, inexact = scene.intensities.astype(dtype), SIX + np.random.default_rng(0).normal(0, 0.02, SIX.shape)
    expected = sb.project_to_cone(sb.recover(frames, inexact, method="pinv"))
    np.testing.assert_allclose(sb.recover(frames, inexact), expected, atol=1e-5)


def test_moved_frames_are_not_smoothed():
    frames = sb.simulate.regions((96, 96), snr=np.inf).intensities
    moved = np.array([ndimage.shift(frame, (m / 4, -m / 3), order=1, mode="nearest") for m, frame in enumerate(frames)])
    assert (
        error_db(sb.recover(moved, SIX, register=False), sb.project_to_cone(sb.recover(moved, SIX, method="pinv")))
        < -60
    )


def test_no_patch_grid_shows():
    scene = sb.simulate.regions((192, 320), n_states=1, snr=15)
    error = sb.recover(scene.intensities, SIX) - scene.stokes
    for axis in (1, 2):
        steps = np.mean(np.diff(error, axis=axis) ** 2, axis=(0, 3 - axis))
        by_phase = [steps[phase::4].mean() for phase in range(4)]
        assert max(by_phase) < 1.25 * min(by_phase)


def test_the_number_of_threads_changes_nothing():
    frames = sb.simulate.regions((150, 300)).intensities
    with sb.use_threads(1):
        serial = sb.recover(frames, SIX)
    np.testing.assert_array_equal(sb.recover(frames, SIX), serial)


def test_tiles_agree_with_the_whole():
    scene, cut = sb.simulate.regions((96, 400), snr=15), 6 * TILE_ALIGNMENT
    noise = sb.estimate_noise(scene.intensities, SIX)
    whole = sb.recover(scene.intensities, SIX, noise=noise)
    tile = sb.recover(scene.intensities[:, :, cut - TILE_MARGIN :], SIX, noise=noise)[:, :, TILE_MARGIN:]
    seam = np.s_[:, :, cut : cut + 8]
    assert error_db(tile[:, :, :8], whole[seam]) < error_db(whole[seam], scene.stokes[seam]) - 20


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_units_do_not_matter(scale):
    frames = sb.simulate.regions((48, 48), noise="shot").intensities
    assert error_db(sb.recover(scale * frames, SIX) / scale, sb.recover(frames, SIX)) < -55
    assert error_db(sb.recover(frames, SIX / scale**0.5) / scale**0.5, sb.recover(frames, SIX)) < -55


@pytest.mark.parametrize("method", METHODS)
def test_nothing_under_a_mask_changes_the_result(method):
    frames = sb.simulate.regions((48, 56)).intensities
    mask = np.random.default_rng(0).random(frames.shape) > 0.1
    mask[:, 10:20, 10:30] = False
    expected = sb.recover(frames, SIX, method=method, mask=mask)
    for hidden in (np.where(mask, frames, np.nan), np.ma.array(np.where(mask, frames, 1e20), mask=~mask)):
        np.testing.assert_array_equal(sb.recover(hidden, SIX, method=method), expected)


@pytest.mark.parametrize("instrument", [SIX, QLIPP, LINEAR])
def test_a_few_missing_samples_cost_little(instrument):
    scene = sb.simulate.regions((96, 96), instrument=instrument)
    mask = np.random.default_rng(0).random(scene.intensities.shape) > 0.05
    complete = gain_db(scene.intensities, instrument, scene.stokes)
    assert gain_db(scene.intensities, instrument, scene.stokes, mask=mask) > complete - 2


@given(
    st.integers(1, 40),
    st.integers(1, 40),
    st.sampled_from([SIX, QLIPP, LINEAR, sb.instruments.retarder(np.arange(256) * 0.7)]),
    st.sampled_from(["u1", ">u2", "i8", "f2", "f4", "f8"]),
    st.sampled_from([0, 0.3, 0.9]),
    st.sampled_from([None, 20, 1e6, sb.Noise(3, -400)]),
)
def test_any_shape_type_and_layout_gives_the_same_physical_image(height, width, instrument, dtype, lost, noise):
    rng = np.random.default_rng(height)
    frames = rng.integers(0, 256, (width, height, len(instrument))).astype(dtype).T
    mask = rng.random(frames.shape) >= lost
    frames[0, 0, 0], mask[0, 0, 0], frames.flags.writeable = 1, True, False
    stokes = sb.recover(frames, instrument, mask=mask, noise=noise)
    assert stokes.shape == (instrument.shape[1], height, width)
    assert sb.is_physical(stokes).all()
    plain = np.ascontiguousarray(frames, stokes.dtype)
    np.testing.assert_allclose(sb.recover(plain, instrument, mask=mask, noise=noise), stokes, atol=0.05)


@pytest.mark.parametrize("method", METHODS)
def test_darkness_stays_dark(method):
    assert not sb.recover(np.zeros((6, 20, 20)), SIX, method=method, noise=1).any()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("noise", [-1, np.nan, "auto", True, [1, 2]])
def test_bad_noise_is_refused(method, noise):
    with pytest.raises(sb.InputError, match="standard deviation"):
        sb.recover(np.ones((6, 4, 4)), SIX, method=method, noise=noise)


def test_an_unknown_method_is_refused():
    with pytest.raises(sb.InputError, match="'patches', 'pinv', 'cone'"):
        sb.recover(np.ones((6, 4, 4)), SIX, method="bm3d")


@pytest.mark.parametrize("instrument", [SIX, LINEAR])
@pytest.mark.parametrize("factor", [1.15, 1.4])
def test_a_noise_level_that_is_too_high_costs_little(instrument, factor):
    scene = sb.simulate.regions((128, 128), instrument=instrument)
    deviation = np.sqrt(scene.noise_energy / scene.intensities.size)
    right, high = (gain_db(scene.intensities, instrument, scene.stokes, noise=deviation * by) for by in (1, factor))
    assert high > right - 1
