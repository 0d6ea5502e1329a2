import numpy as np
import pytest

import stokesbtd as sb
from stokesbtd.measurement import check_measurement
from stokesbtd.saturation import find_saturation

SIX = sb.instruments.six_state()
RAMP = np.random.default_rng(0).random((6, 60, 70))


@pytest.mark.parametrize(("ceiling", "step"), [(255, 1), (4095, 1), (65520, 16), (4000, 1), (0.37, 0.001)])
def test_clipping_is_found_at_any_level(ceiling, step):
    frames = (np.rint(RAMP * 1.2 * ceiling / step) * step).clip(max=ceiling)
    assert find_saturation(frames) == ceiling
    measurement = check_measurement(frames, SIX)
    assert np.array_equal(measurement.saturated, frames == ceiling)
    assert np.array_equal(measurement.valid, frames < ceiling)
    assert check_measurement(frames, SIX, saturation=None).valid is None


@pytest.mark.parametrize("frames", [RAMP, np.rint(RAMP * 200), np.rint(RAMP * 3), np.full((6, 9, 9), 3.0)])
def test_the_top_of_unclipped_data_is_not_saturation(frames):
    assert find_saturation(frames) is None


@pytest.mark.parametrize(
    ("instrument", "message"),
    [
        ([[1, 1, 0, 0], [1, 0, 0, -1], [1, 1, 0, 0], [1, 0, 0, 1]], "cannot see s2 "),
        ([[1, 1, 0], [1, -1, 0]], "cannot see s2 "),
        (np.tile([1, 0, 0, 1], (4, 1)) * [[1], [1], [1], [1]] + np.outer([0, 0, 0, 1], [0, 0, 0, -2]), "s1 or s2"),
        ([[1, 1, 1], [1, -1, -1], [1, 0, 0]], r"combination .0\.71 s1 .0\.71 s2"),
        (np.zeros((4, 4)), "s0 or s1 or s2"),
    ],
)
def test_a_blind_instrument_is_told_what_it_cannot_see(instrument, message):
    with pytest.raises(sb.InputError, match=message):
        check_measurement(np.ones((len(instrument), 3, 3)), instrument)
