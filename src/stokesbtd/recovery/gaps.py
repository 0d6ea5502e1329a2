"""Pixels with missing or saturated samples.

Each is fitted to the samples that it has, and a saturated one counts as a lower bound. What they leave open is taken
from the pixels around it, whose state of polarization is trusted far more than their brightness. A speck that
is saturated in every frame may be a stuck pixel, and gets no more light than it must have.
"""

from typing import Any

import numpy as np

from stokesbtd.core.cone import is_physical
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.metric_cone import MetricCone
from stokesbtd.core.noise import Noise
from stokesbtd.recovery.highlights import DOUBT_CELL, are_specks
from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.threads import parallel_map, row_bands

_BAND_SAMPLES = 2**18
_BRIGHTNESS_TRUST = 0.05  # relative to the trust in the neighbours' state
_SPECK_TRUST = 4.0  # the same for a speck
_SEEN = 1e-4  # of the full instrument's determinant: below it, the samples that are left do not determine a pixel
_ROUNDS = 2
_REACH = 2  # of the neighbours that are asked, in pixels


def fill_gaps(stokes: np.ndarray, measurement: Measurement, *, in_cone: bool = False) -> None:
    """Refit, in place, each pixel of a least-squares image that lacks a sample."""
    assert measurement.valid is not None
    gaps = incomplete(measurement)
    known = ~gaps | refit(stokes, measurement, gaps, guess=None, in_cone=in_cone)
    if known.all():
        return
    sources = known if known.any() else np.asarray(measurement.valid.any(axis=0))
    parallel_map(lambda plane: spread_inward(plane, sources), list(stokes))
    for _ in range(_ROUNDS):
        refit(stokes, measurement, ~known, guess=stokes.copy(), in_cone=in_cone)


def incomplete(measurement: Measurement) -> np.ndarray:
    """(H, W), true where a pixel lacks a sample."""
    assert measurement.valid is not None
    return np.asarray(~measurement.valid.all(axis=0))


