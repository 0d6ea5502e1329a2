"""The public entry point of Stokes-BTD."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.btd import options, starts
from stokesbtd.btd.factors import Factors
from stokesbtd.btd.hot_pixels import without_hot_pixels
from stokesbtd.btd.model import Decomposition
from stokesbtd.btd.plan import Plan, Request, plain_plan, plan_from_data
from stokesbtd.btd.solvers.loop import SOLVERS, Solution, solve
from stokesbtd.errors import InputError
from stokesbtd.measurement import Measurement, Saturation, check_measurement
from stokesbtd.optics.matrix import mix
from stokesbtd.recovery.noise import Noise, resolve_noise
from stokesbtd.threads import serial_blas

_MAX_ITER = 1000
_TOL = 1e-5
_TOL_OF_REGIONS = 3e-3  # their states and labels are settled before the fit, which only refines the maps
_FLOAT32_CONDITION, _FLOAT32_TOL = 1e3, 1e-9
_RESIDUAL_PIXELS = 2**16


@dataclass(frozen=True)
class Progress:
    iteration: int
    max_iter: int
    cost: float
    result: Callable[[], Decomposition]  # forms the best model so far


def decompose(
    intensities: ArrayLike,
    instrument: ArrayLike,
    n_states: int | None = None,
    rank: int | Sequence[int] | None = None,
    *,
    states: ArrayLike | None = None,
    solver: str = "hals",
    init: str | Decomposition = "kmeans",
    objective: str = "auto",
    scene: str = "auto",
    noise: Noise | float | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    seed: int = 0,
    mask: ArrayLike | None = None,
    saturation: Saturation = "auto",
    callback: Callable[[Progress], object] | None = None,
) -> Decomposition:
    """Split a polarization image into R states, each with a non-negative map of rank L (Barreto et al., 2024).

    intensities, instrument: (M, H, W) frames and the (M, K) matrix that measured them.
    n_states, rank: R, and one L or one for each state. The data decides what is left out.
    states: (R, K) states to keep fixed, in this order.
    solver: "hals", or the paper's "admm" or "bpg".
    init: "kmeans", "random" or an earlier result.
    objective: "paper" is cost (5) and nothing else. "auto" keeps the states of regions unbiased.
    scene: "regions" or "mixture", to overrule what "auto" finds.
    noise: a standard deviation or a `Noise`, in place of the estimate.
    max_iter, tol: stop after this many iterations, or once one lowers the cost by less than this share.
    mask: true where a sample is valid, as (H, W) or (M, H, W). NaN and saturated samples are left out too.
    saturation: the level at which samples clip, "auto" to find it, or None.
    callback: called with a `Progress` after each iteration. It may raise StopIteration to end the fit.
    """
    options.check_choice("solver", solver, SOLVERS)
    options.check_choice("objective", objective, ("auto", "paper"))
    options.check_choice("scene", scene, ("auto", "regions", "mixture"))
    if not isinstance(init, Decomposition):
        options.check_choice("init", init, ("kmeans", "random"))
    limit = _MAX_ITER if max_iter is None else options.check_whole("max_iter", max_iter, 1)
    options.check_tolerance(0 if tol is None else tol)
    if callback is not None and not callable(callback):
        raise InputError("callback is not callable; pass a function of one argument.")
    measurement = check_measurement(intensities, instrument, mask, saturation)
    empty = None if measurement.valid is None else np.asarray(~measurement.valid.any(axis=0))

    with serial_blas():
        request = _request(measurement, n_states, rank, states, init, objective, scene, tol, seed)
        if objective == "auto":
            measurement = without_hot_pixels(measurement)
        if objective == "paper" and request.n_states is not None and request.rank is not None:
            known_noise = None if noise is None else resolve_noise(measurement, noise)
            plan = plain_plan(measurement, request, options.ranks_for(request.n_states, request.rank))
        else:
            known_noise = resolve_noise(measurement, noise)
            plan = plan_from_data(measurement, request, known_noise)
        describe = partial(_result, measurement, request, plan, known_noise, solver, empty)

        def should_stop(so_far: Solution) -> bool:
            try:
                if callback is not None:
                    cost = plan.problem.target.user_cost(so_far.costs[-1])
                    snapshot = replace(so_far, costs=so_far.costs.copy())
                    callback(Progress(len(so_far.costs), limit, cost, partial(describe, snapshot)))
            except StopIteration:
                return True
            return False

        if tol is None:
            tol = _TOL_OF_REGIONS if plan.scene == "regions" else _TOL
        rng = np.random.default_rng(request.seed)
        start = _start(plan, request, init, rng)
        return describe(solve(plan.problem, start, SOLVERS[solver](), limit, tol, rng, should_stop))


def _result(
    measurement: Measurement,
    request: Request,
    plan: Plan,
    noise: Noise | None,
    solver: str,
    empty: np.ndarray | None,
    solution: Solution,
) -> Decomposition:
    target = plan.problem.target
    factors, order = solution.factors.canonical(target.scale, keep_order=request.states is not None)
    residual, residual_over_noise = _residuals(measurement, factors, noise)
    renumbered = np.r_[0, np.argsort(order) + 1].astype(np.uint8)
    return Decomposition(
        factors,
        history=np.array([target.user_cost(cost) for cost in solution.costs]),
        converged=solution.converged,
        residual=residual,
        residual_over_noise=residual_over_noise,
        noise=noise,
        objective=request.objective,
        solver=solver,
        scene=plan.scene,
        chosen=tuple(name for name in ("n_states", "rank") if getattr(request, name) is None),
        region_labels=None if plan.labels is None else renumbered[plan.labels],
        empty=empty,
    )


def _request(
    measurement: Measurement,
    n_states: int | None,
    rank: int | Sequence[int] | None,
    states: ArrayLike | None,
    init: str | Decomposition,
    objective: str,
    scene: str,
    tol: float | None,
    seed: int,
) -> Request:
    shape, size = measurement.frames.shape[1:], measurement.instrument.shape[1]
    ranks = options.check_rank(rank, shape)
    fixed = None if states is None else options.check_states(states, size)
    earlier = init.factors if isinstance(init, Decomposition) else None
    count = options.agreed_count(
        {
            "n_states": n_states,
            "rank": len(ranks) if isinstance(ranks, tuple) else None,
            "states": None if fixed is None else len(fixed),
            "init": None if earlier is None else len(earlier.ranks),
        }
    )
    if ranks is not None:
        options.ranks_for(count or 1, ranks)
    if earlier is not None:
        theirs = (earlier.s.shape[1], earlier.a.shape[1], earlier.b.shape[1]), earlier.ranks
        ours = (size, *shape), earlier.ranks if ranks is None else options.ranks_for(len(earlier.ranks), ranks)
        if theirs != ours:
            raise InputError(
                f"The earlier result has shape {theirs[0]} and ranks {theirs[1]}, but this fit has shape {ours[0]} "
                f"and ranks {ours[1]}; start from one that matches, or from 'kmeans'."
            )
        ranks = earlier.ranks
    precise = np.linalg.cond(measurement.instrument) > _FLOAT32_CONDITION or (tol and tol < _FLOAT32_TOL)
    dtype = np.float64 if precise else np.float32
    return Request(count, ranks, fixed, earlier, objective, scene, dtype, options.check_whole("seed", seed, 0))


def _start(plan: Plan, request: Request, init: str | Decomposition, rng: np.random.Generator) -> Factors:
    target = plan.problem.target
    if request.earlier is not None:
        return starts.warm_start(target, request.earlier, plan.states)
    if init == "random":
        return starts.random_start(target, plan.ranks, plan.states, rng)
    if plan.scene == "regions" and plan.states is not None:
        return starts.coarse_start(plan.problem, plan.ranks, plan.states, rng)
    return starts.kmeans_start(target, plan.ranks, plan.states, rng)


def _residuals(measurement: Measurement, factors: Factors, noise: Noise | None) -> tuple[float, float | None]:
    """The misfit relative to the frames and to the noise. On a large image, evenly spaced rows stand for all."""
    rows = slice(None, None, min(measurement.frames[0].size // _RESIDUAL_PIXELS, measurement.frames.shape[1] // 64) | 1)
    unit = measurement.peak or 1.0
    frames = np.multiply(measurement.frames[:, rows], 1 / unit, dtype=np.float32)
    misfit = mix((measurement.instrument @ factors.s.T / unit).astype(factors.a.dtype), factors.maps(rows)) - frames
    if measurement.valid is not None:
        frames, misfit = frames[measurement.valid[:, rows]], misfit[measurement.valid[:, rows]]
    cost, energy = float(np.vdot(misfit, misfit)), float(np.vdot(frames, frames))
    expected = 0.0 if noise is None else float(noise.variance(frames * np.float64(unit)).sum()) / unit**2
    return (cost / energy) ** 0.5 if energy else 0.0, (cost / expected) ** 0.5 if expected else None
