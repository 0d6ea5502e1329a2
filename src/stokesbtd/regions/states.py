"""The states of a scene, and how many there are.

A pixel shows one state, give or take its own error and a spread that all regions share. Every distinct peak of the
survey is a state, however small its region. If the peaks leave much unexplained, polarization varies continuously,
and regions are split until a few states sum it up.
"""

from dataclasses import dataclass, replace

import numpy as np

from stokesbtd.regions.cloud import Cloud, distances_to, nearest
from stokesbtd.regions.peaks import find_peaks
from stokesbtd.regions.points import states_at
from stokesbtd.regions.survey import FINEST, Survey
from stokesbtd.runtime.limits import MAX_STATES

UNEXPLAINED = 0.1  # the share of the scene's variance that the states may leave
# How many may share a continuous scene. Each further choice would be one more for the noise to tip.
SUMMARY_STATES = 2, 4, 6
_SAME = 0.004  # variation in the Poincare ball that is too slight to sum up
_RIPPLE = 0.5  # see `Cloud._rippled`
_LAST_ROUNDS = 8  # more would let the states of a symmetric scene wander
_SMALL = 0.02  # of the largest peak's pixels
_SPREAD = 0.5  # of the variance that the peaks leave, as the least width of a peak
_NOISE = 2.0  # variances of the error that no split could explain


@dataclass(frozen=True)
class Palette:
    states: np.ndarray  # (R, K[, B]) with s0 = 1, from the one with the most light
    summary: bool  # polarization varies continuously, and the states only stand for it
    may_be_mixture: bool


def choose_states(survey: Survey, n_states: int | None = None) -> Palette:
    if not len(survey.counts):
        return Palette(_states(survey, np.zeros((n_states or 1, survey.points.shape[1]))), False, False)
    spread, (peaks, areas) = 0.0, find_peaks(survey, 0.0)
    while (wanted := _SPREAD * _left(survey, peaks, survey.variances)) > 1.2 * spread + FINEST**2:
        spread, (peaks, areas) = wanted, find_peaks(survey, wanted)
    cloud = Cloud(survey.points, survey.counts / (survey.variances + spread), survey.noise, np.sqrt(survey.variances))
    centres = cloud.settled(peaks)
    variance = _left(survey, np.average(survey.points, 0, survey.counts)[None], survey.noise)
    tolerated = UNEXPLAINED * variance + _SAME**2
    if summary := _left(survey, centres, survey.noise) > tolerated:
        centres = _summarize(survey, peaks, areas, tolerated, n_states)
    elif (pulled := np.sum((centres - peaks) ** 2, axis=1) > spread + _SAME**2).any():
        # What pulls a region's mean off its peak is something else, with no peak of its own.
        finer = cloud.settled(np.vstack([peaks, (2 * centres - peaks)[pulled]]))
        centres = finer if cloud.are_apart(finer) else centres
    centres = cloud.resized(centres, n_states or min(len(centres), MAX_STATES))
    light = replace(cloud, weights=survey.light).masses(centres)
    states = _states(survey, centres[np.argsort(-light, kind="stable")])
    return Palette(states, summary, summary or len(peaks) == 1 < len(states))


def _states(survey: Survey, centres: np.ndarray) -> np.ndarray:
    return states_at(survey.unfolded(centres, nearest(survey.points, centres)), survey.n_bands)


def _summarize(
    survey: Survey, peaks: np.ndarray, areas: np.ndarray, tolerated: float, n_states: int | None
) -> np.ndarray:
    """Whether a small peak was found must change neither the weights nor the large states, so it joins them last."""
    # Pixels whose error is as large as the scene's variation, such as a nearly black background, count for less still.
    precision = 1 / ((survey.noise + tolerated) * (survey.noise + tolerated / UNEXPLAINED))
    is_small = areas < _SMALL * areas.max()
    cloud = Cloud(survey.points, survey.counts * precision, survey.noise, np.sqrt(survey.variances), _RIPPLE)
    centres = cloud.settled(peaks[~is_small])
    for count in SUMMARY_STATES if n_states is None else [n_states - is_small.sum()]:
        if not n_states and _left(survey, centres, survey.noise) <= tolerated:
            break
        finer = cloud.improved(cloud.resized(centres, max(count, len(centres))))
        if not n_states and not cloud.are_apart(finer):
            break
        centres = finer
    # Toward the mean Stokes vector of each region, which goes by light and not by area.
    centres = replace(cloud, weights=survey.light, ripple=0).settled(centres, _LAST_ROUNDS)
    is_new = distances_to(peaks, centres) > _left(survey, centres, survey.noise)
    return np.vstack([centres, peaks[is_small & is_new]])


def beyond_errors(survey: Survey, distances: np.ndarray, errors: np.ndarray) -> float:
    """The mean of a squared distance for each row, beyond what variances of `errors` account for."""
    return float(np.average((distances - _NOISE * survey.points.shape[1] * errors).clip(0), weights=survey.counts))


def _left(survey: Survey, centres: np.ndarray, errors: np.ndarray) -> float:
    return beyond_errors(survey, distances_to(survey.points, centres), errors)
