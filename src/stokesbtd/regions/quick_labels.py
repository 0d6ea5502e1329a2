"""Labels in one pass over a Stokes image that was not denoised, for live use.

A pixel takes the state nearest to the mean of the 5 x 5 pixels around it, unless its own value clearly shows another.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stokesbtd.core.bands import each_band
from stokesbtd.core.noise import Noise
from stokesbtd.regions.labels import COUPLING
from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.lanes import LANES, entry, if_less, larger, load, prefetch, splat, store
from stokesbtd.runtime.memory import aligned, recycled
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
    (height, width), points = stokes.shape[-2:], np.atleast_3d(states)[:, 1:].transpose(2, 0, 1)
    images = each_band(stokes)
    if width < LANES:
        images = np.pad(images, [(0, 0)] * 3 + [(0, LANES - width)], "edge")
    images = np.ascontiguousarray(images, np.float32)
    models = np.array([_model(*band, unit) for band in zip(points, matrices, noises, strict=True)], np.float32)
    # |p - c|^2 is |c|^2 - 2 c p, and a part that is the same for all states.
    centres = np.zeros((len(images), len(states), 4), np.float32)
    centres[..., 0], centres[..., 1 : len(stokes)] = np.sum(points**2, axis=2), -2 * points
    labels = recycled(images.shape[2:], np.uint8)

    def fill(rows: slice) -> None:
        sums = aligned((len(images) * len(stokes) + 1, (width // LANES + 3) * LANES))
        _label(images, centres, models, rows.start, rows.stop, sums, aligned((len(states), 2, LANES)), labels)

    parallel_map(fill, row_bands(height, width))
    return np.ascontiguousarray(labels[:, :width])


def _model(points: np.ndarray, matrix: np.ndarray, noise: Noise, unit: float) -> tuple[float, ...]:
    """1 / `unit`; the variance of a point times s0^2, as a line in s0; and the s0 below which there is no light."""
    typical, inverse = np.r_[1, points.mean(axis=0)], np.linalg.pinv(matrix)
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
    sums: np.ndarray,
    costs: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Each lane is a pixel. The last of `sums` holds the labels of a row."""
    n_bands, size, height, width = images.shape
    n_states, length, area, found = centres.shape[1], sums.shape[1], height * width, sums[-1]
    for row in range(top, bottom):
        _sum_rows(images, row, sums)
        for start in range(0, width, LANES):
            j, light = min(start, width - LANES), splat(0)
            for b in range(n_bands):
                own, around = b * size * area + row * width + j, b * size * length + LANES + j
                for k in range(size):
                    prefetch(images, own + k * area + 3 * width)
                scale, slope, floor = entry(models, 4 * b), entry(models, 4 * b + 1), entry(models, 4 * b + 2)
                s1, s2, s3 = (
                    load(images, own + area),
                    load(images, own + 2 * area),
                    load(images, own + (size - 1) * area),
                )
                m1, m2 = _across(sums, around + length), _across(sums, around + 2 * length)
                m3 = _across(sums, around + 3 * length) if size == 4 else m2
                s0, m0 = larger(load(images, own), 0), larger(_across(sums, around), 0)
                light = larger(light, m0 * (scale / _SIDE**2) - entry(models, 4 * b + 3))
                own_weight = _weight(s0, scale, _SPREAD, slope, floor)
                mean_weight = _weight(m0, scale / _SIDE**2, _SPREAD * _SIDE**2, slope, floor)
                for r in range(n_states):
                    at = 4 * (b * n_states + r)
                    w, x, y, z = (
                        entry(centres, at),
                        entry(centres, at + 1),
                        entry(centres, at + 2),
                        entry(centres, at + 3),
                    )
                    first = own_weight * (w * s0 + x * s1 + y * s2 + z * s3)
                    second = mean_weight * (w * m0 + x * m1 + y * m2 + z * m3)
                    for place, cost in ((2 * r * LANES, first), ((2 * r + 1) * LANES, second)):
                        store(costs, place, cost + load(costs, place) if b else cost)
            store(found, j, if_less(0, light, _choose(costs), 0))
        for j in range(width):
            labels[row, j] = np.int32(found[j])


@inner
def _sum_rows(images: np.ndarray, row: int, sums: np.ndarray) -> None:
    """Over the rows around, for each plane, after a margin of one vector. Beyond the image, its edge is repeated."""
    _, _, height, width = images.shape
    over, above = max(row - 2, 0) * width, max(row - 1, 0) * width
    below, under = min(row + 1, height - 1) * width, min(row + 2, height - 1) * width
    for start in range(0, width, LANES):
        j = min(start, width - LANES)
        for plane in range(len(sums) - 1):
            at = plane * height * width + j
            ends = load(images, at + over) + load(images, at + under)
            total = load(images, at + above) + load(images, at + row * width) + load(images, at + below) + ends
            store(sums, plane * sums.shape[1] + LANES + j, total)
    for line in sums:
        line[LANES - 2] = line[LANES - 1] = line[LANES]
        line[LANES + width] = line[LANES + width + 1] = line[LANES + width - 1]


@inner
def _across(sums: np.ndarray, place: int) -> Any:
    return (
        load(sums, place - 2)
        + load(sums, place - 1)
        + load(sums, place)
        + (load(sums, place + 1) + load(sums, place + 2))
    )


@inner
def _weight(s0: Any, scale: float, spread: float, slope: float, floor: float) -> Any:
    """s0 over the variance, for values that are still to be scaled."""
    light = s0 * scale
    return light / ((spread * light + slope) * light + floor) * scale


@inner
def _choose(costs: np.ndarray) -> Any:
    """Each state has a cost for the pixel and then one for the mean around it."""
    least = own_least = own_cost = splat(np.inf)
    label = rival = number = splat(1)
    for r in range(len(costs)):
        own, around = load(costs, 2 * r * LANES), load(costs, (2 * r + 1) * LANES)
        label, own_cost = if_less(around, least, number, label), if_less(around, least, own, own_cost)
        rival = if_less(own, own_least, number, rival)
        least, own_least = if_less(around, least, around, least), if_less(own, own_least, own, own_least)
        number += 1
    return if_less(own_least + 2 * COUPLING, own_cost, rival, label)
