"""Layers of 3 x 3 filters, by Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, CVPR 2016), with a quarter of the products.

Images are cut into 16 upright strips, one for each lane, and stored as (rows, columns of a strip, channels, 16). So a
block of 6 x 6 pixels of all strips lies in six runs of memory. Beside a strip's last column lies the first of the next
lane. What wraps around at the image's own sides stays in its rim.
"""

from typing import Any

import numpy as np

from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.lanes import LANES, entry, larger, load, prefetch, scatter_fours, splat, store
from stokesbtd.runtime.memory import aligned

_BLOCK, _SEEN = 4, 6  # the side of a block, and of what it depends on
_PLACES = _SEEN**2
_OUTPUTS = 8  # that are summed at a time
_OF_FILTERS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


def as_layer(filters: np.ndarray) -> np.ndarray:
    """(outputs, inputs, 3, 3) weights as the kernel reads them. Outputs of 0 fill their number up."""
    spectra = np.pad(_OF_FILTERS @ filters @ _OF_FILTERS.T, [(0, -len(filters) % _OUTPUTS), *[(0, 0)] * 3])
    grouped = spectra.reshape(-1, _OUTPUTS, filters.shape[1], _PLACES).transpose(0, 3, 2, 1)
    return np.ascontiguousarray(grouped, np.float32)


def whole_strips(width: int) -> int:
    """The least width from this on that can be cut into strips."""
    return width + -width % (_BLOCK * LANES)


