"""Full-resolution frames from a complete mosaic, tile by tile."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from stokesbtd.core.bands import each_band, new_image
from stokesbtd.core.instrument import MOSAIC_ANGLES, Instrument
from stokesbtd.recovery import cell_network, interpolation
from stokesbtd.recovery.pixelwise import result_type
from stokesbtd.runtime.threads import parallel_map

_TILE = (192, 288)  # whole periods, like the margins


def demosaic_samples(
    raw: np.ndarray,
    instrument: Instrument,
    thorough: bool = True,
    removed: np.ndarray | None = None,
    mixing: np.ndarray | None = None,
) -> np.ndarray:
    """(4, [3,] H, W) frames at 0, 45, 90 and 135 degrees, or a `mixing` matrix times them.

    `removed` is what denoising took from the samples. Without it they keep their values.
    """
    period, corners = instrument.period, [instrument.cell.index(angle) for angle in MOSAIC_ANGLES]
    solve, margin = _solver(period, corners, thorough)
    red = divmod(instrument.bayer.index("r"), 2) if instrument.bayer else (0, 0)
    starts = [range(-2 * offset, size, step) for offset, size, step in zip(red, raw.shape, _TILE, strict=True)]
    shape = (3, *raw.shape) if instrument.bayer else raw.shape
    result = new_image(4 if mixing is None else len(mixing), shape, result_type(raw))

    def fill(start: tuple[int, ...]) -> None:
        """Tiles start on a red cell, so that one network serves all phases of the Bayer pattern."""
        rows, columns = map(partial(_places, period=period, margin=margin), start, _TILE, raw.shape)
        samples = _cut(raw, rows, columns)
        frames = solve(samples, np.zeros_like(samples) if removed is None else _cut(removed, rows, columns))
        window = [slice(max(first, 0), first + side) for first, side in zip(start, _TILE, strict=True)]
        target = each_band(result)[..., window[0], window[1]]
        top, left = (margin - min(first, 0) for first in start)
        height, width = target.shape[2:]
        frames = frames.reshape(-1, 4, *frames.shape[1:])[:, corners, top : top + height, left : left + width]
        if mixing is None:
            target[...] = frames
        else:
            target[...] = (mixing.astype(np.float32) @ frames.reshape(len(frames), 4, -1)).reshape(target.shape)
        if removed is None and mixing is None:
            _keep_samples(
                raw[*window], target, corners, np.roll(cell_network.channel_pattern(period), (-top, -left), (0, 1))
            )

    parallel_map(fill, product(*starts))
    return result


def _solver(period: int, corners: list[int], thorough: bool) -> tuple[Callable[..., np.ndarray], int]:
    """What gives a tile's frames, and the margin that it needs. The network knows only the usual cells."""
    if thorough and corners[0] + corners[2] == 3:  # crossed polarizers lie at opposite corners
        return partial(cell_network.run_network, period=period), period * cell_network.reach(period)
    if period == 4:
        return lambda raw, _: cell_network.run_filter(raw), period
    places = [divmod(corner, 2) for corner in corners]
    return lambda raw, _: interpolation.interpolate_tile(raw, places), interpolation.REACH


def _places(start: int, side: int, size: int, period: int, margin: int) -> np.ndarray:
    """The rows or columns of a tile with its margin. Beyond the image they are mirrored, and the pattern goes on."""
    length = min(side, -((start - size) // period) * period)
    wanted = np.arange(start - margin, start + length + margin)
    mirrored = np.abs(size - 1 - np.abs(size - 1 - np.abs(wanted)))
    places = mirrored - (mirrored - wanted) % period
    last = size - 1 - (size - 1 - wanted) % period
    return np.clip(places, wanted % period, last)


def _cut(image: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    left = columns.min()
    return image[rows, left : columns.max() + 1].astype(np.float32, copy=False).take(columns - left, axis=1)


def _keep_samples(raw: np.ndarray, frames: np.ndarray, corners: list[int], channels: np.ndarray) -> None:
    period = len(channels)
    for (i, j), channel in np.ndenumerate(channels):
        band, corner = divmod(channel, 4)
        frames[band, corners.index(corner), i::period, j::period] = raw[i::period, j::period]
