"""What holds for any fit: convergence, feasibility, canonical form and repeatability."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import stokesbtd as sb

SOLVERS = ["hals", "admm", "bpg"]
SMALL = sb.simulate.mixture((40, 36), n_states=3, rank=2, snr=35, seed=1)


def fit_small(**options):
    return sb.decompose(SMALL.intensities, SMALL.instrument, 3, 2, **{"objective": "paper"} | options)


def cost_of(fit, scene):
    return np.sum((scene.intensities - np.tensordot(scene.instrument, fit.stokes, 1)) ** 2)


def assert_sound(fit, shape):
    assert fit.maps.shape == (len(fit.states), *shape)
    assert np.isfinite(fit.maps).all() and fit.maps.min() >= 0
    assert_array_equal(fit.states[:, 0], 1)
    assert sb.is_physical(fit.states.T).all() and sb.is_physical(fit.stokes).all()
    assert fit.labels.shape == shape and fit.labels.max() <= len(fit.states)
    light = fit.maps.sum(axis=(1, 2), dtype=float)
    assert np.all(np.diff(light) <= 1e-5 * light[0])
    assert_allclose(fit.stokes, np.tensordot(fit.states.T, fit.maps, 1), atol=1e-5 * fit.stokes.max())
    assert np.isfinite(fit.residual) and np.all(np.diff(fit.history) <= 0)


@pytest.mark.parametrize("init", ["random", "kmeans"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_reaches_the_noise_floor_and_the_true_terms(solver, init):
    fit = fit_small(solver=solver, init=init, max_iter=3000, tol=1e-6)
    assert fit.converged
    assert cost_of(fit, SMALL) < SMALL.noise_energy
    assert fit.history[-1] == pytest.approx(cost_of(fit, SMALL), rel=1e-4)
    assert fit.residual**2 == pytest.approx(cost_of(fit, SMALL) / np.sum(SMALL.intensities**2), rel=1e-3)
    assert sb.metrics.nmse(fit, SMALL) < 2e-3


@pytest.mark.parametrize("seed", range(3))
def test_the_papers_case_nears_its_optimum_in_few_iterations(seed):
    scene = sb.simulate.mixture(seed=seed)
    fit = sb.decompose(scene.intensities, scene.instrument, 5, 6, objective="paper", max_iter=100)
    assert cost_of(fit, scene) < 0.915 * scene.noise_energy


@settings(max_examples=120)
@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    content=st.sampled_from(["noise", "signed", "zero", "constant", "negative", "one pixel", "integers"]),
    instrument=st.sampled_from([SMALL.instrument, sb.instruments.qlipp(0.03, 4), sb.instruments.linear([0, 60, 120])]),
    n_states=st.none() | st.integers(1, 7),
    rank=st.none() | st.integers(1, 5),
    solver=st.sampled_from(SOLVERS),
    init=st.sampled_from(["random", "kmeans"]),
    objective=st.sampled_from(["auto", "paper"]),
    missing=st.sampled_from([0, 0, 0.1, 0.9]),
    max_iter=st.sampled_from([1, 20]),
)
def test_any_input_gives_a_sound_result(shape, content, instrument, rank, missing, **options):
    rng, size = np.random.default_rng(shape), (len(instrument), *shape)
    frames = {
        "noise": rng.random(size),
        "signed": rng.standard_normal(size),
        "zero": np.zeros(size),
        "constant": np.full(size, 7.0),
        "negative": -rng.random(size),
        "one pixel": np.broadcast_to(np.arange(size[1] * size[2]).reshape(shape) == 0, size) * 3.0,
        "integers": rng.integers(3, size=size, dtype=np.uint8),
    }[content]
    mask = rng.random(size) >= missing
    mask[0, 0, 0] = True
    assert_sound(sb.decompose(frames, instrument, rank=rank and min(rank, *shape), mask=mask, **options), shape)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("units", "gain"), [(1e-20, 1), (3e20, 1), (1, 1e-3)])
def test_units_do_not_matter(solver, units, gain):
    plain = fit_small(solver=solver, max_iter=30)
    scaled = sb.decompose(
        SMALL.intensities * units, SMALL.instrument * gain, 3, 2, objective="paper", solver=solver, max_iter=30
    )
    assert_allclose(scaled.states, plain.states, atol=1e-5)
    assert_allclose(scaled.maps / np.float64(units / gain), plain.maps, atol=1e-4)


def test_the_seed_alone_decides_the_result():
    frames = SMALL.intensities.copy()
    frames.flags.writeable = False
    first, again, other = (sb.decompose(frames, SMALL.instrument, 3, 2, seed=seed) for seed in (4, 4, 5))
    assert_array_equal(first.maps, again.maps)
    assert not np.array_equal(first.maps, other.maps)


@pytest.mark.parametrize("objective", ["auto", "paper"])
def test_threads_change_no_result(objective):
    scene = sb.simulate.regions((530, 610), 3)
    fits = []
    for count in (1, 2):
        with sb.use_threads(count):
            fits.append(sb.decompose(scene.intensities, scene.instrument, 3, 30, objective=objective, max_iter=4))
    assert_array_equal(fits[0].maps, fits[1].maps)
    assert_array_equal(fits[0].labels, fits[1].labels)


def test_a_rank_for_each_state():
    rng = np.random.default_rng(0)
    maps = np.array([rng.random((40, rank)) @ rng.random((rank, 30)) for rank in (3, 1)])
    frames = np.tensordot(SMALL.instrument @ SMALL.states[:2].T, maps, 1)
    fit = sb.decompose(frames, SMALL.instrument, rank=[1, 3], states=SMALL.states[[1, 0]], objective="paper")
    assert fit.ranks == (1, 3)
    assert_allclose(fit.maps, maps[::-1], atol=1e-3)


def test_a_zero_fourth_column_is_a_linear_instrument():
    linear = sb.instruments.linear([0, 45, 90, 135])
    scene = sb.simulate.mixture((40, 40), 2, 2, snr=40, instrument=linear)
    fit = sb.decompose(scene.intensities, np.c_[linear, np.zeros(4)], 2, 2)
    assert fit.stokes.shape == (3, 40, 40)
    assert sb.metrics.nmse(fit, scene) < 1e-3


def test_a_warm_start_goes_on_from_the_earlier_result():
    earlier = fit_small()
    maps = earlier.maps.copy()
    warm = sb.decompose(SMALL.intensities, SMALL.instrument, init=earlier, objective="paper", max_iter=1)
    assert warm.history[0] <= earlier.history[-1] * (1 + 1e-5) < fit_small(max_iter=1).history[0] / 2
    assert_array_equal(earlier.factors.maps(slice(None)), maps)


def test_the_callback_sees_each_iteration_and_can_stop_the_fit():
    seen = []

    def watch(progress):
        seen.append(progress)
        if progress.iteration == 3:
            raise StopIteration

    fit = fit_small(callback=watch)
    assert [(progress.iteration, progress.cost) for progress in seen] == list(enumerate(fit.history, start=1))
    assert_array_equal(seen[1].result().maps, fit_small(max_iter=2).maps)
    assert (fit.n_iter, fit.converged) == (3, False)
    assert_sound(fit, (40, 36))


def test_a_tiny_tolerance_fits_exact_data_beyond_float32():
    clean = np.tensordot(SMALL.instrument, SMALL.stokes, 1)
    fit = sb.decompose(clean, SMALL.instrument, 3, 2, objective="paper", tol=1e-12, max_iter=3000)
    assert fit.history[-1] < 1e-18 * np.sum(clean**2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_states": 0}, "whole number from 1 to 32"),
        ({"n_states": 2.5}, "whole number"),
        ({"rank": 37}, "above the size of the 40 x 36 image"),
        ({"rank": []}, "whole number"),
        ({"rank": "3"}, "whole number"),
        ({"n_states": 3, "rank": [2, 2]}, "`n_states` gives 3 but `rank` gives 2"),
        ({"states": [[1, 2, 0, 0]]}, "not physical"),
        ({"states": [[1, 0, 0]]}, "one row of 4"),
        ({"solver": "als"}, "choose from 'hals'"),
        ({"init": np.ones(3)}, "`init` is of type ndarray"),
        ({"max_iter": 0}, "max_iter"),
        ({"tol": float("nan")}, "tol"),
        ({"seed": -1}, "seed"),
        ({"callback": 3}, "not callable"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.decompose(SMALL.intensities, SMALL.instrument, **options)


def test_a_warm_start_of_another_shape_is_refused():
    with pytest.raises(sb.InputError, match=r"\(4, 40, 36\).*\(4, 30, 36\)"):
        sb.decompose(SMALL.intensities[:, :30], SMALL.instrument, init=fit_small(max_iter=1))
