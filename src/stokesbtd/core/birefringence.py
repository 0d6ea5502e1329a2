"""A sample under circular light (s3 > 0), as liquid-crystal microscopes see it.

Retardance d, slow axis w, transmittance t and polarized fraction p give
s = t (1, p sin d sin 2w, -p sin d cos 2w, p cos d).
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.core.cone import as_stokes
from stokesbtd.core.quantities import NEGLIGIBLE, by_pieces, half_angle, over_s0
from stokesbtd.core.settings import WAVELENGTH
from stokesbtd.runtime.compiled import kernel
from stokesbtd.runtime.errors import InputError


class Birefringence(NamedTuple):
    """Angles are NaN where they are undefined."""

    retardance: np.ndarray  # degrees in [0, 180], or nm when the wavelength is known
    slow_axis: np.ndarray  # degrees in [0, 180), counter-clockwise from the horizontal as displayed
    transmittance: np.ndarray  # s0, which is relative to the blank once that is corrected


def birefringence(stokes: ArrayLike, wavelength: float | None = None) -> Birefringence:
    """Retardance, slow axis and transmittance of a Stokes vector or image. `wavelength` is in nm."""
    s = as_stokes(stokes)
    if len(s) != 4:
        raise InputError("Birefringence needs s3, which a linear instrument cannot see; use one that measures it.")
    WAVELENGTH.check("The wavelength", wavelength)
    return Birefringence(by_pieces(partial(retardance, wavelength=wavelength))(s), slow_axis(s), s[0].copy())


def retardance(stokes: ArrayLike, wavelength: float | None) -> np.ndarray:
    s1, s2, s3 = over_s0(stokes)
    linear = np.sqrt(s1 * s1 + s2 * s2)
    # Not 90 - 2 x ellipticity, which loses the small retardances to rounding in float32.
    delay = np.arctan2(linear, s3) * ((wavelength or 360) / (2 * np.pi))
    return np.where(np.maximum(linear, np.abs(s3)) <= NEGLIGIBLE, np.nan, delay)[()]


@by_pieces
def slow_axis(stokes: ArrayLike) -> np.ndarray:
    s = as_stokes(stokes)
    return half_angle(s[0], s[1], -s[2])


def correct_blank(stokes: ArrayLike, blank: ArrayLike, *, unrotate: bool = True) -> np.ndarray:
    """Correct a Stokes vector or image, pixel by pixel, by that of a blank taken without the sample.

    This divides by the blank's s0 and, with `unrotate` and four parameters, undoes the linear retarder that turns
    (0, 0, 1) into the blank's direction on the Poincare sphere. The result is 0 where the blank has no light.
    """
    sample, reference = as_stokes(stokes), as_stokes(blank)
    if sample.shape != reference.shape:
        raise InputError(
            f"The blank has shape {reference.shape} but the sample has {sample.shape}; "
            "take both with the same instrument, binning and crop."
        )
    return divide_by_blank(sample, reference, int(unrotate and len(sample) == 4))


def divide_by_blank(stokes: np.ndarray, blank: np.ndarray, pole: int) -> np.ndarray:
    """`correct_blank` for light whose s3 has the sign of `pole`, or that is not circular if `pole` is 0."""
    corrected = np.array(stokes, order="C")
    columns = np.ascontiguousarray(blank, corrected.dtype).reshape(len(stokes), -1)
    _correct(corrected.reshape(len(stokes), -1), columns, pole)
    return corrected


@kernel
def _correct(stokes: np.ndarray, blank: np.ndarray, pole: int) -> None:
    for n in range(stokes.shape[1]):
        if not blank[0, n] > 0:
            for k in range(stokes.shape[0]):
                stokes[k, n] = 0
            continue
        if pole:
            # Two reflections make the rotation: across the bisector h of the blank and the pole, then across the pole.
            h1, h2, h3 = np.float64(blank[1, n]), np.float64(blank[2, n]), np.float64(blank[3, n])
            h3 += pole * np.sqrt(h1 * h1 + h2 * h2 + h3 * h3)
            squares = h1 * h1 + h2 * h2 + h3 * h3
            if squares > 0:
                along = 2 * (h1 * stokes[1, n] + h2 * stokes[2, n] + h3 * stokes[3, n]) / squares
                stokes[1, n] -= along * h1
                stokes[2, n] -= along * h2
                stokes[3, n] = along * h3 - stokes[3, n]
        for k in range(stokes.shape[0]):
            stokes[k, n] /= blank[0, n]
