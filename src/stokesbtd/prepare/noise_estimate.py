"""The noise, estimated from the frames themselves.

Small patches through all frames never fill their space: frames are redundant, neighbours are alike, or both. The
quietest directions of that space hold only noise. They are learned from the data, not from the instrument matrix,
so an inexact matrix, a dark level or moved frames only change which directions they are.
"""

import math

import numpy as np

from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise
from stokesbtd.runtime.threads import serial_blas

_WINDOWS = ((3, 3), (2, 2), (1, 3), (3, 1), (1, 2), (2, 1))  # the later ones serve thin or heavily masked images
_MAX_FRAMES = 8  # more would add time, not accuracy
_PATCHES = (3072, 12288)  # sampled from a small image, and from a large one
_PATCHES_A_DIMENSION = 12  # the fewest from which quiet directions can be learned
_QUIET_SHARE = 5  # one direction in five: what five frames of four Stokes parameters are sure to leave free
_LEVEL_BINS = 8
_SPREAD = 7  # standard errors by which a direction may be louder than the quietest
_SIGNIFICANCE = 3.5  # standard errors by which the gain must differ from 0


def noise_of(measurement: Measurement) -> Noise:
    """The noise that was given, or else its estimate."""
    if measurement.noise is not None:
        return measurement.noise
    with serial_blas():
        return _estimate(measurement.cells)


