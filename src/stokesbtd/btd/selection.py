"""The states of a scene, and how many there are, from its survey.

Every distinct peak in the Poincare ball is a state, however small its region. Where polarization varies continuously
the peaks leave much unexplained, and k-means adds a few states between them.
"""

from dataclasses import dataclass

import numpy as np

from stokesbtd.btd.kmeans import kmeans, nearest
from stokesbtd.btd.survey import FINEST, Survey
from stokesbtd.core.cone import as_states
from stokesbtd.runtime.compiled import kernel
from stokesbtd.runtime.limits import MAX_STATES

_FEWEST_WINDOWS = 4
_SEPARATION = 4.0  # standard deviations between two peaks
_CHANCE_SEPARATION = 6.5  # for a peak that is small enough to be the tail of another
_VALLEY = 0.5  # the density between two peaks falls to this share of the lower
_UNEXPLAINED = 0.1  # the share of the scatter that the states may leave
_BLUR = 0.5  # of the scatter that the peaks leave
_WIDEST_PEAK = 0.05  # a standard deviation: a wider mean could land where no pixel is, as inside a ring
_CORRELATED_NOISE = 3.0  # variances left besides: demosaiced or filtered frames average out less than white noise
_MOST_CONTINUOUS = 6


@dataclass(frozen=True)
class Palette:
    states: np.ndarray  # (R, K) with s0 = 1
    distinct: bool  # two or more peaks, which explain the scene


def choose_states(survey: Survey, n_states: int | None = None, seed: int = 0) -> Palette:
    if not len(survey.counts):
        return Palette(as_states(np.zeros((n_states or 1, survey.points.shape[1]))), False)
    rng = np.random.default_rng(seed)
    centres = peaks = _distinct_peaks(survey)
    scatter = survey.scatter() / survey.light.sum()
    tolerated = _UNEXPLAINED * scatter + _CORRELATED_NOISE * _usual_variance(survey) + 4 * FINEST**2
    explained = _unexplained(survey, peaks) <= tolerated
    if n_states is not None and n_states < len(peaks):
        centres = kmeans(survey.points, survey.light, n_states, rng, tries=8)[0]
    elif n_states is not None and n_states > len(peaks):
        centres = kmeans(survey.points, survey.light, n_states, rng, tries=8, pinned=peaks)[0]
    elif n_states is None:
        while len(centres) < _MOST_CONTINUOUS and _unexplained(survey, centres) > tolerated:
            centres = kmeans(survey.points, survey.light, len(centres) + 1, rng, tries=8, pinned=peaks)[0]
    light = np.bincount(nearest(survey.points, centres), survey.light, len(centres))
    return Palette(as_states(centres[np.argsort(-light, kind="stable")]), explained and len(peaks) > 1)


def _unexplained(survey: Survey, centres: np.ndarray) -> float:
    """The mean squared distance to the nearest centre, beyond what noise and edges account for."""
    distances = np.sum((survey.points - centres[nearest(survey.points, centres)]) ** 2, axis=1)
    beyond = distances - 2 * survey.points.shape[1] * survey.variances
    return float(np.average(beyond.clip(0), weights=survey.light))


def _usual_variance(survey: Survey) -> float:
    order = np.argsort(survey.variances)
    return survey.variances[order[np.searchsorted(np.cumsum(survey.counts[order]), survey.counts.sum() / 2)]]


def _distinct_peaks(survey: Survey) -> np.ndarray:
    """Real regions vary within themselves, so peaks must stand further apart than the scatter that they leave."""
    blur, peaks = FINEST**2, _find_peaks(survey, FINEST**2)
    while len(peaks) > 1 and (wanted := _BLUR * _unexplained(survey, peaks)) > 1.2 * blur:
        blur, peaks = wanted, _find_peaks(survey, wanted)
    return peaks


def _find_peaks(survey: Survey, blur: float) -> np.ndarray:
    """Peaks of a density in which each window is a bump as wide as its uncertainty, so that edges make none."""
    points, counts = np.ascontiguousarray(survey.points), survey.counts
    variances = np.maximum(survey.variances, max(_usual_variance(survey), blur))
    narrow = max(_WIDEST_PEAK**2, 2 * _usual_variance(survey))
    heights = counts / variances ** (points.shape[1] / 2)
    densities = _density(points, points, variances, heights)
    summits = np.flatnonzero(_is_summit(points, variances, densities))
    peaks: list[np.ndarray] = []
    for summit in summits[np.argsort(-densities[summits])][: 4 * MAX_STATES]:
        peak, variance = points[summit], variances[summit]
        for _ in range(4):
            members = np.sum((points - peak) ** 2, axis=1) < 9 * np.minimum(variances, 2 * variance).clip(max=narrow)
            members[summit] = True
            weights = (counts / variances)[members]
            peak, variance = weights @ points[members] / weights.sum(), counts[members].sum() / weights.sum()
        if peaks:
            support = counts[members & (variances < 3 * variance)].sum()
            separation = _SEPARATION if support > counts.sum() / 100 else _CHANCE_SEPARATION
            if support < _FEWEST_WINDOWS or np.sum((peaks - peak) ** 2, axis=1).min() < separation**2 * variance:
                continue
            paths = peak + np.linspace(0, 1, 17)[:, None, None] * (peaks - peak)
            profiles = _density(paths.reshape(-1, len(peak)), points, variances, heights).reshape(17, -1)
            if (profiles.min(axis=0) > _VALLEY * profiles[0]).any():
                continue
        peaks.append(peak)
    return np.array(peaks[:MAX_STATES])


@kernel
def _density(places: np.ndarray, points: np.ndarray, variances: np.ndarray, heights: np.ndarray) -> np.ndarray:
    densities, x, y, z = np.zeros((4, len(places)))
    for n in range(len(places)):
        x[n], y[n], z[n] = places[n, 0], places[n, 1], places[n, -1] * (places.shape[1] == 3)
    for p in range(len(points)):
        px, py, pz = points[p, 0], points[p, 1], points[p, -1] * (places.shape[1] == 3)
        rate, height = 1 / (16 * variances[p]), heights[p]
        for n in range(len(places)):
            squares = (x[n] - px) ** 2 + (y[n] - py) ** 2 + (z[n] - pz) ** 2
            densities[n] += height * max(1 - rate * squares, 0.0) ** 8  # nearly Gaussian, and it vectorizes
    return densities


@kernel
def _is_summit(points: np.ndarray, variances: np.ndarray, densities: np.ndarray) -> np.ndarray:
    summits = np.ones(len(points), np.bool_)
    for n in range(len(points)):
        for p in range(len(points)):
            if densities[p] > densities[n]:
                squares = 0.0
                for k in range(points.shape[1]):
                    squares += (points[n, k] - points[p, k]) ** 2
                if squares < 9 * variances[n]:
                    summits[n] = False
                    break
    return summits
