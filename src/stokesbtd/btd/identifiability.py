"""Sufficient conditions for the terms of the model to be unique, up to order and scale.

They are from section 4 of L. De Lathauwer, "Decompositions of a higher-order tensor in block terms, part II",
SIAM J. Matrix Anal. Appl. 30(3), 2008. They ignore the constraints, so a model that meets none may still be unique.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from stokesbtd.btd.checks import agreed_count, check_rank, check_whole, ranks_for
from stokesbtd.btd.model import Decomposition
from stokesbtd.runtime.errors import InputError

_TOLERANCE = 1e-4  # relative; well above the rounding of float32 factors


@dataclass(frozen=True)
class Identifiability:
    conditions: tuple[str, ...]  # the sufficient conditions that hold
    problems: tuple[str, ...] = ()  # what was found wrong with a fitted model

    @property
    def guaranteed(self) -> bool:
        return bool(self.conditions)

    def __str__(self) -> str:
        verdict = "No sufficient condition for uniqueness holds."
        if self.conditions:
            verdict = f"Unique: {self.conditions[0]}."
        return " ".join((verdict, *self.problems))


def identifiability(
    shape: Sequence[int], rank: int | Sequence[int], n_stokes: int = 4, *, n_states: int | None = None
) -> Identifiability:
    """The conditions that hold for generic factors of an (H, W) image. Give one rank a state, or `n_states` too."""
    if len(shape) != 2:
        raise InputError(f"The shape is {tuple(shape)}; give the image's (height, width).")
    sizes = tuple(check_whole("A size of the image", size, 1) for size in shape)
    checked = check_rank(rank, sizes)
    count = agreed_count(n_states=n_states, rank=len(checked) if isinstance(checked, tuple) else None)
    if count is None or checked is None:
        raise InputError("The number of states is not known; give one rank for each state, or n_states.")
    ranks = ranks_for(count, checked)
    totals = np.cumsum(sorted(ranks, reverse=True))
    k_a, k_b = (int(np.count_nonzero(totals <= size)) for size in sizes)
    return Identifiability(_conditions(sizes, ranks, k_a, k_b, min(check_whole("n_stokes", n_stokes, 3, 4), count)))


def check_identifiability(fit: Decomposition) -> Identifiability:
    """The conditions that a fitted model meets, with its collinear states and rank-deficient factors."""
    factors, count = fit.factors, len(fit.states)
    problems = [
        f"States {r + 1} and {q + 1} are collinear."
        for r, q in combinations(range(count), 2)
        if not _independent(fit.states[[r, q]])
    ]
    if factors is None:
        return Identifiability(() if problems else ("each pixel gives its own share of the states",), tuple(problems))
    k_ranks = []
    for name, factor in (("A", factors.a), ("B", factors.b)):
        blocks = [factor[block] for block in factors.blocks]
        deficient = [r + 1 for r, block in enumerate(blocks) if not _independent(block)]
        problems += [f"Factor {name} of state {label} is rank-deficient." for label in deficient]
        k_ranks.append(_k_rank(blocks))
        if not deficient and k_ranks[-1] < count:
            problems.append(f"Factor {name} as a whole is rank-deficient.")
    k_s = _k_rank(list(fit.states[:, None]))
    return Identifiability(_conditions(fit.shape, fit.ranks, k_ranks[0], k_ranks[1], k_s), tuple(problems))


def _conditions(shape: Sequence[int], ranks: tuple[int, ...], k_a: int, k_b: int, k_s: int) -> tuple[str, ...]:
    """k_a, k_b and k_s are the most terms whose blocks of A, B and S are always independent."""
    count, equal = len(ranks), len(set(ranks)) == 1
    holds = {
        "A and B have full column rank and no two states are collinear (theorem 4.1)": (
            k_a == k_b == count and k_s >= min(2, count)
        ),
        "the states are independent and k'(A) + k'(B) >= R + 2 (theorem 4.4)": (
            equal and k_s == count and k_a + k_b >= count + 2
        ),
        "one of A and B has full column rank, and the other's k' + k(S) >= R + 2 (theorem 4.5)": (
            equal and max(k_a, k_b) == count and min(k_a, k_b) + k_s >= count + 2
        ),
        "H W >= L^2 R and k'(A) + k'(B) + k(S) >= 2 R + 2 (theorem 4.7, for generic factors)": (
            equal and shape[0] * shape[1] >= ranks[0] ** 2 * count and k_a + k_b + k_s >= 2 * count + 2
        ),
    }
    return tuple(condition for condition, met in holds.items() if met)


def _independent(rows: np.ndarray) -> bool:
    norms = np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)
    if len(rows) > rows.shape[1] or not norms.all():
        return False
    unit = rows / norms
    return bool(np.linalg.eigvalsh(unit @ unit.T)[0] > _TOLERANCE**2)


def _k_rank(blocks: list[np.ndarray]) -> int:
    """Exact up to 8 blocks. Beyond that the subsets are too many, and it is a lower bound that is exact at R."""
    if _independent(np.vstack(blocks)):
        return len(blocks)
    deepest = len(blocks) - 1 if len(blocks) <= 8 else 2
    for size in range(1, deepest + 1):
        if not all(_independent(np.vstack(subset)) for subset in combinations(blocks, size)):
            return size - 1
    return deepest
