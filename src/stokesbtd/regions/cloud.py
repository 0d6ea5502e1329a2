"""Weighted k-means that grows by splitting. Nothing is drawn at random, and ties are always broken the same way."""

from dataclasses import dataclass

import numpy as np

from stokesbtd.regions.survey import FINEST
from stokesbtd.runtime.compiled import inner, kernel

APART = 4.6  # errors of a pixel between two states that no valley parts
_FAVOUR = 0.9  # of each later state or axis, which breaks the ties of a symmetric scene
_WORTHWHILE = 0.995  # of the cost
_ROUNDS, _SETTLED = 40, 1e-5


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.asarray(np.argmax(points @ centres.T - np.sum(centres**2, axis=1) / 2, axis=1))


def distances_to(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Squared, to the nearest."""
    return np.asarray(np.sum((points - centres[nearest(points, centres)]) ** 2, axis=1))


@dataclass(frozen=True)
class Cloud:
    points: np.ndarray  # (n, D)
    weights: np.ndarray
    noise: np.ndarray  # variances
    widths: np.ndarray  # of the cells that the points stand for
    ripple: float = 0.0

    def settled(self, centres: np.ndarray, rounds: int = _ROUNDS) -> np.ndarray:
        """Each is the mean of the points nearest to it. One that has none stays."""
        centres = centres.copy()
        _settle(np.ascontiguousarray(self.points), self._rippled(len(centres)), self.widths, rounds, centres)
        return centres

    def masses(self, centres: np.ndarray) -> np.ndarray:
        return _settle(np.ascontiguousarray(self.points), self.weights, self.widths, 1, centres.copy())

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

    def are_apart(self, centres: np.ndarray) -> bool:
        """Whether the typical pixel of each centre is clearly not at another."""
        owners = nearest(self.points, centres)
        masses, sums = (np.bincount(owners, self.weights * value, len(centres)) for value in (1, self.noise))
        first, second = np.triu_indices(len(centres), 1)
        squares = np.sum((centres[first] - centres[second]) ** 2, axis=1)
        noise = sums / np.maximum(masses, 1e-300)
        return bool(masses.all() and np.all(squares > APART**2 * np.sqrt(noise[first] * noise[second])))

    def resized(self, centres: np.ndarray, count: int) -> np.ndarray:
        while len(centres) < count:
            centres = self.settled(self.split(centres))
        while len(centres) > count:
            centres = min(self._without_one(centres), key=self._cost)
        return centres

    def improved(self, centres: np.ndarray) -> np.ndarray:
        """Move one centre at a time to where it is needed more, so that the order of the splits matters little."""
        while len(centres) > 2:
            moves = (self.split(fewer) for fewer in self._without_one(centres))
            best = min(map(self.settled, moves), key=self._cost)
            if self._cost(best) >= _WORTHWHILE * self._cost(centres):
                break
            centres = best
        return centres

    def _without_one(self, centres: np.ndarray) -> list[np.ndarray]:
        return [self.settled(np.delete(centres, lost, axis=0)) for lost in range(len(centres))]

    def _cost(self, centres: np.ndarray) -> float:
        return float(self._rippled(len(centres)) @ distances_to(self.points, centres))

    def _rippled(self, count: int) -> np.ndarray:
        """An angle that turns evenly fits any turn of the centres alike. A ripple in the weights picks one."""
        return self.weights * (1 + self.ripple * np.cos(count * np.arctan2(self.points[:, 1], self.points[:, 0])))


@kernel
def _settle(
    points: np.ndarray, weights: np.ndarray, widths: np.ndarray, rounds: int, centres: np.ndarray
) -> np.ndarray:
    """Move the centres in place, and return their weights.

    A cell that straddles a border is shared out, or the centres would stop wherever the grid let them.
    """
    count, size = centres.shape
    for _ in range(rounds):
        sums, masses = np.zeros((count, size)), np.zeros(count)
        for n in range(len(points)):
            first = second = 0
            least = runner_up = np.inf
            for c in range(count):
                squares = _squares(points, n, centres, c)
                if squares < least:
                    first, second, least, runner_up = c, first, squares, least
                elif squares < runner_up:
                    second, runner_up = c, squares
            from_border = (runner_up - least) / (2 * np.sqrt(_squares(centres, first, centres, second)) + 1e-12)
            share = min(0.5 + from_border / widths[n], 1.0)
            for c, weight in ((first, share * weights[n]), (second, (1 - share) * weights[n])):
                masses[c] += weight
                for k in range(size):
                    sums[c, k] += weight * points[n, k]
        moved = 0.0
        for c in range(count):
            for k in range(size):
                mean = sums[c, k] / masses[c] if masses[c] > 0 else centres[c, k]
                moved, centres[c, k] = max(moved, abs(mean - centres[c, k])), mean
        if moved < _SETTLED:
            break
    return masses


@inner
def _squares(points: np.ndarray, n: int, centres: np.ndarray, c: int) -> float:
    third = points[n, 2] - centres[c, 2] if points.shape[1] == 3 else 0.0
    return (points[n, 0] - centres[c, 0]) ** 2 + (points[n, 1] - centres[c, 1]) ** 2 + third**2
