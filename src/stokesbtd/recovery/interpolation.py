"""Quick full-resolution frames from a mono mosaic.

A mosaic is its brightness times 1 + sum_k p_k c_k, where the three carriers c_k flip sign with the column, the row,
or both, and the p_k hold the polarization. They vary far more slowly than the brightness, so they are demodulated
and smoothed, and the detail of the brightness is then read from every raw pixel. A sharp edge leaks into a
demodulated p_k as a ripple at the carrier's own frequency. Pixels count less the more they ripple, so an edge takes
its polarization from beside it.

The planes of a tile lie one after another in a flat work space, and are named by where they start. Each filter spoils
a little more of their rim, and what wraps around from row to row stays in it.
"""

import threading
from typing import Any

import numpy as np

from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.lanes import LANES, load, magnitude, splat, store
from stokesbtd.runtime.memory import aligned

REACH = 16  # of the filters, end to end
_LEAST_RIPPLE = 3e-3  # in degree of polarization: below it, pixels count alike
_LEAST_TURN = 0.04  # a change of polarization over two pixels that still counts as slow
_CROSSED = 0.2  # keeps the detail from being read off a pixel whose polarizer blocks the light
# The first four planes are spare, and in the end hold the frames. There are three each of plain and smooth depths.
_SCALE, _LEVEL, _PLAIN, _DEPTHS, _LAST = 4, 5, 6, 9, 12
_PLANES = _LAST + 1
_SIGNS = np.resize(np.array([1, -1], np.float32), LANES)
_spaces = threading.local()


def _taps(*half: float) -> tuple[np.float32, ...]:
    """From the middle outward."""
    return tuple(np.float32(tap / (2 * sum(half) - half[0])) for tap in half)


_TENT = _taps(2, 1)
_WIDE = _taps(*range(8, 0, -1))
_STEADY = _taps(3, 2)
# Each pair of filters runs across and along the direction in which a carrier flips.
_POOL_ACROSS, _POOL_ALONG = _taps(1, 0.55, 0.1), _taps(1, 0.08)
_SMOOTH_ACROSS, _SMOOTH_ALONG = _taps(*np.exp(-np.arange(3) / 0.5)), _taps(*np.exp(-np.arange(5) / 1.1))


def interpolate_tile(raw: np.ndarray, crossed: int) -> np.ndarray:
    """The (4, H, W) frames of the cell's corners, row by row. They last until this thread's next call.

    W is a multiple of 16. `crossed` is the corner whose polarizer is at right angles to that of the first.
    """
    if len(getattr(_spaces, "work", ())) < _PLANES * raw.size:  # new memory costs more than the filters do
        _spaces.work = aligned((_PLANES * raw.size,))
    # Crossed polarizers add up to the same, so the carrier on which they agree is empty for an ideal sensor.
    empty = {1: 1, 2: 0, 3: 2}[crossed]
    _interpolate(raw, _SIGNS, empty, _spaces.work)
    return np.asarray(_spaces.work[: 4 * raw.size].reshape(4, *raw.shape))


@kernel
def _interpolate(raw: np.ndarray, signs: np.ndarray, empty: int, work: np.ndarray) -> None:
    """The carriers flip with the column, the row, and both."""
    area, width = raw.size, raw.shape[1]
    scale, level, plain, depths, texture = _SCALE * area, _LEVEL * area, _PLAIN * area, _DEPTHS * area, _LAST * area
    _demodulate(raw, signs, work, scale, level, plain)

    imbalance, usual = plain + empty * area, depths + empty * area
    for n in _inside(8, area, width):
        store(work, n, _filter(work, imbalance + n, width, _WIDE))
    for n in _inside(8, area, width):
        mean = _filter(work, n, 1, _WIDE)
        store(work, usual + n, mean)
        store(work, texture + n, 0.3 * _square(load(work, imbalance + n) - mean))

    first, second = (empty + 1) % 3, (empty + 2) % 3
    for carrier in (first, second):
        _smooth(work, plain + carrier * area, texture, depths + carrier * area, carrier, area, width)
    _weigh_changes(work, scale, depths + first * area, depths + second * area, area, width)
    _assemble(raw, signs, work, empty)


@inner
def _inside(rim: int, area: int, width: int) -> range:
    return range(rim * width, area - rim * width, LANES)


@inner
def _square(values: Any) -> Any:
    return values * values


@inner
def _filter(work: np.ndarray, place: int, step: int, taps: tuple[np.float32, ...]) -> Any:
    summed = taps[0] * load(work, place)
    for t in range(1, len(taps)):
        summed += taps[t] * (load(work, place - t * step) + load(work, place + t * step))
    return summed


