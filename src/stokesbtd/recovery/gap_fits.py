"""The fits of single pixels that lack samples. Each lane is a pixel, so their number N is a multiple of 16.

`normal` is (K + 1, K + 1, N): [P y]' [P y] over each pixel's valid samples y.
"""

from typing import Any

import numpy as np

from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.lanes import LANES, below, if_less, larger, load, magnitude, store

_REACH = 2  # of the neighbours that are asked, in pixels
_AROUND = np.array([(i, j) for i in range(-_REACH, _REACH + 1) for j in range(-_REACH, _REACH + 1) if i or j])


def in_whole_lanes(places: np.ndarray) -> np.ndarray:
    """With the last repeated."""
    return np.concatenate([places, places[-1:].repeat(-len(places) % LANES)])


@kernel
def guess_from_neighbours(
    image: np.ndarray, rows: np.ndarray, columns: np.ndarray, normal: np.ndarray, guesses: np.ndarray
) -> None:
    """The mean of the pixels around each, weighted by how well they fit its valid samples, so that edges hold."""
    size, count = guesses.shape
    around = np.zeros((len(_AROUND), 5, LANES))
    for n in range(0, count, LANES):
        _gather(image, rows[n:], columns[n:], around)
        form = _form(normal, n)
        least = 1e-12 * form[0] + 1e-70
        total = g0 = g1 = g2 = g3 = 0 * least
        for at in range(0, around.size, 5 * LANES):
            s0, s1 = load(around, at), load(around, at + LANES)
            s2, s3 = load(around, at + 2 * LANES), load(around, at + 3 * LANES)
            misfit = _misfit(form, s0, s1, s2, s3) + least
            weight = load(around, at + 4 * LANES) / (misfit * misfit)
            total += weight
            g0, g1, g2, g3 = g0 + weight * s0, g1 + weight * s1, g2 + weight * s2, g3 + weight * s3
        for k, summed in enumerate((g0, g1, g2, g3)):
            if k < size:
                store(guesses, k * count + n, if_less(0, total, summed / total, 0))


@inner
def _gather(image: np.ndarray, rows: np.ndarray, columns: np.ndarray, around: np.ndarray) -> None:
    """For each neighbour of 16 pixels, its Stokes vector, and last whether it lies in the image."""
    size, height, width = image.shape
    for lane in range(LANES):
        for place in range(len(_AROUND)):
            row, column = np.uint64(rows[lane] + _AROUND[place, 0]), np.uint64(columns[lane] + _AROUND[place, 1])
            is_inside = around[place, 4, lane] = row < np.uint64(height) and column < np.uint64(width)
            if is_inside:
                around[place, 0, lane], around[place, 1, lane] = image[0, row, column], image[1, row, column]
                around[place, 2, lane] = image[2, row, column]
                around[place, size - 1, lane] = image[size - 1, row, column]


@inner
def _entry(normal: np.ndarray, i: int, j: int, n: int) -> Any:
    return load(normal, (i * len(normal) + j) * normal.shape[2] + n)


@inner
def _form(normal: np.ndarray, n: int) -> Any:
    """The coefficients of `_misfit`. Those of s3 are arbitrary without it."""
    y, k = len(normal) - 1, len(normal) - 2
    linear = _entry(normal, 0, y, n), _entry(normal, 1, y, n), _entry(normal, 2, y, n), _entry(normal, k, y, n)
    squares = _entry(normal, 0, 0, n), _entry(normal, 1, 1, n), _entry(normal, 2, 2, n), _entry(normal, k, k, n)
    with_s0 = _entry(normal, 0, 1, n), _entry(normal, 0, 2, n), _entry(normal, 0, k, n)
    others = _entry(normal, 1, 2, n), _entry(normal, 1, k, n), _entry(normal, 2, k, n)
    return _entry(normal, y, y, n), linear, squares, with_s0, others


@inner
def _misfit(form: Any, s0: Any, s1: Any, s2: Any, s3: Any) -> Any:
    """The sum of squares that a Stokes vector leaves of a pixel's valid samples."""
    constant, (l0, l1, l2, l3), (q00, q11, q22, q33), (q01, q02, q03), (q12, q13, q23) = form
    squares = q00 * s0 * s0 + q11 * s1 * s1 + q22 * s2 * s2 + q33 * s3 * s3
    products = s0 * (q01 * s1 + q02 * s2 + q03 * s3 - l0) + s1 * (q12 * s2 + q13 * s3 - l1) + s2 * (q23 * s3 - l2)
    return larger(constant + squares + 2 * (products - s3 * l3), 0)


