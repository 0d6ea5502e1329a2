"""Weighted k-means from random starts, for a few thousand points."""

import numpy as np

from stokesbtd.regions.cloud import Cloud, distances_to

_TRIES, _ROUNDS = 3, 12


def kmeans(points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The best (count, D) centres of (N, D) points over a few k-means++ starts."""
    cloud = Cloud(points, weights, noise=np.zeros(len(points)), widths=np.full(len(points), 1e-12))
    runs = (cloud.settled(_spread_out(points, weights, rng.random(count)), _ROUNDS) for _ in range(_TRIES))
    return min(runs, key=lambda centres: float(weights @ distances_to(points, centres)))


def _spread_out(points: np.ndarray, weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Each centre is a point, drawn by its weight and its squared distance from the earlier ones."""
    chosen, distances = [], np.full(len(points), 1e100)
    for draw in draws:
        shares = np.cumsum(weights * distances)
        chosen.append(points[np.searchsorted(shares[:-1], draw * shares[-1], side="right")])
        distances = np.minimum(distances, np.sum((points - chosen[-1]) ** 2, axis=1))
    return np.array(chosen)
