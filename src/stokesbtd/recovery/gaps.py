"""Pixels with missing or saturated samples.

Each is fitted to the samples that it has, and a saturated one counts as a lower bound. What they leave open is taken
from the pixels around it, whose state of polarization is trusted far more than their brightness. A speck that
is saturated in every frame may be a stuck pixel, and gets no more light than it must have.
"""

import numpy as np

from stokesbtd.core.cone import is_physical
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.metric_cone import MetricCone
from stokesbtd.core.noise import Noise
from stokesbtd.recovery.gap_fits import fit_pixels, guess_from_neighbours, in_whole_lanes
from stokesbtd.recovery.highlights import DOUBT_CELL, are_specks
from stokesbtd.recovery.spreading import spread_inward
from stokesbtd.runtime.threads import parallel_map, row_bands

_BAND_SAMPLES = 2**18
_BRIGHTNESS_TRUST = 0.05  # relative to the trust in the neighbours' state
_SPECK_TRUST = 4.0  # the same for a speck
_SEEN = 1e-4  # of the full instrument's determinant: below it, the samples that are left do not determine a pixel
_ROUNDS = 2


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
    padded = np.pad(matrix.T, ((0, 1), (0, 0)))
    products = (padded[:, None] * padded).reshape(-1, len(matrix))
    determined = np.zeros_like(pixels)

    def solve(band: slice) -> None:
        places = in_whole_lanes(np.flatnonzero(pixels[band]))
        rows, columns = np.divmod(places + band.start * pixels.shape[1], pixels.shape[1])

        def pick(stack: np.ndarray) -> np.ndarray:
            return stack[:, band].reshape(len(stack), -1).take(places, axis=1)

        samples, present = np.multiply(pick(frames), 1 / unit, dtype=np.float64), pick(valid).astype(np.float64)
        bounds = np.empty((0, len(places))) if saturated is None else np.where(pick(saturated), samples, -np.inf)
        if doubt is not None and saturated is not None:
            present += pick(saturated) * doubt[rows // DOUBT_CELL, columns // DOUBT_CELL]
        weighted = samples * present
        normal = (products @ present).reshape(size + 1, size + 1, -1)
        normal[:size, size], normal[size, size] = matrix.T @ weighted, np.einsum("mn,mn->n", weighted, samples)

        fits, (tolerances, determinants) = np.zeros((size, len(places))), np.zeros((2, len(places)))
        if guess is not None:
            guess_from_neighbours(guess, rows, columns, normal, fits)
        if noise is not None:
            tolerances = np.einsum("mn,mn->n", noise.scaled(1 / unit).variance(samples), present)
        brightness_trusts = np.full(len(places), _BRIGHTNESS_TRUST)
        if saturated is not None:
            brightness_trusts[are_specks(saturated, rows, columns)] = _SPECK_TRUST
        fit_pixels(normal, bounds, matrix, tolerances, brightness_trusts, least_trust, fits, determinants)
        if in_cone and (outside := ~is_physical(fits, 0)).any():
            fits[:, outside] = MetricCone(normal[:size, :size, outside].T).project(fits[:, outside])
        for plane, values in zip(stokes[:, band], fits.astype(stokes.dtype), strict=True):
            plane.put(places, values)
        determined[band].put(places, determinants > _SEEN * strengths.prod())

    bands = row_bands(pixels.shape[0], pixels.shape[1], _BAND_SAMPLES // len(frames))
    parallel_map(solve, [band for band in bands if pixels[band].any()])
    return determined
