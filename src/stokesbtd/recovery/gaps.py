"""Pixels with missing or saturated samples.

Each is fitted to the samples that it has, and a saturated one counts as a lower bound. What they leave open is taken
from the pixels around it, whose state of polarization is trusted far more than their brightness.
"""

import numpy as np

from stokesbtd.compiled import kernel
from stokesbtd.measurement import Measurement
from stokesbtd.optics.cone import is_physical
from stokesbtd.optics.metric_cone import project_in_metric
from stokesbtd.recovery.noise import Noise
from stokesbtd.threads import parallel_map, row_bands

_BAND_SAMPLES = 2**18
_BRIGHTNESS_TRUST = 0.01  # relative to the trust in the neighbours' state
_SEEN = 1e-4  # of the full instrument's determinant: below it, the samples that are left do not determine a pixel
_ROUNDS = 2
_TRUST = 1.0
_GUESS_ERROR = 0.03  # relative, apart from noise


def fill_gaps(stokes: np.ndarray, measurement: Measurement, *, in_cone: bool = False) -> None:
    """Refit, in place, each pixel of a least-squares image that lacks a sample."""
    assert measurement.valid is not None
    gaps = incomplete(measurement)
    known = ~gaps | refit(stokes, measurement, gaps, guess=None, in_cone=in_cone)
    if known.all():
        return
    _spread(stokes, known if known.any() else np.asarray(measurement.valid.any(axis=0)))
    for _ in range(_ROUNDS):
        refit(stokes, measurement, ~known, guess=stokes.copy(), reach=1, in_cone=in_cone)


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
    reach: int = 0,
    noise: Noise | None = None,
    in_cone: bool = False,
) -> np.ndarray:
    """Fit the marked pixels in place, and return which of them their own samples determine.

    The fit leans toward the mean of `guess` within `reach` pixels. Without `noise` the guess only settles what the
    samples leave open; with it, the guess counts more the noisier they are.
    """
    frames, matrix, valid = measurement.frames, measurement.instrument, measurement.valid
    assert valid is not None
    strengths = np.linalg.eigvalsh(matrix.T @ matrix)
    least_trust = max(1e-7 * strengths[0], 1e-12 * strengths[-1])
    determined = np.zeros_like(pixels)

    def solve(band: slice) -> None:
        rows, columns = np.divmod(np.flatnonzero(pixels[band]), pixels.shape[1])
        rows += band.start
        samples = np.ascontiguousarray(frames[:, rows, columns].T, np.float64)
        present = np.ascontiguousarray(valid[:, rows, columns].T)
        bounded = np.zeros_like(present)
        if measurement.saturated is not None:
            bounded[:] = measurement.saturated[:, rows, columns].T
        fits = np.zeros((len(rows), len(stokes)))
        if guess is not None:
            _local_means(guess, rows, columns, reach, fits)
        trust = np.full(len(rows), least_trust)
        if noise is not None:
            level = fits @ matrix.mean(axis=0)
            variance = noise.variance(level)
            trust += _TRUST * strengths[0] * variance / (variance + (_GUESS_ERROR * level) ** 2 + 1e-300)
        metrics, seen = np.empty((*fits.shape, len(stokes))), np.empty(len(rows), bool)
        _fit_pixels(samples, present, bounded, matrix, trust, fits, metrics, seen)
        if in_cone and (outside := ~is_physical(fits.T, 0)).any():
            fits[outside] = project_in_metric(fits[outside].T, metrics[outside]).T
        stokes[:, rows, columns] = fits.T
        determined[rows, columns] = seen

    bands = row_bands(pixels.shape[0], pixels.shape[1], _BAND_SAMPLES // len(frames))
    parallel_map(solve, [band for band in bands if pixels[band].any()])
    return determined


def _spread(image: np.ndarray, known: np.ndarray) -> None:
    """Interpolate, in place, the unknown pixels of a (K, H, W) image, from ever coarser means of the known ones."""
    if known.all() or not known.any():
        return
    shape = (known.shape[0] + 1) // 2, (known.shape[1] + 1) // 2
    coarse, coarse_known = np.zeros((len(image), *shape), image.dtype), np.zeros(shape, bool)
    _pool_known(image, known, coarse, coarse_known)
    _spread(coarse, coarse_known)
    _interpolate_unknown(coarse, known, image)


@kernel
def _pool_known(image: np.ndarray, known: np.ndarray, coarse: np.ndarray, coarse_known: np.ndarray) -> None:
    height, width = known.shape
    for i in range(coarse_known.shape[0]):
        for j in range(coarse_known.shape[1]):
            count = 0
            for row in range(2 * i, min(2 * i + 2, height)):
                for column in range(2 * j, min(2 * j + 2, width)):
                    if known[row, column]:
                        count += 1
                        for k in range(len(image)):
                            coarse[k, i, j] += image[k, row, column]
            coarse_known[i, j] = count > 0
            for k in range(len(image)):
                coarse[k, i, j] /= max(count, 1)


@kernel
def _interpolate_unknown(coarse: np.ndarray, known: np.ndarray, image: np.ndarray) -> None:
    for row in range(known.shape[0]):
        i, far_i = row // 2, min(max(row // 2 + 2 * (row % 2) - 1, 0), coarse.shape[1] - 1)
        for column in range(known.shape[1]):
            if not known[row, column]:
                j, far_j = column // 2, min(max(column // 2 + 2 * (column % 2) - 1, 0), coarse.shape[2] - 1)
                for k in range(len(image)):
                    sides = coarse[k, far_i, j] + coarse[k, i, far_j]
                    image[k, row, column] = (9 * coarse[k, i, j] + 3 * sides + coarse[k, far_i, far_j]) / 16


@kernel
def _local_means(image: np.ndarray, rows: np.ndarray, columns: np.ndarray, reach: int, means: np.ndarray) -> None:
    for n in range(len(rows)):
        top, bottom = max(rows[n] - reach, 0), min(rows[n] + reach + 1, image.shape[1])
        left, right = max(columns[n] - reach, 0), min(columns[n] + reach + 1, image.shape[2])
        for k in range(len(image)):
            total = 0.0
            for row in range(top, bottom):
                for column in range(left, right):
                    total += image[k, row, column]
            means[n, k] = total / ((bottom - top) * (right - left))


@kernel
def _fit_pixels(
    samples: np.ndarray,
    present: np.ndarray,
    bounded: np.ndarray,
    matrix: np.ndarray,
    trust: np.ndarray,
    fits: np.ndarray,
    metrics: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Turn (N, K) guesses into fits to (N, M) samples, and give the (N, K, K) metric of each fit."""
    n_frames, size = matrix.shape
    system, pull, guess = np.zeros((size, size + 1)), np.empty(size), np.empty(size)
    for m in range(n_frames):
        for i in range(size):
            for j in range(size):
                system[i, j] += matrix[m, i] * matrix[m, j]
    full_information = _eliminate(system)
    for n in range(len(samples)):
        squares = 0.0
        for i in range(size):
            guess[i], pull[i] = fits[n, i], 0.0
            squares += guess[i] ** 2
        for i in range(size):
            for j in range(size):
                along = guess[i] * guess[j] / squares if squares > 0 else 1.0 * (i + j == 0)
                metrics[n, i, j] = trust[n] * ((i == j) - (1 - _BRIGHTNESS_TRUST) * along)
        first = True
        while True:  # each turn takes in the valid samples, or else the bound that the fit misses most
            worst, shortfall = -1, 0.0
            for m in range(n_frames):
                if not (present[n, m] if first else bounded[n, m]):
                    continue
                misfit = samples[n, m]
                for i in range(size):
                    misfit -= matrix[m, i] * fits[n, i]
                if first:
                    _observe(matrix, m, misfit, metrics, n, pull)
                elif misfit > shortfall:
                    worst, shortfall = m, misfit
            if not first:
                if worst < 0:
                    break
                bounded[n, worst] = False
                _observe(matrix, worst, shortfall, metrics, n, pull)
            for i in range(size):
                system[i, size], pull[i] = pull[i], 0.0
                for j in range(size):
                    system[i, j] = metrics[n, i, j]
            information = _eliminate(system)
            for i in range(size):
                fits[n, i] += system[i, size]
            if first:
                seen[n] = information > _SEEN * full_information
            first = False


@kernel
def _observe(matrix: np.ndarray, m: int, misfit: float, metrics: np.ndarray, n: int, pull: np.ndarray) -> None:
    for i in range(len(pull)):
        pull[i] += matrix[m, i] * misfit
        for j in range(len(pull)):
            metrics[n, i, j] += matrix[m, i] * matrix[m, j]


@kernel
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
