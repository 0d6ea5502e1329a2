"""`recover` and `estimate_noise`, for separate frames and for mosaics."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.errors import InputError
from stokesbtd.measurement import Measurement, Saturation, check_measurement
from stokesbtd.optics.cone import project_in_place
from stokesbtd.optics.instruments import Mosaic
from stokesbtd.recovery.mosaic import RawMosaic, check_mosaic
from stokesbtd.recovery.noise import Noise, given_noise, resolve_noise
from stokesbtd.recovery.patches import denoise
from stokesbtd.recovery.pixelwise import invert, least_squares

Method = Literal["patches", "pinv", "cone"]


def recover(
    intensities: ArrayLike,
    instrument: ArrayLike,
    *,
    method: Method = "patches",
    noise: Noise | float | None = None,
    mask: ArrayLike | None = None,
    saturation: Saturation = "auto",
) -> np.ndarray:
    """The (K, H, W) Stokes image of (M, H, W) frames, or of a raw (H, W) mosaic with `instruments.mosaic()`.

    `method` is "patches" (denoised and physical), "pinv" (least squares at each pixel, which may be unphysical) or
    "cone" (least squares at each pixel among physical vectors). `noise` is a standard deviation or a `Noise`; by
    default it is estimated. `mask` is true where a sample is valid. Masked and NaN samples take no part, and samples
    at or above `saturation` count as lower bounds. The result is float32, or float64 if the frames are.
    """
    return recover_checked(_check(intensities, instrument, mask, saturation), method, noise)


def estimate_noise(
    intensities: ArrayLike, instrument: ArrayLike, *, mask: ArrayLike | None = None, saturation: Saturation = "auto"
) -> Noise:
    """Estimate the noise of frames or of a raw mosaic. Masked, NaN and saturated samples take no part."""
    source = _check(intensities, instrument, mask, saturation)
    return resolve_noise(source.cells() if isinstance(source, RawMosaic) else source, None)


def recover_checked(source: Measurement | RawMosaic, method: str, noise: Noise | float | None) -> np.ndarray:
    """`recover` for input that has been checked."""
    if method not in get_args(Method):
        raise InputError(f"method is {method!r}; choose 'patches', 'pinv' or 'cone'.")
    if method != "patches":
        if noise is not None:
            given_noise(noise)
        if isinstance(source, RawMosaic):
            return invert(source.frames(), source.instrument, in_cone=method == "cone")
        return least_squares(source, in_cone=method == "cone")
    if isinstance(source, RawMosaic):
        stokes = invert(source.frames(source.noise(noise)), source.instrument)
    else:
        stokes = denoise(least_squares(source), source, resolve_noise(source, noise))
    project_in_place(stokes.reshape(len(stokes), -1))
    return stokes


def _check(
    intensities: ArrayLike, instrument: ArrayLike, mask: ArrayLike | None, saturation: Saturation
) -> Measurement | RawMosaic:
    if isinstance(instrument, Mosaic) and getattr(intensities, "shape", ())[:-2] != (4,):
        return check_mosaic(intensities, instrument, mask, saturation)
    return check_measurement(intensities, instrument, mask, saturation)
