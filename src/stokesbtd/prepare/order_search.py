"""Whether the frames are in the order of the instrument's rows.

With more frames than Stokes parameters, the frames of each pixel lie in the range of P. All that matters is then
their M x M second moments C: an order leaves the residual tr(Q C), with Q the projector off that range and C permuted.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from stokesbtd.prepare.blocks import Blocks

_TRY_ALL_UP_TO = 7  # frames
_RESTARTS = 200  # of the search above that; fewer for many frames, as each costs more
_BLOCKS = 2048  # sampled from the image, each the mean of up to _BLOCK x _BLOCK pixels
_BLOCK = 4
_CLEARLY = 9.0  # ratio of squared residuals
_GROSS = 0.05  # a relative residual that uneven exposure or an inexact matrix does not reach


@dataclass(frozen=True)
class OrderCheck:
    """Residuals are root mean squares relative to the frames, without the share that noise explains."""

    residual: float
    better_order: tuple[int, ...] | None = None  # frames[better_order] fits, and the given order clearly does not
    better_residual: float | None = None
    objection: str = ""  # the same in words


def check_order(
    frames: np.ndarray,
    matrix: np.ndarray,
    valid: np.ndarray | None = None,
    likely: tuple[tuple[int, ...], ...] = (),
) -> OrderCheck | None:
    """Look for an order that fits clearly better. None when the frames are not redundant, or too few are valid.

    An instrument's symmetries make several orders fit equally well. The first of `likely` that does is preferred,
    then the one that moves the fewest frames.
    """
    if len(matrix) == matrix.shape[1]:
        return None
    samples, variance = _block_means(frames, valid)
    if not samples.any():
        return None
    count = len(matrix)
    outside = np.eye(count) - matrix @ np.linalg.pinv(matrix)
    moments = samples @ samples.T / samples.shape[1]
    energy, noise = np.trace(moments), variance * (count - matrix.shape[1])
    given = np.arange(count)

    def relative(residual: float) -> float:
        return float(np.sqrt(max(residual - noise, 0) / energy))

    residual = _residuals(moments, outside, given[None])[0]
    floor = noise + 1e-12 * energy
    least_possible = np.linalg.eigvalsh(moments)[: -matrix.shape[1]].sum()
    if residual < _CLEARLY * max(least_possible, floor / 3):
        return OrderCheck(relative(residual))

    orders = _candidates(samples, moments, matrix, outside, likely, enough=3 * max(least_possible, floor))
    costs = _residuals(moments, outside, orders)
    fitting = np.flatnonzero(costs <= 1.05 * costs.min() + 1e-12 * energy)[:200]
    unphysical = np.array([_unphysical_share(samples[orders[index]], matrix) for index in fitting])
    choice = fitting[unphysical <= unphysical.min() + 0.1][0]
    best = orders[choice]
    # Errors of gain or dark level, frame by frame, may fit another order by chance. They follow the brightness, so
    # the rest of the image's structure must agree or, if the misfit is gross, at least not disagree.
    rest_given, rest_best = _residuals(_moments_apart_from_brightness(samples), outside, np.array([given, best]))
    agrees = rest_given > _CLEARLY * max(rest_best, floor / 3)
    plausible = relative(residual) >= _GROSS and rest_best < 2 * max(rest_given, floor)
    if not (residual > _CLEARLY * max(costs[choice], floor / 3) and (agrees or plausible)):
        return OrderCheck(relative(residual))
    return OrderCheck(relative(residual), tuple(int(index) for index in best), relative(costs[choice]))


def _block_means(frames: np.ndarray, valid: np.ndarray | None) -> tuple[np.ndarray, float]:
    """(M, N) means of wholly valid blocks from all over the image, and the variance that noise leaves in each."""
    blocks = Blocks.choose(frames.shape, valid, _BLOCK, _BLOCKS)
    sizes = blocks.usable.sum(axis=1)
    if not sizes.any():
        return np.zeros((len(frames), 0)), 0.0
    means, deviations = blocks.center(blocks.cut(frames))
    within = deviations.reshape(len(frames), -1)
    # Structure fills at most four directions of the variation within blocks, and noise fills them all.
    noise = np.linalg.eigvalsh(within @ within.T)[0] / max(sizes.sum() - len(sizes), 1)
    return means, max(float(noise * np.mean(1 / sizes)), 0.0)


def _residuals(moments: np.ndarray, outside: np.ndarray, orders: np.ndarray) -> np.ndarray:
    return np.einsum("nij,ij->n", moments[orders[:, :, None], orders[:, None, :]], outside)


def _moments_apart_from_brightness(samples: np.ndarray) -> np.ndarray:
    trends = np.c_[np.ones(samples.shape[1]), samples.mean(axis=0) / np.abs(samples).max()]
    rest = samples.T - trends @ np.linalg.lstsq(trends, samples.T, rcond=1e-9)[0]
    return rest.T @ rest / len(rest)


def _unphysical_share(samples: np.ndarray, matrix: np.ndarray) -> float:
    stokes = np.linalg.pinv(matrix) @ samples
    return float(np.mean(np.linalg.norm(stokes[1:], axis=0) > 1.1 * stokes[0]))


def _candidates(
    samples: np.ndarray,
    moments: np.ndarray,
    matrix: np.ndarray,
    outside: np.ndarray,
    likely: tuple[tuple[int, ...], ...],
    enough: float,
) -> np.ndarray:
    """Orders worth trying, the most plausible first. A search ends at one whose residual is below `enough`."""
    count = len(matrix)
    given = np.arange(count)
    if count <= _TRY_ALL_UP_TO:
        found = np.array(list(permutations(given)))
    else:
        rng = np.random.default_rng(0)
        tried = [_descend(np.array(order), moments, outside) for order in (given, *likely)]
        for _ in range(min(_RESTARTS, 2**17 // count**2)):
            if min(_residuals(moments, outside, order[None])[0] for order in tried[-1 - len(likely) :]) < enough:
                break
            tried.append(_descend(_match(rng.permutation(count), samples, matrix), moments, outside))
        found = np.array(tried)
    found = found[np.argsort((found != given).sum(axis=1), kind="stable")]
    return np.array([*likely, *found])


def _match(order: np.ndarray, samples: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Alternate between fitting the scene to an order and assigning each frame to the row that predicts it best."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and needed only when something is wrong

    # Whitened, so that weak polarization counts as much as brightness.
    scene = np.linalg.eigh(samples @ samples.T)[1][:, -matrix.shape[1] :]
    basis = np.linalg.qr(matrix)[0]
    for _ in range(12):
        left, _, right = np.linalg.svd(basis.T @ scene[order])
        previous, order = order, linear_sum_assignment(basis @ left @ right @ scene.T, maximize=True)[1]
        if np.array_equal(previous, order):
            break
    return order


def _descend(order: np.ndarray, moments: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Make the best exchange of two frames until none helps. All exchanges are priced by one matrix product."""

    def between(symmetric: np.ndarray) -> np.ndarray:
        return np.add.outer(np.diag(symmetric), np.diag(symmetric)) - 2 * symmetric

    for _ in range(len(order)):
        current = moments[np.ix_(order, order)]
        product = outside @ current
        change = between(outside) * between(current) - between(product + product.T)
        pair = np.array(np.unravel_index(change.argmin(), change.shape))
        if change.min() > -1e-3 * np.trace(product) - 1e-13 * np.trace(moments):
            break
        order[pair] = order[pair[::-1]]
    return order
