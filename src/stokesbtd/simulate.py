"""Scenes with a known answer."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from stokesbtd import instruments
from stokesbtd.core.cone import random_pure_states
from stokesbtd.core.matrix import check_matrix, mix
from stokesbtd.runtime.errors import InputError

NoiseKind = Literal["gaussian", "shot"]


@dataclass(frozen=True)
class Scene:
    """A simulated measurement and its truth, with the shapes and scales of a `Decomposition`."""

    intensities: np.ndarray
    instrument: np.ndarray
    stokes: np.ndarray
    states: np.ndarray
    maps: np.ndarray
    labels: np.ndarray

    @property
    def noise_energy(self) -> float:
        """The sum of squares of the noise that was added."""
        return float(np.sum((self.intensities - mix(self.instrument, self.stokes)) ** 2))


def measure(
    stokes: ArrayLike,
    instrument: ArrayLike,
    snr: float = np.inf,
    noise: NoiseKind = "gaussian",
    seed: int | np.random.Generator = 0,
) -> np.ndarray:
    """Intensities (2) of a Stokes image. `snr` is 10 log10 of the mean squared intensity over the noise variance."""
    if noise not in ("gaussian", "shot"):
        raise InputError(f"noise is {noise!r}; choose 'gaussian' or 'shot'.")
    matrix = check_matrix(instrument)
    clean = mix(matrix, np.asarray(stokes, float)[: matrix.shape[1]])
    variance = np.mean(clean**2) / 10 ** (snr / 10)
    rng = np.random.default_rng(seed)
    if noise == "shot" and variance > 0:
        gain = variance / clean.mean()
        return gain * rng.poisson(clean.clip(0) / gain)
    return clean + rng.normal(0, np.sqrt(variance), clean.shape)


def mixture(
    shape: tuple[int, int] = (100, 100),
    n_states: int = 5,
    rank: int = 6,
    snr: float = 25,
    instrument: ArrayLike | None = None,
    noise: NoiseKind = "gaussian",
    seed: int = 0,
) -> Scene:
    """Section 4.1 of the paper: uniform random factors, so that every pixel mixes every pure state."""
    rng = np.random.default_rng(seed)
    matrix = _instrument(instrument)
    maps = np.array([rng.random((shape[0], rank)) @ rng.random((rank, shape[1])) for _ in range(n_states)])
    return _observe(random_pure_states(n_states, matrix.shape[1], rng), maps, matrix, snr, noise, rng)


def regions(
    shape: tuple[int, int] = (256, 256),
    n_states: int = 4,
    dop: float = 0.8,
    snr: float = 20,
    instrument: ArrayLike | None = None,
    noise: NoiseKind = "gaussian",
    seed: int = 0,
) -> Scene:
    """Curved regions under uneven light, each in one state with degree of polarization `dop`."""
    rng = np.random.default_rng(seed)
    matrix = _instrument(instrument)
    heights = [_smooth_field(shape, min(shape) / 12, rng) for _ in range(n_states)]
    owner = np.argmax(heights, axis=0)
    light = np.exp(0.25 * _smooth_field(shape, min(shape) / 10, rng) + 0.1 * _smooth_field(shape, 2, rng))
    maps = np.array([light * (owner == r) for r in range(n_states)])
    draws = [random_pure_states(n_states, matrix.shape[1], rng) for _ in range(20)]
    states = min(draws, key=lambda s: np.max(s @ s.T - 3 * np.eye(n_states)))  # the best separated draw
    states[:, 1:] *= dop
    return _observe(states, maps, matrix, snr, noise, rng)


def _instrument(instrument: ArrayLike | None) -> np.ndarray:
    return instruments.six_state().matrix if instrument is None else check_matrix(instrument)


def _smooth_field(shape: tuple[int, int], width: float, rng: np.random.Generator) -> np.ndarray:
    spectrum = ndimage.fourier_gaussian(np.fft.rfft2(rng.standard_normal(shape)), width, n=shape[1])
    field = np.fft.irfft2(spectrum, shape)
    return (field - field.mean()) / (field.std() or 1)


def _observe(
    states: np.ndarray, maps: np.ndarray, matrix: np.ndarray, snr: float, noise: NoiseKind, rng: np.random.Generator
) -> Scene:
    stokes = mix(states.T, maps)
    return Scene(measure(stokes, matrix, snr, noise, rng), matrix, stokes, states, maps, maps.argmax(axis=0) + 1)