def as_strips(planes: np.ndarray) -> np.ndarray:
    """Of (C, H, W) planes, with spare rows for the last block."""
    count, height, width = planes.shape
    strips = aligned((height + _BLOCK, width // LANES, count, LANES))
    strips[:height] = planes.reshape(count, height, LANES, -1).transpose(1, 3, 0, 2)
    return strips


def as_planes(strips: np.ndarray, count: int) -> np.ndarray:
    """The first `count` channels."""
    planes = np.empty((count, len(strips) - _BLOCK, LANES * strips.shape[1]), np.float32)
    _join_strips(strips, planes)
    return planes


def convolved(
    layer: np.ndarray, strips: np.ndarray, rim: int, out: np.ndarray | None = None, rectify: bool = False
) -> np.ndarray:
    """A layer's results, apart from the outer `rim` rows. They are added to `out` or, if rectified, replace it."""
    if out is None:
        out = aligned((*strips.shape[:2], len(layer) * _OUTPUTS, LANES))
    spectra, sums = (aligned((count, _PLACES, LANES), empty=np.empty) for count in (strips.shape[2], _OUTPUTS))
    _convolve(layer, strips, rim, rectify, spectra, sums, out)
    return out


@kernel
def _join_strips(strips: np.ndarray, planes: np.ndarray) -> None:
    _, width, channels, _ = strips.shape
    for row in range(planes.shape[1]):
        for channel in range(len(planes)):
            for left in range(0, width, _BLOCK):
                at, step = ((row * width + left) * channels + channel) * LANES, channels * LANES
                a, b = load(strips, at), load(strips, at + step)
                c, d = load(strips, at + 2 * step), load(strips, at + 3 * step)
                scatter_fours(planes, (channel * planes.shape[1] + row) * width * LANES + left, width, (a, b, c, d))


@kernel
def _convolve(
    layer: np.ndarray,
    strips: np.ndarray,
    rim: int,
    rectify: bool,
    spectra: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    height, width, inputs, _ = strips.shape
    step, out_step = inputs * LANES, out.shape[2] * LANES
    for top in range(rim, height - _BLOCK - rim, _BLOCK):
        for left in range(0, width, _BLOCK):
            before = -step if left else (width - 1) * step - 1
            after = _BLOCK * step if left + _BLOCK < width else 1 - left * step
            for channel in range(inputs):
                corner = ((top - 1) * width + left) * step + channel * LANES
                _analyse(strips, corner, step, before, after, width * step, spectra, channel * _PLACES * LANES)
            for group in range(len(layer)):
                _multiply(layer, group, spectra, sums)
                for output in range(_OUTPUTS):
                    corner = (top * width + left) * out_step + (group * _OUTPUTS + output) * LANES
                    _synthesize(sums, output * _PLACES * LANES, rectify, out, corner, out_step, width * out_step)


@inner
def _analyse(
    strips: np.ndarray, corner: int, step: int, before: int, after: int, stride: int, spectra: np.ndarray, first: int
) -> None:
    """One channel's 6 x 6 pixels to their spectrum: along the rows, and then down the columns."""
    for i in range(_SEEN):
        at = corner + i * stride
        for j in range(_BLOCK):
            prefetch(strips, at + (_BLOCK + 1 + j) * step)
        a, b, c = load(strips, at + before), load(strips, at), load(strips, at + step)
        d, e, f = load(strips, at + 2 * step), load(strips, at + 3 * step), load(strips, at + after)
        _store_spectrum(spectra, first + i * _SEEN * LANES, LANES, (a, b, c, d, e, f))
    for at in range(first, first + _SEEN * LANES, LANES):
        _store_spectrum(spectra, at, _SEEN * LANES, _six(spectra, at, _SEEN * LANES))


@inner
def _six(array: np.ndarray, at: int, step: int) -> Any:
    a, b, c = load(array, at), load(array, at + step), load(array, at + 2 * step)
    return a, b, c, load(array, at + 3 * step), load(array, at + 4 * step), load(array, at + 5 * step)


@inner
def _store_spectrum(spectra: np.ndarray, at: int, step: int, values: Any) -> None:
    """In differences, so that a flat field gives exact zeros."""
    a, b, c, d, e, f = values
    even, odd = e - c, d - b
    store(spectra, at, 4 * (a - c) + even)
    store(spectra, at + step, (e - 4 * c) + (d - 4 * b))
    store(spectra, at + 2 * step, (e - 4 * c) - (d - 4 * b))
    store(spectra, at + 3 * step, even + 2 * odd)
    store(spectra, at + 4 * step, even - 2 * odd)
    store(spectra, at + 5 * step, (f - d) - 4 * odd)


@inner
def _multiply(layer: np.ndarray, group: int, spectra: np.ndarray, sums: np.ndarray) -> None:
    row = group * _PLACES * len(spectra) * _OUTPUTS
    for place in range(0, _PLACES * LANES, LANES):
        a = b = c = d = e = f = g = h = splat(0)
        for channel in range(len(spectra)):
            values = load(spectra, channel * _PLACES * LANES + place)
            a, b = a + entry(layer, row) * values, b + entry(layer, row + 1) * values
            c, d = c + entry(layer, row + 2) * values, d + entry(layer, row + 3) * values
            e, f = e + entry(layer, row + 4) * values, f + entry(layer, row + 5) * values
            g, h = g + entry(layer, row + 6) * values, h + entry(layer, row + 7) * values
            row += _OUTPUTS
        for output, summed in enumerate((a, b, c, d, e, f, g, h)):
            store(sums, output * _PLACES * LANES + place, summed)


@inner
def _synthesize(
    sums: np.ndarray, first: int, rectify: bool, out: np.ndarray, corner: int, step: int, stride: int
) -> None:
    """One output's spectrum to its 4 x 4 pixels."""
    for at in range(first, first + _SEEN * LANES, LANES):
        for i, value in enumerate(_pixels(_six(sums, at, _SEEN * LANES))):
            store(sums, at + i * _SEEN * LANES, value)
    for i in range(_BLOCK):
        for j, value in enumerate(_pixels(_six(sums, first + i * _SEEN * LANES, LANES))):
            at = corner + i * stride + j * step
            prefetch(out, at + _BLOCK * step)
            store(out, at, larger(value, 0) if rectify else load(out, at) + value)


@inner
def _pixels(spectrum: Any) -> Any:
    a, b, c, d, e, f = spectrum
    return a + (b + c) + (d + e), (b - c) + 2 * (d - e), (b + c) + 4 * (d + e), (b - c) + 8 * (d - e) + f
