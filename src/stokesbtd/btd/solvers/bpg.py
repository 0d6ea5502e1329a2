"""Block proximal gradient: a few FISTA steps for each block, with backtracking (Beck and Teboulle, 2009)."""

import numpy as np

from stokesbtd.btd.passes import Step
from stokesbtd.btd.problem import Block
from stokesbtd.btd.solvers.scaling import inner_steps, unit_diagonal


class Bpg:
    extrapolates, period = False, 1

    def __init__(self) -> None:
        self._curvatures: dict[tuple[str, int], float] = {}

    def prepare(self, block: Block) -> Step:
        gram, scale = unit_diagonal(block.gram)

        def step(right_side: np.ndarray, current: np.ndarray, part: int) -> np.ndarray:
            last_curvature = self._curvatures.get((block.name, part), 0)
            curvature = max(last_curvature / 2, 1.0)  # halved, so that steps can grow again
            right_side = right_side / scale
            values = ahead = current * scale
            slope = slope_ahead = gram @ values - right_side
            momentum = 1.0
            for _ in range(inner_steps(gram) + 1):
                while True:
                    trial = block.project(ahead - slope_ahead / curvature)
                    trial_slope = gram @ trial - right_side
                    move = trial - ahead
                    enough = np.vdot(move, trial_slope - slope_ahead) <= curvature * np.vdot(move, move)
                    if enough or curvature >= len(gram):  # the trace bounds the curvature; the rest is rounding
                        break
                    curvature *= 1.5
                previous, momentum = momentum, (1 + (1 + 4 * momentum**2) ** 0.5) / 2
                weight = (previous - 1) / momentum
                ahead, slope_ahead = trial + weight * (trial - values), trial_slope + weight * (trial_slope - slope)
                values, slope = trial, trial_slope
            self._curvatures[block.name, part] = curvature
            return values / scale

        return step
