"""Correction by a blank: the same field without the sample."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stokesbtd.core.bands import each_band, join_bands
from stokesbtd.core.birefringence import divide_by_blank
from stokesbtd.core.matrix import mix
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.motion import Motion
from stokesbtd.core.pooling import shrunk_part
from stokesbtd.core.preview import thin
from stokesbtd.prepare.corrections import registered
from stokesbtd.prepare.motion.blank_motion import find_blank_motion
from stokesbtd.prepare.noise.estimate import noise_of
from stokesbtd.recovery.mean_errors import Sample, estimate_of_means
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
    brightness: tuple[float, ...]  # mean s0 of each band
    pole: int  # the sign of s3 if the light is circular, so that its retardance can be undone; else 0
    like: tuple[Estimate, ...]  # a flat field has the same errors everywhere, so these need no images of their own

    @staticmethod
    def of(measurement: Measurement, motion: Motion | None, method: str) -> "Blank":
        """Recovered as the sample will be, so that its noise is not printed on each image."""
        stokes, estimates = Recovery(registered(measurement, motion)).estimates(method)
        means = each_band(stokes).mean(axis=(2, 3), dtype=np.float64)
        if not means[:, 0].min() > 0:
            raise InputError(
                "The blank holds no light; give frames of the lit field without the sample, not dark frames."
            )
        like = []
        for estimate, light in zip(estimates, means[:, 0], strict=True):
            estimate.stokes[:, estimate.stokes[0] < _DARKEST * light] = 0
            variances = thin(estimate.variances).mean(axis=(1, 2), keepdims=True)
            like.append(Estimate(np.empty(0), estimate.channels, variances, estimate.sampling))
        mean, pole = means.mean(axis=0), int(measurement.instrument.circular_light)
        if not pole and len(mean) == 4 and abs(mean[3]) > mean[0] / 2:
            pole = int(np.sign(mean[3]))
        return Blank(stokes, tuple(means[:, 0].tolist()), pole, tuple(like))

    def band(self, index: int) -> "Blank":
        return Blank(each_band(self.stokes)[index], (self.brightness[index],), self.pole, (self.like[index],))

    def cut(self, rows: slice, columns: slice) -> "Blank":
        """A copy for a part of the raw frames."""
        rows, columns = (shrunk_part(part, self.like[0].sampling[1]) for part in (rows, columns))
        return replace(self, stokes=np.array(self.stokes[..., rows, columns]))

    def of_means(self, sample: Sample, band: int) -> "Blank":
        """Of one band, as an image of one row with the mean of each region."""
        own = self.band(band)
        means = estimate_of_means(replace(own.like[0], stokes=own.stokes), sample, band)
        return replace(own, stokes=means.stokes, like=(means,))

    def divide(self, stokes: np.ndarray) -> np.ndarray:
        pairs = zip(each_band(stokes), each_band(self.stokes), strict=True)
        return join_bands([divide_by_blank(image, blank, self.pole) for image, blank in pairs])

    def divide_with_errors(self, own: np.ndarray, parts: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Some rows of one band over the blank, and the parts of their error, with the blank's own added."""
        reference = self.stokes[:, rows]
        divided = divide_by_blank(own, reference, self.pole)
        if self.pole and len(own) == 3:  # s3 is inferred, so the step is not linear
            errors = [divide_by_blank(own + part, reference, self.pole) - divided for part in parts]
        else:
            errors = [divide_by_blank(part, reference, self.pole) for part in parts]
        for part in replace(self.like[0], stokes=self.stokes).errors(rows):
            errors.append(divide_by_blank(own, reference + part, self.pole) - divided)
        return divided, np.where(reference[0] > 0, errors, np.nan)

    def divide_frames(self, measurement: Measurement) -> Measurement:
        """The frames of one band, and their noise, as they would be under an ideal blank."""
        stokes, matrix, noise = least_squares(measurement), measurement.matrix, noise_of(measurement)
        frames = np.empty(measurement.frames.shape, stokes.dtype)
        lit = self.stokes[0] > 0

        def convert(rows: slice) -> None:
            own, reference = stokes[:, rows], self.stokes[:, rows]
            unexplained = measurement.frames[:, rows] - mix(matrix, own)
            frames[:, rows] = mix(matrix, divide_by_blank(own, reference, self.pole))
            frames[:, rows] += unexplained / np.where(lit[rows], reference[0], 1)

        parallel_map(convert, row_bands(*lit.shape))
        scaled = noise.scaled(1 / self.brightness[0])
        return replace(measurement, noise=scaled, saturated=None).with_frames(frames).only(lit)


def check_blank_bands(of_blank: int, of_sample: int) -> None:
    if of_blank != of_sample:
        first, second = (f"{count} bands" if count > 1 else "no bands" for count in (of_blank, of_sample))
        raise InputError(f"The blank has {first} but the sample has {second}; take and save both in the same way.")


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
    found = []
    for index, (band, of_blank) in enumerate(zip(unmoved.bands, blank.bands, strict=True)):
        own = motion and motion.of_band(index, len(blank.bands))
        found.append(find_blank_motion(band.frames, band.valid, of_blank.frames, of_blank.valid, own, band.matrix))
    return Motion.of_bands(found)
