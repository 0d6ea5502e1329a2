"""Cost (5), and its three convex subproblems (6)-(8) as Gram matrices and right-hand sides.

No Khatri-Rao product is formed. With T = S'C the whitened states, the Gram matrix for A is B'B times TT', block by
block; B is the same with A'A; and the Gram matrix for T is N[r, q] = <X_r, X_q>.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stokesbtd.btd.factors import Factors, couple, map_products, owners_of
from stokesbtd.btd.passes import Passes, Step
from stokesbtd.btd.target import Target
from stokesbtd.core.metric_cone import MetricCone


class WhitenedCone:
    """The Stokes cone for the rows of T = S'C. In these coordinates a poor instrument does not slow the solvers."""

    def __init__(self, root: np.ndarray) -> None:
        self.root, self.inverse = root, np.linalg.inv(root)
        self._cone = MetricCone(root @ root)

    def project(self, whitened: np.ndarray) -> np.ndarray:
        """Projection (9)-(10), in the metric of the cost."""
        return self._cone.project(self.inverse @ whitened.T).T @ self.root

    def descend(self, whitened: np.ndarray, coupling: np.ndarray, pulls: np.ndarray, sweeps: int) -> np.ndarray:
        return self._cone.descend(whitened @ self.inverse, coupling, pulls @ self.inverse, sweeps) @ self.root


@dataclass(frozen=True)
class Block:
    """Minimize <X, gram X> - 2 <X, right_side> over feasible X, for right-hand sides that come later."""

    name: str
    gram: np.ndarray
    cone: WhitenedCone | None = None  # None for A and B, which are non-negative

    def project(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(values, 0) if self.cone is None else self.cone.project(values)


Prepare = Callable[[Block], Step]


class Problem:
    """`overlap` adds the penalty overlap x sum_{r<q} |t_r - t_q|^2 <X_r, X_q>, and needs fixed states with s0 = 1."""

    def __init__(
        self, target: Target, ranks: tuple[int, ...], fixed_states: bool = False, overlap: float = 0.0
    ) -> None:
        assert fixed_states or not overlap
        self.target = target
        self.ranks = ranks
        self.fixed_states = fixed_states
        self.overlap = overlap
        self.passes = Passes(target, ranks)
        self._owners = owners_of(ranks)
        self._last_b: np.ndarray | None = None
        self._cone = WhitenedCone(target.root)

    def iterate(self, factors: Factors, prepare: Prepare) -> tuple[Factors, float]:
        """One round of (6), (7) and (8), each by the step that `prepare` gives. Returns new factors and their cost."""
        factors = replace(factors)
        whitened = factors.s @ self.target.root
        coupling, padded = whitened @ whitened.T + self._penalty(whitened), self._padded(whitened)
        block = Block("A", couple(self._products(factors.b), coupling, self._owners))
        factors.a = self.passes.update_a(factors, padded, prepare(block))
        products_a = factors.a @ factors.a.T
        factors.b = self.passes.update_b(factors, prepare(Block("B", couple(products_a, coupling, self._owners))))
        cost, slopes = self.passes.residual(factors, padded)
        overlaps = map_products(products_a, self._products(factors.b), self._owners)
        if self.fixed_states:
            return factors, cost + float(np.sum(self._penalty(whitened) * overlaps))
        improved = prepare(Block("S", overlaps, self._cone))(slopes + overlaps @ whitened, whitened, 0)
        factors.s = improved @ self._cone.inverse
        move = improved - whitened
        return factors, max(cost + float(np.vdot(move, overlaps @ move - 2 * slopes)), 0.0)

    def _products(self, b: np.ndarray) -> np.ndarray:
        """B'B, which ends one iteration and begins the next."""
        if b is not self._last_b:
            self._last_b, self._last_products = b, b @ b.T
        return self._last_products

    def _padded(self, whitened: np.ndarray) -> np.ndarray:
        padded = np.zeros((-(-len(whitened) // 4) * 4, 4), self.target.planes.dtype)
        padded[: len(whitened), : whitened.shape[1]] = whitened
        return padded

    def _penalty(self, whitened: np.ndarray) -> np.ndarray | float:
        return self.overlap and self.overlap / 2 * np.sum((whitened[:, None] - whitened) ** 2, axis=2)
