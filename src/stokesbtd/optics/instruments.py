"""Instrument matrices: one row a frame, with columns s0, s1, s2[, s3]. Angles are in degrees."""

import numpy as np


def six_state() -> np.ndarray:
    """Ideal analysers in the order H, V, +45, -45, s3 > 0, s3 < 0."""
    return np.c_[np.ones(6), np.kron(np.eye(3), [[1], [-1]])] / 2 + 0.0
