"""Whether a scene is a true mixture, and of how many states of what rank, from short fits to a thinned image.

In a mixture no pixel shows a state on its own, and only the low rank of the maps reveals the states. So a scene
counts as one if a low-rank model fits it down to the noise, and clearly better than with states that pixels do show.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from stokesbtd.btd.factors import Factors
from stokesbtd.btd.problem import Problem
from stokesbtd.btd.solvers.hals import Hals
from stokesbtd.btd.solvers.loop import solve
from stokesbtd.btd.starts import kmeans_start
from stokesbtd.btd.target import Target, reduce_measurement
from stokesbtd.measurement import Measurement

_SIDE = 128  # of the thinned image, unless the given ranks need more
_ITERATIONS, _TOL = 60, 5e-4
_FIRST_RANK, _LARGEST_RANK, _MOST_STATES = 8, 24, 8
_PRICE = 2.2  # of a parameter, in noise variances: a rank-one term that fits only noise gains about 2 for each
_NEAR_NOISE = 1.25
_NEARLY_EXACT = 0.01  # of the variation in polarization: what short fits leave of data without noise
_CLEARLY_BETTER = 1.15


@dataclass(frozen=True)
class Trial:
    factors: Factors
    cost: float
    score: float


class MixtureSearch:
    """Settings that are None are searched for. `variance` is the mean noise variance of a sample."""

    def __init__(
        self,
        measurement: Measurement,
        variance: float,
        n_states: int | None,
        rank: int | tuple[int, ...] | None,
        states: np.ndarray | None,
        seed: int,
    ) -> None:
        self.n_states, self.rank, self.states, self.seed = n_states, rank, states, seed
        given = sum(rank) if isinstance(rank, tuple) else (rank or 0) * (n_states or 4)
        self.target = _thinned(measurement, max(_SIDE, 2 * given))
        self.size = self.target.planes.size
        self.variance = variance / self.target.cost_unit
        flat = self.target.planes.reshape(len(self.target.root), -1).astype(np.float64)
        self.energies = np.linalg.eigvalsh(flat @ flat.T)
        self.floor = _NEARLY_EXACT * self.energies[:-1].sum() + 1e-12 * self.size
        self.trial = cache(self._trial)
        dimensions = np.count_nonzero(self.energies > _NEAR_NOISE * self.variance * flat.shape[1] + self.floor / 10)
        self.first = n_states or max(int(dimensions), 1), rank or max(min(_FIRST_RANK, min(self.target.shape) // 6), 1)

    def is_mixture(self, shown_states: np.ndarray) -> bool:
        if self.first[0] == 1:
            return False
        allowed = _NEAR_NOISE * self.variance * self.size + self.floor
        if self.rank is None and self.trial(*self.first).cost > max(3 * allowed, self.energies[:-1].sum() / 4):
            return False  # far from low rank, as real scenes are: not worth a search
        best = self.best()
        if best.cost > allowed:
            return False
        if self.states is not None:
            return True
        ranks = (max(best.factors.ranks),) * len(shown_states)
        return _are_independent(best.factors) and self._fit(ranks, shown_states).cost > _CLEARLY_BETTER * best.cost

    def best(self) -> Trial:
        """Walk downhill in the score, over R and one L for all states."""
        here = self.first
        while True:
            count, rank = here
            moves = []
            if self.rank is None and isinstance(rank, int):
                largest = min(_LARGEST_RANK, max(min(self.target.shape) // 3, 1))
                others = (rank - 1 - rank // 6, rank + 1 + rank // 6, rank - 1, rank + 1)
                moves = [(count, other) for other in others if 1 <= other <= largest]
            if self.n_states is None and isinstance(rank, int):
                fewer = rank if self.rank else max(round(rank * count / (count + 1.5)), 1)
                moves += [move for move in ((count + 1, fewer), (count - 1, rank)) if 2 <= move[0] <= _MOST_STATES]
            better = next((move for move in moves if self.trial(*move).score < self.trial(*here).score), None)
            if better is None:
                return self.trial(*here)
            here = better

    def _trial(self, count: int, rank: int | tuple[int, ...]) -> Trial:
        return self._fit(rank if isinstance(rank, tuple) else (rank,) * count, self.states)

    def _fit(self, ranks: tuple[int, ...], states: np.ndarray | None) -> Trial:
        rng = np.random.default_rng(self.seed)
        problem = Problem(self.target, ranks, fixed_states=states is not None)
        solution = solve(problem, kmeans_start(self.target, ranks, states, rng), Hals(), _ITERATIONS, _TOL, rng)
        parameters = sum(rank * (sum(self.target.shape) - rank) for rank in ranks)
        cost = solution.costs[-1]
        return Trial(solution.factors, cost, self.size * np.log(cost + self.floor / 10) + _PRICE * parameters)


def _thinned(measurement: Measurement, side: int) -> Target:
    """Evenly spaced rows and columns, which keep the maps' ranks."""
    rows, columns = (np.linspace(0, size - 1, min(size, side)).astype(int) for size in measurement.frames.shape[1:])
    frames, valid = measurement.frames, measurement.valid
    valid = None if valid is None else valid[:, rows[:, None], columns]
    return reduce_measurement(replace(measurement, frames=frames[:, rows[:, None], columns], valid=valid))


def _are_independent(factors: Factors) -> bool:
    """Whether the maps differ both down and across. In a plain ramp they do not, and any wider states fit as well."""
    for factor, other in ((factors.a, factors.b), (factors.b, factors.a)):
        weighted = factor * np.linalg.norm(other, axis=1, keepdims=True)
        strengths = np.linalg.svd(weighted, compute_uv=False)
        if np.count_nonzero(strengths > 0.03 * strengths[0]) < len(factors.ranks):
            return False
    return True
