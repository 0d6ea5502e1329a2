"""Refuse a raw image that is not the mosaic it is said to be. It would give a plausible, wrong result.

A pattern in the sensor shows as a wave of exactly its period. A scene is about as strong in a slightly slower one.
"""

from itertools import combinations

import numpy as np

from stokesbtd.core.pooling import cell_sums
from stokesbtd.core.settings import INSIST
from stokesbtd.runtime.errors import InputError

_BLOCK, _BLOCKS = 32, 12  # pixels a side of a block, and blocks along each side of the image
_CLEAR = 4.0  # times the slower wave
_FAINTEST = 0.002  # of the light: a wave, or a difference between views
_VIEWS = ((2, 2), (1, 4), (4, 1))
_VIEW_SIDE = 96  # to which a view is binned
_ALIKE = 0.45  # the correlation of two views' detail


def check_mosaic(raw: np.ndarray, bayer: str, what: str) -> None:
    if min(raw.shape) < _BLOCK:
        return
    tops, lefts = (np.unique(np.linspace(0, side - _BLOCK, _BLOCKS).astype(int) // 4 * 4) for side in raw.shape)
    blocks = np.array([raw[top : top + _BLOCK, left : left + _BLOCK] for top in tops for left in lefts], np.float64)
    blocks = blocks[np.count_nonzero(blocks, axis=(1, 2)) > 0.9 * _BLOCK**2]  # not masked
    if not len(blocks):
        return
    blocks /= np.abs(blocks).mean(axis=(1, 2), keepdims=True)
    across, down, crossed = _waves(blocks, 1 / 4)
    slower = max(_CLEAR * _typical(_waves(blocks, 1 / 6)), _FAINTEST)
    is_coloured = max(min(_typical(across), _typical(down)), _typical(crossed)) > slower
    if is_coloured and not bayer:
        raise InputError(
            f"{what} repeats every 4 x 4 pixels, as the raw image of a colour polarization camera does; "
            f"give the colours of its top-left 2 x 2 cells, such as `bayer='rggb'`, {INSIST}."
        )
    diagonals = _typical(across + down), _typical(across - down)  # the differences along each
    greens, others = diagonals if bayer.startswith("g") else diagonals[::-1]
    if bayer and greens > max(2 * slower, _CLEAR * others):
        fitting = "rggb or bggr" if bayer.startswith("g") else "grbg or gbrg"
        raise InputError(
            f"{what} has its two greens on the other diagonal than `bayer={bayer!r}` says; give {fitting}, {INSIST}."
        )
    cells, scene = (np.quantile(np.abs(_waves(blocks, rate)[:2]), 0.75) for rate in (1 / 2, 2 / 5))
    is_plain = not is_coloured and cells < _CLEAR * scene + 1e-5
    if is_plain and (layout := next((one for one in _VIEWS if _are_views(raw, *one)), None)):
        raise InputError(
            f"{what} shows four views of one scene side by side, and no polarizer cells; read it with "
            f"`split='{layout[0]}x{layout[1]}'` and give the views' angles to the linear instrument, {INSIST}."
        )


def _waves(blocks: np.ndarray, rate: float) -> np.ndarray:
    """For each block, the amplitudes of the waves of so many cycles a pixel: across, down, and both."""
    taper = np.sin(np.pi * (np.arange(_BLOCK) + 0.5) / _BLOCK) ** 2  # or a slope would show in them
    flat = taper / taper.sum()
    wave = flat * np.sin(2 * np.pi * rate * (np.arange(_BLOCK) + 0.5))
    return np.array([rows @ blocks @ columns for rows, columns in ((flat, wave), (wave, flat), (wave, wave))])


def _typical(amplitudes: np.ndarray) -> float:
    return float(np.median(np.abs(amplitudes)))


def _are_views(raw: np.ndarray, rows: int, columns: int) -> bool:
    """Whether the parts differ in brightness, and yet show the same detail at some small shift."""
    height, width = raw.shape[0] // rows, raw.shape[1] // columns
    if min(height, width) < _BLOCK * 3 // 4:
        return False
    cell = max(-(-max(height, width) // _VIEW_SIDE), 2)  # single pixels are mostly noise
    parts = [
        raw[None, i * height : (i + 1) * height, j * width : (j + 1) * width] for i, j in np.ndindex(rows, columns)
    ]
    views = np.array([cell_sums(part.astype(np.float32), cell)[0, :-1, :-1] for part in parts])
    means = views.mean(axis=(1, 2))
    if np.ptp(means) <= _FAINTEST * np.abs(means).max():
        return False
    slopes = np.array([views[:, 1:, 1:] - views[:, :-1, 1:], views[:, 1:, 1:] - views[:, 1:, :-1]]).swapaxes(0, 1)
    slopes = np.sign(slopes) * np.sqrt(np.abs(slopes))
    slopes -= slopes.mean(axis=(2, 3), keepdims=True)
    slopes /= np.sqrt(np.sum(slopes**2, axis=(1, 2, 3), keepdims=True)) + np.float32(1e-30)
    spectra = np.fft.rfft2(slopes)
    near = np.ix_(*(np.arange(-(side // 8), side // 8 + 1) for side in slopes.shape[2:]))
    matches = (np.sum(first * second.conj(), axis=0) for first, second in combinations(spectra, 2))
    return bool(np.min([np.fft.irfft2(match, slopes.shape[2:])[near].max() for match in matches]) > _ALIKE)
