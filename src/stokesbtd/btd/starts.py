"""Starting points (section 3.3 of the paper). Each is feasible, and in the model's units."""

from dataclasses import replace

import numpy as np

from stokesbtd.btd.binning import binned
from stokesbtd.btd.factors import Factors
from stokesbtd.btd.kmeans import kmeans
from stokesbtd.btd.nmf import short_nmf
from stokesbtd.btd.problem import Problem
from stokesbtd.btd.solvers.hals import Hals
from stokesbtd.btd.solvers.loop import solve
from stokesbtd.btd.target import Target
from stokesbtd.core.cone import as_states, random_pure_states
from stokesbtd.runtime.compiled import kernel
from stokesbtd.runtime.threads import parallel_map, row_bands

_SAMPLES = 768
_COARSE_SIDE, _COARSE_ITERATIONS, _COARSE_TOL = 200, 60, 5e-3
_WIDENING = 2.0  # the states of a mixture lie outside the clusters of its pixels


def random_start(
    target: Target, ranks: tuple[int, ...], states: np.ndarray | None, rng: np.random.Generator
) -> Factors:
    """Uniform factors and random pure states, scaled to the energy of the data."""
    if states is None:
        states = random_pure_states(len(ranks), len(target.root), rng)
    mean = np.array(ranks) @ states @ target.root / 4
    scale = (target.energy / target.planes[0].size / (mean @ mean)) ** 0.25 or 1.0
    a, b = ((scale * rng.random((sum(ranks), size))).astype(target.planes.dtype) for size in target.shape)
    return Factors(a, b, states, ranks)


def kmeans_start(
    target: Target, ranks: tuple[int, ...], states: np.ndarray | None, rng: np.random.Generator
) -> Factors:
    """Cluster the least-squares Stokes vectors, unless the states are known, and factor each cluster's image."""
    centres = _cluster(target, len(ranks), rng) if states is None else states[:, 1:]
    owners, brightness = _nearest_centres(target, centres)
    if states is None:
        wide = centres + (_WIDENING - 1) * (centres - centres.mean(axis=0))
        states = as_states(wide)
    solver = Hals()
    terms = (short_nmf(brightness * (owners == r), rank, solver, rng) for r, rank in enumerate(ranks))
    a, b = zip(*terms, strict=True)
    return Factors(np.vstack(a), np.vstack(b), states, ranks)


def coarse_start(problem: Problem, states: np.ndarray, rng: np.random.Generator) -> Factors:
    """The k-means start, which on a large image is first fitted to a binned copy: most iterations are then cheap."""
    target, ranks = problem.target, problem.ranks
    cell = min(target.shape) // max(_COARSE_SIDE, 5 * max(ranks))
    if cell < 2:
        return kmeans_start(target, ranks, states, rng)
    small = binned(target, cell)
    coarse = Problem(small, ranks, problem.fixed_states, problem.overlap)
    start = kmeans_start(small, ranks, states, rng)
    fitted = solve(coarse, start, Hals(), _COARSE_ITERATIONS, _COARSE_TOL, rng).factors
    return replace(fitted, a=_stretch(fitted.a, cell, target.shape[0]), b=_stretch(fitted.b, cell, target.shape[1]))


def _stretch(factor: np.ndarray, cell: int, size: int) -> np.ndarray:
    centres = cell * np.arange(factor.shape[1]) + (cell - 1) / 2
    return np.array([np.interp(np.arange(size), centres, column) for column in factor], factor.dtype)


def warm_start(target: Target, earlier: Factors, states: np.ndarray | None) -> Factors:
    """An earlier result's factors, with its states unless others are known."""
    a, b = ((factor / np.sqrt(target.scale)).astype(target.planes.dtype) for factor in (earlier.a, earlier.b))
    return Factors(a, b, earlier.s if states is None else states, earlier.ranks)


def _nearest_centres(target: Target, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, the index of the nearest point in the Poincare ball, and s0."""
    scores = np.zeros((len(centres) + 1, 4), target.planes.dtype)
    inverse = np.linalg.inv(target.root)
    scores[:, : len(inverse)] = np.vstack([np.c_[-np.sum(centres**2, axis=1) / 2, centres] @ inverse, inverse[0]])
    owners, brightness = np.empty(target.shape, np.uint8), np.empty(target.shape, target.planes.dtype)
    parallel_map(
        lambda rows: _assign(target.planes, scores, rows.start, rows.stop, owners, brightness), row_bands(*target.shape)
    )
    return owners, brightness


def _cluster(target: Target, count: int, rng: np.random.Generator) -> np.ndarray:
    """k-means on (s1, s2, s3) / s0 of small patches, as raw Stokes vectors would cluster by brightness too."""
    height, width = target.shape
    rows, columns = rng.integers(target.shape, size=(_SAMPLES, 2)).T
    down, across = np.indices((2, 2)).reshape(2, 4, 1)
    patches = (rows + down) % height * width + (columns + across) % width
    sums = target.planes.reshape(len(target.root), -1).take(patches, axis=1).sum(axis=1, dtype=np.float64)
    stokes = np.linalg.solve(target.root, sums)
    light = stokes[0].clip(0)
    points = as_states((stokes[1:] / (light + 1e-30)).T)[:, 1:]
    return kmeans(points, np.minimum(light, np.quantile(light, 0.95)) + 1e-30, count, rng)


@kernel
def _assign(
    planes: np.ndarray, scores: np.ndarray, top: int, bottom: int, owners: np.ndarray, brightness: np.ndarray
) -> None:
    """`scores` has a row for each centre, and then the row that gives s0."""
    last, width = len(planes) - 1, planes.shape[2]
    best = np.empty(width, planes.dtype)
    for i in range(np.uint64(top), np.uint64(bottom)):
        for r in range(len(scores)):
            w0, w1, w2, w3 = scores[r, 0], scores[r, 1], scores[r, 2], scores[r, 3]
            for j in range(width):
                brightness[i, j] = (
                    w0 * planes[0, i, j] + w1 * planes[1, i, j] + w2 * planes[2, i, j] + w3 * planes[last, i, j]
                )
            if r < len(scores) - 1:
                for j in range(width):
                    better = (r == 0) | (brightness[i, j] > best[j])
                    owners[i, j] = r if better else owners[i, j]
                    best[j] = brightness[i, j] if better else best[j]
        for j in range(width):
            brightness[i, j] = max(brightness[i, j], planes.dtype.type(0))
