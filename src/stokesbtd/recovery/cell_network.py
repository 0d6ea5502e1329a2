"""Demosaicing by a small convolutional network, of one design for mono and colour sensors.

It sees the mosaic as one plane for each place in the pattern. It has no constant terms and its first filters sum to 0,
so its result scales with the light and flat areas stay flat. training/ makes the weights.
"""

from functools import cache
from pathlib import Path

import numpy as np

from stokesbtd.core.pooling import box_sums
from stokesbtd.recovery.lanes import LANES, entry, larger, load, splat, store
from stokesbtd.runtime.compiled import kernel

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
    return len(_layers(period)["network"])


def run_network(raw: np.ndarray, removed: np.ndarray, period: int) -> np.ndarray:
    """A (channels, H, W) image from a tile of whole periods. Within `reach` of the rim it means nothing."""
    inputs, means, shares = network_inputs(_by_place(raw, period), _by_place(removed, period))
    first, *inner, last = _layers(period)["network"]
    trunk = _convolved(first, inputs, 1)
    branch = np.zeros_like(trunk)
    for block, (before, after) in enumerate(zip(inner[::2], inner[1::2], strict=True)):
        branch.fill(0)
        _convolved(before, trunk, 2 * block + 2, branch, least=0)
        _convolved(after, branch, 2 * block + 3, trunk)
    return _assembled(_convolved(last, trunk, len(inner) + 1), means, shares)


def run_filter(raw: np.ndarray) -> np.ndarray:
    """The same for a colour mosaic, quickly, by one linear filter that reaches one period."""
    places = _by_place(raw, 4)
    return _assembled(_convolved(_layers(4)["filter"][0], places, 1), _means(places), np.empty((0, 0, 0), np.float32))


@cache
def _layers(period: int) -> dict[str, list[np.ndarray]]:
    """Each is (outputs / 4, inputs, taps, 4)."""
    layers: dict[str, list[np.ndarray]] = {}
    with np.load(weights_file(period)) as stored:
        for name, weights in stored.items():
            grouped = weights.reshape(-1, _OUTPUTS, weights.shape[1], weights[0, 0].size).transpose(0, 2, 3, 1)
            layers.setdefault(name.rstrip("0123456789"), []).append(np.ascontiguousarray(grouped, np.float32))
    return layers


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


def _assembled(changes: np.ndarray, means: np.ndarray, shares: np.ndarray) -> np.ndarray:
    period = 2 if len(means) == 4 else 4
    frames = np.empty((len(means), period * means.shape[1], period * means.shape[2]), np.float32)
    _assemble(changes.reshape(-1, period, period, *means.shape[1:]), means, shares, frames)
    return frames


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


@kernel
def _assemble(changes: np.ndarray, means: np.ndarray, shares: np.ndarray, frames: np.ndarray) -> None:
    """Each channel is its mean, its own change and, if there are `shares`, its part of a change in brightness."""
    period = changes.shape[1]
    for c in range(len(frames)):
        for row in range(frames.shape[1]):
            y, i = divmod(row, period)
            for j in range(period):
                for x in range(means.shape[2]):
                    shared = shares[c, y, x] * changes[-1, i, j, y, x] if len(shares) else np.float32(0)
                    frames[c, row, period * x + j] = means[c, y, x] + changes[c, i, j, y, x] + shared
