"""How well a model fits the frames. Evenly spaced rows stand for a large image."""

import numpy as np

from stokesbtd.btd.model import Terms
from stokesbtd.core.instrument import MOSAIC_ANGLES
from stokesbtd.core.matrix import mix
from stokesbtd.core.measurement import Measurement

_PIXELS = 2**16


def residuals(measurement: Measurement, terms: Terms, band: int) -> tuple[float, float, float | None]:
    """Cost (5), and the misfit over the frames and over the noise. Of a colour mosaic, only `band` counts."""
    (height, width), instrument = measurement.size, measurement.instrument
    step = min(height * width // _PIXELS, height // 64) | 1
    rows = np.arange(0, height, step)
    share, unit, noise = len(rows) / height, measurement.peak or 1.0, measurement.noise
    frames = np.multiply(measurement.frames[:, ::step], 1 / unit, dtype=np.float32)
    maps = terms.maps(rows // instrument.shrink)
    model = mix((measurement.matrix @ terms.s.T / unit).astype(maps.dtype), maps)
    counted = np.ones((1, *frames.shape[1:]), bool) if measurement.valid is None else measurement.valid[:, rows]
    if instrument.cell:
        model = _as_mosaic(model, instrument.cell, rows, width, instrument.shrink)
    if instrument.bayer:
        is_own = np.reshape([colour == "rgb"[band] for colour in instrument.bayer], (2, 2))
        counted &= is_own[:, np.arange(width) // 2 % 2][rows // 2 % 2]
    misfit = np.subtract(model, frames, out=model)
    if not counted.all():
        misfit *= counted
        frames *= counted
    cost, energy = float(np.vdot(misfit, misfit)), float(np.vdot(frames, frames))
    expected = 0.0 if noise is None else float(np.sum(noise.scaled(1 / unit).variance(frames) * counted))
    return (
        cost * unit**2 / share,
        (cost / energy) ** 0.5 if energy else 0.0,
        (cost / expected) ** 0.5 if expected else None,
    )


def _as_mosaic(frames: np.ndarray, cell: tuple[int, ...], rows: np.ndarray, width: int, shrink: int) -> np.ndarray:
    raw = np.empty((1, len(rows), width), frames.dtype)
    angles = np.reshape([MOSAIC_ANGLES.index(angle) for angle in cell], (2, 2))[rows % 2]
    for column in (0, 1):
        own = frames[angles[:, column], range(len(rows))]
        raw[0, :, column::2] = own[:, column::2] if shrink == 1 else own[:, : (width + 1 - column) // 2]
    return raw
