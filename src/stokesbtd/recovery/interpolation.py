"""Quick full-resolution frames from a mono mosaic.

A mosaic is its brightness times 1 + sum_k p_k c_k, where the three carriers c_k flip sign with the column, the row,
or both, and the p_k hold the polarization. They vary far more slowly than the brightness, so they are demodulated
and smoothed, and the detail of the brightness is then read from every raw pixel. A sharp edge leaks into a
demodulated p_k as a ripple at the carrier's own frequency. Pixels count less the more they ripple, so an edge takes
its polarization from beside it.
"""

from itertools import product

import numpy as np

from stokesbtd.runtime.compiled import kernel

REACH = 16  # of the filters, end to end
_CARRIERS = ((0, 1), (1, 0), (1, 1))  # whether each flips with the row, and with the column
_LEAST_RIPPLE = 3e-3  # in degree of polarization: below it, pixels count alike
_LEAST_TURN = 0.04  # a change of polarization over two pixels that still counts as slow
_CROSSED = 0.2  # keeps the detail from being read off a pixel whose polarizer blocks the light


def _taps(*half: float) -> np.ndarray:
    taps = np.array([*half[:0:-1], *half], np.float32)
    return taps / taps.sum()


_TENT = _taps(2, 1)
_WIDE = _taps(*np.arange(8, 0, -1))
# Each pair of filters runs (across, along) the direction in which a carrier flips.
_STEADY = _taps(1), _taps(3, 2)
_POOL = _taps(1, 0.55, 0.1), _taps(1, 0.08)
_SMOOTH = _taps(*np.exp(-np.arange(3) / 0.5)), _taps(*np.exp(-np.arange(5) / 1.1))


def interpolate_tile(raw: np.ndarray, corners: list[tuple[int, int]]) -> np.ndarray:
    """The frames of the cell's corners, row by row. Within REACH of the rim they mean nothing.

    `corners` are the rows and columns in the cell of 0, 45, 90 and 135 degrees.
    """
    row_signs, column_signs = (1 - 2 * (np.arange(size, dtype=np.float32) % 2) for size in raw.shape)
    signs = dict(zip(_CARRIERS, (column_signs, row_signs[:, None], row_signs[:, None] * column_signs), strict=True))
    scale = _filter(np.abs(raw), _TENT, _TENT) + np.float32(1e-37)  # the brightness, also where counts are negative
    level = _filter(raw, _TENT, _TENT) / scale
    plain = {carrier: _filter(raw * signs[carrier], _TENT, _TENT) / scale for carrier in _CARRIERS}

    # Orthogonal polarizers add up to the same, so the carrier on which they agree is empty for an ideal sensor.
    empty = next(c for c in _CARRIERS if _sign(c, corners[0]) == _sign(c, corners[2]))
    imbalance = plain.pop(empty)
    depths = {empty: _filter(imbalance, _WIDE, _WIDE)}
    texture = 0.3 * (imbalance - depths[empty]) ** 2
    for carrier, rough in plain.items():
        steady = _oriented(rough, _STEADY, carrier)
        weights = 1 / (_oriented((rough - steady) ** 2 + texture, _POOL, carrier) + _LEAST_RIPPLE**2)
        depths[carrier] = _oriented(weights * steady, _SMOOTH, carrier) / _oriented(weights, _SMOOTH, carrier)

    # Where the polarization changes more than the brightness, none of that holds, and plain interpolation is better.
    turning = _filter(np.add(*(_steepness(depths[carrier]) for carrier in plain)), _TENT, _TENT)
    shading = 2 * _filter(_steepness(scale, relative=True), _TENT, _TENT) + _LEAST_TURN**2
    trust = shading / (shading + turning)
    for carrier in plain:
        depths[carrier] = plain[carrier] + trust * (depths[carrier] - plain[carrier])

    own = level + sum(depths[carrier] * signs[carrier] for carrier in _CARRIERS)
    brightness = scale + trust * (raw - scale * own) * own * ((1 + _CROSSED) / (own**2 + _CROSSED))
    frames = np.array([level] * 4)
    for share, corner in zip(frames, product((0, 1), (0, 1)), strict=True):
        for carrier in _CARRIERS:
            (np.add if _sign(carrier, corner) > 0 else np.subtract)(share, depths[carrier], out=share)
        share *= brightness
    return frames


def _steepness(image: np.ndarray, relative: bool = False) -> np.ndarray:
    """The squared gradient, over two pixels."""
    flat, squares = image.ravel(), np.zeros(image.size, np.float32)
    for step in (1, image.shape[1]):
        before, after = flat[: -2 * step], flat[2 * step :]
        squares[step:-step] += (2 * (after - before) / (after + before) if relative else after - before) ** 2
    return squares.reshape(image.shape)


def _sign(carrier: tuple[int, int], corner: tuple[int, int]) -> int:
    return (-1) ** (carrier[0] * corner[0] + carrier[1] * corner[1])


def _oriented(image: np.ndarray, pair: tuple[np.ndarray, np.ndarray], carrier: tuple[int, int]) -> np.ndarray:
    return _filter(image, pair[carrier[0]], pair[carrier[1]])


def _filter(image: np.ndarray, vertical: np.ndarray, horizontal: np.ndarray) -> np.ndarray:
    """A separable filter. Within its reach of the border, the result is finite but means nothing."""
    result = image.ravel()
    for taps, step in ((vertical, image.shape[1]), (horizontal, 1)):
        if len(taps) > 1:
            source, result = result, np.empty_like(result)
            _filter_flat(source, taps[len(taps) // 2 :], step, result)
    return result.reshape(image.shape)


@kernel
def _filter_flat(source: np.ndarray, half_taps: np.ndarray, step: int, result: np.ndarray) -> None:
    for n in range(len(source)):
        result[n] = half_taps[0] * source[n]
    for t in range(1, len(half_taps)):
        before, after, middle, tap = source[: -2 * t * step], source[2 * t * step :], result[t * step :], half_taps[t]
        for n in range(len(after)):
            middle[n] += tap * (before[n] + after[n])
