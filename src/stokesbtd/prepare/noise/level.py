"""The variance of the noise against the signal, estimated as if the noise were white.

Small patches through all frames never fill their space: frames are redundant, neighbours are alike,
or both. The quietest directions of that space hold only noise. They are learned from the data, not
from the instrument matrix, so an inexact matrix, a dark level or moved frames only change which
directions they are.
"""

import math
from typing import NamedTuple

import numpy as np

from stokesbtd.core.measurement import Measurement
from stokesbtd.prepare.noise.line import Line, fit_line
from stokesbtd.prepare.noise.samples import (
    MAX_FRAMES,
    Window,
    best_frames,
    level_bins,
    quantile_by_bin,
    sample_patches,
)

# The later ones serve thin or heavily masked images.
_WINDOWS = ((3, 3), (2, 2), (1, 3), (3, 1), (1, 2), (2, 1))
_PATCHES = (3072, 12288)  # sampled from a small image, and from a large one
_PATCHES_A_DIMENSION = 12  # the fewest from which quiet directions can be learned
_QUIET_SHARE = 5  # one direction in five: what five frames of four parameters are sure to leave free
_FAVOUR = 0.65  # a power of a frame's variance; 0.5 would make all frames equally loud
_SPREAD = 7  # standard errors by which a direction may be louder than the quietest


class QuietSamples(NamedTuple):
    signals: np.ndarray  # (directions, patches), in `unit`
    squares: np.ndarray  # of the noise, likewise
    patches: np.ndarray  # which of those given they are
    n_even: int  # the first so many patches were searched with all frames weighted alike
    unit: float


def estimate_line(measurement: Measurement, spacing: int = 1) -> Line:
    """The pixels of a patch lie `spacing` apart. Correlated noise is nearer white at a wider one."""
    patches = complete_patches(measurement, spacing)
    return _line_of_few_samples(measurement) if patches is None else _line_of_patches(patches)


