import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stokesbtd as sb
from stokesbtd.recovery import points

INSTRUMENTS = [sb.instruments.linear(), sb.instruments.six_state(), sb.instruments.retarder(np.arange(0, 180, 22.5))]
PLACES = np.s_[:, 0::21, 0::19]  # the rim too


@pytest.mark.parametrize(("flux", "background"), [(200, 200), (50, 20)])
@pytest.mark.parametrize("instrument", INSTRUMENTS, ids=["linear", "six states", "wave plate"])
def test_point_sources_keep_their_light_and_polarization(instrument, flux, background):
    matrix = np.asarray(instrument)
    state = np.array([1, 0.54, 0.72, 0])[: matrix.shape[1]]
    stokes = np.zeros((len(state), 148, 153))
    stokes[PLACES] = flux * state[:, None, None]
    stokes[0] += background
    frames = np.random.default_rng(0).poisson(np.tensordot(matrix, stokes, 1))
    found = sb.recover(frames, instrument)
    kept = found[PLACES].mean(axis=(1, 2))
    assert (kept[0] - background) / flux == pytest.approx(1, abs=0.1)
    assert kept[1:] @ state[1:] / (0.81 * flux) == pytest.approx(1, abs=0.1)
    assert found[1, 5:16, 5:14].std() < 0.1 * np.sqrt(background)


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 30), st.sampled_from([0, 0.05]))
def test_the_screen_misses_no_pixel_that_would_be_restored(seed, height, width, gain):
    rng = np.random.default_rng(seed)
    basis = np.linalg.svd(np.asarray(INSTRUMENTS[seed % 3]), full_matrices=False)[0]
    shape = basis.shape[1], height, width
    cleaned = (rng.uniform(0, 3) * rng.standard_normal(shape) + 20 * basis.sum(axis=0)[:, None, None]).astype("f4")
    noisy = (cleaned + 2 * rng.standard_t(3, shape)).astype("f4")
    screened, examined = cleaned.copy(), cleaned.copy()
    points.restore_points(noisy, screened, basis, sb.Noise(gain, 1), None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(points, "_screen", lambda *arguments: arguments[-1].fill(True))
        points.restore_points(noisy, examined, basis, sb.Noise(gain, 1), None)
    np.testing.assert_allclose(screened, examined, atol=1e-3)
    assert height * width < 200 or (screened != cleaned).any()
