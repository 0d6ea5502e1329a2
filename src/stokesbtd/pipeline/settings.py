"""Everything that decides a result, apart from the frames."""

from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, Self, get_args

import numpy as np

from stokesbtd.errors import InputError
from stokesbtd.io.calibration import Calibration
from stokesbtd.measurement import Saturation
from stokesbtd.optics.birefringence import check_wavelength
from stokesbtd.optics.instruments import Mosaic, is_liquid_crystal, reorient
from stokesbtd.optics.matrix import check_instrument
from stokesbtd.recovery.api import Method
from stokesbtd.recovery.noise import Noise

METHODS = (*get_args(Method), "model")
FIT_OPTIONS = ("n_states", "rank", "states", "scene", "solver", "init", "objective", "max_iter", "tol", "seed")


@dataclass(frozen=True, eq=False)
class Blank:
    """A blank that is already a Stokes image, with what must be the same for all of its tiles."""

    stokes: np.ndarray
    brightness: float  # mean s0
    circular: bool  # the light is circular, so its retardance can be undone


@dataclass(frozen=True, eq=False)
class Settings:
    """The keywords of `analyze`. Images have the size of the raw frames, and levels are in their units."""

    instrument: Any  # an (M, K) matrix, or a Mosaic
    dark: Any = 0.0  # a number, one image, or one image a frame
    blank: Any = None  # raw frames taken without the sample, or a Blank
    mask: Any = None  # true where valid: one image, or one image a frame
    saturation: Saturation = "auto"
    gamma: float = 1.0  # of the encoding: 2.2 undoes a display gamma
    flip: bool = False
    offset: float = 0.0  # degrees added to every angle, after the flip
    wavelength: float | None = None  # nm
    birefringence: bool | None = None  # None: when the instrument is a liquid-crystal microscope
    noise: Noise | float | None = None  # after gamma and dark are undone
    check_order: bool = True
    method: str = "patches"  # of `recover`, or "model" for the low-rank image
    segment: bool = True  # False stops after the Stokes image
    n_states: int | None = None
    rank: Any = None
    states: Any = None
    scene: str = "auto"
    solver: str = "hals"
    init: Any = "kmeans"
    objective: str = "auto"
    max_iter: int | None = None
    tol: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        n_stokes = check_instrument(self.instrument).shape[1]
        check_wavelength(self.wavelength)
        if not isinstance(self.gamma, Real) or not 0.1 <= self.gamma <= 10:
            raise InputError(f"gamma is {self.gamma!r}; give a number from 0.1 to 10, such as 2.2.")
        if not isinstance(self.offset, Real) or not np.isfinite(self.offset):
            raise InputError(f"offset is {self.offset!r}; give an angle in degrees.")
        if not (self.saturation in ("auto", None) or (isinstance(self.saturation, Real) and self.saturation > 0)):
            raise InputError(f"saturation is {self.saturation!r}; give a positive level, 'auto' or None.")
        if self.method not in METHODS:
            raise InputError(f"method is {self.method!r}; choose one of {', '.join(METHODS)}.")
        if self.method == "model" and not self.segment:
            raise InputError("The method 'model' needs the decomposition; choose another method, or decompose too.")
        if self.birefringence and n_stokes == 3:
            raise InputError("Birefringence needs s3, which this instrument cannot see; leave the option out.")
        if self.wavelength and self.birefringence is None and not self.circular_light:
            raise InputError(
                "A wavelength serves only to give retardance in nm; "
                "leave it out, or add --birefringence if the sample is under circular light."
            )

    @property
    def camera(self) -> Mosaic | None:
        return self.instrument if isinstance(self.instrument, Mosaic) else None

    @property
    def circular_light(self) -> bool:
        """Whether the sample is lit by circular light, so that its Stokes image gives its birefringence."""
        if self.birefringence is None:
            return is_liquid_crystal(check_instrument(self.instrument))
        return self.birefringence

    @property
    def retardance_unit(self) -> str:
        return "deg" if self.wavelength is None else "nm"

    @property
    def matrix(self) -> np.ndarray:
        """The instrument matrix with the flip and the offset folded in."""
        return reorient(check_instrument(self.instrument), self.flip, self.offset, self.circular_light)

    @property
    def recovery_method(self) -> str:
        """The method of `recover`, which a blank needs even when the sample takes the model's image."""
        return "patches" if self.method == "model" else self.method

    @property
    def already_inverted(self) -> bool:
        """Whether the frames are Stokes parameters, not counts from a camera."""
        matrix = check_instrument(self.instrument)
        return np.array_equal(matrix, np.eye(matrix.shape[1]))

    def crop(self, rows: slice, columns: slice) -> Self:
        """The settings for a part of the image. For a mosaic, start on even rows and columns."""

        def part(image: Any) -> Any:
            if isinstance(image, Blank):
                return replace(image, stokes=part(image.stokes))
            return image if np.ndim(image) < 2 else np.asarray(image)[..., rows, columns]

        return replace(self, dark=part(self.dark), blank=part(self.blank), mask=part(self.mask))


def make_settings(instrument: Any, n_frames: int | None, **options: Any) -> Settings:
    """Settings from users' keywords. A `Calibration` also supplies the dark level and wavelength that they omit."""
    known = [field.name for field in fields(Settings)][1:]
    if unknown := sorted(options.keys() - known):
        raise InputError(f"There is no setting {unknown[0]!r}; choose from {', '.join(known)}.")
    if isinstance(instrument, Calibration):
        options = {"dark": instrument.dark or 0.0, "wavelength": instrument.wavelength} | options
        instrument = instrument.matrix(n_frames)
    return Settings(instrument, **options)
