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
        self._cone = WhitenedCone(target.root)
        self._energy = target.energy  # |u|^2, with the gaps as they were last filled

    def iterate(self, factors: Factors, prepare: Prepare, is_whole: bool = True) -> tuple[Factors, float]:
        """One round of (6), (7) and (8), each by the step that `prepare` gives. Returns new factors and their cost.

        Unless it `is_whole`, it leaves out (8) and its pass over the image. The cost is then exact only to the
        rounding of |u|^2.
        """
        factors, passes = replace(factors), self.passes
        rounded = (factors.s @ self.target.root).astype(self.target.planes.dtype)
        whitened = rounded.astype(np.float64)
        penalty = self._penalty(whitened)
        coupling = whitened @ whitened.T + penalty

        block = Block("A", couple(passes.products_of(factors.b), coupling, self._owners))
        factors.a, products_a = passes.update_a(factors.a, rounded, prepare(block))
        factors.b, agreement = passes.update_b(prepare(Block("B", couple(products_a, coupling, self._owners))))
        overlaps = map_products(products_a, passes.products_of(factors.b), self._owners)
        if not is_whole:
            return factors, self._energy - 2 * agreement + float(np.vdot(coupling, overlaps))

        cost, slopes = passes.residual(factors.a, rounded)
        self._energy = cost + float(np.vdot(whitened, 2 * slopes + overlaps @ whitened))
        if self.fixed_states:
            return factors, cost + float(np.sum(penalty * overlaps))
        improved = prepare(Block("S", overlaps, self._cone))(slopes + overlaps @ whitened, whitened, 0)
        factors.s = improved @ self._cone.inverse
        move = improved - whitened
        return factors, max(cost + float(np.vdot(move, overlaps @ move - 2 * slopes)), 0.0)

    def _penalty(self, whitened: np.ndarray) -> np.ndarray | float:
        return self.overlap and self.overlap / 2 * np.sum((whitened[:, None] - whitened) ** 2, axis=2)
