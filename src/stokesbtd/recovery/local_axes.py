"""Axes for each pixel in which its noise is white, and whose first points along the pixel's own state.

A step along the first axis changes the brightness, and a step along any other changes the polarization. In these
axes all instruments, levels of light and states look alike.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stokesbtd.core.noise import Noise
from stokesbtd.recovery.groups import least_variance
from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.lanes import LANES, larger, load, root, splat, store
from stokesbtd.runtime.memory import aligned

_MAX_VARIANCE = 1e20  # relative to the peak; beyond it nothing changes but the risk of overflow
_MOST_WEAKNESS = 5.0  # as far as the network was trained
_DIM = 3.0  # deviations of light below which a pixel shows no state, and the first axis stays on the first channel
_ROUNDING = 1e-5  # the least pivot, relative to its variance, that float32 can tell from 0


@dataclass(frozen=True, eq=False)
class Channels:
    """Combinations of the Stokes parameters in which white noise stays white, and values are of order 1."""

    basis: np.ndarray  # (M, K) orthonormal: the frames, over `unit`, are this times the channels
    from_stokes: np.ndarray  # (K, K)
    unit: float
    noise: Noise  # of the frames over `unit`

    @classmethod
    def of(cls, matrix: np.ndarray, noise: Noise, peak: float) -> Self:
        unit = 2.0 ** math.ceil(math.log2(peak or 1))  # a power of two changes no rounding
        most = _MAX_VARIANCE * unit
        floor = float(np.clip(noise.floor, -most * unit, most * unit))
        noise = replace(noise, gain=min(noise.gain, most), floor=floor)
        basis, triangle = np.linalg.qr(matrix)
        signs = np.sign(np.diag(triangle))  # so that light is positive in the first channel
        return cls(np.ascontiguousarray(basis * signs), signs[:, None] * triangle / unit, unit, noise.scaled(1 / unit))

    @property
    def weakness(self) -> np.ndarray:
        """The logarithm of how much less each channel sees of its parameter than the first does."""
        strengths = np.diag(self.from_stokes)
        return np.log(strengths[0] / strengths).clip(0, _MOST_WEAKNESS).astype(np.float32)

    def to_local(self, pixels: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(S, K, N) steps in the channels, in the axes of (K, N) pixels.

        Also gives (2, N): each pixel's light in deviations of its noise, and the skew of that noise.
        """
        return self._turn(pixels, steps, True)

    def from_local(self, pixels: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return self._turn(pixels, steps, False)[0]

    def _turn(self, pixels: np.ndarray, steps: np.ndarray, inward: bool) -> tuple[np.ndarray, np.ndarray]:
        count = pixels.shape[1]
        if count < LANES:
            places = np.arange(LANES) % count
            turned, levels = self._turn(pixels[:, places], steps[..., places], inward)
            return turned[..., :count], levels[:, :count]
        pixels, steps = np.ascontiguousarray(pixels, np.float32), np.ascontiguousarray(steps, np.float32)
        turned, levels = np.empty_like(steps), np.empty((2, count), np.float32)
        noise = float(self.noise.gain), float(self.noise.floor), least_variance(float(self.noise.gain))
        scratch = aligned((2, 16 * LANES))
        _turn(pixels, steps, inward, self.basis.astype(np.float32), noise, scratch, turned, levels)
        return turned, levels


@kernel
def _turn(
    pixels: np.ndarray,
    steps: np.ndarray,
    inward: bool,
    basis: np.ndarray,
    noise: tuple[float, float, float],
    scratch: np.ndarray,
    turned: np.ndarray,
    levels: np.ndarray,
) -> None:
    """Whiten by the Cholesky factor, then reflect the first axis onto the state. Each lane is a pixel."""
    size, count = pixels.shape
    factor, mirror, vector = scratch[0], scratch[1], scratch[1, 4 * LANES :]
    for first in range(0, count, LANES):
        start = min(first, count - LANES)
        for c in range(size):
            store(mirror, c * LANES, load(pixels, c * count + start))
        _noise_factor(mirror, basis, noise, factor)
        _whiten(factor, size, mirror)
        store(levels, start, root(_dot(mirror, mirror, size)))
        store(levels, count + start, noise[0] / np.sqrt(len(basis)) / load(factor, 0))
        store(mirror, 0, larger(load(mirror, 0), 0) + _DIM)
        store(mirror, 0, load(mirror, 0) + root(_dot(mirror, mirror, size)))
        scale = 2 / _dot(mirror, mirror, size)
        for s in range(len(steps)):
            for c in range(size):
                store(vector, c * LANES, load(steps, (s * size + c) * count + start))
            if inward:
                _whiten(factor, size, vector)
            along = scale * _dot(mirror, vector, size)
            for c in range(size):
                store(vector, c * LANES, along * load(mirror, c * LANES) - load(vector, c * LANES))
            for c in range(size):
                value = load(vector, c * LANES) if inward else _dot(factor[4 * c * LANES :], vector, c + 1)
                store(turned, (s * size + c) * count + start, value)


@inner
def _noise_factor(pixel: np.ndarray, basis: np.ndarray, noise: tuple[float, float, float], factor: np.ndarray) -> None:
    """The lower Cholesky factor of the channels' covariance, as a 4 x 4 matrix of lanes."""
    size = basis.shape[1]
    gain, floor, least = noise
    for place in range(4 * size):
        store(factor, place * LANES, splat(0))
    for m in range(len(basis)):
        signal = splat(0)
        for i in range(size):
            signal += basis[m, i] * load(pixel, i * LANES)
        variance = larger(gain * larger(signal, 0) + floor, least)
        for i in range(size):
            for j in range(i + 1):
                place = (4 * i + j) * LANES
                store(factor, place, load(factor, place) + basis[m, i] * basis[m, j] * variance)
    for i in range(size):
        for j in range(i + 1):
            whole = load(factor, (4 * i + j) * LANES)
            rest = whole - _dot(factor[4 * i * LANES :], factor[4 * j * LANES :], j)
            value = root(larger(rest, _ROUNDING * whole)) if i == j else rest / load(factor, 5 * j * LANES)
            store(factor, (4 * i + j) * LANES, value)


@inner
def _whiten(factor: np.ndarray, size: int, vector: np.ndarray) -> None:
    for i in range(size):
        rest = load(vector, i * LANES) - _dot(factor[4 * i * LANES :], vector, i)
        store(vector, i * LANES, rest / load(factor, 5 * i * LANES))


@inner
def _dot(left: np.ndarray, right: np.ndarray, size: int) -> Any:
    summed = splat(0)
    for i in range(size):
        summed += load(left, i * LANES) * load(right, i * LANES)
    return summed
