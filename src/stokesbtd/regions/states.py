"""The states of a scene, and how many there are.

A pixel shows one state, give or take its own error and a spread that all regions share. Every distinct peak of the
survey is a state, however small its region. If the peaks leave much unexplained, polarization varies continuously,
and regions are split until a few states sum it up. Nothing is drawn at random, and ties are broken the same way each
time, so that another draw of the noise gives the same summary.
"""

from dataclasses import dataclass, replace

import numpy as np

from stokesbtd.core.cone import as_states
from stokesbtd.regions.peaks import find_peaks
from stokesbtd.regions.survey import FINEST, Survey
from stokesbtd.runtime.limits import MAX_STATES

UNEXPLAINED = 0.1  # the share of the scene's variance that the states may leave
SUMMARY_STATES = 6  # the most that share a continuous scene, beside its small distinct regions
APART = 4.2  # errors of a pixel between two states of such a summary
_SAME = 0.004  # variation in the Poincare ball that is too slight to sum up
_SMALL = 0.02  # of the largest peak's pixels
_SPREAD = 0.5  # of the variance that the peaks leave, as the least width of a peak
_NOISE = 2.0  # variances of the error that no split could explain
_FAVOUR = 0.9  # of each later state or axis, which breaks the ties of a symmetric scene
_ROUNDS = 30


@dataclass(frozen=True)
class Palette:
    states: np.ndarray  # (R, K) with s0 = 1, from the one with the most light
    distinct: bool  # two or more peaks explain the scene
    summary: bool  # polarization varies continuously, and the states only stand for it


def choose_states(survey: Survey, n_states: int | None = None) -> Palette:
    if not len(survey.counts):
        return Palette(as_states(np.zeros((n_states or 1, survey.points.shape[1]))), False, False)
    spread, (peaks, areas) = 0.0, find_peaks(survey, 0.0)
    while (wanted := _SPREAD * _left(survey, peaks, survey.variances)) > 1.2 * spread + FINEST**2:
        spread, (peaks, areas) = wanted, find_peaks(survey, wanted)
    cloud = _Cloud(survey.points, survey.counts / (survey.variances + spread), survey.noise)
    variance = _left(survey, np.average(survey.points, 0, survey.counts)[None], survey.noise)
    tolerated = UNEXPLAINED * variance + _SAME**2
    summary = _left(survey, cloud.settled(peaks), survey.noise) > tolerated
    if summary:  # with weights that do not depend on which peaks were found
        cloud = replace(cloud, weights=survey.counts / (survey.noise + _SPREAD * variance))
    # Whether a small peak is found must not move the large states, so it joins them last.
    is_small = areas < _SMALL * areas.max() if summary else np.zeros(len(peaks), bool)
    centres, small = cloud.settled(peaks[~is_small]), peaks[is_small]
    while len(centres) < (SUMMARY_STATES if n_states is None else n_states - len(small)):
        finer = cloud.settled(cloud.split(centres))
        if n_states is None and not (_left(survey, centres, survey.noise) > tolerated and cloud.tells_apart(finer)):
            break
        centres = finer
    centres = np.vstack([centres, small])[:MAX_STATES]
    while n_states is not None and len(centres) > n_states:
        centres = cloud.settled(cloud.merged(centres))
    light = np.bincount(nearest(survey.points, centres), survey.light, len(centres))
    return Palette(as_states(centres[np.argsort(-light, kind="stable")]), len(peaks) > 1 and not summary, summary)


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.asarray(np.argmax(points @ centres.T - np.sum(centres**2, axis=1) / 2, axis=1))


def distances_to(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Squared, to the nearest."""
    return np.asarray(np.sum((points - centres[nearest(points, centres)]) ** 2, axis=1))


def beyond_errors(survey: Survey, distances: np.ndarray, errors: np.ndarray) -> float:
    """The mean of a squared distance for each row, beyond what variances of `errors` account for."""
    return float(np.average((distances - _NOISE * survey.points.shape[1] * errors).clip(0), weights=survey.counts))


def _left(survey: Survey, centres: np.ndarray, errors: np.ndarray) -> float:
    return beyond_errors(survey, distances_to(survey.points, centres), errors)


@dataclass(frozen=True)
class _Cloud:
    """Weighted k-means on (n, D) points."""

    points: np.ndarray
    weights: np.ndarray
    noise: np.ndarray  # variances

    def means(self, centres: np.ndarray) -> np.ndarray:
        """Of the points nearest each centre. One that has none stays."""
        shares = (nearest(self.points, centres) == np.arange(len(centres))[:, None]) * self.weights
        masses = shares.sum(axis=1, keepdims=True)
        return np.asarray(np.divide(shares @ self.points, masses, out=centres.copy(), where=masses > 0))

    def settled(self, centres: np.ndarray) -> np.ndarray:
        for _ in range(_ROUNDS):
            centres, before = self.means(centres), centres
            if np.array_equal(centres, before):
                break
        return centres

    def split(self, centres: np.ndarray) -> np.ndarray:
        """With two in the place of the one whose points spread most along one axis."""
        owners = nearest(self.points, centres)
        offsets = (self.points - centres[owners]) * _FAVOUR ** np.arange(centres.shape[1])
        shares = (owners == np.arange(len(centres))[:, None]) * self.weights
        scatters, axes = np.linalg.eigh((shares[:, None] * offsets.T) @ offsets)
        widest = np.argmax(scatters[:, -1] * _FAVOUR ** np.arange(len(centres)))
        axis = axes[widest, :, -1] * np.copysign(1, axes[widest, :, -1].sum())
        step = axis * np.sqrt(max(scatters[widest, -1], 0) / (shares[widest].sum() or 1) + FINEST**2) / 2
        return np.vstack([centres[:widest], centres[widest] + step, centres[widest + 1 :], centres[widest] - step])

    def tells_apart(self, centres: np.ndarray) -> bool:
        """Whether the typical pixel of each centre is clearly not at another."""
        owners = nearest(self.points, centres)
        masses, sums = (np.bincount(owners, self.weights * value, len(centres)) for value in (1, self.noise))
        first, second = np.triu_indices(len(centres), 1)
        squares = np.sum((centres[first] - centres[second]) ** 2, axis=1)
        return bool(masses.all() and np.all(squares > APART**2 * (sums / masses)[[first, second]].mean(axis=0)))

    def merged(self, centres: np.ndarray) -> np.ndarray:
        """Without the one that is missed least."""
        options = [self.means(np.delete(centres, lost, axis=0)) for lost in range(len(centres))]
        return min(options, key=lambda fewer: self.weights @ distances_to(self.points, fewer))
