"""Maps that are as sharp as the recovered image: they share out its s0, pixel by pixel."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from stokesbtd.regions.cloud import distances_to
from stokesbtd.regions.points import Points
from stokesbtd.regions.ranks import needed_ranks
from stokesbtd.regions.states import UNEXPLAINED, beyond_errors
from stokesbtd.regions.survey import Survey
from stokesbtd.runtime.threads import parallel_map, row_bands

_INDEPENDENT = 1e-3  # the least distance, in the Poincare ball, of a state from any mixture of the others


@dataclass(frozen=True, eq=False)
class SharpMaps:
    s: np.ndarray  # (R, K) states
    light: np.ndarray  # (H, W) float32
    labels: np.ndarray  # (H, W): the state that has all of a pixel's light, or else most
    shares: np.ndarray | None = None  # (R, H, W) float32, where states overlap

    @property
    def shape(self) -> tuple[int, int]:
        return self.light.shape[0], self.light.shape[1]

    @cached_property
    def ranks(self) -> tuple[int, ...]:
        """Those that a low-rank model of these maps would need."""
        return needed_ranks(self.maps, self.shape, np.zeros(len(self.s)))

    def maps(self, rows: slice | np.ndarray) -> np.ndarray:
        if self.shares is not None:
            return self.shares[:, rows] * self.light[rows]
        return (self.labels[rows] == np.arange(1, len(self.s) + 1, dtype=np.uint8)[:, None, None]) * self.light[rows]

    def brightest_first(self) -> Self:
        if self.shares is None:
            totals = np.sum(parallel_map(self._light_by_label, row_bands(*self.shape)), axis=0)
        else:
            totals = np.einsum("rhw,hw->r", self.shares, self.light, dtype=np.float64)
        order = np.argsort(-totals, kind="stable")
        if np.all(np.diff(order) > 0):
            return self
        shares = None if self.shares is None else self.shares[order]
        return replace(self, s=self.s[order], labels=renumbered(self.labels, order), shares=shares)

    def _light_by_label(self, rows: slice) -> np.ndarray:
        return np.bincount(self.labels[rows].ravel(), self.light[rows].ravel(), len(self.s) + 1)[1:]


def renumbered(labels: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For states that are put in this order."""
    return np.asarray(np.r_[0, np.argsort(order) + 1].astype(np.uint8)[labels])


def can_unmix(states: np.ndarray) -> bool:
    """Whether one pixel alone tells how much of each state it holds."""
    return bool(1 < len(states) == np.linalg.matrix_rank(states, _INDEPENDENT))


def overlap(survey: Survey, states: np.ndarray) -> bool:
    """Whether the pixels lie between these states, and not at them."""
    if survey.n_bands > 1 or not can_unmix(states) or not len(survey.counts):
        return False
    apart = beyond_errors(survey, distances_to(survey.points, states[:, 1:]), survey.variances)
    between = beyond_errors(survey, _closest_mixture(survey.points.T, states)[1], survey.variances)
    return bool(between < UNEXPLAINED * apart and apart > UNEXPLAINED * survey.scatter() / survey.counts.sum())


def unmix(image: Points, states: np.ndarray) -> SharpMaps:
    shares, labels = np.empty((len(states), *image.shape), np.float32), np.empty(image.shape, np.uint8)

    def fill(rows: slice) -> None:
        points = image.points[:, rows].reshape(len(image.points), -1)
        shares[:, rows] = _closest_mixture(points, states)[0].reshape(len(states), -1, image.shape[1])
        labels[rows] = (shares[:, rows].argmax(axis=0) + 1) * (image.light[rows] > 0)

    parallel_map(fill, row_bands(*image.shape, 2**14))
    return SharpMaps(states, image.light.astype(np.float32), labels, shares)


def _closest_mixture(points: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (D, N) points, (R, N) shares and the squared distance. It lies on one face of the states' simplex."""
    shares, least = np.zeros((len(states), points.shape[1])), np.full(points.shape[1], np.inf)
    for size in range(1, len(states) + 1):
        for first, *others in combinations(range(len(states)), size):
            edges, offsets = (states[others, 1:] - states[first, 1:]).T, points - states[first, 1:, None]
            trial = np.zeros_like(shares)
            trial[others] = np.linalg.pinv(edges) @ offsets
            trial[first] = 1 - trial.sum(axis=0)
            squares = np.sum((offsets - edges @ trial[others]) ** 2, axis=0)
            better = (squares < least) & (trial.min(axis=0) >= 0)
            np.copyto(shares, trial, where=better)
            np.copyto(least, squares, where=better)
    return shares, least
