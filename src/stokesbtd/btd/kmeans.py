"""Weighted k-means for a few thousand points."""

import numpy as np

from stokesbtd.runtime.compiled import inner, kernel

_MAX_ROUNDS = 25


def kmeans(
    points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator, tries: int = 3
) -> tuple[np.ndarray, float]:
    """The best (count, D) centres of (N, D) points over a few k-means++ starts, and their weighted scatter."""
    points = np.ascontiguousarray(points)
    runs = []
    for _ in range(tries):
        centres = np.empty((count, points.shape[1]))
        _spread_out(points, weights, centres, rng.random(count))
        runs.append((centres, _refine(points, weights, centres)))
    return min(runs, key=lambda run: run[1])


@kernel
def _spread_out(points: np.ndarray, weights: np.ndarray, centres: np.ndarray, draws: np.ndarray) -> None:
    distances = np.full(len(points), 1e100)
    for c in range(len(draws)):
        left = 0.0
        for n in range(len(points)):
            left += weights[n] * distances[n] * draws[c]
        chosen = 0
        while chosen < len(points) - 1 and left >= weights[chosen] * distances[chosen]:
            left -= weights[chosen] * distances[chosen]
            chosen += 1
        for k in range(points.shape[1]):
            centres[c, k] = points[chosen, k]
        for n in range(len(points)):
            distances[n] = min(distances[n], _distance(points, n, centres, c))


@kernel
def _refine(points: np.ndarray, weights: np.ndarray, centres: np.ndarray) -> float:
    """Lloyd's rounds, in place."""
    scatter = np.inf
    for _ in range(_MAX_ROUNDS):
        sums, masses = np.zeros(centres.shape), np.zeros(len(centres))
        previous, scatter = scatter, 0.0
        owners = nearest(points, centres)
        for n in range(len(points)):
            scatter += weights[n] * _distance(points, n, centres, owners[n])
            masses[owners[n]] += weights[n]
            for k in range(points.shape[1]):
                sums[owners[n], k] += weights[n] * points[n, k]
        for c in range(len(centres)):
            if masses[c] > 0:
                for k in range(points.shape[1]):
                    centres[c, k] = sums[c, k] / masses[c]
        if scatter >= 0.997 * previous:
            break
    return scatter


@kernel
def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    owners = np.zeros(len(points), np.int64)
    for n in range(len(points)):
        least = np.inf
        for c in range(len(centres)):
            distance = _distance(points, n, centres, c)
            owners[n] = c if distance < least else owners[n]
            least = min(least, distance)
    return owners


@inner
def _distance(points: np.ndarray, n: int, centres: np.ndarray, c: int) -> float:
    """Squared, for points in two or three dimensions."""
    third = points[n, 2] - centres[c, 2] if points.shape[1] == 3 else 0.0
    return (points[n, 0] - centres[c, 0]) ** 2 + (points[n, 1] - centres[c, 1]) ** 2 + third**2
