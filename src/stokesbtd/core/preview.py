"""Small copies of large images, for figures and display ranges."""

import numpy as np
from numpy.typing import ArrayLike

_LONG_SIDE = 640
_SHORT_SIDE = 64


def thin(image: ArrayLike) -> np.ndarray:
    """Every n-th pixel of the last two axes. It does not average, which would hide noise from a comparison.

    A very long image keeps more of its short side, and so is stretched, to stay visible.
    """
    array = np.asarray(image)
    step = -(-max(array.shape[-2:]) // _LONG_SIDE)
    down, across = (min(step, max(1, size // _SHORT_SIDE)) for size in array.shape[-2:])
    return np.ascontiguousarray(array[..., ::down, ::across])
