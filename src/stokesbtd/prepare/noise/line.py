"""A robust line through squared noise against signal."""

from typing import NamedTuple

import numpy as np

from stokesbtd.prepare.noise.samples import level_bins, quantile_by_bin

SIGNIFICANCE = 3.5  # standard errors by which the gain, or a dark level, must differ from 0
_MODEL_ERROR = 0.03  # the share by which the variance at any one level may leave the line
_UPPER_QUARTILE = 1.32  # of the square of a standard normal variable


class Line(NamedTuple):
    """variance = gain x signal + floor"""

    gain: float = 0.0
    floor: float = 0.0


class LineFit(NamedTuple):
    line: Line
    ratios: np.ndarray  # of each square to the line
    kept: np.ndarray  # the patches that are no outliers
    weights: np.ndarray  # the inverse variance of each square; 0 for outliers


def fit_line(signals: np.ndarray, squares: np.ndarray) -> LineFit:
    """The line through squared deviations, which are given as (directions, patches)."""
    typical = float(np.quantile(squares.mean(axis=0), 0.75))
    if typical < 1e-24:  # rounding
        return LineFit(Line(), np.ones_like(squares), np.ones(squares.shape[1], bool), 0 * squares)
    bins = level_bins(signals)
    # However many samples one level has, it must leave the others a say in the slope.
    votes = (1 / (2 + np.bincount(bins.ravel()) * _MODEL_ERROR**2))[bins]
    # Each level starts from its own variance, or a small bright sample would be all outliers.
    expected = quantile_by_bin(squares, bins, 0.75) / _UPPER_QUARTILE
    least = 0.05 * (float(np.quantile(expected, 0.1)) or typical)
    expected = expected.clip(least)
    darkest = float(np.quantile(signals, 0.002))
    # Chi-square passes this once in 10,000 patches.
    outlier = 1 + 5 / len(squares) ** 0.5 + 9 / len(squares)
    for tolerance in (2, 1, 1, 1, 1):
        excess = (squares / expected).mean(axis=0)
        kept = excess <= max(tolerance * outlier, excess.min())
        weights = kept * votes / expected**2
        centre, variance, gain, _ = _regress(signals, squares, weights, bins)
        if centre > darkest:  # a dark level lies below the signal, so the variance stays positive
            gain = min(gain, variance / (centre - darkest))
        expected = np.maximum(variance + gain * (signals - centre), least)
    line = Line(gain, variance - gain * centre)

    _, constant, slope, spread = _regress(signals, squares, kept * votes, bins)
    if slope * spread**0.5 <= SIGNIFICANCE * constant:
        line, expected = Line(floor=constant), np.full_like(squares, max(constant, least))
    return LineFit(line, squares / expected, kept, kept * votes / expected**2)


def _regress(
    signals: np.ndarray,
    squares: np.ndarray,
    weights: np.ndarray,
    bins: np.ndarray,
) -> tuple[float, float, float, float]:
    """The weighted means of both, the slope if it is positive, and the signals' sum of squares.

    The slope is that between the bins. Within one, the signals may differ only by their own noise.
    """
    terms = weights, weights * signals, weights * squares
    totals, levels, variances = (np.bincount(bins.ravel(), term.ravel()) for term in terms)
    centre, mean = levels.sum() / totals.sum(), variances.sum() / totals.sum()
    offsets = levels / np.where(totals, totals, 1) - centre
    spread = totals @ offsets**2
    slope = max(offsets @ variances / spread, 0) if spread > 1e-12 * totals.sum() else 0
    return float(centre), float(mean), float(slope), float(spread)
