"""What the solvers read off a Gram matrix: a scale that frees them from the data's units, and how hard to work."""

import numpy as np


def unit_diagonal(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Gram matrix for the unknown times `scale`, and `scale`. Both constraints are cones, so they do not change."""
    diagonal = gram.diagonal()[:, None]
    scale = np.sqrt(np.where(diagonal > 1e-30, diagonal, 1))
    return gram / scale / scale.T, scale


def inner_steps(gram: np.ndarray) -> int:
    """Steps over few columns cost little beside the passes over the image, and save iterations."""
    return min(max(400 // len(gram), 3), 10)
