"""Demosaicing by a small convolutional network, of one design for mono and colour sensors.

It sees the mosaic as one plane for each place in the pattern. It has no constant terms and its first filters sum to 0,
so its result scales with the light and flat areas stay flat. training/ makes the weights.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from stokesbtd.core.pooling import box_sums
from stokesbtd.runtime.compiled import kernel
from stokesbtd.runtime.lanes import LANES, entry, larger, load, splat, store

_CROSSED = 0.2  # keeps the brightness from being read off a pixel whose filters block the light
_OUTPUTS = 4  # that the kernel forms at a time, for three times 16 pixels
_PIXELS = 3 * LANES


def weights_file(period: int) -> Path:
    return Path(__file__).with_name(f"{'mono' if period == 2 else 'colour'}_network.npz")


def channel_pattern(period: int) -> np.ndarray:
    """(period, period): the channel that each pixel measures, as 4 x band + corner of the cell. Colours are RGGB."""
    rows, columns = np.indices((period, period))
    return 4 * (rows // 2 + columns // 2) + 2 * (rows % 2) + columns % 2


def network_inputs(places: np.ndarray, removed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inputs, each channel's mean in each period, and its share of the light around.

    `places` has a plane for each place in the pattern, on its third axis from the end. `removed` is what denoising
    took from them.
    """
    own, means = channel_pattern(round(places.shape[-3] ** 0.5)).ravel(), _means(places)
    light = box_sums(np.abs(means), 3)
    shares = light / (light.mean(axis=-3, keepdims=True) + np.float32(1e-37))
    brightness = places / (shares[..., own, :, :] + _CROSSED)
    return np.concatenate([places, brightness, removed], axis=-3), means, shares


def reach(period: int) -> int:
    """In periods: one for the shares, and one for each layer but the last."""
    return len(_layers(period))


def run_network(raw: np.ndarray, removed: np.ndarray | None, period: int) -> np.ndarray:
    """(B, 4, P, P, h, w) frames, by their place in the period P. Within `reach` of the rim they mean nothing.

    Unless something was `removed` from the samples, they keep their values.
    """
    places = _by_place(raw, period)
    inputs, means, shares = network_inputs(places, 0 * places if removed is None else _by_place(removed, period))
    first, *inner, last = _layers(period)
    trunk = _convolved(first, inputs, 1)
    branch = np.zeros_like(trunk)
    for block, (before, after) in enumerate(zip(inner[::2], inner[1::2], strict=True)):
        branch.fill(0)
        _convolved(before, trunk, 2 * block + 2, branch, least=0)
        _convolved(after, branch, 2 * block + 3, trunk)
    changes = _convolved(last, trunk, len(inner) + 1).reshape(-1, *places.shape)
    for frame, mean, share in zip(changes, means, shares, strict=False):
        frame += mean + share * changes[-1]  # the last is a change in brightness, which all channels share
    if removed is None:
        changes[channel_pattern(period).ravel(), range(period**2)] = places
    return changes[:-1].reshape(-1, 4, period, period, *places.shape[1:])


def linear_filter(mixing: np.ndarray, shrink: int) -> Callable[[np.ndarray, object], np.ndarray]:
    """A quick stand-in for a colour mosaic, which reaches one period. It mixes the corners and sums the pixels."""
    side = 4 // shrink
    summed = _whole_filter().reshape(3, 4, side, shrink, side, shrink, -1).sum(axis=(3, 5))
    weights = _grouped((mixing @ summed.reshape(3, 4, -1)).reshape(-1, 16, 3, 3))

    def run(raw: np.ndarray, _: object) -> np.ndarray:
        places = _by_place(raw, 4)
        return _convolved(weights, places, 1).reshape(3, len(mixing), side, side, *places.shape[1:])

    return run


@cache
def _whole_filter() -> np.ndarray:
    """The stored one gives only the changes to each channel's mean, and nothing for the samples themselves."""
    with np.load(weights_file(4)) as stored:
        weights = stored["filter0"].reshape(12, 16, 16, 3, 3)
    own, places = channel_pattern(4).ravel(), np.arange(16)
    weights[..., 1, 1] += _means(np.eye(16)[..., None])[:, None, :, 0]
    weights[own, places] = 0
    weights[own, places, places, 1, 1] = 1
    return np.asarray(weights)


@cache
def _layers(period: int) -> list[np.ndarray]:
    with np.load(weights_file(period)) as stored:
        return [_grouped(weights) for name, weights in stored.items() if name.startswith("network")]


def _grouped(weights: np.ndarray) -> np.ndarray:
    """(outputs / 4, inputs, taps, 4), as the kernel reads them."""
    grouped = weights.reshape(-1, _OUTPUTS, weights.shape[1], weights[0, 0].size).transpose(0, 2, 3, 1)
    return np.ascontiguousarray(grouped, np.float32)


def _by_place(raw: np.ndarray, period: int) -> np.ndarray:
    """With spare rows at the bottom, since the kernel leaves out a last run of pixels that is not whole."""
    height, width = (side // period for side in raw.shape)
    places = np.zeros((period**2, height + 1 + _PIXELS // width, width), np.float32)
    for plane, (i, j) in zip(places, np.ndindex(period, period), strict=True):
        plane[:height] = raw[i::period, j::period]
    return places


def _means(places: np.ndarray) -> np.ndarray:
    own = channel_pattern(round(places.shape[-3] ** 0.5)).ravel()
    return np.stack([places[..., own == channel, :, :].mean(axis=-3) for channel in range(own.max() + 1)], axis=-3)


def _convolved(
    weights: np.ndarray, image: np.ndarray, rim: int, sums: np.ndarray | None = None, least: float = -np.inf
) -> np.ndarray:
    """Add a layer's results to `sums`, apart from the outer `rim` rows, and raise them to `least`."""
    sums = np.zeros((len(weights) * _OUTPUTS, *image.shape[1:]), np.float32) if sums is None else sums
    side, width = round(weights.shape[2] ** 0.5), image.shape[2]
    offsets = (np.arange(side)[:, None] * width + np.arange(side) - side // 2 * (width + 1)).ravel()
    _convolve(weights, image, offsets, rim * (width + 1), least, sums)
    return sums


@kernel
def _convolve(
    weights: np.ndarray, image: np.ndarray, offsets: np.ndarray, rim: int, least: float, sums: np.ndarray
) -> None:
    """Planes are taken as flat. What wraps around from row to row stays in the rim."""
    area = image[0].size
    for start in range(rim, area - rim - _PIXELS + 1, _PIXELS):
        for group in range(len(weights)):
            a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = splat(0)
            place = group * weights[0].size
            for plane in range(len(image)):
                for offset in offsets:
                    at = plane * area + start + offset
                    x, y, z = load(image, at), load(image, at + LANES), load(image, at + 2 * LANES)
                    a, b = entry(weights, place), entry(weights, place + 1)
                    c, d = entry(weights, place + 2), entry(weights, place + 3)
                    a0, a1, a2 = a0 + a * x, a1 + a * y, a2 + a * z
                    b0, b1, b2 = b0 + b * x, b1 + b * y, b2 + b * z
                    c0, c1, c2 = c0 + c * x, c1 + c * y, c2 + c * z
                    d0, d1, d2 = d0 + d * x, d1 + d * y, d2 + d * z
                    place += _OUTPUTS
            for index, summed in enumerate((a0, a1, a2, b0, b1, b2, c0, c1, c2, d0, d1, d2)):
                at = (group * _OUTPUTS + index // 3) * area + start + index % 3 * LANES
                store(sums, at, larger(load(sums, at) + summed, least))
