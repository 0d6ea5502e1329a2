"""The tone curve of IEC 61966-2-1."""

import numpy as np


def light_of_srgb(stored: np.ndarray) -> np.ndarray:
    """Both are 1 for white."""
    return np.where(stored <= 0.04045, stored / 12.92, ((stored + 0.055) / 1.055) ** 2.4)
