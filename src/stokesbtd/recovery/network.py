"""A small network that looks at what the patch filter took away, and says how much of it was real.

It works in each pixel's local axes. The same few 5 x 5 filters run over every axis, on the residual and on the detail
that was kept. From their strengths, two hidden layers give each filter a gate for the brightness and one for the
polarization, and give the error that is left. So the change is a weighted sum of what was measured nearby, and no
angle of polarization is preferred. training/ has the same network for PyTorch, and makes `network.npz`.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.lanes import LANES, entry, larger, load, root, splat, store
from stokesbtd.runtime.memory import aligned

REACH = 2
FILTERS = 8
WEIGHTS = Path(__file__).with_suffix(".npz")
_SIDE = 2 * REACH + 1
_WINDOW = _SIDE**2


@cache
def _layers() -> tuple[np.ndarray, ...]:
    """Each has a row for every input and then one for the bias, and a multiple of 8 columns."""
    with np.load(WEIGHTS) as stored:
        return tuple(stored[name] for name in ("filters", "first", "second", "last"))


def run_network(steps: np.ndarray, context: np.ndarray, weakness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The change to each pixel and the logarithm of its error's variance, both (K, H, W) in local axes.

    `steps` is (3, K, H, W): the residual, the detail, and what the second pass changed. `context` is (n, H, W), and
    `weakness` is the logarithm of how much less the instrument sees of each axis than of the first.
    Pixels within REACH of the rim only serve as neighbours.
    """
    results = np.zeros((2, *steps.shape[1:]), np.float32)
    scratch = aligned((5, 64 * LANES))
    _run(steps, context, weakness, _layers(), scratch, results)
    return results[0], results[1]


@kernel
def _run(
    steps: np.ndarray,
    context: np.ndarray,
    weakness: np.ndarray,
    layers: tuple[np.ndarray, ...],
    scratch: np.ndarray,
    results: np.ndarray,
) -> None:
    """Each lane is a pixel."""
    size, height, width = steps.shape[1:]
    area, rim = height * width, REACH * width + REACH
    responses, energies, inputs, hidden, gates = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for first in range(rim, area - rim, LANES):
        start = min(first, area - rim - LANES)
        for c in range(size):
            _gather(steps, c * area + start, inputs, energies[2 * c * LANES :])
            _dense(layers[0], inputs, False, responses[c * FILTERS * LANES :])
        usual_detail = _describe(responses, energies, size, inputs)
        for n in range(len(context)):
            store(inputs, (3 * FILTERS + 6 + n) * LANES, load(context, n * area + start))
        _dense(layers[1], inputs, True, hidden)
        _dense(layers[2], hidden, True, inputs)
        _dense(layers[3], inputs, False, gates)
        extras = gates[2 * FILTERS * LANES :]
        for c in range(size):
            change = splat(0)
            for f in range(FILTERS):
                change += load(gates, (min(c, 1) * FILTERS + f) * LANES) * load(responses, (c * FILTERS + f) * LANES)
            spread = load(extras, min(c, 1) * LANES)
            if c:  # the axes of polarization share their gates, apart from how much each one shows
                excess = root((load(energies, (2 * c + 1) * LANES) + 1e-4) / (usual_detail + 1e-4)) - 1
                change *= 1 + load(extras, 2 * LANES) * excess + load(extras, 3 * LANES) * weakness[c]
                spread += load(extras, 4 * LANES) * excess + load(extras, 5 * LANES) * weakness[c]
            store(results, c * area + start, change)
            store(results, (size + c) * area + start, spread)


@inner
def _gather(steps: np.ndarray, place: int, inputs: np.ndarray, energies: np.ndarray) -> None:
    """One axis's windows of the residual and the detail with their mean squares, and then its third step."""
    width, stride = steps.shape[3], steps[0].size
    for kind in range(2):
        corner, squares = kind * stride + place - REACH * width - REACH, splat(0)
        for i in range(_SIDE):
            for j in range(_SIDE):
                values = load(steps, corner + i * width + j)
                store(inputs, (kind * _WINDOW + i * _SIDE + j) * LANES, values)
                squares += values * values
        store(energies, kind * LANES, squares * (1 / _WINDOW))
    store(inputs, 2 * _WINDOW * LANES, load(steps, 2 * stride + place))


@inner
def _describe(responses: np.ndarray, energies: np.ndarray, size: int, features: np.ndarray) -> Any:
    """Bounded features, which a turn of the axes of polarization leaves alone. Returns those axes' mean detail."""
    for f in range(FILTERS):
        bright, polarized = load(responses, f * LANES), splat(0)
        for c in range(1, size):
            response = load(responses, (c * FILTERS + f) * LANES)
            polarized += response * response
        signed = bright / root(bright * bright + 4)
        store(features, f * LANES, signed)
        store(features, (FILTERS + f) * LANES, signed * signed)
        store(features, (2 * FILTERS + f) * LANES, polarized / (polarized + 4))
    residual = detail = splat(0)
    for c in range(1, size):
        residual += load(energies, 2 * c * LANES) * (1 / (size - 1))
        detail += load(energies, (2 * c + 1) * LANES) * (1 / (size - 1))
    bright_residual, bright_detail, rest = load(energies, 0), load(energies, LANES), features[3 * FILTERS * LANES :]
    store(rest, 0, (bright_residual - 1) / (bright_residual + 1))
    store(rest, LANES, (residual - 1) / (residual + 1))
    store(rest, 2 * LANES, bright_detail / (bright_detail + 0.02))
    store(rest, 3 * LANES, bright_detail / (bright_detail + 2))
    store(rest, 4 * LANES, detail / (detail + 0.002))
    store(rest, 5 * LANES, detail / (detail + 0.2))
    return detail


@inner
def _dense(weights: np.ndarray, inputs: np.ndarray, rectify: bool, outputs: np.ndarray) -> None:
    """Eight outputs at a time, which keeps the multipliers busy."""
    count, columns = weights.shape[0] - 1, weights.shape[1]
    store(inputs, count * LANES, splat(1))
    least = 0 if rectify else -np.inf
    for first in range(0, columns, 8):
        a = b = c = d = e = f = g = h = splat(0)
        for i in range(count + 1):
            values, row = load(inputs, i * LANES), i * columns + first
            a += entry(weights, row) * values
            b += entry(weights, row + 1) * values
            c += entry(weights, row + 2) * values
            d += entry(weights, row + 3) * values
            e += entry(weights, row + 4) * values
            f += entry(weights, row + 5) * values
            g += entry(weights, row + 6) * values
            h += entry(weights, row + 7) * values
        for offset, summed in enumerate((a, b, c, d, e, f, g, h)):
            store(outputs, (first + offset) * LANES, larger(summed, least))
