"""Safeguarded extrapolation of A and B (after Ang and Gillis, 2019)."""

from dataclasses import replace

import numpy as np

from stokesbtd.btd.factors import Factors
from stokesbtd.btd.passes import Step, join
from stokesbtd.btd.problem import Block, Prepare
from stokesbtd.runtime.compiled import kernel


class Momentum:
    """Steps past each of a solver's updates: further while the cost falls, and less after it rises."""

    def __init__(self, prepare: Prepare) -> None:
        self._prepare = prepare
        self._weight, self._ceiling = 0.3, 1.0
        self._last_cost = np.inf
        self.forget()

    def forget(self) -> None:
        self._plain: dict[str, dict[int, np.ndarray]] = {"A": {}, "B": {}}

    def prepare(self, block: Block) -> Step:
        step = self._prepare(block)
        if block.name not in self._plain:
            return step
        plain = self._plain[block.name]

        def step_past(right_side: np.ndarray, current: np.ndarray, part: int) -> np.ndarray:
            values = step(right_side, current, part)
            previous, plain[part] = plain.get(part), values
            return values if previous is None else _extrapolate(values, previous, self._weight)

        return step_past

    def judge(self, factors: Factors, cost: float) -> Factors:
        """The factors to go on from: those without the last extrapolation, if it raised the cost."""
        rose, self._last_cost = cost > self._last_cost, cost
        if not rose:
            self._weight, self._ceiling = min(self._ceiling, 1.05 * self._weight), min(1.0, 1.01 * self._ceiling)
            return factors
        self._weight, self._ceiling = self._weight / 1.5, self._weight
        a, b = (join([parts[part] for part in sorted(parts)]) for parts in self._plain.values())
        self.forget()
        return replace(factors, a=a, b=b)


@kernel
def _extrapolate(values: np.ndarray, previous: np.ndarray, weight: float) -> np.ndarray:
    ahead = np.empty_like(values)
    zero, step = values.dtype.type(0), values.dtype.type(weight)
    for c in range(values.shape[0]):
        for i in range(values.shape[1]):
            ahead[c, i] = max(values[c, i] + step * (values[c, i] - previous[c, i]), zero)
    return ahead
