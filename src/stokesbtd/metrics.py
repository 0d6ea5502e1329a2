"""Scores of a result against a known truth. Terms and labels are paired first, as their order is arbitrary."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment


class Terms(Protocol):
    """A `Decomposition` or a simulated `Scene`."""

    @property
    def states(self) -> np.ndarray: ...

    @property
    def maps(self) -> np.ndarray: ...


def relative_error(estimate: ArrayLike, truth: ArrayLike) -> float:
    """|estimate - truth| / |truth|."""
    truth = np.asarray(truth, float)
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth))


def error_db(estimate: ArrayLike, truth: ArrayLike) -> float:
    """The relative error in decibels; lower is better."""
    error = relative_error(estimate, truth)
    return float(20 * np.log10(error)) if error else -np.inf


def nmse(found: Terms, truth: Terms) -> float:
    """The paper's NMSE (section 4.1) under the best pairing. A true term that is left without a partner counts 1."""
    states = np.atleast_3d(np.vstack([truth.states, found.states])).T  # band by band
    maps = (
        np.concatenate([truth.maps, found.maps], dtype=float).reshape(states.shape[2], len(states), -1).swapaxes(0, 1)
    )
    products = np.sum((states.mT @ states) * (maps @ maps.mT), axis=0)
    energy, count = np.diag(products), len(truth.states)
    errors = (1 + (energy[count:] - 2 * products[:count, count:]) / energy[:count, None]).clip(0)
    paired = errors[linear_sum_assignment(errors)]
    return float((paired.sum() + count - len(paired)) / count)


def pair_states(found: ArrayLike, truth: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Row indices into `found` and `truth` of the pairing with the least total distance."""
    return linear_sum_assignment(_distances(found, truth))


def state_error(found: ArrayLike, truth: ArrayLike) -> float:
    """Mean distance in the Poincare ball between paired (R, K) states with s0 = 1."""
    return float(_distances(found, truth)[pair_states(found, truth)].mean())


def _distances(found: ArrayLike, truth: ArrayLike) -> np.ndarray:
    """Between all pairs, as the mean over bands."""
    return np.asarray(np.linalg.norm(np.atleast_3d(found)[:, None] - np.atleast_3d(truth), axis=2).mean(axis=2))


def label_accuracy(labels: ArrayLike, truth: ArrayLike) -> float:
    """Share of pixels that are labelled right under the best pairing of labels."""
    found, true = np.ravel(labels).astype(int), np.ravel(truth).astype(int)
    columns = found.max() + 1
    table = np.bincount(true * columns + found, minlength=(true.max() + 1) * columns).reshape(-1, columns)
    return float(table[linear_sum_assignment(table, maximize=True)].sum() / true.size)
