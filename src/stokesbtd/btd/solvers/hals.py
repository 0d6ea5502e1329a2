"""Hierarchical alternating least squares: each column in turn goes to its exact constrained optimum."""

from typing import Any

import numpy as np

from stokesbtd.btd.passes import Step
from stokesbtd.btd.problem import Block
from stokesbtd.btd.solvers.scaling import inner_steps
from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.lanes import LANES, entry, larger, load, store

_STATE_SWEEPS = 12
_CHUNK = 2 * LANES  # image rows that are swept side by side


class Hals:
    extrapolates = True

    def __init__(self, period: int = 3) -> None:
        """The states settle far sooner than the maps, so moving them less often loses little."""
        self.period, self._rng = period, np.random.default_rng(0)

    def prepare(self, block: Block) -> Step:
        count, cone = len(block.gram), block.cone
        if cone is not None:
            gram, inverses = _divide_by_diagonal(block.gram, np.arange(count))
            return lambda right_side, current, _: cone.descend(
                current, gram, right_side * inverses[:count, None], _STATE_SWEEPS
            )
        # Columns that are not negative are all alike, and for such a fixed order is the slowest.
        order = self._rng.permutation(count)
        (gram, inverses), sweeps = _divide_by_diagonal(block.gram, order), inner_steps(block.gram)
        return lambda right_side, current, _: _sweep(gram, inverses, order, right_side, current, sweeps)


@kernel
def _divide_by_diagonal(gram: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Reordered, and padded with zeros to a multiple of four. A dead column gets zeros too, and so stays as it is."""
    padded = -(-len(gram) // 4) * 4
    divided, inverses = np.zeros((padded, padded), gram.dtype), np.zeros(padded, gram.dtype)
    for c, own in enumerate(order):
        inverse = inverses[c] = gram.dtype.type(1 / gram[own, own] if gram[own, own] > 1e-30 else 0)
        for d in range(len(gram)):
            divided[c, d] = gram[own, np.uint64(order[d])] * inverse
    return divided, inverses


@kernel
def _sweep(
    g: np.ndarray, inverses: np.ndarray, order: np.ndarray, right_side: np.ndarray, values: np.ndarray, sweeps: int
) -> np.ndarray:
    result, x, pulls = np.empty_like(values), np.zeros((len(g), _CHUNK), g.dtype), np.zeros((len(g), _CHUNK), g.dtype)
    for first in range(0, values.shape[1], _CHUNK):
        length = min(_CHUNK, values.shape[1] - first)
        if length == _CHUNK:
            for c, own in enumerate(order):
                for i in (0, LANES):
                    at = own * values.shape[1] + first + i
                    store(x, c * _CHUNK + i, load(values, at))
                    store(pulls, c * _CHUNK + i, load(right_side, at) * entry(inverses, c))
        else:
            for c, own in enumerate(order):
                for i in range(length):
                    x[c, i], pulls[c, i] = values[own, first + i], right_side[own, first + i] * inverses[c]
        for _ in range(sweeps):
            for c in range(0, len(g), 4):
                _settle_four(g, pulls, x, c)
        for c, own in enumerate(order):
            line = result[own, first:]
            for i in range(length):
                line[i] = x[c, i] * (x[c, i] > 1e-15)  # subnormal products are slow
    return result


@inner
def _settle_four(g: np.ndarray, pulls: np.ndarray, x: np.ndarray, first: int) -> None:
    """Four columns share each load of the others, and then settle among themselves."""
    size, place = len(g), first * _CHUNK
    a0, a1, b0, b1 = (
        load(pulls, place),
        load(pulls, place + LANES),
        load(pulls, place + 2 * LANES),
        load(pulls, place + 3 * LANES),
    )
    place += 4 * LANES
    c0, c1, d0, d1 = (
        load(pulls, place),
        load(pulls, place + LANES),
        load(pulls, place + 2 * LANES),
        load(pulls, place + 3 * LANES),
    )
    for other in range(size):
        x0, x1, at = load(x, other * _CHUNK), load(x, other * _CHUNK + LANES), first * size + other
        a, b, c, d = entry(g, at), entry(g, at + size), entry(g, at + 2 * size), entry(g, at + 3 * size)
        a0, a1, b0, b1 = a0 - a * x0, a1 - a * x1, b0 - b * x0, b1 - b * x1
        c0, c1, d0, d1 = c0 - c * x0, c1 - c * x1, d0 - d * x0, d1 - d * x1
    _step_four(g, x, first, first * _CHUNK, a0, b0, c0, d0)
    _step_four(g, x, first, first * _CHUNK + LANES, a1, b1, c1, d1)


@inner
def _step_four(g: np.ndarray, x: np.ndarray, first: int, place: int, a: Any, b: Any, c: Any, d: Any) -> None:
    size = len(g)
    second = (first + 1) * size + first
    third, fourth = second + size, second + 2 * size
    a = _step(x, place, a)
    b = _step(x, place + _CHUNK, b - entry(g, second) * a)
    c = _step(x, place + 2 * _CHUNK, c - entry(g, third) * a - entry(g, third + 1) * b)
    _step(x, place + 3 * _CHUNK, d - entry(g, fourth) * a - entry(g, fourth + 1) * b - entry(g, fourth + 2) * c)


@inner
def _step(x: np.ndarray, place: int, wanted: Any) -> Any:
    """As far as x stays at or above 0."""
    old = load(x, place)
    store(x, place, larger(old + wanted, 0))
    return load(x, place) - old
