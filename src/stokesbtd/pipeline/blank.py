"""Correction by a blank: the same field without the sample."""

from dataclasses import replace

import numpy as np

from stokesbtd.errors import InputError
from stokesbtd.measurement import Measurement, check_measurement
from stokesbtd.optics.birefringence import correct_blank
from stokesbtd.optics.matrix import mix
from stokesbtd.pipeline.corrections import correct, raw_frames
from stokesbtd.pipeline.settings import Blank, Settings
from stokesbtd.recovery.api import recover_checked
from stokesbtd.recovery.noise import Noise
from stokesbtd.recovery.pixelwise import least_squares
from stokesbtd.threads import parallel_map, row_bands

_DARKEST = 0.01  # share of the blank's mean below which dividing by it would give only noise


def check_blank_size(settings: Settings, shape: tuple[int, ...]) -> None:
    """Refuse a blank that does not match frames of this shape."""
    if settings.blank is None:
        return
    blank = settings.blank
    size = (blank.stokes if isinstance(blank, Blank) else raw_frames(blank, settings, "The blank")).shape[-2:]
    if size != shape[-2:]:
        raise InputError(
            f"The blank has {size[0]} x {size[1]} pixels but the sample has {shape[-2]} x {shape[-1]}; "
            "take both with the same binning and crop."
        )


def with_measured_blank(settings: Settings) -> Settings:
    """The settings with the blank recovered as the sample will be, so that its noise is not printed on each image."""
    if settings.blank is None or isinstance(settings.blank, Blank):
        return settings
    source, _ = correct(raw_frames(settings.blank, settings, "The blank"), settings)
    stokes = recover_checked(source, settings.recovery_method, settings.noise)
    mean = stokes.mean(axis=(1, 2), dtype=np.float64)
    if not mean[0] > 0:
        raise InputError("The blank holds no light; give frames of the lit field without the sample, not dark frames.")
    stokes[:, stokes[0] < _DARKEST * mean[0]] = 0
    circular = len(mean) == 4 and (settings.circular_light or bool(mean[3] > mean[0] / 2))
    return replace(settings, blank=Blank(stokes, float(mean[0]), circular))


def divide(stokes: np.ndarray, blank: Blank | None) -> np.ndarray:
    return stokes if blank is None else correct_blank(stokes, blank.stokes, unrotate=blank.circular)


def divide_frames(measurement: Measurement, noise: Noise, blank: Blank | None) -> tuple[Measurement, Noise]:
    """The frames, and their noise, as they would be under an ideal blank."""
    if blank is None:
        return measurement, noise
    stokes, matrix = least_squares(measurement), measurement.instrument
    frames = np.empty(measurement.frames.shape, stokes.dtype)
    lit = blank.stokes[0] > 0

    def convert(rows: slice) -> None:
        band, reference = stokes[:, rows], blank.stokes[:, rows]
        unexplained = measurement.frames[:, rows] - mix(matrix, band)
        frames[:, rows] = mix(matrix, correct_blank(band, reference, unrotate=blank.circular))
        frames[:, rows] += unexplained / np.where(lit[rows], reference[0], 1)

    parallel_map(convert, row_bands(*lit.shape))
    valid = lit if measurement.valid is None else measurement.valid & lit
    scaled = Noise(noise.gain / blank.brightness, noise.floor / blank.brightness**2)
    return check_measurement(frames, matrix, valid, None), scaled