@kernel
def fit_pixels(
    normal: np.ndarray,
    bounds: np.ndarray,
    matrix: np.ndarray,
    tolerances: np.ndarray,
    brightness_trusts: np.ndarray,
    least_trust: float,
    fits: np.ndarray,
    determinants: np.ndarray,
) -> None:
    """Turn (K, N) guesses into fits that reach the (M, N) bounds. `normal` is left holding each fit's metric."""
    size, count = fits.shape
    system, row = np.zeros((size, size + 1, LANES)), np.zeros((size, LANES))
    for n in range(0, count, LANES):
        _lean_on_guess(normal, n, fits, load(tolerances, n), load(brightness_trusts, n), least_trust, system)
        for turn in range(len(bounds) + 1):  # each turn after the first takes in the bound that is missed most
            for i in range(size):
                for j in range(size):
                    store(system, (i * (size + 1) + j) * LANES, _entry(normal, i, j, n))
            determinant = _eliminate(system)
            if turn == 0:
                store(determinants, n, determinant)
            for i in range(size):
                store(fits, i * count + n, load(fits, i * count + n) + load(system, (i * (size + 1) + size) * LANES))
            shortfall = _take_worst_bound(bounds, n, matrix, fits, row)
            if not below(0 - shortfall, 0):
                break
            for i in range(size):
                store(system, (i * (size + 1) + size) * LANES, load(row, i * LANES) * shortfall)
                for j in range(size):
                    product = load(row, i * LANES) * load(row, j * LANES)
                    store(normal, (i * (size + 1) + j) * count + n, _entry(normal, i, j, n) + product)


@inner
def _lean_on_guess(
    normal: np.ndarray,
    n: int,
    fits: np.ndarray,
    tolerance: Any,
    brightness_trust: Any,
    least_trust: float,
    system: np.ndarray,
) -> None:
    """Add the pull toward the guess to `normal`, and put what the guess leaves into the last column of `system`."""
    size, count = fits.shape
    misfit, squares = _entry(normal, size, size, n), 0 * tolerance
    for i in range(size):
        guess, rest = load(fits, i * count + n), _entry(normal, i, size, n)
        for j in range(size):
            rest -= _entry(normal, i, j, n) * load(fits, j * count + n)
        store(system, (i * (size + 1) + size) * LANES, rest)
        misfit -= guess * (rest + _entry(normal, i, size, n))
        squares += guess * guess
    # A guess that misses by more than the noise explains is itself wrong.
    trust = least_trust + if_less(0, tolerance, tolerance / larger(misfit - tolerance, tolerance), 0)
    for i in range(size):
        for j in range(size):
            along = if_less(
                0, squares, load(fits, i * count + n) * load(fits, j * count + n) / squares, 1.0 * (i + j == 0)
            )
            pull = trust * (1.0 * (i == j) - (1 - brightness_trust) * along)
            store(normal, (i * (size + 1) + j) * count + n, _entry(normal, i, j, n) + pull)


@inner
def _take_worst_bound(bounds: np.ndarray, n: int, matrix: np.ndarray, fits: np.ndarray, row: np.ndarray) -> Any:
    """By how much it is missed. It is struck out, and `row` becomes its row of the matrix, or 0 if all are met."""
    size, count = fits.shape
    shortfall = 0 * load(fits, n)
    worst = shortfall - 1
    for m in range(len(bounds)):
        missed = load(bounds, m * count + n)
        for i in range(size):
            missed -= matrix[m, i] * load(fits, i * count + n)
        worst, shortfall = if_less(shortfall, missed, m, worst), larger(missed, shortfall)
    for i in range(size):
        store(row, i * LANES, 0 * shortfall)
    for m in range(len(bounds) if below(0 - shortfall, 0) else 0):
        distance = magnitude(worst - m)
        store(bounds, m * count + n, if_less(distance, 0.5, -np.inf, load(bounds, m * count + n)))
        for i in range(size):
            store(row, i * LANES, if_less(distance, 0.5, matrix[m, i], load(row, i * LANES)))
    return shortfall


@inner
def _eliminate(system: np.ndarray) -> Any:
    """Solve a positive definite (K, K + 1) system into its last column, and return its determinant."""
    size, stride = len(system), (len(system) + 1) * LANES
    determinant = 0 * load(system, 0) + 1
    for i in range(size):
        pivot = load(system, i * stride + i * LANES)
        determinant *= pivot
        inverse = 1 / pivot
        for j in range((i + 1) * LANES, stride, LANES):
            value = load(system, i * stride + j) * inverse
            store(system, i * stride + j, value)
            for other in range(0, size * stride, stride):
                if other != i * stride:
                    store(system, other + j, load(system, other + j) - load(system, other + i * LANES) * value)
    return determinant
