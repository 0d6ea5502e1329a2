"""Full-resolution frames, or combinations of them, from a complete mosaic, tile by tile."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from stokesbtd.core.bands import each_band, new_image
from stokesbtd.core.instrument import MOSAIC_ANGLES, Instrument
from stokesbtd.recovery import cell_network, half_size, interpolation
from stokesbtd.recovery.pixelwise import result_type
from stokesbtd.runtime.compiled import for_kernels, inner, kernel
from stokesbtd.runtime.lanes import LANES, prefetch
from stokesbtd.runtime.memory import aligned, recycled
from stokesbtd.runtime.threads import parallel_map

_QUICK_TILE, _NETWORK_TILE = (128, 496), (512, 832)  # in pixels; the network's wide margin wants larger ones

# From a tile's samples, and what denoising took from them, to (B, 4, P, P, H / P, W / P): for each band and corner
# of the cell, a plane for each place in a period of P pixels.
_Solver = Callable[[np.ndarray, np.ndarray | None], np.ndarray]


def demosaic_samples(
    raw: np.ndarray,
    instrument: Instrument,
    thorough: bool = True,
    removed: np.ndarray | None = None,
    mixing: np.ndarray | None = None,
) -> np.ndarray:
    """(4, [3,] H, W) frames at 0, 45, 90 and 135 degrees, or a `mixing` matrix times them; or their cells' means.

    `removed` is what denoising took from the samples. Without it they keep their values.
    """
    period, shrink = instrument.period, instrument.shrink
    corners = np.eye(4)[[instrument.cell.index(angle) for angle in MOSAIC_ANGLES]]
    weights = corners if mixing is None else mixing @ corners
    size, empty = instrument.result_size(raw.shape), np.empty if thorough or mixing is None else recycled
    result = new_image(len(weights), (3, *size) if instrument.bayer else size, result_type(raw), empty)
    if not thorough and (period, shrink, instrument.crossed_corner) == (2, 2, 3):
        half_size.mix_cells(raw, weights, result)
        return result
    images = [for_kernels(image) for image in (raw, removed) if image is not None]
    solve, margin, tile = _solver(instrument, thorough)
    weights, pooled = (weights / shrink**2).astype(np.float32), shrink
    if solve is None:  # a linear filter takes the mixing and the pooling into its weights
        solve, weights, pooled = cell_network.linear_filter(weights, shrink), np.eye(len(weights), dtype=np.float32), 1

    def fill(start: tuple[int, ...]) -> None:
        rows, columns = row_places[start[0]], column_places[start[1]]
        tiles = aligned((len(images), len(rows), len(columns)), empty=np.empty)
        for image, part in zip(images, tiles, strict=True):
            _cut(image, rows, columns, part)
        frames = solve(tiles[0], None if removed is None else tiles[1])
        top, left = (max(first, 0) // shrink for first in start)
        bottom, right = (min((first + side) // shrink, end) for first, side, end in zip(start, tile, size, strict=True))
        down, across = ((margin - min(first, 0)) * pooled // shrink for first in start)
        _mix(frames, weights, (down, across), pooled, (top, bottom, left, right), each_band(result))

    # Tiles start on a red cell, so that one network serves all phases of the Bayer pattern.
    red = divmod(instrument.bayer.index("r"), 2) if instrument.bayer else (0, 0)
    row_places, column_places = (
        {start: _places(start, step, side, period, margin) for start in range(-2 * cells, side, step)}
        for cells, side, step in zip(red, raw.shape, tile, strict=True)
    )
    parallel_map(fill, product(row_places, column_places))
    return result


def _solver(instrument: Instrument, thorough: bool) -> tuple[_Solver | None, int, tuple[int, int]]:
    """With the margin that it needs, and its tile. The network knows cells with crossed polarizers on a diagonal."""
    period, crossed = instrument.period, instrument.crossed_corner
    if thorough and crossed == 3:
        return partial(cell_network.run_network, period=period), period * cell_network.reach(period), _NETWORK_TILE
    if instrument.bayer:
        return cell_network.linear_filter(np.eye(4), 1) if thorough else None, period, _QUICK_TILE

    def interpolate(raw: np.ndarray, _: np.ndarray | None) -> np.ndarray:
        return interpolation.interpolate_tile(raw, crossed).reshape(1, 4, 1, 1, *raw.shape)

    return interpolate, interpolation.REACH, _QUICK_TILE


def _places(start: int, side: int, size: int, period: int, margin: int) -> np.ndarray:
    """The rows or columns of a tile with its margin. Beyond the image they are mirrored, and the pattern goes on."""
    wanted = np.arange(start - margin, start + min(side, -((start - size) // LANES) * LANES) + margin)
    if wanted[0] >= 0 and wanted[-1] < size:
        return wanted
    mirrored = np.abs(size - 1 - np.abs(size - 1 - np.abs(wanted)))
    last = size - 1 - (size - 1 - wanted) % period
    return np.clip(mirrored - (mirrored - wanted) % period, wanted % period, last)


@kernel
def _cut(image: np.ndarray, rows: np.ndarray, columns: np.ndarray, tile: np.ndarray) -> None:
    """The columns that follow one another in the middle are copied as one run."""
    first = last = len(columns) // 2
    while first > 0 and columns[first - 1] == columns[first] - 1:
        first -= 1
    while last + 1 < len(columns) and columns[last + 1] == columns[last] + 1:
        last += 1
    for i in range(len(rows)):
        source, target = image[rows[i], columns[first] :], tile[i, first:]
        for j in range(0, last - first, LANES):
            prefetch(source, 4 * image.shape[1] + j)
        for j in range(last - first):
            target[j] = source[j]
        for j in range(first):
            tile[i, j] = image[rows[i], columns[j]]
        for j in range(last, len(columns)):
            tile[i, j] = image[rows[i], columns[j]]


@kernel
def _mix(
    frames: np.ndarray,
    weights: np.ndarray,
    offsets: tuple[int, int],
    shrink: int,
    window: tuple[int, int, int, int],
    result: np.ndarray,
) -> None:
    """Fill a window of the (B, n, H, W) result, from the tile's pixel at `offsets` on."""
    period, width, corner = frames.shape[2], frames.shape[5], frames[0, 0].size
    top, bottom, left, right = window
    flat, by_place = frames.reshape(-1), np.empty((period, width), np.float32)
    line = np.empty(period * width, np.float32)
    for b in range(len(result)):
        first = frames.shape[1] * b * corner
        for row in range(top, bottom):
            down = offsets[0] + shrink * (row - top)
            for k in range(len(weights)):
                target = result[b, k, row, left:right]
                for x in range(0, len(target), LANES):
                    prefetch(target, 2 * result.shape[3] + x)
                if period == shrink == 1:  # the row needs no rearranging
                    _mix_row(flat[first + down * width + offsets[1] :], corner, weights[k], target, False)
                    continue
                for j in range(period):
                    for part in range(shrink):
                        y, i = divmod(down + part, period)
                        start = first + ((i * period + j) * frames.shape[4] + y) * width
                        _mix_row(flat[start:], corner, weights[k], by_place[j], part > 0)
                if period > 1:
                    _interleave(by_place, line)
                _pool((line if period > 1 else by_place[0])[offsets[1] :], shrink, target)


