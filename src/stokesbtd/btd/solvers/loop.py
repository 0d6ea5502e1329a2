"""The outer loop (6)-(8) that every solver shares: it extrapolates, records, stops and keeps the best model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from stokesbtd.btd.factors import Factors
from stokesbtd.btd.passes import Step
from stokesbtd.btd.problem import Block, Problem
from stokesbtd.btd.solvers.admm import Admm
from stokesbtd.btd.solvers.bpg import Bpg
from stokesbtd.btd.solvers.hals import Hals
from stokesbtd.btd.solvers.momentum import Momentum

_WINDOWS = (3, 20)  # progress is judged over the last quarter of the iterations, within these bounds
_TIDY_EVERY = 8
_COST_PRECISION = 1e-4  # of a cost that is not summed from the residual


class Solver(Protocol):
    extrapolates: bool
    period: int  # one iteration in so many moves the states too

    def prepare(self, block: Block) -> Step:
        """A step that returns a new feasible array, nearer to the block's optimum than the one it is given."""


SOLVERS: dict[str, Callable[[], Solver]] = {"hals": Hals, "admm": Admm, "bpg": Bpg}


@dataclass(frozen=True)
class Solution:
    factors: Factors
    costs: list[float]  # the lowest so far, after each iteration, in the model's units
    converged: bool


def solve(
    problem: Problem,
    start: Factors,
    solver: Solver,
    max_iter: int,
    tol: float,
    rng: np.random.Generator,
    should_stop: Callable[[Solution], bool] | None = None,
) -> Solution:
    """Stop once the cost falls by less than `tol` of itself an iteration, or when `should_stop` returns True."""
    factors = best = start
    momentum = Momentum(solver.prepare) if solver.extrapolates else None
    epsilon = float(np.finfo(start.a.dtype).eps)
    precision, rounding = epsilon * problem.target.energy, (4 * epsilon) ** 2 * problem.target.energy
    costs: list[float] = []
    lowest = cost = change = np.inf
    for iteration in range(1, max_iter + 1):
        is_whole = (iteration - 1) % solver.period == 0 or min(change, _COST_PRECISION * cost) < precision
        before, (factors, cost) = cost, problem.iterate(factors, (momentum or solver).prepare, is_whole)
        change = abs(before - cost)
        if cost < lowest:
            lowest, best = cost, factors
        costs.append(lowest)
        window = min(max(iteration // 4, _WINDOWS[0]), _WINDOWS[1])
        stalled = iteration > window and costs[-1 - window] - lowest < tol * window * lowest
        converged = stalled or (tol > 0 and lowest <= rounding)
        solution = Solution(best, costs, bool(converged))
        if (should_stop is not None and should_stop(solution)) or converged:
            break
        if momentum:
            factors = momentum.judge(factors, cost)
        if iteration % _TIDY_EVERY == 0:
            factors = factors.copy()
            if factors.tidy(rng) and momentum:
                momentum.forget()
    return solution
