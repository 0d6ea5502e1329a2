"""Whether the frames call for a warp.

Each test sets the sum of the blocks' votes against their own scatter, so the noise need not be
known, and it may be correlated. A motion is common to the whole image; chance, and a few odd edges,
are not.
"""

import numpy as np

from stokesbtd.core.matrix import spare_directions
from stokesbtd.prepare.motion import alignment
from stokesbtd.prepare.motion.blocks import INDEPENDENT, Blocks

_LIKELY, _CLEAR = 2.5, 3.7  # standard deviations
_NEGLIGIBLE = 0.05  # pixels
_LEAST_SCATTER = 0.05  # of votes, so that rounding alone never agrees on anything


def strained(blocks: Blocks, warp: np.ndarray, matrix: np.ndarray | None) -> bool:
    """Whether the blocks still pull one way under this warp. This is far cheaper than a fit."""
    if not len(blocks):
        return False
    samples = blocks.sample(warp)
    covariances = alignment.covariances(samples[:, 0])
    if (spare := _spare_directions(matrix)) is None:
        precisions = np.linalg.inv(covariances)
    else:
        precisions = spare @ spare.T / _energy(covariances, spare)[:, None, None]
    every = alignment.pulls(blocks, samples, precisions, 3)
    for terms in [[1, 2]] if warp.any() else [[0], [0, 1, 2]]:  # a fitted shift has no pull left
        pulls = every[..., terms].reshape(len(blocks), -1)
        lengths = np.linalg.norm(pulls, axis=1, keepdims=True)
        pulls /= lengths + lengths.mean() + 1e-30
        votes = pulls @ (pulls.sum(axis=0) / (np.sum(pulls**2, axis=0) + 1e-30))
        freedom = 2 * len(terms) * (len(warp) - 1)
        # Fisher's normal form of chi-square.
        if 2**0.5 * _agreement(votes) - (2 * freedom - 1) ** 0.5 > _LIKELY:
            return True
    return False


