"""Why frames miss the range of their instrument: their gains, the matrix, or a bent response.

The misfit of block means is reduced to its part that follows the scene, where noise and motion
average out. Each cause is a Gaussian prior on that part, of a size that the data chooses. The cost
of an explanation is minus its log marginal likelihood, so freedom that it does not need counts
against it. Costs are given for one spare frame: one cause shows in all of them at once.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stokesbtd.prepare.blocks import Blocks

SMALL_ERROR = 0.02  # as from angles that are 0.4 degrees off
_EXACT = 3e-4  # no instrument is known better
_ERROR_SIZES = np.r_[0, _EXACT * 2.0 ** np.arange(15)]
_GAIN_SIZES = np.r_[0, 0.004 * 2.0 ** np.arange(6)]
_LEAST_NOISE = 1e-3  # of the variance within a block; rounding alone does not average out
_FEWEST_BLOCKS = 32
_FEWEST_LEVELS = 32  # with fewer, rounding bends the response
_MOST_SAMPLES = 2**21


def lit_blocks(frames: np.ndarray, valid: np.ndarray | None) -> Blocks | None:
    """Blocks whose noise neither zero nor saturation clips, or None if there are too few."""
    area = frames[0].size
    side = 8 if area >= 128**2 else 4
    count = min(np.clip(area // 256, 1024, 2048), _MOST_SAMPLES // (len(frames) * side**2))
    blocks = Blocks.choose(frames.shape, valid, side, count)
    blocks = blocks.only(blocks.usable.mean(axis=1) >= 0.75)
    pixels = blocks.cut(frames)
    if pixels.max(initial=0) < _FEWEST_LEVELS and not np.any(pixels % 1):
        return None
    means, variances = blocks.moments(pixels)
    blocks = blocks.only(means.mean(axis=0) > 3 * np.sqrt(variances))
    return blocks if len(blocks.rows) >= _FEWEST_BLOCKS else None


@dataclass(frozen=True)
class Explanation:
    """The likeliest mix of gains and one other cause."""

    cost: float
    gains: np.ndarray  # (M,)
    error: float  # the relative size of the other cause
    bent: bool  # that cause is not linear in the light, so no matrix removes it


@dataclass(frozen=True)
class Misfit:
    """Block means along the J patterns that the Stokes parameters and their products span."""

    outside: np.ndarray  # (M, M), the projector off the instrument's range
    n_stokes: int
    n_blocks: int
    frames: np.ndarray  # (M, J)
    terms: np.ndarray  # (J, J); the rows are brightness, polarization, then the products
    noise: float  # the variance that the patterns leave in a block

    @classmethod
    def measure(cls, means: np.ndarray, variances: np.ndarray, matrix: np.ndarray) -> Self:
        """From what `Blocks.moments` gives."""
        count, n_stokes = matrix.shape
        basis = np.linalg.qr(matrix)[0]
        outside = np.eye(count) - basis @ basis.T
        scene = basis.T @ means / np.sqrt(count)
        light = np.linalg.norm(scene, axis=0) + 1e-9 * np.abs(means).max()
        first, second = np.triu_indices(n_stokes - 1)
        terms = np.vstack([scene, scene[1 + first] * scene[1 + second] / light])

        # Motion spoils blocks with edges. Flat blocks, though, are not exact.
        weights = 1 / np.sqrt(variances + np.median(variances) + (0.01 * light) ** 2)
        # Leaving out what is constant frees each frame's dark level.
        terms, frames = (_without(rows * weights, weights) for rows in (terms, means))
        mixing, strengths, patterns = np.linalg.svd(terms, full_matrices=False)
        along = frames @ patterns.T
        rest = outside @ (frames - along @ patterns)
        noise = np.sum(rest**2) / ((count - n_stokes) * (len(light) - len(terms) - 1))
        noise = max(float(noise), _LEAST_NOISE)
        return cls(outside, n_stokes, len(light), along, mixing * strengths, noise)

    def explain(self, with_gains: bool = True) -> Explanation:
        """Blame the matrix or a bent response, whichever is likelier, and perhaps gains too."""
        explanations = [self._explain(bent, with_gains) for bent in (False, True)]
        return min(explanations, key=lambda explanation: explanation.cost)

    def _explain(self, bent: bool, with_gains: bool) -> Explanation:
        count = len(self.frames)
        spare = count - self.n_stokes
        uncertainty = self._uncertainty()
        terms = (self.terms if bent else self.terms[1 : self.n_stokes]) / uncertainty
        powers, turn = np.linalg.eigh(terms.T @ terms)
        frames = self.frames / uncertainty @ turn
        squares = np.sum((self.outside @ frames) ** 2, axis=0)

        variances = 1 + np.outer(_ERROR_SIZES**2, powers.clip(0))
        costs = np.sum(spare * np.log(variances) + squares / variances, axis=1)
        gains = np.ones((len(costs), count))
        if with_gains:
            change, gains = _fit_gains(self.outside, frames / np.sqrt(variances[:, None]))
            costs += change
        best = costs.argmin()
        return Explanation(costs[best] / (2 * spare), gains[best], _ERROR_SIZES[best], bent)

    def _uncertainty(self) -> np.ndarray:
        """(J,) standard errors, doubled since the noise of blocks is not Gaussian."""
        powers = np.sum(self.terms**2, axis=0)
        total = self.noise * self.n_blocks
        # A pattern that is itself mostly noise correlates with the noise of the misfit.
        shared = total * total / (total + len(self.frames) * powers) / 4
        return np.sqrt(4 * self.noise + shared + _EXACT**2 * powers)


def _without(rows: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """The rows less their share of one pattern."""
    return rows - np.outer(rows @ pattern / (pattern @ pattern), pattern)


def _fit_gains(outside: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of E whitened (M, J) frames, what gains do to twice the cost, and those gains.

    The misfit is linear in the reciprocal gains, so this is a ridge regression. Directions that the
    scene does not determine stay at 1.
    """
    normal = outside * (frames @ frames.mT)
    zero_mean = np.eye(len(outside)) - 1 / len(outside)
    curvatures, directions = np.linalg.eigh(zero_mean @ normal @ zero_mean)
    slopes = np.einsum("em,emd->ed", normal.sum(axis=2) @ zero_mean, directions)
    priors = _GAIN_SIZES[:, None, None] ** 2
    narrowing = 1 + priors * curvatures.clip(0)
    steps = priors * slopes / narrowing
    changes = np.sum(np.log(narrowing) - steps * slopes, axis=2)
    best = steps[changes.argmin(axis=0), np.arange(len(frames))]
    return changes.min(axis=0), 1 / (1 - np.einsum("emd,ed->em", directions, best))
