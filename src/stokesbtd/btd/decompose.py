"""The public entry point of Stokes-BTD."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.btd import starts
from stokesbtd.btd.checks import Request, make_request, ranks_for
from stokesbtd.btd.factors import Factors
from stokesbtd.btd.hot_pixels import without_hot_pixels
from stokesbtd.btd.model import Decomposition
from stokesbtd.btd.plan import Plan, plain_plan, plan_from_data
from stokesbtd.btd.solvers.loop import SOLVERS, Solution, solve
from stokesbtd.core.instrument import InstrumentLike, as_instrument
from stokesbtd.core.matrix import mix
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.settings import DecomposeSettings, ModelSettings, documents, resolve
from stokesbtd.prepare.door import measure
from stokesbtd.prepare.noise.estimate import noise_of
from stokesbtd.recovery.recover import Recovery
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import serial_blas

_MAX_ITER = 1000
_TOL = 1e-5
_TOL_OF_REGIONS = 3e-3  # their states and labels are settled before the fit, which only refines the maps
_RESIDUAL_PIXELS = 2**16


@dataclass(frozen=True)
class Progress:
    iteration: int
    max_iter: int
    cost: float
    result: Callable[[], Decomposition]  # forms the best model so far


@documents(DecomposeSettings)
def decompose(
    intensities: ArrayLike,
    instrument: InstrumentLike,
    n_states: int | None = None,
    rank: int | Sequence[int] | None = None,
    *,
    callback: Callable[[Progress], object] | None = None,
    **settings: Unpack[DecomposeSettings],
) -> Decomposition:
    """Split a polarization image into R states, each with a non-negative map of rank L (Barreto et al., 2024).

    `intensities` are (M, H, W) frames or a raw mosaic. `n_states` is R, and `rank` one L or one for each state; the
    data decides what is left out. `callback` is called with a `Progress` after each iteration, and may raise
    StopIteration to end the fit.
    """
    resolved = resolve(settings, DecomposeSettings, n_states=n_states, rank=rank, method="model", segment=False)
    if callback is not None and not callable(callback):
        raise InputError("`callback` is not callable; pass a function of one argument.")
    with serial_blas():
        measurement = measure(intensities, as_instrument(instrument), resolved)
        if measurement.instrument.cell:  # its noise is that of the raw samples
            measurement = Recovery(replace(measurement, noise=noise_of(measurement))).frames()
        return fit_model(measurement, resolved, callback)


def fit_model(
    measurement: Measurement, settings: ModelSettings, callback: Callable[[Progress], object] | None = None
) -> Decomposition:
    """`decompose` for separate frames that have passed the door."""
    empty = None if measurement.valid is None else np.asarray(~measurement.valid.any(axis=0))
    request = make_request(settings, measurement.size, measurement.matrix)
    if request.objective == "auto":
        measurement = without_hot_pixels(measurement)
    if request.objective == "paper" and request.n_states is not None and request.rank is not None:
        plan = plain_plan(measurement, request, ranks_for(request.n_states, request.rank))
    else:
        noise = noise_of(measurement)
        measurement = replace(measurement, noise=noise)
        plan = plan_from_data(measurement, request, noise)
    describe = partial(_result, measurement, request, plan, settings["solver"], empty)
    max_iter, tol = settings["max_iter"] or _MAX_ITER, settings["tol"]
    if tol is None:
        tol = _TOL_OF_REGIONS if plan.scene == "regions" else _TOL

    def should_stop(so_far: Solution) -> bool:
        try:
            if callback is not None:
                cost = plan.problem.target.user_cost(so_far.costs[-1])
                snapshot = replace(so_far, costs=so_far.costs.copy())
                callback(Progress(len(so_far.costs), max_iter, cost, partial(describe, snapshot)))
        except StopIteration:
            return True
        return False

    rng = np.random.default_rng(request.seed)
    start = _start(plan, request, settings["init"], rng)
    return describe(solve(plan.problem, start, SOLVERS[settings["solver"]](), max_iter, tol, rng, should_stop))


def _result(
    measurement: Measurement,
    request: Request,
    plan: Plan,
    solver: str,
    empty: np.ndarray | None,
    solution: Solution,
) -> Decomposition:
    target = plan.problem.target
    factors, order = solution.factors.canonical(target.scale, keep_order=request.states is not None)
    residual, residual_over_noise = _residuals(measurement, factors)
    renumbered = np.r_[0, np.argsort(order) + 1].astype(np.uint8)
    return Decomposition(
        factors,
        history=np.array([target.user_cost(cost) for cost in solution.costs]),
        converged=solution.converged,
        residual=residual,
        residual_over_noise=residual_over_noise,
        noise=measurement.noise,
        objective=request.objective,
        solver=solver,
        scene=plan.scene,
        chosen=tuple(name for name in ("n_states", "rank") if getattr(request, name) is None),
        region_labels=None if plan.labels is None else renumbered[plan.labels],
        empty=empty,
    )


def _start(plan: Plan, request: Request, init: str | Decomposition, rng: np.random.Generator) -> Factors:
    target, ranks = plan.problem.target, plan.problem.ranks
    if request.earlier is not None:
        return starts.warm_start(target, request.earlier, plan.states)
    if init == "random":
        return starts.random_start(target, ranks, plan.states, rng)
    if plan.scene == "regions" and plan.states is not None:
        return starts.coarse_start(plan.problem, plan.states, rng)
    return starts.kmeans_start(target, ranks, plan.states, rng)


def _residuals(measurement: Measurement, factors: Factors) -> tuple[float, float | None]:
    """The misfit relative to the frames and to the noise. On a large image, evenly spaced rows stand for all."""
    height, width = measurement.size
    rows = slice(None, None, min(height * width // _RESIDUAL_PIXELS, height // 64) | 1)
    noise = measurement.noise
    unit = measurement.peak or 1.0
    frames = np.multiply(measurement.frames[:, rows], 1 / unit, dtype=np.float32)
    misfit = mix((measurement.matrix @ factors.s.T / unit).astype(factors.a.dtype), factors.maps(rows)) - frames
    if measurement.valid is not None:
        frames, misfit = frames[measurement.valid[:, rows]], misfit[measurement.valid[:, rows]]
    cost, energy = float(np.vdot(misfit, misfit)), float(np.vdot(frames, frames))
    expected = 0.0 if noise is None else float(noise.variance(frames * np.float64(unit)).sum()) / unit**2
    return (cost / energy) ** 0.5 if energy else 0.0, (cost / expected) ** 0.5 if expected else None