@inner
def _demodulate(raw: np.ndarray, signs: np.ndarray, work: np.ndarray, scale: int, level: int, plain: int) -> None:
    """The brightness, also where counts are negative, and the mean and the three carriers over it."""
    area, width, flips = raw.size, raw.shape[1], load(signs, 0)
    for row in range(2, len(raw) - 2):
        flip = np.float32(1 - 2 * (row % 2))
        for n in range(row * width, (row + 1) * width, LANES):
            own, sides, ends, corners, size = load(raw, n) * 4, splat(0), splat(0), splat(0), splat(1e-36)
            for step in (-1, 1):
                side, end = load(raw, n + step) * 2, load(raw, n + step * width) * 2
                left, right = load(raw, n + step * width - 1), load(raw, n + step * width + 1)
                sides, ends, corners = sides + side, ends + end, corners + left + right
                size += magnitude(side) + magnitude(end) + magnitude(left) + magnitude(right)
            size += magnitude(own)
            share = 1 / size
            store(work, scale + n, size * (1 / 16))
            store(work, level + n, (own + sides + ends + corners) * share)
            store(work, plain + n, (own - sides + ends - corners) * share * flips)
            store(work, plain + area + n, (own + sides - ends - corners) * share * flip)
            store(work, plain + 2 * area + n, (own - sides - ends + corners) * share * flips * flip)


@inner
def _smooth(work: np.ndarray, rough: int, texture: int, depth: int, carrier: int, area: int, width: int) -> None:
    """A carrier's depth, as a mean in which pixels count less the more they ripple."""
    across, along = (width, 1) if carrier == 0 else (1, width)
    a, b, c, d = 0, area, 2 * area, 3 * area
    for n in _inside(7, area, width):
        steady = _filter(work, rough + n, along, _STEADY)
        store(work, a + n, steady)
        store(work, b + n, _square(load(work, rough + n) - steady) + load(work, texture + n))
    for n in _inside(8, area, width):
        store(work, c + n, _filter(work, b + n, along, _POOL_ALONG))
    for n in _inside(9, area, width):
        weight = 1 / (_filter(work, c + n, across, _POOL_ACROSS) + _LEAST_RIPPLE**2)
        store(work, b + n, weight)
        store(work, a + n, weight * load(work, a + n))
    for n in _inside(9, area, width):
        store(work, c + n, _filter(work, a + n, across, _SMOOTH_ACROSS))
        store(work, d + n, _filter(work, b + n, across, _SMOOTH_ACROSS))
    for n in _inside(13, area, width):
        store(work, depth + n, _filter(work, c + n, along, _SMOOTH_ALONG) / _filter(work, d + n, along, _SMOOTH_ALONG))


@inner
def _weigh_changes(work: np.ndarray, scale: int, first: int, second: int, area: int, width: int) -> None:
    """Where the polarization changes more than the brightness, plain interpolation is better.

    The trust in the smooth depths takes the place of the texture.
    """
    turning, shading, trust = 0, area, _LAST * area
    for n in _inside(14, area, width):
        turn = shade = splat(0)
        for step in (1, width):
            turn += _square(load(work, first + n + step) - load(work, first + n - step))
            turn += _square(load(work, second + n + step) - load(work, second + n - step))
            after, before = load(work, scale + n + step), load(work, scale + n - step)
            shade += _square((after - before) / (after + before))
        store(work, turning + n, turn)
        store(work, shading + n, 8 * shade)
    for n in _inside(REACH, area, width):
        turn = shade = splat(0)
        for row, tap in ((-width, _TENT[1]), (0, _TENT[0]), (width, _TENT[1])):
            turn += tap * _filter(work, turning + n + row, 1, _TENT)
            shade += tap * _filter(work, shading + n + row, 1, _TENT)
        store(work, trust + n, (shade + _LEAST_TURN**2) / (shade + _LEAST_TURN**2 + turn))


@inner
def _assemble(raw: np.ndarray, signs: np.ndarray, work: np.ndarray, empty: int) -> None:
    """The frames, in which each pixel keeps its own sample."""
    area, width, flips = raw.size, raw.shape[1], load(signs, 0)
    for row in range(REACH, len(raw) - REACH):
        flip = np.float32(1 - 2 * (row % 2))
        for n in range(row * width + REACH, (row + 1) * width - REACH, LANES):
            scale, level, trust = (
                load(work, _SCALE * area + n),
                load(work, _LEVEL * area + n),
                load(work, _LAST * area + n),
            )
            x, y = _depth(work, n, area, trust, empty == 0), _depth(work, area + n, area, trust, empty == 1)
            both, sample = _depth(work, 2 * area + n, area, trust, empty == 2), load(raw, n)
            own = level + (x + both * flip) * flips + y * flip
            brightness = scale + trust * (sample - scale * own) * own * ((1 + _CROSSED) / (own * own + _CROSSED))
            for corner in range(4):
                down, across = np.float32(1 - 2 * (corner // 2)), np.float32(1 - 2 * (corner % 2))
                value = brightness * (level + (x + both * down) * across + y * down)
                is_own = (1 + flips * across) * ((1 + flip * down) * np.float32(0.25))
                store(work, corner * area + n, is_own * sample + (1 - is_own) * value)


@inner
def _depth(work: np.ndarray, place: int, area: int, trust: Any, is_empty: bool) -> Any:
    plain, smooth = load(work, _PLAIN * area + place), load(work, _DEPTHS * area + place)
    return smooth if is_empty else plain + trust * (smooth - plain)
