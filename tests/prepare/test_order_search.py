import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stokesbtd as sb
from stokesbtd.core.matrix import mix
from stokesbtd.prepare.order_search import check_order

INSTRUMENTS = {
    "linear 4": sb.instruments.linear(),
    "six-state": sb.instruments.six_state(),
    "qlipp 5": sb.instruments.qlipp(0.1, 5),
    "retarder 8": sb.instruments.retarder(np.arange(8) * 22.5),
    "retarder 18": sb.instruments.retarder(np.arange(18) * 10, 132),
    "linear 36": sb.instruments.linear(np.arange(36) * 5),
}
instruments, seeds = st.sampled_from(sorted(INSTRUMENTS)).map(INSTRUMENTS.get), st.integers(0, 10**6)


def misfit(frames, matrix):
    return sb.metrics.relative_error(mix(matrix @ np.linalg.pinv(matrix), frames), frames)


@given(instruments, seeds)
def test_shuffled_frames_get_an_order_that_fits(matrix, seed):
    scene = sb.simulate.regions((48, 64), 5, snr=35, instrument=matrix, seed=seed)
    shuffle = np.random.default_rng(seed).permutation(len(matrix))
    clean = mix(matrix, scene.stokes)[shuffle]
    found = check_order(scene.intensities[shuffle], matrix)
    if misfit(clean, matrix) < 1e-9:  # a symmetry of the instrument
        assert found.better_order is None
    elif misfit(clean, matrix) > 0.05:
        assert misfit(clean[list(found.better_order)], matrix) < 0.01
        assert found.residual == pytest.approx(misfit(clean, matrix), rel=0.2)


@given(instruments, seeds, st.sampled_from([0, 15, 60]), st.sampled_from([0.0, 0.02, 0.9]), st.integers(1, 4))
def test_noise_and_an_inexact_matrix_pass(matrix, seed, snr, dop, n_states):
    scene = sb.simulate.regions((48, 64), n_states, dop, snr, matrix, seed=seed)
    gains = np.random.default_rng(seed).uniform(0.96, 1.04, (len(matrix), 1, 1))
    assert check_order(scene.intensities * gains, matrix).better_order is None


def test_a_fading_sample_is_not_taken_for_a_wrong_order():
    matrix = sb.instruments.linear(np.arange(12) * 15)
    frames = sb.simulate.regions((64, 64), 4, 0.03, 50, matrix).intensities
    found = check_order(frames * np.linspace(1, 0.6, 12)[:, None, None], matrix)
    assert found.better_order is None and found.residual > 0.05


def test_a_uniform_field_in_a_wrong_order_is_caught():
    matrix = INSTRUMENTS["linear 4"]
    frames = sb.simulate.measure(np.multiply.outer([1, 0.6, 0.1], np.ones((32, 32))), matrix, snr=30)
    assert check_order(frames[[0, 2, 1, 3]], matrix).better_order is not None


def test_weak_polarization_still_shows_a_wrong_order():
    matrix = INSTRUMENTS["linear 4"]
    frames = sb.simulate.regions((64, 64), 4, 0.04, 50, matrix).intensities
    assert check_order(frames[[0, 2, 1, 3]], matrix).better_order == (0, 2, 1, 3)


def test_one_exchange_among_many_frames_is_named():
    matrix = sb.instruments.linear(np.arange(180))
    order = list(range(180))
    order[3], order[70] = 70, 3
    frames = sb.simulate.regions((32, 32), 4, snr=45, instrument=matrix).intensities
    assert check_order(frames[order], matrix).better_order == tuple(order)


def test_invalid_samples_are_left_out():
    matrix = INSTRUMENTS["six-state"]
    frames = sb.simulate.regions((64, 64), snr=60).intensities
    clipped = np.minimum(frames, 0.8)
    assert check_order(clipped, matrix, frames < 0.8).residual < 0.002 < check_order(clipped, matrix).residual


def test_nothing_to_check():
    assert check_order(np.ones((4, 8, 8)), sb.instruments.qlipp(0.1)) is None
    assert check_order(np.zeros((6, 8, 8)), INSTRUMENTS["six-state"]) is None
    assert check_order(np.ones((6, 1, 1)), INSTRUMENTS["six-state"]).residual < 1e-6
