import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stokesbtd as sb
from stokesbtd.metrics import error_db

SIX, QLIPP = sb.instruments.six_state(), sb.instruments.qlipp(0.05, 4)
INSTRUMENTS = st.sampled_from([SIX, QLIPP, sb.instruments.linear(), sb.instruments.retarder(np.arange(16) * 11)])


@given(INSTRUMENTS, st.integers(1, 9), st.integers(1, 9))
def test_pinv_is_the_pseudo_inverse(instrument, height, width):
    frames = np.random.default_rng(0).standard_normal((len(instrument), height, width))
    expected = np.tensordot(np.linalg.pinv(instrument), frames, 1)
    np.testing.assert_allclose(sb.recover(frames, instrument, method="pinv"), expected, atol=1e-11)


@given(INSTRUMENTS, st.integers(0, 1000), st.booleans())
def test_cone_is_the_optimum_for_the_valid_samples(instrument, seed, masked):
    rng = np.random.default_rng(seed)
    frames = rng.normal(0.5, 1, (len(instrument), 7, 9))
    mask = rng.random(frames.shape) > 0.2 * masked
    stokes = sb.recover(frames, instrument, method="cone", mask=mask)
    gradient = np.tensordot(instrument.T, mask * (np.tensordot(instrument, stokes, 1) - frames), 1)
    assert sb.is_physical(stokes, 1e-12).all()
    assert np.all(np.linalg.norm(gradient[1:], axis=0) <= gradient[0] + 1e-4)
    assert np.abs(np.sum(gradient * stokes, axis=0)).max() < 1e-3


@pytest.mark.parametrize("method", ["pinv", "cone", "patches"])
def test_the_other_samples_of_a_pixel_still_count(method):
    scene = sb.simulate.mixture((30, 40), snr=np.inf)
    mask = np.arange(6)[:, None, None] != np.random.default_rng(0).integers(6, size=(30, 40))
    np.testing.assert_allclose(sb.recover(scene.intensities, SIX, method=method, mask=mask), scene.stokes, atol=1e-4)


@pytest.mark.parametrize("instrument", [SIX, QLIPP])
def test_what_is_left_open_comes_from_the_same_side_of_an_edge(instrument):
    scene = sb.simulate.regions((80, 80), snr=np.inf, instrument=instrument)
    mask = np.random.default_rng(0).random(scene.intensities.shape) > 0.1
    assert error_db(sb.recover(scene.intensities, instrument, method="pinv", mask=mask), scene.stokes) < -25


@pytest.mark.parametrize("method", ["pinv", "cone", "patches"])
def test_a_hole_is_filled_from_its_surroundings(method):
    state = np.array([10, 3, -4, 5.0])[:, None, None]
    frames = np.tensordot(SIX, state, 1) * np.ones((50, 60))
    frames[:, 5:45, 20:] = np.nan
    np.testing.assert_allclose(sb.recover(frames, SIX, method=method), state * np.ones((50, 60)), rtol=1e-5)


@pytest.mark.parametrize("method", ["pinv", "cone", "patches"])
def test_a_saturated_sample_is_a_lower_bound(method):
    rows, columns = np.mgrid[-30:30, -30:30]
    stokes = np.array([1, 0.5, 0.2, -0.1])[:, None, None] * 1100 * np.exp(-(rows**2 + columns**2) / 500)
    frames = np.tensordot(SIX, stokes, 1).clip(max=255)
    found = sb.recover(frames, SIX, method=method)
    assert np.all(np.tensordot(SIX, found, 1)[frames == 255] > 254.9)
    partly = (frames < 255).sum(axis=0) >= 2
    naive = sb.recover(frames, SIX, method=method, saturation=None)
    assert error_db(found[:, partly], stokes[:, partly]) < error_db(naive[:, partly], stokes[:, partly]) - 15