@inner
def _mix_row(frames: np.ndarray, step: int, weights: np.ndarray, target: np.ndarray, adds: bool) -> None:
    """Of three or four frames, which lie `step` apart."""
    last = len(weights) - 1
    w0, w1, w2, w3 = weights[0], weights[1], weights[2], weights[last] * np.float32(last == 3)
    b, c, d = frames[step:], frames[2 * step :], frames[last * step :]
    for x in range(len(target)):
        mixed = w0 * frames[x] + w1 * b[x] + w2 * c[x] + w3 * d[x]
        target[x] = target[x] + mixed if adds else mixed


@inner
def _interleave(by_place: np.ndarray, line: np.ndarray) -> None:
    """A loop for each period, since only a fixed stride vectorizes."""
    if len(by_place) == 2:
        for x in range(len(line) // 2):
            line[2 * x], line[2 * x + 1] = by_place[0, x], by_place[1, x]
    else:
        for x in range(len(line) // 4):
            for j in range(4):
                line[4 * x + j] = by_place[j, x]


@inner
def _pool(line: np.ndarray, shrink: int, target: np.ndarray) -> None:
    if shrink == 1:
        for x in range(len(target)):
            target[x] = line[x]
    else:
        for x in range(len(target)):
            target[x] = line[2 * x] + line[2 * x + 1]
