"""Weighted k-means that grows by splitting. Nothing is drawn at random, and ties are always broken the same way."""

from dataclasses import dataclass

import numpy as np

from stokesbtd.regions.survey import FINEST

APART = 4.2  # errors of a pixel between two states that no valley parts
_FAVOUR = 0.9  # of each later state or axis, which breaks the ties of a symmetric scene
_ROUNDS = 30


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

    def are_apart(self, centres: np.ndarray) -> bool:
        """Whether the typical pixel of each centre is clearly not at another."""
        owners = nearest(self.points, centres)
        masses, sums = (np.bincount(owners, self.weights * value, len(centres)) for value in (1, self.noise))
        first, second = np.triu_indices(len(centres), 1)
        squares = np.sum((centres[first] - centres[second]) ** 2, axis=1)
        return bool(masses.all() and np.all(squares > APART**2 * (sums / masses)[[first, second]].mean(axis=0)))

    def resized(self, centres: np.ndarray, count: int) -> np.ndarray:
        while len(centres) != count:
            centres = self.settled(self.split(centres) if len(centres) < count else self._merged(centres))
        return centres

    def _merged(self, centres: np.ndarray) -> np.ndarray:
        """Without the one that is missed least."""
        options = [self.means(np.delete(centres, lost, axis=0)) for lost in range(len(centres))]
        return min(options, key=lambda fewer: self.weights @ distances_to(self.points, fewer))
