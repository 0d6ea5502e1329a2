"""Correction by a blank: the same field without the sample."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stokesbtd.core.birefringence import divide_by_blank
from stokesbtd.core.matrix import mix
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.motion import Motion
from stokesbtd.core.preview import thin
from stokesbtd.prepare.corrections import registered
from stokesbtd.prepare.motion.blank_motion import find_blank_motion
from stokesbtd.prepare.noise.estimate import noise_of
from stokesbtd.recovery.pixelwise import least_squares
from stokesbtd.recovery.recover import Recovery
from stokesbtd.recovery.uncertainty import Estimate
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import parallel_map, row_bands

_DARKEST = 0.01  # share of the blank's mean below which dividing by it would give only noise


@dataclass(frozen=True, eq=False)
class Blank:
    """The blank's Stokes image, with what must be the same for all of its tiles."""

    stokes: np.ndarray
    brightness: float  # mean s0
    pole: int  # the sign of s3 if the light is circular, so that its retardance can be undone; else 0
    like: Estimate  # a flat field has the same errors everywhere, so this needs no image of its own

    @staticmethod
    def of(measurement: Measurement, motion: Motion | None, method: str) -> "Blank":
        """Recovered as the sample will be, so that its noise is not printed on each image."""
        estimate = Recovery(registered(measurement, motion)).estimate("patches" if method == "model" else method)
        stokes, variances = estimate.stokes, thin(estimate.variances).mean(axis=(1, 2), keepdims=True)
        mean = stokes.mean(axis=(1, 2), dtype=np.float64)
        if not mean[0] > 0:
            raise InputError(
                "The blank holds no light; give frames of the lit field without the sample, not dark frames."
            )
        stokes[:, stokes[0] < _DARKEST * mean[0]] = 0
        pole = int(measurement.instrument.circular_light)
        if not pole and len(mean) == 4 and abs(mean[3]) > mean[0] / 2:
            pole = int(np.sign(mean[3]))
        like = Estimate(np.empty(0), estimate.channels, variances, estimate.is_mosaic)
        return Blank(stokes, float(mean[0]), pole, like)

    def divide(self, stokes: np.ndarray) -> np.ndarray:
        return divide_by_blank(stokes, self.stokes, self.pole)

    def divide_with_errors(self, band: np.ndarray, parts: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Some rows of a Stokes image over the blank, and the parts of their error, with the blank's own added."""
        reference = self.stokes[:, rows]
        divided = divide_by_blank(band, reference, self.pole)
        errors = [divide_by_blank(part, reference, self.pole) for part in parts]
        for part in replace(self.like, stokes=self.stokes).errors(rows):
            errors.append(divide_by_blank(band, reference + part, self.pole) - divided)
        return divided, np.where(reference[0] > 0, errors, np.nan)

    def divide_frames(self, measurement: Measurement) -> Measurement:
        """The frames, and their noise, as they would be under an ideal blank."""
        stokes, matrix, noise = least_squares(measurement), measurement.matrix, noise_of(measurement)
        frames = np.empty(measurement.frames.shape, stokes.dtype)
        lit = self.stokes[0] > 0

        def convert(rows: slice) -> None:
            band, reference = stokes[:, rows], self.stokes[:, rows]
            unexplained = measurement.frames[:, rows] - mix(matrix, band)
            frames[:, rows] = mix(matrix, divide_by_blank(band, reference, self.pole))
            frames[:, rows] += unexplained / np.where(lit[rows], reference[0], 1)

        parallel_map(convert, row_bands(*lit.shape))
        scaled = noise.scaled(1 / self.brightness)
        return replace(measurement, noise=scaled, saturated=None).with_frames(frames).only(lit)


def check_blank_size(shape: tuple[int, ...], size: tuple[int, int]) -> None:
    if shape[-2:] != size:
        raise InputError(
            f"The blank has {' x '.join(map(str, shape[-2:]))} pixels but the sample has {size[0]} x {size[1]}; "
            "take both with the same binning and crop."
        )


def blank_motion(blank: Measurement, sample: Measurement, register: Any) -> Motion | None:
    """What takes the blank to where the sample now lies."""
    motion, unmoved = sample.corrections.motion, sample.sensor
    if not isinstance(register, str) or sample.instrument.cell or not sample.instrument.takes_counts:
        return motion
    return find_blank_motion(unmoved.frames, unmoved.valid, blank.frames, blank.valid, motion, sample.matrix)
