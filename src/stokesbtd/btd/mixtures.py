"""Whether a scene is a true mixture, and of how many states of what rank, from short fits to a thinned image.

In a mixture no pixel shows a state on its own, and only the low rank of the maps reveals the states. Any smooth scene
is nearly of low rank, though, and free states would drift to full polarization on it. So a mixture must fit down to
the noise, and either have no regions at all or pin its states down: a wider set of them must fit clearly worse.
"""

from dataclasses import dataclass, replace

import numpy as np

from stokesbtd.btd.checks import Request, ranks_for
from stokesbtd.btd.problem import Problem
from stokesbtd.btd.solvers.hals import Hals
from stokesbtd.btd.solvers.loop import solve
from stokesbtd.btd.starts import kmeans_start
from stokesbtd.btd.target import Target, reduce_measurement
from stokesbtd.core.measurement import Measurement

_SIDES = (112, 320)  # of the thinned image: more where the given ranks need it
_ITERATIONS, _TOL = 80, 5e-4
_FIRST_RANK, _LARGEST_RANK, _MOST_STATES = 8, 16, 8
_PRICE = 2.5  # of a parameter, in noise variances: a rank-one term that fits only noise gains about 2 for each
_STATE_PRICE = 0.5  # of a state, in ranks; without it, two copies of a state could each take half of its map
_NEAR_NOISE = 1.25
_NEARLY_EXACT = 0.01  # of the variation in polarization: what short fits leave of data without noise
_UNLIKE_NEIGHBOURS = 0.3  # diagonal neighbours whose polarization correlates less form no regions
_WIDER, _CLEARLY_WORSE = 2.0, 1.1


@dataclass(frozen=True)
class Trial:
    states: np.ndarray
    cost: float
    score: float


class MixtureSearch:
    """Searches for what the request leaves open. `variance` is the mean noise variance of a sample."""

    def __init__(self, measurement: Measurement, request: Request, variance: float) -> None:
        self.request = request
        n_states, rank = request.n_states, request.rank
        given = min(max(rank) if isinstance(rank, tuple) else rank or 0, 2 * _LARGEST_RANK)
        side = min(max(2 * given * (n_states or 4), _SIDES[0]), _SIDES[1])
        self.target = _thinned(measurement, side, 0)
        self.largest = max(min(_LARGEST_RANK, min(self.target.shape) // 3), given, 1)
        self.trials: dict[tuple[int, int], Trial] = {}

        flat = self.target.planes.reshape(len(self.target.root), -1).astype(np.float64)
        whole = np.delete(flat, self.target.gaps.pixels, axis=1)  # filled-in pixels are noisier, like a second state
        whole = whole if whole.size > flat.size / 4 else flat
        energies, axes = np.linalg.eigh(whole @ whole.T * (flat.size / whole.size))
        self.noise = variance / self.target.cost_unit * flat.size
        self.variation = energies[:-1].sum()  # the energy that a single state cannot explain
        self.floor = _NEARLY_EXACT * self.variation + 1e-12 * flat.size
        self.allowed = _NEAR_NOISE * self.noise + self.floor
        self.dimensions = int(np.count_nonzero(energies > _NEAR_NOISE * self.noise / len(flat) + self.floor / 10))
        self.first = n_states or max(self.dimensions, 1), given or max(min(_FIRST_RANK, self.largest // 2), 1)
        diagonal = _thinned(measurement, side, 1).planes.reshape(flat.shape)
        shared = np.vdot(axes[:, :-1].T @ flat, axes[:, :-1].T @ diagonal)
        self.speckled = shared < _UNLIKE_NEIGHBOURS * (self.variation - self.noise * (1 - 1 / len(flat)))

    def is_mixture(self) -> bool:
        if min(self.first[0], self.dimensions) < 2:
            return False
        allowed, first = self.allowed, self._trial(*self.first).cost
        if self.speckled and first < self.noise + self.variation / 4:
            return True
        roomiest = max(min(self.target.shape) // (2 * self.first[0]), self.first[1])
        if first > allowed and (self.request.rank or self._trial(self.first[0], roomiest).cost > allowed):
            return False  # not of low rank, as real scenes seldom are
        count, rank = self._descend(free_rank=True)
        best = self._trial(count, rank)
        if best.cost > allowed or 2 * count * rank > min(self.target.shape):
            return False
        centre = best.states.mean(axis=0)
        wider = self._fit(count, rank, centre + _WIDER * (best.states - centre))
        return bool(wider.cost > _CLEARLY_WORSE * best.cost + self.floor / 10)

    def ranks(self) -> tuple[int, ...]:
        given = self.request.rank
        count, rank = self.first if self.request.n_states and given else self._descend(free_rank=given is None)
        return ranks_for(count, given or rank)

    def states_unless_of_low_rank(self) -> np.ndarray | None:
        """Those of the first fit, if no low rank explains the scene."""
        if self._trial(*self._descend(free_rank=True)).cost <= self.allowed:
            return None
        return self._trial(*self.first).states

    def _descend(self, free_rank: bool) -> tuple[int, int]:
        """Walk downhill in the score, over R and one L for all states."""
        here = self.first
        while True:
            count, rank = here
            moves = [(count, rank - 1 - rank // 4), (count, rank - 1), (count, rank + 1)] if free_rank else []
            if self.request.n_states is None:
                for other in (count + 1, count - 1):
                    alike = round(rank * count / max(other, 1))  # about as many parameters
                    moves += [(other, alike - 1), (other, alike)] if free_rank else [(other, rank)]
            counts = range(self.first[0], max(self.first[0], _MOST_STATES) + 1)
            moves = [move for move in moves if move[0] in counts and 1 <= move[1] <= self.largest]
            better = next((move for move in moves if self._trial(*move).score < self._trial(*here).score), None)
            if better is None:
                return here
            here = better

    def _trial(self, count: int, rank: int) -> Trial:
        if (count, rank) not in self.trials:
            self.trials[count, rank] = self._fit(count, rank, self.request.states)
        return self.trials[count, rank]

    def _fit(self, count: int, rank: int, states: np.ndarray | None) -> Trial:
        ranks, rng = (rank,) * count, np.random.default_rng(self.request.seed)
        problem = Problem(self.target, ranks, fixed_states=states is not None)
        start = kmeans_start(self.target, ranks, states, rng)
        solution = solve(problem, start, Hals(period=1), _ITERATIONS, _TOL, rng)
        cost, parameters = solution.costs[-1], count * (rank + _STATE_PRICE) * (sum(self.target.shape) - rank)
        score = self.target.planes.size * np.log(cost + self.floor / 10) + _PRICE * parameters
        return Trial(solution.factors.canonical(1, keep_order=True)[0].s, cost, score)


def _thinned(measurement: Measurement, side: int, shift: int) -> Target:
    """Evenly spaced rows and columns, which keep the maps' ranks, moved diagonally by `shift` pixels."""
    rows, columns = (np.linspace(0, size - 1, min(size, side)).astype(int) for size in measurement.size)
    height, width = measurement.size
    picked = np.s_[:, (rows[:, None] + shift) % height, (columns + shift) % width]
    valid = None if measurement.valid is None else measurement.valid[picked]
    return reduce_measurement(replace(measurement, frames=measurement.frames[picked], valid=valid))
