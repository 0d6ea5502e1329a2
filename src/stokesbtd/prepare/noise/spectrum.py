"""The correlation of the noise between pixels, from its spectrum in an image's flattest blocks.

At each spatial frequency, noise is equally loud in all combinations of the frames, and a scene is
not. So the quietest combination bounds the noise from above. It is learned from the data, for each
frequency, so that an inexact matrix or shifted frames only change which one it is. Taking off all
that may have leaked into it from the scene bounds the noise from below. The noise counts as white
unless the lower bound at many frequencies clears the upper bound at others.
"""

import numpy as np

from stokesbtd.core.correlation import REACH, Lags, as_lags
from stokesbtd.core.matrix import spare_directions
from stokesbtd.core.measurement import Measurement
from stokesbtd.prepare.noise.line import Line
from stokesbtd.prepare.noise.samples import MAX_FRAMES, best_frames, sample_patches

_SIDE = 16
_TAPER = np.sin(np.pi * (np.arange(_SIDE) + 0.5) / _SIDE) ** 2
_TAPER /= np.linalg.norm(_TAPER)
_WINDOW = np.outer(_TAPER, _TAPER)

_BLOCKS = (320, 1024)  # sampled from a small image, and from a large one
_FEWEST_BLOCKS = 16
_FLAT = 1.5  # times the lower quartile of the blocks' energy; noise alone stays below it
_LEAK = 4  # the most scene in the quietest combination, over the witness's excess of it
_LEAK_BY_COUPLING = 3  # the further share of it that may be scene, over the coupling
_LOUD, _FAINT = 0.87, 0.15  # the quantiles over frequency at which the two bounds are compared
_CLEAR = 1.1  # the least ratio between them that is worth modelling, before three standard errors


