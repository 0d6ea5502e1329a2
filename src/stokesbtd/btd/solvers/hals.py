"""Hierarchical alternating least squares: each column in turn goes to its exact constrained optimum."""

import numpy as np

from stokesbtd.btd.passes import Step
from stokesbtd.btd.problem import Block
from stokesbtd.btd.solvers.scaling import inner_steps
from stokesbtd.runtime.compiled import kernel

_STATE_SWEEPS = 12
_CHUNK = 128  # image rows that are swept side by side, in the cache


class Hals:
    extrapolates = True

    def prepare(self, block: Block) -> Step:
        gram, inverses = _divide_by_diagonal(block.gram)
        if (cone := block.cone) is not None:
            return lambda right_side, current, _: cone.descend(
                current, gram, right_side * inverses[: len(current), None], _STATE_SWEEPS
            )
        sweeps = inner_steps(gram)
        return lambda right_side, current, _: _sweep(gram, inverses, right_side, current, sweeps)


@kernel
def _divide_by_diagonal(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Padded with zeros to a multiple of four. A dead column gets zeros too, and so stays as it is."""
    padded = -(-len(gram) // 4) * 4
    divided, inverses = np.zeros((padded, padded), gram.dtype), np.zeros(padded, gram.dtype)
    for c in range(len(gram)):
        inverse = inverses[c] = gram.dtype.type(1 / gram[c, c] if gram[c, c] > 1e-30 else 0)
        for d in range(len(gram)):
            divided[c, d] = gram[c, d] * inverse
    return divided, inverses


@kernel
def _sweep(g: np.ndarray, inverses: np.ndarray, right_side: np.ndarray, values: np.ndarray, sweeps: int) -> np.ndarray:
    """Four columns at a time share each load of the others, then settle among themselves."""
    count, padded, zero = len(values), len(g), g.dtype.type(0)
    result = np.empty_like(values)
    x = np.zeros(padded * _CHUNK, g.dtype)
    steps = np.zeros(4 * _CHUNK, g.dtype)
    for first in range(0, values.shape[1], _CHUNK):
        length = min(_CHUNK, values.shape[1] - first)
        for c in range(count):
            source, line = values[c, first:], x[c * _CHUNK :]
            for i in range(length):
                line[i] = source[i]
        for _ in range(sweeps):
            for c in range(0, padded, 4):
                for e in range(4):
                    source, line = right_side[min(c + e, count - 1), first:], steps[e * _CHUNK :]
                    for i in range(length):
                        line[i] = source[i] * inverses[c + e]
                for d in range(0, padded, 4):
                    g00, g01, g02, g03 = g[c, d], g[c, d + 1], g[c, d + 2], g[c, d + 3]
                    g10, g11, g12, g13 = g[c + 1, d], g[c + 1, d + 1], g[c + 1, d + 2], g[c + 1, d + 3]
                    g20, g21, g22, g23 = g[c + 2, d], g[c + 2, d + 1], g[c + 2, d + 2], g[c + 2, d + 3]
                    g30, g31, g32, g33 = g[c + 3, d], g[c + 3, d + 1], g[c + 3, d + 2], g[c + 3, d + 3]
                    others = x[d * _CHUNK :]
                    for i in range(_CHUNK):
                        x0, x1 = others[i], others[i + _CHUNK]
                        x2, x3 = others[i + 2 * _CHUNK], others[i + 3 * _CHUNK]
                        steps[i] -= g00 * x0 + g01 * x1 + g02 * x2 + g03 * x3
                        steps[i + _CHUNK] -= g10 * x0 + g11 * x1 + g12 * x2 + g13 * x3
                        steps[i + 2 * _CHUNK] -= g20 * x0 + g21 * x1 + g22 * x2 + g23 * x3
                        steps[i + 3 * _CHUNK] -= g30 * x0 + g31 * x1 + g32 * x2 + g33 * x3
                g10, g20, g21 = g[c + 1, c], g[c + 2, c], g[c + 2, c + 1]
                g30, g31, g32 = g[c + 3, c], g[c + 3, c + 1], g[c + 3, c + 2]
                own = x[c * _CHUNK :]
                for i in range(length):
                    s0 = max(steps[i], -own[i])
                    s1 = max(steps[i + _CHUNK] - g10 * s0, -own[i + _CHUNK])
                    s2 = max(steps[i + 2 * _CHUNK] - g20 * s0 - g21 * s1, -own[i + 2 * _CHUNK])
                    s3 = max(steps[i + 3 * _CHUNK] - g30 * s0 - g31 * s1 - g32 * s2, -own[i + 3 * _CHUNK])
                    own[i] += s0
                    own[i + _CHUNK] += s1
                    own[i + 2 * _CHUNK] += s2
                    own[i + 3 * _CHUNK] += s3
        for c in range(count):
            source, line = x[c * _CHUNK :], result[c, first:]
            for i in range(length):
                line[i] = source[i] if source[i] > 1e-15 else zero  # subnormal products are slow
    return result
