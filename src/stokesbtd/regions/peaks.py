"""The distinct peaks of a survey: polarizations that pixels crowd around, with a valley to every other."""

from itertools import combinations

import numpy as np

from stokesbtd.regions.survey import Survey
from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.limits import MAX_STATES

VALLEY = 0.6  # on any way to a higher peak, the density falls below this share of the lower
FEWEST_PIXELS = 8  # fewer may be hot pixels or cosmic rays
CLEAR = 1.5  # widths by which a peak lies beyond where the errors would put as many pixels by chance
_TOUCHING = 2.2  # cell widths between the means of cells that may touch


def find_peaks(survey: Survey, spread: float) -> tuple[np.ndarray, np.ndarray]:
    """The (R, D) peaks from the highest, and how many pixels each has.

    Each pixel is a bump as wide as its error, and at least of variance `spread`.
    """
    points, counts = survey.points, survey.counts
    variances = np.maximum(survey.variances, spread)
    heights = counts / variances ** (points.shape[1] / 2)
    densities, widths = _densities(np.ascontiguousarray(points.T), variances, heights)
    order = np.argsort(-densities, kind="stable")
    points, counts, variances, errors = (column[order] for column in (points, counts, variances, survey.noise))
    summits = _climb(points, widths[order], densities[order])
    peaks: list[np.ndarray] = []
    areas = []
    for summit in np.flatnonzero(np.bincount(summits, counts) >= min(FEWEST_PIXELS, counts.sum())):
        members = summits == summit
        weights = (counts / variances)[members]
        point, support = weights @ points[members] / weights.sum(), counts[members].sum()
        scatter, error = (np.sqrt(np.average(one[members], weights=weights)) for one in (variances, errors))
        by_chance = np.sqrt(2 * np.log(counts.sum() / support)) * max(error, scatter)
        is_clear = all(np.linalg.norm(point - peak) > by_chance + CLEAR * scatter for peak in peaks)
        typical = np.quantile(variances[members], 0.5, weights=counts[members], method="inverted_cdf")
        if is_clear and not _is_edge(point, np.sqrt(typical), peaks):
            peaks.append(point)
            areas.append(support)
    if not peaks:
        return np.average(points, 0, counts / variances)[None], counts.sum(keepdims=True)
    return np.array(peaks[:MAX_STATES]), np.array(areas[:MAX_STATES])


def _is_edge(point: np.ndarray, width: float, peaks: list[np.ndarray]) -> bool:
    """Whether it lies between two higher peaks, and its typical pixel could as well be a mixture of them."""
    for first, second in combinations(peaks, 2):
        span = second - first
        share = (point - first) @ span / (span @ span)
        reach = min(share, 1 - share) * np.linalg.norm(span)
        if np.linalg.norm(point - first - share * span) < width and 0 < reach < 2 * CLEAR * width:
            return True
    return False


@kernel
def _densities(points: np.ndarray, variances: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each of (D, n) points, with the mean variance of the bumps that make it up."""
    densities, widths = np.zeros(len(heights)), np.zeros(len(heights))
    x, y, z = points[0], points[1], points[-1] * (len(points) == 3)
    for p in range(len(heights)):
        rate, height, variance = 1 / (16 * variances[p]), heights[p], variances[p]
        for n in range(len(heights)):
            squares = (x[n] - x[p]) ** 2 + (y[n] - y[p]) ** 2 + (z[n] - z[p]) ** 2
            bump = height * max(1 - rate * squares, 0.0) ** 8  # nearly Gaussian, and it vectorizes
            densities[n] += bump
            widths[n] += bump * variance
    return densities, widths / densities


@kernel
def _climb(points: np.ndarray, variances: np.ndarray, densities: np.ndarray) -> np.ndarray:
    """The summit of each point. They come from the densest down, and two hills that meet too high become one."""
    parents = np.arange(len(points))
    for n in range(len(points)):
        for p in range(n):
            if _squares(points, n, p) < _TOUCHING**2 * min(variances[n], variances[p]):
                one, other = _summit(parents, n), _summit(parents, p)
                if densities[n] > VALLEY * densities[max(one, other)]:
                    parents[max(one, other)] = min(one, other)
    for n in range(len(points)):
        if parents[n] == n:  # the few pixels of a small region are too sparse to touch
            least = (2 * CLEAR) ** 2 * variances[n]
            for p in range(n):
                if parents[p] == p and _squares(points, n, p) < least:
                    parents[n], least = p, _squares(points, n, p)
        parents[n] = _summit(parents, n)
    return parents


@inner
def _squares(points: np.ndarray, n: int, p: int) -> float:
    squares = 0.0
    for k in range(points.shape[1]):
        squares += (points[n, k] - points[p, k]) ** 2
    return squares


@inner
def _summit(parents: np.ndarray, n: int) -> int:
    while parents[n] != n:
        parents[n] = parents[parents[n]]
        n = parents[n]
    return n