def estimate_correlation(measurement: Measurement, line: Line) -> tuple[Lags, float] | None:
    """The correlation, and the factor on the variance of a `line` that took the noise for white.

    None unless the frames clearly show a correlation.
    """
    if not any(line):
        return None
    chosen = best_frames(measurement, min(len(measurement.frames), MAX_FRAMES))
    count = int(np.clip(measurement.frames[0].size // 1024, *_BLOCKS))
    blocks = sample_patches(measurement, chosen, (_SIDE, _SIDE), count, step=_SIDE // 2)
    if blocks.shape[1] < _FEWEST_BLOCKS:
        return None
    blocks, variances = _flattest(blocks, line)
    if blocks.shape[1] < _FEWEST_BLOCKS:
        return None
    quiet, witness, coupling = _powers(blocks, variances, measurement.matrix[chosen])

    upper = _smooth(quiet)
    excess = np.maximum(_smooth(witness) - upper, 0)
    lower = upper * (1 - _LEAK_BY_COUPLING * _smooth(coupling).clip(0)) - _LEAK * excess
    margin = _CLEAR + 3 / blocks.shape[1] ** 0.5
    if not np.quantile(lower, _LOUD) > margin * np.quantile(upper, _FAINT):
        return None
    # The lowest frequencies may still hold scene, so none counts as louder than the clean ones.
    covariance = _autocovariance(np.minimum(quiet, margin * np.max(upper - excess)))
    return as_lags(covariance), float(covariance[REACH, REACH])


def _flattest(blocks: np.ndarray, line: Line) -> tuple[np.ndarray, np.ndarray]:
    """The flattest blocks without their level, tapered, and the variances that the line expects.

    Each is scaled to a mean expected variance of 1, so that dark and bright ones count alike.
    """
    levels = np.tensordot(blocks, _WINDOW**2)
    variances = line.gain * levels.clip(0) + line.floor
    variances = variances.clip(max(0.05 * line.gain**2, 1e-3 * variances.mean()))
    scales = variances.mean(axis=0) ** -0.5
    blocks -= levels[..., None, None]
    blocks *= scales[:, None, None] * _WINDOW
    energy = np.einsum("mnij,mnij->n", blocks, blocks)
    flat = energy > 1e-6  # an area that was filled or clipped holds no noise
    if flat.any():
        flat &= energy <= _FLAT * np.quantile(energy[flat], 0.25)
    return blocks[:, flat].astype(np.float32), (variances * scales**2)[:, flat]


def _powers(blocks: np.ndarray, variances: np.ndarray, matrix: np.ndarray) -> list[np.ndarray]:
    """Three spectra: the power of the quietest combination, that of a witness, and a coupling.

    The witness holds more of the scene than the quietest does. It is the misfit to the matrix or,
    with no spare frame, all other combinations. The coupling is the correlation, from block to
    block, between the energy of the quietest and that of the others. Noise has none.
    """
    weights = variances.mean(axis=1, keepdims=True) ** -0.5
    variances = (variances * weights**2).astype(np.float32)
    spectra = _half_spectra(blocks) * weights.astype(np.float32)
    energies = np.empty(spectra.shape, np.float32)
    # What is learned on one half is measured on the other, or chance would make it look quiet.
    halves = np.s_[..., : spectra.shape[2] // 2], np.s_[..., spectra.shape[2] // 2 :]
    for learn, measure in (halves, halves[::-1]):
        axes = np.linalg.eigh(spectra[learn] @ spectra[learn].conj().mT)[1]
        energies[measure] = _energies(axes.conj().mT, spectra[measure], variances[measure])
    quiet, others = energies[:, 0].astype(float), energies[:, 1:].mean(axis=1, dtype=float)
    covariance = np.mean(quiet * others, axis=1) - quiet.mean(axis=1) * others.mean(axis=1)
    coupling = covariance / (quiet.std(axis=1) * others.std(axis=1) + 1e-300)

    misfits = spare_directions(matrix * weights).T.astype(np.complex64)
    witness = _energies(misfits, spectra, variances).mean(axis=1) if len(misfits) else others
    kept = _share_without_level()
    powers = [_whole(energy.mean(axis=1) / kept) for energy in (quiet, witness)]
    return [*powers, _whole(coupling)]


def _half_spectra(blocks: np.ndarray) -> np.ndarray:
    """`rfft2` of the blocks as (frequencies, frames, blocks). Products are quicker at this size."""
    waves = np.fft.fft(np.eye(_SIDE)).astype(np.complex64)
    half = np.ascontiguousarray(waves[:, : _SIDE // 2 + 1])
    rows = (blocks.reshape(-1, _SIDE) @ half.view(np.float32)).view(np.complex64)
    rows = rows.reshape(-1, half.size).T.reshape(_SIDE, -1)
    return (waves @ rows).reshape(half.size, *blocks.shape[:2])


def _energies(combinations: np.ndarray, spectra: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Those of combinations of the frames, relative to what the line expects."""
    return np.abs(combinations @ spectra) ** 2 / (np.abs(combinations) ** 2 @ variances)


def _share_without_level() -> np.ndarray:
    """What each frequency of a block keeps of white noise when the block's level is taken off."""
    plain, cubed = (np.fft.rfft2(_WINDOW**power).ravel() for power in (1, 3))
    return 1 - 2 * (plain * cubed.conj()).real + np.abs(plain) ** 2 * np.sum(_WINDOW**4)


def _whole(half: np.ndarray) -> np.ndarray:
    """The whole spectrum from its half. Frequency 0 went with the level, and is filled in."""
    half = half.reshape(_SIDE, -1)
    whole = np.hstack([half, half[-np.arange(_SIDE), -2:0:-1]])
    whole[0, 0] = (whole[0, 1] + whole[1, 0]) / 2
    return whole


def _smooth(spectrum: np.ndarray) -> np.ndarray:
    for axis in (0, 1):
        spectrum = (np.roll(spectrum, 1, axis) + spectrum + np.roll(spectrum, -1, axis)) / 3
    return spectrum


def _autocovariance(spectrum: np.ndarray) -> np.ndarray:
    lags = np.arange(-REACH, REACH + 1)
    overlap = np.correlate(_TAPER, _TAPER, "full")[_SIDE - 1 + lags]
    return np.fft.ifft2(spectrum).real[np.ix_(lags, lags)] / np.outer(overlap, overlap)
