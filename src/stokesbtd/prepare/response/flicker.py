"""The brightness of the lamp, frame by frame."""

import numpy as np

from stokesbtd.prepare.response.misfit import SMALL_ERROR, Misfit, lit_blocks
from stokesbtd.runtime.threads import serial_blas

_CLEAR = 1.2  # log of the odds, for each spare frame


def find_gains(
    frames: np.ndarray,
    matrix: np.ndarray,
    valid: np.ndarray | None = None,
) -> np.ndarray | None:
    """The (M,) gains to divide out of linear, aligned frames, or None without clear evidence.

    Their reciprocals have mean 1. It takes two spare frames: with one, an error of an angle looks
    the same as gains.
    """
    if len(matrix) < matrix.shape[1] + 2:
        return None
    blocks = lit_blocks(frames, valid)
    if blocks is None:
        return None
    with serial_blas():
        misfit = Misfit.measure(*blocks.moments(blocks.cut(frames)), matrix)
        steady = misfit.explain(with_gains=False)
        if steady.cost < _CLEAR:  # no cost is negative
            return None
        flickering = misfit.explain()
    clear = steady.cost - flickering.cost > _CLEAR
    # Beside a larger error of the matrix, the gains would take up a part of that.
    return flickering.gains if clear and flickering.error <= SMALL_ERROR else None
