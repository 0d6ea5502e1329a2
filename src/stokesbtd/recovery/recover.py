"""The Stokes image of a measurement, and the public functions that stop at it or before it."""

from functools import cached_property, partial
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd import instruments
from stokesbtd.core.bands import each_band, one_or_all
from stokesbtd.core.cone import project_in_place
from stokesbtd.core.instrument import InstrumentLike, as_instrument
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise
from stokesbtd.core.origin import Origin
from stokesbtd.core.settings import FrameSettings, documents, one_of, resolve
from stokesbtd.prepare.arrays import as_frames
from stokesbtd.prepare.door import measure
from stokesbtd.prepare.noise.estimate import noises_of
from stokesbtd.recovery.demosaicing import demosaic_samples
from stokesbtd.recovery.local_axes import Channels
from stokesbtd.recovery.mosaic import Mosaic
from stokesbtd.recovery.patches import Denoised, denoise
from stokesbtd.recovery.pixelwise import least_squares
from stokesbtd.recovery.uncertainty import Estimate
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import serial_blas

# By the period of the pattern: what quick interpolation makes of noise of variance 1, in local axes.
_INTERPOLATED = {1: (1.0,), 2: (1.35, 0.17, 0.17), 4: (1.1, 0.2, 0.2)}


class Recovery:
    """The two things that are made of a measurement, whichever way its frames were sampled."""

    def __init__(self, measurement: Measurement) -> None:
        self.measurement = measurement
        self.mosaic = Mosaic(measurement) if measurement.instrument.cell else None

    def frames(self) -> Measurement:
        """One frame of full size for each row of the matrix."""
        return self.mosaic.measurement() if self.mosaic else self.measurement

    def stokes(self, method: str) -> np.ndarray:
        """Without its errors, for which a per-pixel method would have to estimate the noise."""
        if method == "patches":
            return self.denoised.image
        if self.mosaic:
            return self.mosaic.stokes(in_cone=method == "cone")
        return least_squares(self.measurement, in_cone=method == "cone")

    def estimates(self, method: str) -> tuple[np.ndarray, list[Estimate]]:
        """The Stokes image, and each band of it with its errors. A model starts from patches."""
        measurement, instrument = self.measurement, self.measurement.instrument
        if method in ("patches", "model"):
            stokes, variances, _ = self.denoised
        else:
            stokes = self.stokes(method)
            variances = np.ones((*stokes.shape[:-2], 1, 1), np.float32)
            np.multiply(variances.T, _INTERPOLATED[instrument.period], out=variances.T)
        flags = measurement.without_samples()
        parts = zip(each_band(stokes), each_band(variances), instrument.each, self.noises, strict=True)
        return stokes, [
            Estimate(
                image,
                Channels.of(band.matrix, noise, measurement.peak),
                own,
                (instrument.period, instrument.shrink),
                None if flags.valid is None else partial(_flags_of_band, flags, index),
            )
            for index, (image, own, band, noise) in enumerate(parts)
        ]

    @cached_property
    def noises(self) -> list[Noise]:
        return noises_of(self.measurement)

    @cached_property
    def denoised(self) -> Denoised:
        if self.mosaic:
            denoised = self.mosaic.denoised(self.noises)
        else:
            denoised = denoise(least_squares(self.measurement), self.measurement.with_noises(self.noises))
        for band in each_band(denoised.image):
            project_in_place(band)
        if denoised.dark is not None:
            np.copyto(denoised.image, 0, where=denoised.dark)
        return denoised


def _flags_of_band(flags: Measurement, index: int) -> Measurement:
    return (Mosaic(flags).flagged() if flags.instrument.cell else flags).band(index)


@documents(FrameSettings)
def recover(
    intensities: ArrayLike,
    instrument: InstrumentLike,
    *,
    method: Literal["patches", "pinv", "cone"] = "patches",
    **settings: Unpack[FrameSettings],
) -> np.ndarray:
    """The (K, H, W) Stokes image of (M, H, W) frames, or of a raw (H, W) mosaic with `instruments.mosaic()`.

    Frames with bands, (M, B, H, W), and a colour mosaic give (K, B, H, W).

    `method` is "patches" (denoised and physical), "pinv" (least squares at each pixel, which may be unphysical) or
    "cone" (least squares at each pixel among physical vectors). Masked and NaN samples take no part, and saturated
    ones count as lower bounds. The result is float32, or float64 if the frames are.
    """
    one_of("patches", "pinv", "cone").check("`method`", method)
    resolved = resolve(settings, FrameSettings, method=method, segment=False)
    with serial_blas():
        return Recovery(measure(intensities, as_instrument(instrument), resolved)).stokes(method)


@documents(FrameSettings)
def estimate_noise(intensities: ArrayLike, instrument: InstrumentLike, **settings: Unpack[FrameSettings]) -> Any:
    """Estimate the noise of frames or of a raw mosaic. Masked, NaN and saturated samples take no part.

    It is that of the camera, with the gamma undone and before any frame is moved, as the keyword `noise` takes it:
    a `Noise` or, with bands, a tuple of one for each.
    """
    resolved = resolve(settings, FrameSettings, method="model", segment=False)
    with serial_blas():
        return one_or_all(noises_of(measure(intensities, as_instrument(instrument), resolved).sensor))


@documents(FrameSettings)
def demosaic(
    raw: ArrayLike, cell: ArrayLike = (90, 45, 135, 0), bayer: str | None = None, **settings: Unpack[FrameSettings]
) -> np.ndarray:
    """(4, H, W) frames at 0, 45, 90 and 135 degrees from a polarization camera's raw (H, W) image.

    `cell` gives the angles of the top-left 2 x 2 pixels, row by row. With `bayer`, the colours of the top-left 2 x 2
    cells such as "rggb", the frames are (4, 3, H, W). Valid samples keep their values; masked, NaN and saturated ones
    are estimated. To denoise, pass the raw image to `recover`, not these frames.
    """
    image = as_frames(raw, "The mosaic")
    if len(image) != 1:
        raise InputError(f"The mosaic has shape {image.shape}; pass one (H, W) image.")
    resolved = resolve(settings, FrameSettings, method="pinv", segment=False)
    with serial_blas():
        measurement = measure(image, instruments.mosaic(cell, bayer), resolved, Origin.of(raw), "The mosaic")
        return demosaic_samples(Mosaic(measurement).samples, measurement.instrument)