def better(blocks: Blocks, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The warp that the blocks prefer."""
    if not len(blocks) or (one == other).all():
        return one
    ballot = _Ballot(blocks, one, other)
    return other if ballot.votes(-ballot.likeness).sum() > 0 else one


def moved(blocks: Blocks, warp: np.ndarray, matrix: np.ndarray | None) -> bool:
    """Whether the warp is clearly better than none. The blocks must also hold under its opposite.

    A lower rank is no proof, for a warp also "aligns" some still scenes. Each further test rules
    out one kind.
    """
    if not len(blocks) or _length(warp) < _NEGLIGIBLE:
        return False
    ballot = _Ballot(blocks, 0 * warp, warp)
    tests = [ballot.rank_fall()]
    # An angle that turns to and fro gains as much from the opposite warp.
    tests.append(_Ballot(blocks, -warp, warp).rank_fall())
    # Polarization that follows the slope of the intensity explains the frames as well.
    if (spare := _spare_directions(matrix)) is not None:
        tests.append(ballot.fall(_misfits(ballot.samples[:, :, 0], spare)))
    elif len(warp) > 2:
        tests.append(ballot.fall(_against_slopes(ballot.samples, blocks.moves(warp))))
    # Stripes of turning angle are shifted copies of each other, but the detail along them is not.
    grain, detail = _grain(ballot.samples[1])
    if detail < 0.3:
        along = grain[0] * ballot.samples[:, :, 1] + grain[1] * ballot.samples[:, :, 2]
        tests.append(ballot.fall(alignment.costs(along)) if detail > 1e-3 else 0)
    return min(tests) > _CLEAR


def turned(blocks: Blocks, shift: np.ndarray, affine: np.ndarray, matrix: np.ndarray | None) -> bool:
    """Whether the affine warp is better than the shifts."""
    if not len(blocks) or _length(affine[:, :, 1:]) < _NEGLIGIBLE:
        return False
    ballot = _Ballot(blocks, shift, affine, terms=2)
    if (spare := _spare_directions(matrix)) is None:
        return ballot.fall(ballot.costs) > _CLEAR
    misfits = _misfits(ballot.samples[:, :, 0], spare)
    return min(ballot.fall(ballot.costs), ballot.fall(misfits)) > _LIKELY


def shows_more(blocks: Blocks, warp: np.ndarray) -> bool:
    """Whether the second of three images clearly holds more of the third than the first does."""
    if not len(blocks):
        return False
    first, second, third = blocks.sample(warp)[:, 0].swapaxes(0, 1)
    gains = np.sum((second - first) * third, axis=1, dtype=np.float64)
    return _agreement(gains / (np.abs(gains) + np.abs(gains).mean() + 1e-30)) > _CLEAR


class _Ballot:
    """The blocks before and after a change of warp, which fitted `terms` columns of it."""

    def __init__(self, blocks: Blocks, before: np.ndarray, after: np.ndarray, terms: int = 0) -> None:
        count = len(after)
        self.freedom = 2 * (count - 1) * (terms or np.count_nonzero(after.any(axis=(0, 1))))
        self.samples = np.array([blocks.sample(before), blocks.sample(after)])
        covariances = alignment.covariances(self.samples[:, :, 0])
        self.costs = np.linalg.slogdet(covariances)[1]
        self.likeness = np.log(np.einsum("...mm->...m", covariances)).sum(axis=-1) - self.costs
        # Blocks of mere noise abstain, or a background would drown a small sample.
        excess = self.likeness.max(axis=0) * INDEPENDENT / count - (count - 1) / 2
        self.weights = np.clip(excess / 6, 0, 1) ** 2

    def votes(self, costs: np.ndarray) -> np.ndarray:
        """From (2, B) costs. Bounded, so that dust and hot pixels, which stay, are outvoted."""
        return self.weights * np.tanh(costs[0] - costs[1])

    def fall(self, costs: np.ndarray) -> float:
        """By how many standard deviations these costs fall, beyond what a fit to noise gains."""
        agreement = _agreement(self.votes(costs), _LEAST_SCATTER**2 * self.weights.sum())
        return float(np.sqrt(max(agreement * abs(agreement) - self.freedom / 3, 0)))

    def rank_fall(self) -> float:
        """The cost is keener, but only the likeness ignores what large moves bring into a block."""
        return max(self.fall(self.costs), self.fall(-self.likeness))


def _agreement(votes: np.ndarray, floor: float = 0) -> float:
    """Student's t for a positive mean, as standard deviations of a normal variable."""
    total = votes.sum()
    share = total**2 / (len(votes) * (np.sum(votes**2) + floor) + 1e-30)
    return float(np.sign(total) * np.sqrt(-max(len(votes) - 1.5, 0) * np.log1p(-min(share, 0.99))))


def _misfits(values: np.ndarray, spare: np.ndarray) -> np.ndarray:
    """(2, B) logarithms of the misfit to the instrument, which in a still scene is only noise."""
    products = (values @ values.mT).astype(np.float64)
    totals = np.einsum("...mm->...", products)
    floor = 1e-5 * (totals.mean(axis=0) + 0.01 * totals.mean()) + 1e-30
    pooled = np.sum(products / (totals + floor)[..., None, None], axis=1)
    strengths, directions = (part[..., : spare.shape[1]] for part in np.linalg.eigh(pooled))
    if _energy(pooled[1], spare) < 2 * strengths[1].sum() + 1e-5 * len(floor):
        return np.log(_energy(products, spare) + floor)
    # The matrix does not fit, as in a wrong order: the frames' own quietest directions stand in.
    return np.log([_energy(products[i], directions[i]) + floor for i in (0, 1)])


def _against_slopes(samples: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """(2, B) costs: of the frames less the slopes that mimic the moves, and of the moved frames."""
    precisions = np.linalg.inv(alignment.covariances(samples[1, :, 0]))
    noise = np.median(np.einsum("bmm->bm", precisions), axis=0) ** -0.5
    still, aligned = samples / noise[:, None]
    covariances = alignment.covariances(aligned[:, 0])
    pooled = np.sum(covariances / np.einsum("bmm->b", covariances)[:, None, None], axis=0)
    loud = np.linalg.eigh(pooled)[1][:, -1]
    quiet = np.linalg.eigh(covariances)[1][:, :, 0]
    gains = loud[:, None] * (moves - (loud**2 @ moves)[:, None])
    # Slopes bring their noise along, so the moved frames get as much, from their quietest direction.
    slopes = loud @ still[:, 1:], np.einsum("bm,bamn->ban", quiet, aligned[:, 1:])
    rivals = still[:, 0] + gains @ slopes[0], aligned[:, 0] + gains @ slopes[1]
    costs = alignment.costs(np.array(rivals))
    return costs + np.array([[0], [0.02]])  # a tie goes to the still scene


def _grain(samples: np.ndarray) -> tuple[np.ndarray, float]:
    """The direction of least change, and the squared slope along it over that across it."""
    units = samples / (np.linalg.norm(samples[:, :1], axis=-1, keepdims=True) + 1e-15)
    # Only products of two different frames count, for they share no noise.
    likeness = units[:, 0] @ units[:, 0].mT * (1 - np.eye(samples.shape[2]))
    slopes = units[:, 1:]
    structure = np.einsum("bimn,bjmn->ij", slopes, likeness[:, None] @ slopes)
    strengths, directions = np.linalg.eigh(structure)
    return directions[:, 0], float(strengths[0] / (abs(strengths[1]) + 1e-30))


def _spare_directions(matrix: np.ndarray | None) -> np.ndarray | None:
    """The combinations of frames that are 0 in any still scene, if there are any."""
    spare = None if matrix is None else spare_directions(matrix)
    return spare if spare is not None and spare.size else None


def _energy(covariances: np.ndarray, directions: np.ndarray) -> np.ndarray:
    return np.tensordot(covariances, directions @ directions.T)


def _length(warp: np.ndarray) -> float:
    return float(np.abs(warp).sum(axis=2).max())