def refit(
    stokes: np.ndarray,
    measurement: Measurement,
    pixels: np.ndarray,
    guess: np.ndarray | None,
    *,
    noise: Noise | None = None,
    doubt: np.ndarray | None = None,
    in_cone: bool = False,
) -> np.ndarray:
    """Fit the marked pixels in place, and return which of them their own samples determine.

    The fit leans toward the pixel's neighbours in the image `guess`. Without `noise` that only settles what the
    samples leave open. With it, for an instrument with orthonormal columns, it also stands in for the lost samples.
    `doubt` is from `clipped_weights`.
    """
    frames, valid, saturated = measurement.frames, measurement.valid, measurement.saturated
    assert valid is not None
    unit = float(np.linalg.norm(measurement.matrix, 2))
    matrix = measurement.matrix / unit
    size = matrix.shape[1]
    strengths = np.linalg.eigvalsh(matrix.T @ matrix)
    least_trust = max(1e-7 * strengths[0], 1e-12)
    products = (matrix[:, :, None] * matrix[:, None]).reshape(len(matrix), -1)
    determined = np.zeros_like(pixels)

    def solve(band: slice) -> None:
        places = np.flatnonzero(pixels[band])
        rows, columns = np.divmod(places + band.start * pixels.shape[1], pixels.shape[1])

        def pick(stack: np.ndarray) -> np.ndarray:
            return stack[:, band].reshape(len(stack), -1).take(places, axis=1)

        samples, present = pick(frames).astype(np.float64) / unit, pick(valid).astype(np.float64)
        bounds = np.empty((0, len(places))) if saturated is None else np.where(pick(saturated), samples, -np.inf)
        if doubt is not None and saturated is not None:
            present += pick(saturated) * doubt[rows // DOUBT_CELL, columns // DOUBT_CELL]
        weighted = samples * present
        normal = np.empty((len(places), size + 1, size + 1))  # [P y]' [P y] over the valid samples
        normal[:, :size, :size] = (present.T @ products).reshape(-1, size, size)
        normal[:, :size, size] = weighted.T @ matrix
        normal[:, size, size] = np.einsum("mn,mn->n", weighted, samples)
        fits, (tolerances, determinants) = np.zeros((len(places), size)), np.zeros((2, len(places)))
        if guess is not None:
            _guess_from_neighbours(guess, rows, columns, normal, fits)
        if noise is not None:
            tolerances = np.einsum("mn,mn->n", noise.variance(unit * samples), present) / unit**2
        brightness_trusts = np.full(len(places), _BRIGHTNESS_TRUST)
        if saturated is not None:
            brightness_trusts[are_specks(saturated, rows, columns)] = _SPECK_TRUST
        _fit_pixels(normal, bounds, matrix, tolerances, brightness_trusts, least_trust, fits, determinants)
        if in_cone and (outside := ~is_physical(fits.T, 0)).any():
            fits[outside] = MetricCone(normal[outside, :size, :size]).project(fits[outside].T).T
        stokes[:, rows, columns] = fits.T
        determined[rows, columns] = determinants > _SEEN * strengths.prod()

    bands = row_bands(pixels.shape[0], pixels.shape[1], _BAND_SAMPLES // len(frames))
    parallel_map(solve, [band for band in bands if pixels[band].any()])
    return determined


def spread_inward(image: np.ndarray, known: np.ndarray) -> None:
    """Interpolate, in place, the unknown pixels of an image, from ever coarser means of the known ones."""
    if known.all() or not known.any():
        return
    shape = (known.shape[0] + 1) // 2, (known.shape[1] + 1) // 2
    coarse, coarse_known = np.empty(shape, image.dtype), np.empty(shape, bool)
    _pool_known(image, known, coarse, coarse_known)
    spread_inward(coarse, coarse_known)
    _interpolate_unknown(coarse, known, image)


@kernel
def _pool_known(image: np.ndarray, known: np.ndarray, coarse: np.ndarray, coarse_known: np.ndarray) -> None:
    height, width = known.shape
    for i in range(coarse_known.shape[0]):
        for j in range(coarse_known.shape[1]):
            count, total = 0, 0.0
            for down in range(2):
                for across in range(2):
                    row, column = 2 * i + down, 2 * j + across
                    if row < height and column < width and known[row, column]:
                        count += 1
                        total += image[row, column]
            coarse_known[i, j] = count > 0
            coarse[i, j] = total / max(count, 1)


@kernel
def _interpolate_unknown(coarse: np.ndarray, known: np.ndarray, image: np.ndarray) -> None:
    for row in range(known.shape[0]):
        i, far_i = row // 2, min(max(row // 2 + 2 * (row % 2) - 1, 0), coarse.shape[0] - 1)
        for column in range(known.shape[1]):
            if not known[row, column]:
                j, far_j = column // 2, min(max(column // 2 + 2 * (column % 2) - 1, 0), coarse.shape[1] - 1)
                sides = coarse[far_i, j] + coarse[i, far_j]
                image[row, column] = (9 * coarse[i, j] + 3 * sides + coarse[far_i, far_j]) / 16


@kernel
def _guess_from_neighbours(
    image: np.ndarray, rows: np.ndarray, columns: np.ndarray, normal: np.ndarray, guesses: np.ndarray
) -> None:
    """The mean of the pixels around each, weighted by how well they fit its valid samples, so that edges hold."""
    size, height, width = image.shape
    third = np.float64(size == 4)
    for n in range(len(rows)):
        form = _form(normal, n)
        total = g0 = g1 = g2 = g3 = 0.0
        least = 1e-12 * form[0] + 1e-70
        for row in range(max(rows[n] - _REACH, 0), min(rows[n] + _REACH + 1, height)):
            for column in range(max(columns[n] - _REACH, 0), min(columns[n] + _REACH + 1, width)):
                i, j = np.uint64(row), np.uint64(column)
                s0, s1, s2, s3 = image[0, i, j], image[1, i, j], image[2, i, j], third * image[size - 1, i, j]
                weight = (row != rows[n] or column != columns[n]) / (_misfit(form, s0, s1, s2, s3) + least) ** 2
                total, g0, g1, g2, g3 = (
                    total + weight,
                    g0 + weight * s0,
                    g1 + weight * s1,
                    g2 + weight * s2,
                    g3 + weight * s3,
                )
        share = 1 / total if total else 0.0
        guesses[n, size - 1] = g3 * share
        guesses[n, 0], guesses[n, 1], guesses[n, 2] = g0 * share, g1 * share, g2 * share


@inner
def _form(normal: np.ndarray, n: int) -> Any:
    """The coefficients of `_misfit`, which then stay in registers. Those of s3 are arbitrary without it."""
    m, y, k = normal[n], normal.shape[1] - 1, normal.shape[1] - 2
    linear, squares = (m[0, y], m[1, y], m[2, y], m[k, y]), (m[0, 0], m[1, 1], m[2, 2], m[k, k])
    return m[y, y], linear, squares, (m[0, 1], m[0, 2], m[0, k], m[1, 2], m[1, k], m[2, k])


@inner
def _misfit(form: Any, s0: float, s1: float, s2: float, s3: float) -> float:
    """The sum of squares that a Stokes vector leaves of a pixel's valid samples."""
    constant, (l0, l1, l2, l3), (q00, q11, q22, q33), (q01, q02, q03, q12, q13, q23) = form
    squares = q00 * s0 * s0 + q11 * s1 * s1 + q22 * s2 * s2 + q33 * s3 * s3
    products = s0 * (q01 * s1 + q02 * s2 + q03 * s3 - l0) + s1 * (q12 * s2 + q13 * s3 - l1) + s2 * (q23 * s3 - l2)
    return max(constant + squares + 2 * (products - s3 * l3), 0.0)


@kernel
def _fit_pixels(
    normal: np.ndarray,
    bounds: np.ndarray,
    matrix: np.ndarray,
    tolerances: np.ndarray,
    brightness_trusts: np.ndarray,
    least_trust: float,
    fits: np.ndarray,
    determinants: np.ndarray,
) -> None:
    """Turn (N, K) guesses into fits that reach the (M, N) bounds. `normal` is left holding each fit's metric."""
    size = matrix.shape[1]
    system, guess = np.zeros((size, size + 1)), np.zeros(4)
    for n in range(len(fits)):
        squares = 0.0
        for i in range(size):
            guess[i] = fits[n, i]
            squares += guess[i] ** 2
        trust = least_trust
        if tolerances[n] > 0:  # a guess that misses by more than the noise explains is itself wrong
            misfit = _misfit(_form(normal, n), guess[0], guess[1], guess[2], guess[3])
            trust += tolerances[n] / max(misfit - tolerances[n], tolerances[n])
        for i in range(size):
            system[i, size] = normal[n, i, size]
            for j in range(size):
                system[i, size] -= normal[n, i, j] * guess[j]
                along = guess[i] * guess[j] / squares if squares > 0 else 1.0 * (i + j == 0)
                normal[n, i, j] += trust * ((i == j) - (1 - brightness_trusts[n]) * along)
        for turn in range(len(bounds) + 1):  # each turn after the first takes in the bound that is missed most
            for i in range(size):
                for j in range(size):
                    system[i, j] = normal[n, i, j]
            determinant = _eliminate(system)
            if turn == 0:
                determinants[n] = determinant
            for i in range(size):
                fits[n, i] += system[i, size]
            worst, shortfall = -1, 0.0
            for m in range(len(bounds)):
                missed = bounds[m, n]
                for i in range(size):
                    missed -= matrix[m, i] * fits[n, i]
                if missed > shortfall:
                    worst, shortfall = m, missed
            if worst < 0:
                break
            bounds[worst, n] = -np.inf
            for i in range(size):
                system[i, size] = matrix[worst, i] * shortfall
                for j in range(size):
                    normal[n, i, j] += matrix[worst, i] * matrix[worst, j]


@inner
def _eliminate(system: np.ndarray) -> float:
    """Solve a positive definite (K, K + 1) system into its last column, and return its determinant."""
    size, determinant = len(system), 1.0
    for i in range(size):
        determinant *= system[i, i]
        for j in range(size, i, -1):
            system[i, j] /= system[i, i]
        for other in range(size):
            if other != i:
                for j in range(i + 1, size + 1):
                    system[other, j] -= system[other, i] * system[i, j]
    return determinant
