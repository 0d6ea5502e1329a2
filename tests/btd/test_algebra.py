"""The fast algebra against the paper's equations, in float64."""

import numpy as np
import pytest
import reference
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import measured
from scipy.optimize import nnls

import stokesbtd as sb
from stokesbtd.btd.factors import Factors
from stokesbtd.btd.problem import Block, Problem, WhitenedCone
from stokesbtd.btd.solvers.loop import SOLVERS
from stokesbtd.btd.target import reduce_measurement
from stokesbtd.core.cone import random_pure_states

sizes = {
    "shape": st.tuples(st.integers(1, 300), st.integers(1, 300)),
    "ranks": st.lists(st.integers(1, 4), min_size=1, max_size=6).map(tuple),
    "k": st.sampled_from([3, 4]),
    "seed": st.integers(0, 1000),
}


def draw(shape, ranks, k, seed, missing=0.0, softening=0.0):
    """Random data, and random factors in the model's units and in the paper's layout."""
    rng = np.random.default_rng(seed)
    p, y = rng.standard_normal((k + 1 + seed % 3, k)), 7 * rng.random((*shape, k + 1 + seed % 3))
    valid = rng.random(y.shape) >= missing
    valid[0, 0] = True
    measurement = measured(np.moveaxis(y, 2, 0), p, mask=np.moveaxis(valid, 2, 0))
    target = reduce_measurement(measurement, softening, np.float64)
    a, b = (rng.random((sum(ranks), size)) for size in shape)
    factors = Factors(a, b, random_pure_states(len(ranks), k, rng), ranks)
    return y, p, valid, target, factors, (a.T, b.T, factors.s.T * target.scale, ranks)


class Recorder:
    """A solver that changes nothing, and keeps the systems that it was given."""

    def __init__(self):
        self.grams, self.parts = {}, {}

    def prepare(self, block):
        self.grams[block.name] = block.gram

        def step(right_side, current, part):
            self.parts.setdefault(block.name, {})[part] = right_side.copy()
            return current

        return step

    def right_side(self, name):
        return np.hstack([part for _, part in sorted(self.parts[name].items())])


def assert_close(actual, desired):
    assert_allclose(actual, desired, rtol=0, atol=1e-10 * np.abs(desired).max())


@given(**sizes)
@example((261, 530), (3, 1, 2, 2, 4), 4, 0)
def test_normal_equations_and_cost_match_the_paper(shape, ranks, k, seed):
    y, p, _, target, factors, (a, b, s, _) = draw(shape, ranks, k, seed)
    recorder = Recorder()
    _, cost = Problem(target, ranks).iterate(factors, recorder.prepare)
    assert_close(cost * target.cost_unit + target.unexplained, reference.cost(y, p, a, b, s, ranks))
    for name, (design, data) in {
        "A": reference.system_a(y, p, b, s, ranks),
        "B": reference.system_b(y, p, a, s, ranks),
    }.items():
        assert_close(recorder.grams[name] * target.cost_unit, design.T @ design)
        assert_close(recorder.right_side(name) * target.cost_unit, design.T @ data)
    design, data = reference.system_s(y, a, b, ranks)
    assert_close(recorder.grams["S"], design.T @ design)
    assert_close(recorder.right_side("S") @ target.root * target.cost_unit / target.scale, design.T @ data @ p)


@given(**sizes, missing=st.sampled_from([0.0, 0.05, 0.5]), solver=st.sampled_from(sorted(SOLVERS)))
def test_cost_after_a_step_is_the_true_cost(shape, ranks, k, seed, missing, solver):
    y, p, valid, target, factors, _ = draw(shape, ranks, k, seed, missing)
    # With missing samples the states' step is scored on the bound that lies above the cost, so they stay fixed here.
    new, cost = Problem(target, ranks, fixed_states=missing > 0).iterate(factors, SOLVERS[solver]().prepare)
    naive = reference.cost(y, p, new.a.T, new.b.T, new.s.T * target.scale, ranks, valid)
    assert cost * target.cost_unit + target.unexplained == pytest.approx(naive, rel=1e-4 if missing else 1e-10)


@given(**sizes, overlap=st.sampled_from([0.0, 0.3]))
def test_a_round_without_the_states_has_the_true_cost(shape, ranks, k, seed, overlap):
    *_, target, factors, _ = draw(shape, ranks, k, seed)
    problem, solver = Problem(target, ranks, bool(overlap), overlap), SOLVERS["hals"]()
    moved = problem.iterate(factors, solver.prepare)[0]
    new, cost = problem.iterate(moved, solver.prepare, is_whole=False)
    assert new.s is moved.s
    exact = Problem(target, ranks, True, overlap).iterate(new, Recorder().prepare)[1]
    assert cost == pytest.approx(exact, abs=1e-10 * target.energy)


