"""The level at which a camera clips, found from its frames."""

import numpy as np

from stokesbtd.core.bands import each_band
from stokesbtd.core.instrument import Instrument
from stokesbtd.core.matrix import spare_directions
from stokesbtd.core.measurement import Measurement

# At 8 to 16 bits, and at 10, 12 and 14 bits stored high-aligned in 16.
_FULL_SCALES = (255, 1023, 4095, 16383, 65535, 65472, 65520, 65532)
_SAMPLES = 2**16
_SMALLEST_PILE = 16
_CLIPPING_MISFIT = 0.005  # of the top value
_ROUNDING = 1e-4  # of the top value, in data that are not whole numbers


def find_saturation(frames: np.ndarray, instrument: Instrument | None = None) -> float | None:
    """The level at which finite (M, [B,] H, W) frames clip, or None if they do not.

    That is the highest value when it is a camera's full scale, or when the histogram runs into it and piles up there,
    unless the light itself has a flat top.
    """
    top = float(frames.max())
    if top in _FULL_SCALES and frames.dtype.kind != "f":
        return top
    stride = int(np.sqrt(frames.size / _SAMPLES)) | 1  # odd, to meet every pixel of a mosaic's cell
    sample = frames[..., ::stride, ::stride]
    pile = np.count_nonzero(sample == top)
    if pile < _SMALLEST_PILE:
        return top if top in _FULL_SCALES else None
    tail, counts = np.unique(sample[(sample < top) & (sample > 0.9 * top)], return_counts=True)
    piles_up = len(tail) >= 8 and pile > 4 * counts[-8:].max()
    if not (piles_up or top in _FULL_SCALES):
        return None
    if instrument is not None:
        cells = Measurement(frames, instrument).cells
        frames, instrument = cells.frames, cells.instrument
    rows = each_band(frames[..., :: stride**2, :])
    band = int(np.count_nonzero(rows == top, axis=(1, 2, 3)).argmax())
    matrix = None if instrument is None else instrument.each[band].matrix
    return top if _is_clipped(rows[band].astype(np.float64), matrix, top) else None


def _is_clipped(rows: np.ndarray, matrix: np.ndarray | None, top: float) -> bool:
    """Clipped samples disagree with the instrument, or lack the noise of the others. A flat top does neither."""
    rounding = 0.3 if np.array_equal(rows, np.rint(rows)) else _ROUNDING * top
    at_top = (rows == top).any(axis=0)
    if matrix is not None and len(matrix) > matrix.shape[1]:
        outside = spare_directions(matrix)
        misfit = np.sqrt(np.mean(np.tensordot(outside.T, rows, 1) ** 2, axis=0))
        if at_top.any() and misfit[at_top].mean() > _CLIPPING_MISFIT * top:
            return True
        below = misfit[~at_top & rows.any(axis=0)]
        if below.size and np.median(below) <= rounding:
            return False
    piled = rows[(rows == top).any(axis=(1, 2)) | ~at_top.any()]
    ripple = np.diff(np.where((piled < top) & (piled != 0), piled, np.nan), 4)
    ripple = np.abs(ripple[np.isfinite(ripple)]) / np.sqrt(70)  # in units of the noise
    return bool(ripple.size and np.median(ripple) > rounding)
