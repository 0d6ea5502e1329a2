"""The change of variables that frees step sizes and penalties from the data's units."""

import numpy as np


def unit_diagonal(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Gram matrix for the unknown times `scale`, and `scale`. Both constraints are cones, so they do not change."""
    diagonal = gram.diagonal()[:, None]
    scale = np.sqrt(np.where(diagonal > 1e-30, diagonal, 1))
    return gram / scale / scale.T, scale