@pytest.mark.parametrize("snr", [20, 60, np.inf])
@pytest.mark.parametrize("max_iter", [60, 61, 62])
def test_the_history_ends_with_the_cost_of_the_result(snr, max_iter):
    scene = sb.simulate.mixture((70, 90), 2, 2, snr=snr)
    fit = sb.decompose(scene.intensities, scene.instrument, 2, 2, objective="paper", max_iter=max_iter, tol=0)
    cost = np.sum((scene.intensities - np.tensordot(scene.instrument, fit.stokes.astype(float), 1)) ** 2)
    assert fit.history[-1] == pytest.approx(cost, rel=1e-3, abs=1e-12 * np.sum(scene.intensities**2))


@pytest.mark.parametrize("missing", [0, 0.3])
def test_softened_cost_weights_by_noise_plus_model_error(missing):
    y, p, valid, target, factors, paper = draw((6, 5), (2, 1), 4, 1, missing, softening=30.0)
    problem, unit = Problem(target, factors.ranks, fixed_states=True), p / np.linalg.norm(p, 2)

    def naive(gain):
        misfit = y - gain * reference.model(*paper) @ p.T
        return sum(
            r[v] @ np.linalg.solve(np.eye(v.sum()) + 30 * unit[v] @ unit[v].T, r[v])
            for r, v in zip(misfit.reshape(-1, len(p)), valid.reshape(-1, len(p)), strict=True)
        )

    def fast(gain):
        scaled = Factors(gain * factors.a, factors.b, factors.s, factors.ranks)
        return problem.iterate(scaled, Recorder().prepare)[1] * target.cost_unit / 31

    assert fast(2) - fast(1) == pytest.approx(naive(2) - naive(1), rel=1e-5)


def test_overlap_penalty_is_in_the_cost_and_in_its_slope():
    *_, target, factors, _ = draw((9, 7), (2, 1, 3), 4, 0)
    maps, whitened = factors.maps(slice(None)), factors.s @ target.root
    penalty = sum(
        np.sum((whitened[r] - whitened[q]) ** 2) * np.vdot(maps[r], maps[q]) for r in range(3) for q in range(r)
    )
    plain, penalized = Recorder(), Recorder()
    without = Problem(target, factors.ranks, True).iterate(factors, plain.prepare)[1]
    assert_close(
        Problem(target, factors.ranks, True, 0.3).iterate(factors, penalized.prepare)[1] - without, 0.3 * penalty
    )
    assert_close(np.vdot(factors.a, (penalized.grams["A"] - plain.grams["A"]) @ factors.a), 0.3 * penalty)


@pytest.mark.parametrize("solver", SOLVERS)
@given(count=st.integers(1, 9), length=st.sampled_from([1, 5, 131]), seed=st.integers(0, 1000))
def test_repeated_steps_reach_the_non_negative_optimum(solver, count, length, seed):
    rng = np.random.default_rng(seed)
    design, data = rng.standard_normal((40, count)) * 10 ** rng.uniform(-2, 2, count), rng.standard_normal((40, length))
    step, values = SOLVERS[solver]().prepare(Block("A", design.T @ design)), np.zeros((count, length))
    for _ in range(100):
        values = step(design.T @ data, values, 0)
    assert_allclose(values, np.transpose([nnls(design, column)[0] for column in data.T]), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@given(seed=st.integers(0, 1000))
def test_state_steps_reach_the_papers_projection(solver, seed):
    wanted = np.random.default_rng(seed).standard_normal((3, 4))
    gram, values = np.diag([1.0, 4.0, 0.1]), np.tile([1.0, 0, 0, 0], (3, 1))
    step = SOLVERS[solver]().prepare(Block("S", gram, WhitenedCone(np.eye(4))))
    for _ in range(50):
        values = step(gram @ wanted, values, 0)
    assert_allclose(values, [reference.project(state) for state in wanted], atol=1e-10)


@given(st.lists(st.floats(-1e3, 1e3), min_size=4, max_size=4))
def test_closed_form_projection_is_the_papers(stokes):
    assert_allclose(sb.project_to_cone(stokes), reference.project(stokes), atol=1e-10)
    assert sb.is_physical(sb.project_to_cone(stokes))


@given(seed=st.integers(0, 1000))
def test_tidying_keeps_the_model(seed):
    *_, factors, _ = draw((8, 6), (3, 2), 4, seed)
    factors.a[0] = 0
    factors.a[3] *= 1e6
    before = factors.maps(slice(None))
    assert factors.tidy(np.random.default_rng(seed))
    assert_close(factors.maps(slice(None)), before)
    assert np.count_nonzero(factors.b[0]) == 1
    assert np.linalg.norm(factors.a[3]) == pytest.approx(np.linalg.norm(factors.b[3]))


@pytest.mark.parametrize("solver", SOLVERS)
def test_rebalancing_between_steps_changes_nothing(solver):
    rng = np.random.default_rng(0)
    design, data, shift = rng.random((40, 6)), rng.standard_normal((40, 9)), 10 ** rng.uniform(-3, 3, (6, 1))
    results = []
    for factor in (np.ones_like(shift), shift):
        state = SOLVERS[solver]()
        values = state.prepare(Block("A", design.T @ design))(design.T @ data, np.ones((6, 9)), 0)
        other = design * factor.T
        results.append(state.prepare(Block("A", other.T @ other))(other.T @ data, values / factor, 0) * factor)
    assert_close(*results)
