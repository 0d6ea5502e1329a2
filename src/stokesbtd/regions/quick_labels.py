"""Labels in one pass over a Stokes image that was not denoised, for live use.

A pixel takes the state nearest to the mean of the 5 x 5 pixels around it, unless its own value clearly shows another.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stokesbtd.core.bands import each_band
from stokesbtd.core.noise import Noise
from stokesbtd.recovery.lanes import LANES, if_less, larger, load, splat, store
from stokesbtd.regions.labels import COUPLING
from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.recycling import recycled
from stokesbtd.runtime.threads import parallel_map, row_bands

_SIDE = 5
_SPREAD = 5e-4  # the variance of a region's points without noise
_DARK = 0.8  # deviations of the noise: what black frames average once they are cut off at 0 and held to the cone


def label_quickly(
    stokes: np.ndarray, states: np.ndarray, matrices: Sequence[np.ndarray], noises: Sequence[Noise], unit: float
) -> np.ndarray:
    """(H, W) labels from 1, and 0 where there is no light. The bands have these matrices and noises.

    `unit` is about the brightest s0.
    """
    images, by_band = np.ascontiguousarray(each_band(stokes)), np.atleast_3d(states).T
    models = np.array([_model(*band, unit) for band in zip(by_band, matrices, noises, strict=True)], np.float32)
    centres = np.zeros((len(images), len(states), 4), np.float32)
    centres[..., : len(stokes)] = by_band.mT
    height, width = stokes.shape[-2:]
    labels = recycled((height, width), np.uint8)

    def fill(rows: slice) -> None:
        lines = np.zeros((len(images), 2, 4, width + 2 * LANES), np.float32)
        _label(images, centres, models, rows.start, rows.stop, lines, labels)

    parallel_map(fill, row_bands(height, width))
    return labels


def _model(states: np.ndarray, matrix: np.ndarray, noise: Noise, unit: float) -> tuple[float, ...]:
    """1 / `unit`; the variance of a point times s0^2, as a line in s0; and the s0 below which there is no light."""
    typical, inverse = states.mean(axis=1), np.linalg.pinv(matrix)
    spread = np.sum((inverse[1:] - np.outer(typical[1:], inverse[0])) ** 2, axis=1).mean()
    response, noise = abs(np.mean(matrix @ typical)) or 1.0, noise.scaled(1 / unit)
    floor = max(noise.floor, 0)
    return 1 / unit, spread * noise.gain * response, spread * floor + 1e-20, _DARK * floor**0.5 / response


@kernel
def _label(
    images: np.ndarray,
    centres: np.ndarray,
    models: np.ndarray,
    top: int,
    bottom: int,
    lines: np.ndarray,
    labels: np.ndarray,
) -> None:
    """For each band, `lines` hold a row of the image, and its sums over the rows around. Each lane is a pixel."""
    n_bands, size, _, width = images.shape
    n_states, length = centres.shape[1], lines.shape[3]
    costs, found = np.empty(2 * n_states * LANES, np.float32), np.empty(length, np.float32)
    for row in range(top, bottom):
        for b in range(n_bands):
            for k in range(size):
                _read_row(images[b, k], row, models[b, 0], lines[b, 0, k], lines[b, 1, k])
        for j in range(0, width, LANES):
            light = splat(0)
            for b in range(n_bands):
                own, around = 8 * b * length + j, (8 * b + 4) * length + j
                s0, m0 = larger(load(lines, own), 0), larger(_across(lines, around), 0)
                s1, s2, s3 = load(lines, own + length), load(lines, own + 2 * length), load(lines, own + 3 * length)
                m1, m2 = _across(lines, around + length), _across(lines, around + 2 * length)
                m3 = _across(lines, around + 3 * length)
                slope, floor = models[b, 1], models[b, 2]
                own_weight = 1 / ((_SPREAD * s0 + slope) * s0 + floor)
                mean_weight = 1 / ((_SPREAD * _SIDE**2 * m0 + slope) * m0 + floor)
                light = larger(light, m0 - models[b, 3])
                for r in range(n_states):
                    x, y, z = centres[b, r, 1], centres[b, r, 2], centres[b, r, 3]
                    first = own_weight * _length(s1 - x * s0, s2 - y * s0, s3 - z * s0)
                    second = mean_weight * _length(m1 - x * m0, m2 - y * m0, m3 - z * m0)
                    for place, cost in ((2 * r * LANES, first), ((2 * r + 1) * LANES, second)):
                        store(costs, place, cost + load(costs, place) if b else cost)
            store(found, j, if_less(0, light, _choose(costs), 0))
        for j in range(width):
            labels[row, j] = np.int32(found[j])


@inner
def _read_row(plane: np.ndarray, row: int, scale: float, own: np.ndarray, sums: np.ndarray) -> None:
    """The sums start two pixels to the left."""
    last, width = len(plane) - 1, plane.shape[1]
    here, above, over = plane[row], plane[max(row - 1, 0)], plane[max(row - 2, 0)]
    below, under = plane[min(row + 1, last)], plane[min(row + 2, last)]
    for j in range(width):
        own[j] = here[j] * scale
    for j in range(width):
        sums[j + 2] = (over[j] + above[j] + here[j] + below[j] + under[j]) * scale
    sums[0] = sums[1] = sums[2]
    sums[width + 2] = sums[width + 3] = sums[width + 1]


@inner
def _across(sums: np.ndarray, place: int) -> Any:
    total = load(sums, place)
    for step in range(1, _SIDE):
        total += load(sums, place + step)
    return total * (1 / _SIDE**2)


@inner
def _length(x: Any, y: Any, z: Any) -> Any:
    return x * x + y * y + z * z


@inner
def _choose(costs: np.ndarray) -> Any:
    """Each state has a cost for the pixel and then one for the mean around it."""
    least = own_least = own_cost = splat(np.inf)
    label = rival = splat(1)
    for r in range(len(costs) // (2 * LANES)):
        own, around = load(costs, 2 * r * LANES), load(costs, (2 * r + 1) * LANES)
        label, own_cost = if_less(around, least, r + 1, label), if_less(around, least, own, own_cost)
        rival = if_less(own, own_least, r + 1, rival)
        least, own_least = if_less(around, least, around, least), if_less(own, own_least, own, own_least)
    return if_less(own_least + 2 * COUPLING, own_cost, rival, label)
