"""How well a model fits the frames. Evenly spaced rows stand for a large image."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stokesbtd.btd.factors import Factors
from stokesbtd.core.instrument import MOSAIC_ANGLES
from stokesbtd.core.matrix import mix
from stokesbtd.core.measurement import Measurement
from stokesbtd.regions.maps import SharpMaps

_PIXELS = 2**16

Terms = Factors | SharpMaps


class Scores(NamedTuple):
    history: np.ndarray
    residual: float
    residual_over_noise: float | None


def joined_scores(of_bands: Sequence[Callable[[], Scores]]) -> Scores:
    """Costs add up, and the residuals are the worst."""
    histories, residuals, over_noise = zip(*(judge() for judge in of_bands), strict=True)
    longest = max(map(len, histories))
    history = np.sum([np.pad(own, (0, longest - len(own)), "edge") for own in histories], axis=0)
    return Scores(history, max(residuals), max(own or 0 for own in over_noise) or None)


class Comparison:
    """Gives the `Scores` of one band when they are first asked for, which on live frames is seldom."""

    def __init__(self, measurement: Measurement, terms: Terms, band: int, history: list[float]) -> None:
        height, width = measurement.size
        step = min(height * width // _PIXELS, height // 64) | 1
        self._rows, self._share = np.arange(0, height, step), height / len(range(0, height, step))
        self._samples = measurement.sampled(lambda image: image[:, ::step].copy())  # the caller may reuse its own
        self._terms, self._band, self._history = terms, band, history

    def __call__(self) -> Scores:
        cost, energy, expected = _sums_of_squares(self._samples, self._rows, self._terms, self._band)
        history = np.array(self._history or [cost * self._share * (self._samples.peak or 1.0) ** 2])
        return Scores(
            history, (cost / energy) ** 0.5 if energy else 0.0, (cost / expected) ** 0.5 if expected else None
        )


def _sums_of_squares(measurement: Measurement, rows: np.ndarray, terms: Terms, band: int) -> tuple[float, float, float]:
    """Of the misfit, the frames and their noise, in units of the peak. Of a colour mosaic, only `band` counts."""
    width, instrument = measurement.size[1], measurement.instrument
    unit, noise = measurement.peak or 1.0, measurement.noise
    frames = np.multiply(measurement.frames, 1 / unit, dtype=np.float32)
    maps = terms.maps(rows // instrument.shrink)
    model = mix((measurement.matrix @ terms.s.T / unit).astype(maps.dtype), maps)
    counted = np.ones((1, *frames.shape[1:]), bool) if measurement.valid is None else measurement.valid
    if instrument.cell:
        model = _as_mosaic(model, instrument.cell, rows, width, instrument.shrink)
    if instrument.bayer:
        is_own = np.reshape([colour == "rgb"[band] for colour in instrument.bayer], (2, 2))
        counted = counted & is_own[:, np.arange(width) // 2 % 2][rows // 2 % 2]
    misfit = np.subtract(model, frames, out=model)
    if not counted.all():
        misfit *= counted
        frames *= counted
    cost, energy = float(np.vdot(misfit, misfit)), float(np.vdot(frames, frames))
    expected = 0.0 if noise is None else float(np.sum(noise.scaled(1 / unit).variance(frames) * counted))
    return cost, energy, expected


def _as_mosaic(frames: np.ndarray, cell: tuple[int, ...], rows: np.ndarray, width: int, shrink: int) -> np.ndarray:
    raw = np.empty((1, len(rows), width), frames.dtype)
    angles = np.reshape([MOSAIC_ANGLES.index(angle) for angle in cell], (2, 2))[rows % 2]
    for column in (0, 1):
        own = frames[angles[:, column], range(len(rows))]
        raw[0, :, column::2] = own[:, column::2] if shrink == 1 else own[:, : (width + 1 - column) // 2]
    return raw
