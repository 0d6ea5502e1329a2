"""How far a saturated pixel may be extrapolated."""

import numpy as np

from stokesbtd.core.matrix import mix, spare_directions
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.pooling import box_sums, cell_sums
from stokesbtd.runtime.compiled import inner, kernel

DOUBT_CELL = 4  # pixels a side that share one weight
_USUAL_EXCESS = 0.2  # of a saturated sample over its bound
_SPECK_REACH, _SPECK_PIXELS = 2, 5  # a speck, or a stuck column, has at most so many pixels within this reach


def clipped_weights(measurement: Measurement, gaps: np.ndarray) -> np.ndarray | None:
    """For each cell, how much a saturated sample counts as if it had been measured, beside a valid one.

    A few valid samples at close angles multiply their own errors when they are extrapolated. The misfit of the whole
    pixels nearby shows how large those errors are.
    """
    count, size = measurement.matrix.shape
    if measurement.saturated is None or count == size:
        return None
    frames = np.multiply(measurement.frames, ~gaps / np.float32(measurement.peak), dtype=np.float32)
    spare = mix(spare_directions(measurement.matrix).T.astype(np.float32), frames)
    squares = np.einsum("mhw,mhw->hw", spare, spare) / len(spare)
    misfit, whole = box_sums(cell_sums(np.array([squares, ~gaps]), DOUBT_CELL), 3)
    return np.minimum(misfit / (_USUAL_EXCESS**2 * np.maximum(whole, 1)), 1)


@kernel
def are_specks(saturated: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Which of these pixels are saturated in every frame, with hardly any such pixel around."""
    height, width = saturated.shape[1:]
    specks = np.zeros(len(rows), np.bool_)
    for n in range(len(rows)):
        if _is_full(saturated, rows[n], columns[n]):
            count = 0
            for row in range(max(rows[n] - _SPECK_REACH, 0), min(rows[n] + _SPECK_REACH + 1, height)):
                for column in range(max(columns[n] - _SPECK_REACH, 0), min(columns[n] + _SPECK_REACH + 1, width)):
                    count += _is_full(saturated, row, column)
            specks[n] = count <= _SPECK_PIXELS
    return specks


@inner
def _is_full(saturated: np.ndarray, row: int, column: int) -> bool:
    m = 0
    while m < len(saturated) and saturated[m, row, column]:
        m += 1
    return m == len(saturated)
