"""AO-ADMM (Huang, Sidiropoulos and Liavas, 2016): a few ADMM steps for each block, with the duals kept."""

import numpy as np

from stokesbtd.btd.passes import Step
from stokesbtd.btd.problem import Block
from stokesbtd.btd.solvers.scaling import inner_steps, unit_diagonal

_TOLERANCE = 1e-2  # of the relative primal and dual residuals


class Admm:
    extrapolates, period = False, 1

    def __init__(self) -> None:
        self._duals: dict[tuple[str, int], np.ndarray] = {}  # in the scaled unknowns, which rebalancing leaves alone

    def prepare(self, block: Block) -> Step:
        gram, scale = unit_diagonal(block.gram)
        rho, inverse = _penalized_inverse(gram)

        def step(right_side: np.ndarray, current: np.ndarray, part: int) -> np.ndarray:
            feasible, pull = current * scale, right_side / (rho * scale)
            dual = self._duals.get((block.name, part), np.zeros_like(current)) / rho
            for _ in range(inner_steps(gram) + 1):
                free = inverse @ (pull + feasible + dual)
                previous, feasible = feasible, block.project(free - dual)
                gap, move = feasible - free, feasible - previous
                dual += gap
                primal_met = np.vdot(gap, gap) <= _TOLERANCE**2 * np.vdot(feasible, feasible)
                if primal_met and np.vdot(move, move) <= _TOLERANCE**2 * np.vdot(dual, dual):
                    break
            self._duals[block.name, part] = dual * rho
            return feasible / scale

        return step


def _penalized_inverse(gram: np.ndarray) -> tuple[float, np.ndarray]:
    """rho, the mean of the diagonal, and (gram / rho + I)^-1."""
    identity = np.eye(len(gram), dtype=gram.dtype)
    rho = 1.0
    while True:  # the overlap penalty can bend the Gram matrix negative, and rho must outweigh that
        try:
            np.linalg.cholesky(gram + rho / 3 * identity)
        except np.linalg.LinAlgError:
            rho *= 2
        else:
            return rho, np.linalg.inv(gram / rho + identity)
