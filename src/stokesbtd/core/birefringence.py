"""A sample under circular light (s3 > 0), as liquid-crystal microscopes and circular polariscopes see it.

Retardance d, slow axis w, transmittance t and polarized fraction p give
s = t (1, p sin d sin 2w, -p sin d cos 2w, p cos d). A linear analyser does not see s3. The light is then taken
as fully polarized, with s3 >= 0, which holds up to a quarter wave.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.core.cone import as_stokes
from stokesbtd.core.quantities import NEGLIGIBLE, by_pieces, half_angle, in_pieces, over_s0
from stokesbtd.core.settings import WAVELENGTH
from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import parallel_map, row_bands


class Birefringence(NamedTuple):
    """Angles are NaN where they are undefined."""

    retardance: np.ndarray  # degrees in [0, 180], or nm when the wavelength is known
    slow_axis: np.ndarray  # degrees in [0, 180), counter-clockwise from the horizontal as displayed
    transmittance: np.ndarray  # s0, which is relative to the blank once that is corrected


def birefringence(stokes: ArrayLike, wavelength: float | None = None) -> Birefringence:
    """Retardance, slow axis and transmittance of a Stokes vector or image. `wavelength` is in nm.

    Without s3 the retardance is asin(DoLP), which is right up to a quarter wave if the sample does not depolarize.
    """
    s = as_stokes(stokes)
    WAVELENGTH.check("The wavelength", wavelength)
    return Birefringence(by_pieces(partial(retardance, wavelength=wavelength))(s), slow_axis(s), s[0].copy())


def retardance(stokes: ArrayLike, wavelength: float | None) -> np.ndarray:
    point = over_s0(stokes)
    squares = point[0] ** 2 + point[1] ** 2
    linear, s3 = np.sqrt(squares), point[2] if len(point) == 3 else np.sqrt(np.maximum(1 - squares, 0))
    # Not 90 - 2 x ellipticity, which loses the small retardances to rounding in float32.
    delay = np.arctan2(linear, s3) * ((wavelength or 360) / (2 * np.pi))
    return np.where(np.maximum(linear, np.abs(s3)) <= NEGLIGIBLE, np.nan, delay)[()]


def slow_axis(stokes: ArrayLike) -> np.ndarray:
    return in_pieces(lambda s, angle: half_angle(s[0], s[1], -s[2], angle), stokes)


def correct_blank(stokes: ArrayLike, blank: ArrayLike, *, unrotate: bool = True, circular: bool = False) -> np.ndarray:
    """Correct a Stokes vector or image, pixel by pixel, by that of a blank taken without the sample.

    This divides by the blank's s0 and, with `unrotate` and four parameters, undoes the linear retarder that turns
    (0, 0, 1) into the blank's direction on the Poincare sphere. With three parameters it does so if the light is
    `circular`. The result is 0 where the blank has no light.
    """
    sample, reference = as_stokes(stokes), as_stokes(blank)
    if sample.shape != reference.shape:
        raise InputError(
            f"The blank has shape {reference.shape} but the sample has {sample.shape}; "
            "take both with the same instrument, binning and crop."
        )
    return divide_by_blank(sample, reference, int(unrotate and (circular or len(sample) == 4)))


def divide_by_blank(stokes: np.ndarray, blank: np.ndarray, pole: int) -> np.ndarray:
    """`correct_blank` for light whose s3 has the sign of `pole`, or that is not circular if `pole` is 0."""
    corrected = np.array(stokes, order="C")
    own = corrected.reshape(len(stokes), -1)
    reference = np.ascontiguousarray(blank, corrected.dtype).reshape(own.shape)
    parallel_map(lambda part: _correct(own, reference, pole, part.start, part.stop), row_bands(own.shape[1], 1, 2**18))
    return corrected


@kernel
def _correct(stokes: np.ndarray, blank: np.ndarray, pole: int, start: int, stop: int) -> None:
    for n in range(np.uint64(start), np.uint64(stop)):
        if not blank[0, n] > 0:
            for k in range(stokes.shape[0]):
                stokes[k, n] = 0
            continue
        if pole:
            # Two reflections make the rotation: across the bisector h of the blank and the pole, then across the pole.
            h1, h2, h3 = np.float64(blank[1, n]), np.float64(blank[2, n]), _circular(blank, n)
            h3 += pole * np.sqrt(h1 * h1 + h2 * h2 + h3 * h3)
            squares = h1 * h1 + h2 * h2 + h3 * h3
            if squares > 0:
                s3 = _circular(stokes, n)
                along = 2 * (h1 * stokes[1, n] + h2 * stokes[2, n] + h3 * s3) / squares
                stokes[1, n] -= along * h1
                stokes[2, n] -= along * h2
                if len(stokes) == 4:
                    stokes[3, n] = along * h3 - s3
        for k in range(stokes.shape[0]):
            stokes[k, n] /= blank[0, n]


@inner
def _circular(stokes: np.ndarray, n: int) -> float:
    if len(stokes) == 4:
        return np.float64(stokes[3, n])
    squares = np.float64(stokes[0, n]) ** 2 - np.float64(stokes[1, n]) ** 2 - np.float64(stokes[2, n]) ** 2
    return np.sqrt(max(squares, 0.0))
