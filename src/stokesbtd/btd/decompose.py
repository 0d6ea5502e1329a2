"""The public entry point of Stokes-BTD."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.btd import starts
from stokesbtd.btd.band import Band
from stokesbtd.btd.checks import Request, make_requests
from stokesbtd.btd.factors import Factors
from stokesbtd.btd.model import Decomposition, join_models
from stokesbtd.btd.plan import Plan, following_plan, make_plan, read_scene
from stokesbtd.btd.problem import Problem
from stokesbtd.btd.residuals import Comparison
from stokesbtd.btd.solvers.loop import SOLVERS, Solution, solve
from stokesbtd.core.instrument import InstrumentLike, as_instrument
from stokesbtd.core.settings import DecomposeSettings, ModelSettings, documents, resolve
from stokesbtd.prepare.door import measure
from stokesbtd.regions.maps import SharpMaps, renumbered
from stokesbtd.regions.observation import Observation
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import serial_blas

_MAX_ITER = 1000
_TOL = 1e-5
_TOL_OF_REGIONS = 3e-3  # their states and labels are settled before the fit, which only refines the maps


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
    """Split a polarization image into R states, each with a non-negative map (Barreto et al., 2024).

    `intensities` are (M, H, W) frames or a raw mosaic. `n_states` is R, which the data decides if it is left out.
    With bands, the states are (R, K, B) and the maps (R, B, H, W), and the labels are those of all bands.
    `rank` is the maps' L, or one for each state; without it, regions get maps as sharp as the recovered image.
    `callback` is called with a `Progress` after each iteration, and may raise
    StopIteration to end the fit.
    """
    resolved = resolve(settings, DecomposeSettings, n_states=n_states, rank=rank, method="model", segment=False)
    if callback is not None and not callable(callback):
        raise InputError("`callback` is not callable; pass a function of one argument.")
    with serial_blas():
        return fit_model(Observation(measure(intensities, as_instrument(instrument), resolved)), resolved, callback)


def fit_model(
    observation: Observation, settings: ModelSettings, callback: Callable[[Progress], object] | None = None
) -> Decomposition:
    """`decompose` for frames that have passed the door."""
    measurement = observation.measurement
    requests = make_requests(settings, measurement.result_size, measurement.instrument)
    bands = [Band(observation, index) for index in range(len(requests))]
    lead = 1 if measurement.instrument.bayer else measurement.brightest  # green has the most samples
    reading = read_scene(bands, requests, lead)
    plan = make_plan(bands[lead], requests[lead], reading)
    has_order = requests[lead].states is not None or (len(bands) > 1 and plan.scene == "regions")
    first = _fit_band(bands[lead], requests[lead], plan, has_order, settings, callback)
    if len(bands) == 1:
        return first

    def follow(band: Band, request: Request) -> Decomposition:
        """Where states are free, the maps of the lead tell which belong together."""
        if first.factors is None or first.scene == "regions":
            return _fit_band(band, request, make_plan(band, request, reading), True, settings, callback)
        request = replace(request, earlier=request.earlier or first.factors)
        return _fit_band(band, request, following_plan(band, request, first.ranks), True, settings, callback)

    return join_models(
        [first if band.index == lead else follow(band, one) for band, one in zip(bands, requests, strict=True)]
    )


def _fit_band(
    band: Band,
    request: Request,
    plan: Plan,
    keep_order: bool,
    settings: ModelSettings,
    callback: Callable[[Progress], object] | None,
) -> Decomposition:
    describe = partial(_result, band, request, plan, keep_order, settings["solver"])
    max_iter, tol = settings["max_iter"] or _MAX_ITER, settings["tol"]
    if tol is None:
        tol = _TOL_OF_REGIONS if plan.scene == "regions" else _TOL

    def should_stop(iteration: int, cost: float, result: Callable[[], Decomposition]) -> bool:
        try:
            if callback is not None:
                callback(Progress(iteration, max_iter, cost, result))
        except StopIteration:
            return True
        return False

    if isinstance(problem := plan.model, SharpMaps):  # read in one step
        fit = describe(None)
        if callback is not None:
            should_stop(1, fit.history[0], lambda: fit)
        return fit

    def after_iteration(so_far: Solution) -> bool:
        snapshot = replace(so_far, costs=so_far.costs.copy())
        return should_stop(len(so_far.costs), problem.target.user_cost(so_far.costs[-1]), partial(describe, snapshot))

    rng, solver = np.random.default_rng(request.seed), SOLVERS[settings["solver"]]()
    start = _start(problem, plan, request, settings["init"], rng)
    return describe(solve(problem, start, solver, max_iter, tol, rng, after_iteration if callback else None))


def _result(
    band: Band, request: Request, plan: Plan, keep_order: bool, solver: str, solution: Solution | None
) -> Decomposition:
    terms: Factors | SharpMaps
    labels, history = plan.labels, []
    if isinstance(plan.model, SharpMaps):
        terms = plan.model if keep_order else plan.model.brightest_first()
        labels = terms.labels
    else:
        assert solution is not None
        terms, order = solution.factors.canonical(plan.model.target.scale, keep_order)
        labels = None if labels is None else renumbered(labels, order)
        history = [plan.model.target.user_cost(cost) for cost in solution.costs]
    return Decomposition(
        (terms,),
        Comparison(plan.frames, terms, band.index, history),
        converged=solution is None or solution.converged,
        noise=plan.frames.noise,
        objective=request.objective,
        solver=solver,
        scene=plan.scene,
        chosen=tuple(name for name in ("n_states", "rank") if getattr(request, name) is None),
        summary=plan.summary,
        region_labels=labels,
        empty=band.observation.empty if labels is not None else _unlabelled(band, request),
    )


def _unlabelled(band: Band, request: Request) -> np.ndarray | None:
    """Where the largest of low-rank maps means nothing."""
    valid = band.frames.valid
    empty = None if valid is None else np.asarray(~valid.any(axis=0))
    if request.objective == "paper" or not (dark := band.stokes[0] == 0).any():
        return empty
    return np.asarray(dark if empty is None else dark | empty)


def _start(
    problem: Problem, plan: Plan, request: Request, init: str | Decomposition, rng: np.random.Generator
) -> Factors:
    target, ranks = problem.target, problem.ranks
    if request.earlier is not None:
        return starts.warm_start(target, request.earlier, plan.states)
    if init == "random":
        return starts.random_start(target, ranks, plan.states, rng)
    if plan.scene == "regions" and plan.states is not None:
        return starts.coarse_start(problem, plan.states, rng)
    return starts.kmeans_start(target, ranks, plan.states, rng)
