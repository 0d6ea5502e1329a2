import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from stokesbtd.recovery.convolution import as_layer, as_planes, as_strips, convolved, whole_strips


@given(st.integers(3, 14), st.integers(1, 140), st.integers(1, 5), st.integers(1, 18), st.booleans(), st.integers(0, 9))
def test_a_layer_is_the_plain_correlation_inside_the_rim(height, width, inputs, outputs, rectify, seed):
    rng = np.random.default_rng(seed)
    planes, filters = rng.normal(size=(inputs, height, whole_strips(width))), rng.normal(size=(outputs, inputs, 3, 3))
    expected = np.array([signal.correlate(planes, one, "valid", "direct")[0] for one in filters])
    once = convolved(as_layer(filters), as_strips(planes), 1)
    twice = convolved(as_layer(filters), as_strips(planes), 1, once, rectify)
    found = as_planes(twice, outputs)[:, 1:-1, 1:-1]
    assert np.allclose(found, expected.clip(0) if rectify else 2 * expected, atol=3e-4)
