"""The paper's equations, written naively in its own layout: the oracle for the fast algebra."""

import numpy as np

from stokesbtd.core.instrument import as_instrument
from stokesbtd.core.settings import resolve
from stokesbtd.prepare.door import measure


def measured(frames, instrument, **settings):
    return measure(frames, as_instrument(instrument), resolve(settings, method="pinv"))


def spread(s, ranks):
    """S with each column repeated L times."""
    return np.repeat(s, ranks, axis=1)


def khatri_rao(left, right):
    return (left[:, None] * right).reshape(-1, left.shape[1])


def model(a, b, s, ranks):
    """(4), as (I, J, K)."""
    return np.einsum("ic,jc,kc->ijk", a, b, spread(s, ranks))


def cost(y, p, a, b, s, ranks, valid=True):
    """(5), for y of shape (I, J, M)."""
    return np.sum(((y - model(a, b, s, ranks) @ p.T) * valid) ** 2)


def system_a(y, p, b, s, ranks):
    """(6) as a design matrix and the data that it should match."""
    return khatri_rao(b, p @ spread(s, ranks)), y.reshape(len(y), -1).T


def system_b(y, p, a, s, ranks):
    """(7)."""
    return khatri_rao(p @ spread(s, ranks), a), y.transpose(2, 0, 1).reshape(-1, y.shape[1])


def system_s(y, a, b, ranks):
    """(8): the design matrix multiplies (P S)'."""
    return khatri_rao(a, b) @ spread(np.eye(len(ranks)), ranks).T, y.reshape(-1, y.shape[2])


def project(s):
    """(1), (9) and (10), by the eigenvectors of the coherence matrix."""
    coherence = np.array([[s[0] + s[1], s[2] + 1j * s[3]], [s[2] - 1j * s[3], s[0] - s[1]]]) / 2
    values, vectors = np.linalg.eigh(coherence)
    (alpha, gamma), (_, beta) = (vectors * values.clip(0)) @ vectors.conj().T
    return np.array([(alpha + beta).real, (alpha - beta).real, 2 * gamma.real, 2 * gamma.imag])
