"""The unknowns A, B and S of the model (4), as the solvers hold them."""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate

import numpy as np

from stokesbtd.core.cone import as_states
from stokesbtd.runtime.compiled import kernel

_IMBALANCE = 2.0**20  # of the squared norms of a pair of columns: far from overflow, and rarely reached


@cache
def blocks_of(ranks: tuple[int, ...]) -> tuple[slice, ...]:
    """Where each term's columns lie in A and B."""
    return tuple(slice(end - rank, end) for rank, end in zip(ranks, accumulate(ranks), strict=True))


@cache
def owners_of(ranks: tuple[int, ...]) -> np.ndarray:
    """The term that each column of A and B belongs to."""
    return np.repeat(np.arange(len(ranks)), ranks)


@dataclass
class Factors:
    """All three are stored transposed, so that one column of the paper's matrices is contiguous."""

    a: np.ndarray  # (sum of ranks, H)
    b: np.ndarray  # (sum of ranks, W)
    s: np.ndarray  # (R, K) float64
    ranks: tuple[int, ...]

    @property
    def blocks(self) -> tuple[slice, ...]:
        return blocks_of(self.ranks)

    @property
    def shape(self) -> tuple[int, int]:
        return self.a.shape[1], self.b.shape[1]

    def copy(self) -> "Factors":
        return Factors(self.a.copy(), self.b.copy(), self.s.copy(), self.ranks)

    def maps(self, rows: slice | np.ndarray) -> np.ndarray:
        """(R, rows, W) of the maps A_r B_r'."""
        a = np.ascontiguousarray(self.a[:, rows])
        maps = np.empty((len(self.ranks), a.shape[1], self.b.shape[1]), a.dtype)
        for found, block in zip(maps, self.blocks, strict=True):
            np.matmul(a[block].T, self.b[block], out=found)
        return maps

    def canonical(self, scale: float, keep_order: bool) -> tuple["Factors", np.ndarray]:
        """The model times `scale`, with s0 = 1, balanced columns and the most light first; and that order of terms."""
        owners, s0 = owners_of(self.ranks), self.s[:, 0].clip(0)
        norms_a, norms_b = np.sqrt(squared_norms(self.a)), np.sqrt(squared_norms(self.b))
        strengths = np.sqrt(scale * s0[owners] * norms_a * norms_b)
        a = self.a * (strengths / np.maximum(norms_a, 1e-100))[:, None]
        b = self.b * (strengths / np.maximum(norms_b, 1e-100))[:, None]
        light = np.bincount(owners, a.sum(axis=1) * b.sum(axis=1))
        order = np.arange(len(s0)) if keep_order else np.argsort(-light, kind="stable")
        columns = np.concatenate([np.flatnonzero(owners == r) for r in order])
        states = as_states(self.s[order, 1:] / np.where(s0 > 0, s0, np.inf)[order, None])
        ranks = tuple(self.ranks[r] for r in order)
        return Factors(a[columns].astype(self.a.dtype), b[columns].astype(self.a.dtype), states, ranks), order

    def tidy(self, rng: np.random.Generator) -> bool:
        """Rebalance and revive columns without changing the model. Returns whether anything was done."""
        norms_a, norms_b = squared_norms(self.a), squared_norms(self.b)
        dead = (norms_a == 0) | (norms_b == 0)
        lopsided = ~dead & ((norms_a > _IMBALANCE * norms_b) | (norms_b > _IMBALANCE * norms_a))
        if lopsided.any():
            shift = (norms_b[lopsided] / norms_a[lopsided])[:, None] ** 0.25
            self.a[lopsided] *= shift
            self.b[lopsided] /= shift
        # Restart a zero column of B as a single 1. A then grows wherever the residual is positive in that image column.
        self.a[dead] = self.b[dead] = 0
        self.b[dead, rng.integers(self.b.shape[1], size=np.count_nonzero(dead))] = 1
        return bool(lopsided.any())


def squared_norms(factor: np.ndarray) -> np.ndarray:
    return np.einsum("ni,ni->n", factor, factor).astype(np.float64)


@kernel
def couple(products: np.ndarray, coupling: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Multiply each block (r, q) of a matrix by coupling[r, q]."""
    gram = np.empty_like(products)
    line = np.empty(len(owners), products.dtype)
    for c in range(len(owners)):
        if c == 0 or owners[c] != owners[c - 1]:
            for d in range(len(owners)):
                line[d] = coupling[owners[c], owners[d]]
        for d in range(len(owners)):
            gram[c, d] = products[c, d] * line[d]
    return gram


@kernel
def map_products(products_a: np.ndarray, products_b: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """N with N[r, q] = <X_r, X_q>, from A'A and B'B."""
    overlaps = np.zeros((owners[-1] + 1, owners[-1] + 1))
    for c in range(len(owners)):
        start = 0
        while start < len(owners):
            end, total = start, 0.0
            while end < len(owners) and owners[end] == owners[start]:
                total += np.float64(products_a[c, end]) * products_b[c, end]
                end += 1
            overlaps[owners[c], owners[start]] += total
            start = end
    return overlaps
