import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stokesbtd as sb
from stokesbtd.recovery import points
from stokesbtd.recovery.local_axes import Channels
from stokesbtd.recovery.refinement import Filtered

INSTRUMENTS = [sb.instruments.linear(), sb.instruments.six_state(), sb.instruments.retarder(np.arange(0, 180, 22.5))]


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 30), st.sampled_from([0, 0.05]))
def test_the_screen_misses_no_pixel_that_would_be_restored(seed, height, width, gain):
    rng = np.random.default_rng(seed)
    basis = np.linalg.svd(np.asarray(INSTRUMENTS[seed % 3]), full_matrices=False)[0]
    shape = basis.shape[1], height, width
    cleaned = (rng.uniform(0, 3) * rng.standard_normal(shape) + 20 * basis.sum(axis=0)[:, None, None]).astype("f4")
    noisy = (cleaned + 2 * rng.standard_t(3, shape)).astype("f4")
    screened, examined = cleaned.copy(), cleaned.copy()
    channels = Channels(basis, np.eye(len(noisy)), 1, sb.Noise(gain, 1))
    filtered = Filtered(channels, noisy, cleaned, cleaned, np.ones(shape[1:]))
    points.restore_points(filtered, screened, np.ones(shape))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(points, "_screen", lambda *arguments: arguments[-1].fill(True))
        points.restore_points(filtered, examined, np.ones(shape))
    np.testing.assert_allclose(screened, examined, atol=1e-3)
    assert height * width < 200 or (screened != cleaned).any()
