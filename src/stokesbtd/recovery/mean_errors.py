"""The error of a region's mean Stokes vector, which is not that of a pixel over the root of their number.

Recovery spreads the noise of each sample over the pixels around it that look alike. What stays in the region counts
as it would without recovery, and what comes in from outside averages out. So the variance is that of the raw mean,
times the share of a pixel's look-alike neighbours that lie in the region.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stokesbtd.core.correlation import as_table
from stokesbtd.recovery.uncertainty import Estimate

_LEAST_SHARING = 0.1  # sharpened noise may seem to cancel altogether
_ALIKE = 0.3  # deviations of the noise
# Set so that 95% intervals hold about that on real scenes: how the reach grows as a pixel's variance falls, how far
# the logarithm of the reach spreads, and what smoothing adds to the variance.
_POWER, _TAIL, _SMOOTHING = 1.6, 0.6, 1.35
_COHERENT = 20  # pixels: smoothing shifts so many alike, so their mean is hardly surer than one of them


class Sample(NamedTuple):
    """S pixels of each of n regions."""

    rows: np.ndarray  # (n, S)
    columns: np.ndarray
    areas: np.ndarray  # (n,)
    holds: Callable[[np.ndarray, np.ndarray], np.ndarray]  # whether each region holds these (n, S) pixels


def estimate_of_means(estimate: Estimate, sample: Sample, band: int) -> Estimate:
    """As an image of one row."""
    (period, shrink), rows, columns = estimate.sampling, sample.rows, sample.columns
    cell, variances = period // shrink, estimate.variances[:, :, 0]
    is_denoised = estimate.variances[0].size > 1
    if is_denoised:
        variances = estimate.variances[:, rows // cell, columns // cell].mean(axis=-1)
    # So many pixels share the noise of one sample. Green has two cells of a period.
    sharing = max(as_table(estimate.channels.noise.correlation).sum(), _LEAST_SHARING) * cell**2
    sharing /= 2 if period == 4 and band == 1 else 1
    reaches = np.sqrt((sharing / variances[1:].mean(axis=0) ** _POWER - 1).clip(0) / (2 * np.pi))
    shares = np.maximum(_shares_inside(estimate, sample, reaches), variances / sharing) * _SMOOTHING**is_denoised
    means = estimate.stokes[:, rows, columns].mean(axis=-1)
    smoothed = is_denoised * variances / (1 + (sample.areas / _COHERENT) ** 2)
    return Estimate(means[:, None], estimate.channels, np.maximum(sharing * shares / sample.areas, smoothed)[:, None])


def _shares_inside(estimate: Estimate, sample: Sample, reaches: np.ndarray) -> np.ndarray:
    """(K, n), in local axes. Polarization is shared across a change of brightness, but not the other way round."""
    size, height, width = estimate.stokes.shape
    normal = np.random.default_rng(0).standard_normal((3, 1, sample.rows.shape[1]))
    down, across = np.rint(normal[:2] * np.exp(_TAIL * normal[2]) * reaches[:, None]).astype(np.int64)
    rows, columns = (sample.rows + down).clip(0, height - 1), (sample.columns + across).clip(0, width - 1)
    own, others = (
        estimate.in_channels(estimate.stokes[:, *at]) for at in ((sample.rows, sample.columns), (rows, columns))
    )
    distances = estimate.channels.to_local(own, (others - own)[None])[0][0].reshape(size, *rows.shape) ** 2
    weights = 1 / (1 + np.array([distances.sum(axis=0), distances[1:].sum(axis=0)]) / _ALIKE**2) ** 2 + 1e-30
    shares = np.sum(weights * sample.holds(rows, columns), axis=-1) / weights.sum(axis=-1)
    return np.asarray(shares[np.minimum(range(size), 1)])
