"""Demosaicing by a small convolutional network, of one design for mono and colour sensors.

It sees the mosaic as one plane for each place in the pattern. It has no constant terms and its first filters sum to 0,
so its result scales with the light and flat areas stay flat. training/ makes the weights.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from stokesbtd.core.pooling import box_sums
from stokesbtd.recovery.convolution import as_layer, as_planes, as_strips, convolved, whole_strips

_CROSSED = 0.2  # keeps the brightness from being read off a pixel whose filters block the light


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
    trunk, branch = convolved(first, as_strips(inputs), 1), None
    for block, (before, after) in enumerate(zip(inner[::2], inner[1::2], strict=True)):
        branch = convolved(before, trunk, 2 * block + 2, branch, rectify=True)
        convolved(after, branch, 2 * block + 3, trunk)
    changes = as_planes(last @ trunk, len(last)).reshape(-1, *places.shape)
    for frame, mean, share in zip(changes, means, shares, strict=False):
        frame += mean + share * changes[-1]  # the last is a change in brightness, which all channels share
    if removed is None:
        _keep_samples(changes, places)
    return changes[:-1].reshape(-1, 4, period, period, *places.shape[1:])


def linear_filter(mixing: np.ndarray, shrink: int) -> Callable[[np.ndarray, object], np.ndarray]:
    """A quick stand-in for a colour mosaic, which reaches one period. It mixes the corners and sums the pixels."""
    side = 4 // shrink
    summed = _whole_filter().reshape(3, 4, side, shrink, side, shrink, -1).sum(axis=(3, 5))
    filters = (mixing @ summed.reshape(3, 4, -1)).reshape(-1, 16, 3, 3)
    layer = as_layer(filters)

    def run(raw: np.ndarray, _: object) -> np.ndarray:
        places = _by_place(raw, 4)
        planes = as_planes(convolved(layer, as_strips(places), 1), len(filters))
        if shrink == 1 and np.array_equal(mixing, np.eye(4)):  # rounding would move them
            _keep_samples(planes.reshape(-1, *places.shape), places)
        return planes.reshape(3, len(mixing), side, side, *planes.shape[1:])

    return run


def _keep_samples(frames: np.ndarray, places: np.ndarray) -> None:
    frames[channel_pattern(round(len(places) ** 0.5)).ravel(), range(len(places))] = places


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
        *layers, last = (weights for name, weights in stored.items() if name.startswith("network"))
    return [*map(as_layer, layers), last[..., 0, 0].astype(np.float32)]


def _by_place(raw: np.ndarray, period: int) -> np.ndarray:
    height, width = (side // period for side in raw.shape)
    places = np.zeros((period**2, height, whole_strips(width)), np.float32)
    for plane, (i, j) in zip(places, np.ndindex(period, period), strict=True):
        plane[:, :width] = raw[i::period, j::period]
    return places


def _means(places: np.ndarray) -> np.ndarray:
    own = channel_pattern(round(places.shape[-3] ** 0.5)).ravel()
    return np.stack([places[..., own == channel, :, :].mean(axis=-3) for channel in range(own.max() + 1)], axis=-3)