def complete_patches(measurement: Measurement, spacing: int = 1) -> np.ndarray | None:
    """(frames, N, pixels): the largest patches of which enough have no missing sample."""
    n_frames, n_stokes = measurement.matrix.shape
    plenty = min(measurement.frames[0].size // 8, _PATCHES[0] // 4)
    for count in sorted({min(n_frames, MAX_FRAMES), min(n_frames, n_stokes + 1)}, reverse=True):
        for window in _WINDOWS:
            patches = _sample(measurement, best_frames(measurement, count), window, spacing)
            dimensions = count * (math.prod(window) - 1)
            if patches.shape[1] >= max(plenty, _PATCHES_A_DIMENSION * dimensions):
                return patches
    return None


def _sample(measurement: Measurement, chosen: np.ndarray, window: Window, spacing: int) -> np.ndarray:
    count = int(np.clip(measurement.frames[0].size // 96, *_PATCHES))
    rows, columns = (spacing * (size - 1) + 1 for size in window)
    patches = sample_patches(measurement, chosen, (rows, columns), count)
    return patches[:, :, ::spacing, ::spacing].reshape(*patches.shape[:2], math.prod(window))


def _line_of_patches(patches: np.ndarray) -> Line:
    samples = quiet_samples(patches)
    if samples is None:
        return Line()
    signals, squares, _, n_even, unit = samples
    fit = fit_line(signals, squares)
    # Noise is as loud in every direction and in both searches; what is louder holds texture.
    loudness = fit.ratios @ fit.kept
    alike = loudness <= loudness.min() * (1 + _SPREAD * (2 / len(fit.kept)) ** 0.5)
    if not alike.all():
        fit = fit_line(signals[alike], squares[alike])
    even = np.arange(len(fit.kept)) < n_even
    searches = [search for search in (fit.kept & even, fit.kept & ~even) if search.any()]
    share = float(min(1, *(fit.ratios[:, search].mean() for search in searches)))
    return Line(share * fit.line.gain * unit, share * fit.line.floor * unit**2)


def quiet_samples(patches: np.ndarray) -> QuietSamples | None:
    """The noise in the quiet directions of the plainer half of the patches. None if there is none."""
    n_frames, _, n_pixels = patches.shape
    levels = patches @ np.full(n_pixels, 1 / n_pixels)
    unit = float(np.abs(levels).mean()) or 1.0
    levels /= unit
    angles = np.pi * np.outer(np.arange(1, n_pixels), np.arange(n_pixels) + 0.5) / n_pixels
    details = (np.cos(angles) * (np.sqrt(2 / n_pixels) / unit)) @ patches.mT
    details = details.reshape(n_frames * (n_pixels - 1), -1)
    varied = _energy(details) > 1e-24
    if varied.mean() < 0.5:  # noise would not leave most patches exactly flat
        return None
    if not varied.all():
        details, levels = details[:, varied], levels[:, varied]
    # The median over the frames is blind to a hot sample.
    centred = levels - levels.mean(axis=1, keepdims=True)
    bins = level_bins(np.sort(centred.T)[:, n_frames // 2])

    # Directions learned on one half are measured on the other, or chance would make them look quiet.
    first, second = slice(len(bins) // 2), slice(len(bins) // 2, None)
    # Under shot noise the darkest frames draw all quiet directions to themselves, and a blank then
    # shows one level only. So the second search favours the loud frames.
    finest = np.median(details[n_pixels - 2 :: n_pixels - 1, ::4] ** 2, axis=1)
    favour = finest.clip(finest.max() / 100 or 1) ** -_FAVOUR
    signals, squares, numbers = [], [], []
    for learn, measure, weights in ((first, second, np.ones(n_frames)), (second, first, favour)):
        weighted = details * np.repeat(weights, n_pixels - 1)[:, None]
        quiet = _quiet_directions(weighted[:, learn], bins[learn])
        projected = (quiet @ weighted[:, measure]) ** 2
        texture = _energy(weighted[:, measure]) - projected.sum(axis=0)
        plain = texture <= quantile_by_bin(texture, bins[measure])
        shares = (quiet**2).reshape(len(quiet), n_frames, -1).sum(axis=2) * weights**2
        totals = shares.sum(axis=1, keepdims=True)
        signals.append(shares / totals @ levels[:, measure][:, plain])
        squares.append(projected[:, plain] / totals)
        numbers.append(np.flatnonzero(varied)[measure][plain])
    all_signals, n_even = np.hstack(signals).clip(0), len(numbers[0])
    return QuietSamples(all_signals, np.hstack(squares), np.hstack(numbers), n_even, unit)


def _quiet_directions(details: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """As rows. No edge or hot pixel counts for more than is usual at its level of brightness."""
    energy = _energy(details)
    tempered = details * np.sqrt(np.minimum(quantile_by_bin(energy, bins) / energy, 1))
    axes = np.linalg.eigh(tempered @ tempered.T)[1]
    return axes[:, : max(len(details) // _QUIET_SHARE, 1)].T


def _energy(details: np.ndarray) -> np.ndarray:
    return np.einsum("dn,dn->n", details, details)


def _line_of_few_samples(measurement: Measurement) -> Line:
    """For too few complete patches: the misfit of single pixels, or else the detail within frames."""
    frames, matrix, valid = measurement.frames, measurement.matrix, measurement.valid
    stride = math.isqrt(frames.size // 2**17) | 1
    samples = frames[:, ::stride, ::stride].reshape(len(frames), -1).T.astype(np.float64)
    present = np.ones(samples.shape, bool)
    if valid is not None:
        present = valid[:, ::stride, ::stride].reshape(len(frames), -1).T
    spare = present.sum(axis=1) - matrix.shape[1]
    samples, present, spare = (array[spare > 0] for array in (samples * present, present, spare))
    if spare.sum() >= 8:
        basis = np.linalg.qr(present[:, :, None] * matrix)[0]
        misfit = samples - (basis @ (samples[:, None] @ basis).mT)[:, :, 0]
        chi_square_median = spare * (1 - 2 / (9 * spare)) ** 3
        return Line(floor=float(np.median(np.sum(misfit**2, axis=1) / chi_square_median)))
    if valid is not None:
        singles = best_frames(measurement, min(len(frames), MAX_FRAMES))[:, None]
        for window in _WINDOWS:
            patches = np.hstack([_sample(measurement, single, window, 1) for single in singles])
            if patches.shape[1] >= _PATCHES[0] // 8:
                return _line_of_patches(patches)
    return Line()
