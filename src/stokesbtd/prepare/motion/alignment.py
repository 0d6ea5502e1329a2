"""The warp under which the blocks of a few frames have the lowest rank.

Contrast changes and inverts between frames, but a small block holds few states, so its M x M
covariance is nearly singular once the frames are aligned. The cost is the sum over blocks of the
log determinant of that covariance.
"""

import numpy as np

from stokesbtd.prepare.motion.blocks import Blocks

_STEPS = 25
_SETTLED = 0.002  # pixels of the level


def covariances(values: np.ndarray) -> np.ndarray:
    """(..., M, M) from (..., M, samples). A ridge stands in for noise where there is none."""
    products = (values @ values.mT).astype(np.float64)
    variances = np.einsum("...mm->...m", products)
    variances += 1e-4 * variances + 1e-6 * variances.mean() + 1e-30
    return products


def costs(values: np.ndarray) -> np.ndarray:
    return np.linalg.slogdet(covariances(values))[1]


def pulls(blocks: Blocks, samples: np.ndarray, precisions: np.ndarray, terms: int) -> np.ndarray:
    """(B, M, 2, terms): half the slope of each block's cost in the warp, in pixels of the level."""
    residuals = precisions.astype(np.float32) @ samples[:, 0]
    slopes = np.einsum("bmn,bamn->bma", residuals, samples[:, 1:])
    slopes -= slopes.mean(axis=1, keepdims=True)  # the mean position is fixed
    return slopes[..., None] * blocks.terms[:, None, None, :terms]


def refine(blocks: Blocks, warp: np.ndarray, terms: int) -> np.ndarray:
    """The nearest minimum with 1 (shift) or 3 (affine) terms."""

    def evaluate(warp: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        samples = blocks.sample(warp)
        precisions = np.linalg.inv(covariances(samples[:, 0]))
        each = pulls(blocks, samples, precisions, terms).reshape(len(blocks), -1)
        return samples, costs(samples[:, 0]).sum(), each

    samples, cost, each = evaluate(warp)
    inverse = _inverse_curvature(blocks, samples, terms)
    for _ in range(_STEPS):
        step = -inverse @ each.sum(axis=0)
        step /= max(1, np.abs(step).max())
        while np.abs(step).max() > _SETTLED:
            trial = warp.copy()
            trial[:, :, :terms] += blocks.level.factor * step.reshape(-1, 2, terms)
            _, new_cost, new_each = evaluate(trial)
            if new_cost < cost:
                break
            step /= 4
        else:
            break
        # BFGS: noise in the slopes makes Gauss-Newton's own steps far too short.
        change = (new_each - each).sum(axis=0)
        if change @ step > 0:
            mixer = np.eye(len(step)) - np.outer(step, change) / (change @ step)
            inverse = mixer @ inverse @ mixer.T + np.outer(step, step) / (change @ step)
        warp, cost, each = trial, new_cost, new_each
    return warp


def precision(blocks: Blocks, warp: np.ndarray) -> float:
    """One over the standard error at a minimum: the cost's curvature over the scatter of its slope."""
    nudge = np.zeros_like(warp)
    nudge[:, :, 0] = np.resize([(1, 1), (-1, -1), (1, -1), (-1, 1)], (len(warp), 2))
    step = 0.05 * blocks.level.factor
    nudge = step * (nudge - nudge.mean(axis=0))
    back, here, forth = (costs(blocks.sample(warp + way * nudge)[:, 0]) for way in (-1, 0, 1))
    scatter = np.linalg.norm(forth - back) / 2 + 1e-30
    trust = len(blocks) / (len(blocks) + 50)  # a fit leaves few blocks too little scatter
    return float(trust * np.sum(back - 2 * here + forth) / (scatter * step))


def _inverse_curvature(blocks: Blocks, samples: np.ndarray, terms: int) -> np.ndarray:
    """Gauss-Newton's, among the warps that keep the mean position."""
    count = samples.shape[2]
    values, slopes = samples[:, 0], samples[:, 1:].swapaxes(1, 2).reshape(len(blocks), 2 * count, -1)
    precisions = np.linalg.inv(covariances(values))
    shared = slopes @ values.mT
    novel = slopes @ slopes.mT - shared @ precisions @ shared.mT
    each = novel * precisions.repeat(2, axis=1).repeat(2, axis=2)
    basis = blocks.terms[:, :terms]
    total = np.tensordot(each, basis[:, :, None] * basis[:, None], (0, 0))
    centring = np.kron(np.eye(count) - 1 / count, np.eye(2 * terms))
    curvature = centring @ total.swapaxes(1, 2).reshape(centring.shape) @ centring
    ridge = (1e-7 * np.trace(curvature) + 1e-9) * np.eye(len(centring))
    return centring @ np.linalg.inv(curvature + ridge) @ centring