def _estimate(measurement: Measurement) -> Noise:
    n_frames, n_stokes = measurement.matrix.shape
    plenty = min(measurement.frames[0].size // 8, _PATCHES[0] // 4)
    for count in sorted({min(n_frames, _MAX_FRAMES), min(n_frames, n_stokes + 1)}, reverse=True):
        for window in _WINDOWS:
            patches = _sample_patches(measurement, _best_frames(measurement.valid, n_frames, count), window)
            if patches.shape[2] >= max(plenty, _PATCHES_A_DIMENSION * count * (patches.shape[1] - 1)):
                return _noise_of_patches(patches)
    return _last_resort(measurement)


def _best_frames(valid: np.ndarray | None, n_frames: int, count: int) -> np.ndarray:
    """`count` frames, evenly spread over those that are not mostly missing where others are present."""
    usable = np.arange(n_frames)
    if valid is not None and count < n_frames:
        stride = math.isqrt(valid[0].size // 2**14) | 1
        present = np.count_nonzero(valid[:, ::stride, ::stride], axis=(1, 2))
        usable = np.flatnonzero(present >= 0.9 * np.sort(present)[-count])
    return usable[np.linspace(0, len(usable) - 1, count).round().astype(int)]


def _sample_patches(measurement: Measurement, chosen: np.ndarray, window: tuple[int, int]) -> np.ndarray:
    """(frames, pixels, N) complete patches at random places, leaving out the zeros that pad an image."""
    frames, valid = measurement.frames, measurement.valid
    height, width = (max(size - extent + 1, 0) for size, extent in zip(frames.shape[1:], window, strict=True))
    wanted = int(np.clip(height * width // 32, *_PATCHES))
    down, across = np.indices(window).reshape(2, -1)
    rng = np.random.default_rng(0)
    if valid is None:
        places = rng.choice(height * width, min(wanted, height * width), replace=False)
    else:
        complete = np.logical_and.reduce([valid[m] for m in chosen])
        whole = np.ones((height, width), bool)
        for i, j in zip(down, across, strict=True):
            whole &= complete[i : i + height, j : j + width]
        places = np.flatnonzero(whole)
        places = rng.choice(places, min(wanted, len(places)), replace=False)
    rows, columns = np.divmod(places, max(width, 1))
    rows, columns = rows + down[:, None], columns + across[:, None]
    if frames.flags.c_contiguous:  # several times quicker
        flat = rows * frames.shape[2] + columns
        patches = np.array([frames[m].take(flat) for m in chosen], np.float64)
    else:
        patches = np.array([frames[m][rows, columns] for m in chosen], np.float64)
    lit = patches.any(axis=(0, 1))
    return patches if lit.all() else patches[:, :, lit]


def _noise_of_patches(patches: np.ndarray) -> Noise:
    n_frames, n_pixels, _ = patches.shape
    levels = patches.mean(axis=1)
    unit = float(np.abs(levels).mean()) or 1.0
    levels /= unit
    cosines = np.cos(np.pi * np.outer(np.arange(1, n_pixels), np.arange(n_pixels) + 0.5) / n_pixels)
    details = ((cosines * (np.sqrt(2 / n_pixels) / unit)) @ patches).reshape(n_frames * (n_pixels - 1), -1)
    varied = np.einsum("dn,dn->n", details, details) > 1e-24
    if varied.mean() < 0.5:  # mostly flat areas without any noise
        return Noise()
    if not varied.all():
        details, levels = details[:, varied], levels[:, varied]
    signals, squares = _quiet_samples(details, levels, np.ones(n_frames))
    gain, floor, loudness = _fit_line(signals, squares)
    variances = gain * levels.mean(axis=1).clip(0) + floor
    if variances.max() > 2 * variances.min():  # the dark frames drew all the quiet directions to themselves
        signals, squares = _quiet_samples(details, levels, variances.clip(variances.max() / 100) ** -0.5)
        gain, floor, loudness = _fit_line(signals, squares)
    alike = loudness <= loudness.min() * (1 + _SPREAD * (2 / squares.shape[1]) ** 0.5)
    if not alike.all():  # noise is as loud in every direction; the louder ones hold texture
        gain, floor, _ = _fit_line(signals[alike], squares[alike])
    return Noise(gain * unit, floor * unit**2)


def _quiet_samples(details: np.ndarray, levels: np.ndarray, frame_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The signal and the squared noise in each quiet direction, from the details and the frame means of patches."""
    weights = np.repeat(frame_weights, len(details) // len(levels))
    details = details * weights[:, None]
    energy = np.einsum("dn,dn->n", details, details)
    tempered = details / np.sqrt(np.maximum(energy, np.median(energy)))  # so that no edge or hot pixel dominates
    squares, signals = np.empty((2, max(len(details) // _QUIET_SHARE, 1), len(energy)))
    # Directions learned on one half are measured on the other, or chance alone would make them look quiet.
    halves = slice(len(energy) // 2), slice(len(energy) // 2, None)
    for learn, measure in (halves, halves[::-1]):
        quiet = np.linalg.eigh(tempered[:, learn] @ tempered[:, learn].T)[1][:, : len(squares)].T
        shares = ((quiet * weights) ** 2).reshape(len(quiet), len(levels), -1).sum(axis=2)
        totals = shares.sum(axis=1, keepdims=True)
        projected = (quiet @ details[:, measure]) ** 2
        energy[measure] -= projected.sum(axis=0)
        squares[:, measure] = projected / totals
        signals[:, measure] = shares / totals @ levels[:, measure]
    plain = _plainest(signals.mean(axis=0), energy)
    return signals[:, plain].clip(0), squares[:, plain]


def _plainest(level: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """The less textured half of the patches at each level of brightness."""
    bins = np.array_split(np.argsort(level), _LEVEL_BINS)
    return np.concatenate([members[np.argsort(texture[members])[: (len(members) + 1) // 2]] for members in bins])


def _fit_line(signals: np.ndarray, squares: np.ndarray) -> tuple[float, float, np.ndarray]:
    """Gain and floor from (directions, patches) squared deviations, and each direction's level against that line."""
    typical = float(np.quantile(squares.mean(axis=0), 0.75))
    if typical < 1e-24:  # rounding
        return 0.0, 0.0, np.ones(len(squares))
    darkest = float(np.quantile(signals, 0.002))
    expected = np.full_like(squares, typical)
    outlier = 1 + 5 / len(squares) ** 0.5 + 9 / len(squares)  # chi-square passes this once in 10,000 patches
    for step in range(5):
        kept = (squares / expected).mean(axis=0) < outlier * (4 if step == 0 else 1)
        weights = kept / expected**2
        weights /= weights.sum()
        centre, variance = np.vdot(weights, signals), np.vdot(weights, squares)
        offsets = signals - centre
        spread = np.vdot(weights * offsets, offsets)
        gain = max(np.vdot(weights * offsets, squares) / spread, 0) if spread > 1e-12 else 0
        if centre > darkest:  # a dark level lies below the signal, so the variance stays positive
            gain = min(gain, variance / (centre - darkest))
        expected = np.maximum(variance + gain * offsets, 0.05 * typical)
    if gain**2 * spread * np.sum(kept / expected**2) < 2 * _SIGNIFICANCE**2:
        gain = 0
    return float(gain), float(variance - gain * centre), (squares / expected) @ kept


def _last_resort(measurement: Measurement) -> Noise:
    """For too few complete patches: the misfit of single pixels, or else the detail within single frames."""
    frames, matrix, valid = measurement.frames, measurement.matrix, measurement.valid
    stride = math.isqrt(frames.size // 2**17) | 1
    samples = frames[:, ::stride, ::stride].reshape(len(frames), -1).T.astype(np.float64)
    present = np.ones(samples.shape, bool) if valid is None else valid[:, ::stride, ::stride].reshape(len(frames), -1).T
    spare = present.sum(axis=1) - matrix.shape[1]
    samples, present, spare = (array[spare > 0] for array in (samples * present, present, spare))
    if spare.sum() >= 8:
        basis = np.linalg.qr(present[:, :, None] * matrix)[0]
        misfit = samples - (basis @ (samples[:, None] @ basis).mT)[:, :, 0]
        chi_square_median = spare * (1 - 2 / (9 * spare)) ** 3
        return Noise(floor=float(np.median(np.sum(misfit**2, axis=1) / chi_square_median)))
    if valid is not None:
        for window in _WINDOWS:
            singles = _best_frames(valid, len(frames), min(len(frames), _MAX_FRAMES))[:, None]
            patches = np.dstack([_sample_patches(measurement, single, window) for single in singles])
            if patches.shape[2] >= _PATCHES[0] // 8:
                return _noise_of_patches(patches)
    return Noise()
