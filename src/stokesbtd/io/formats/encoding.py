"""What a file declares about its values: a tone curve, and an orientation."""

from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from stokesbtd.core.settings import Gamma
from stokesbtd.core.srgb import light_of_srgb
from stokesbtd.runtime.errors import InputError

_CURVE_TOLERANCE = 0.004  # of full scale: half of what separates sRGB from a gamma of 2.2
_EXIF_SRGB = 1


def gamma_of_exponent(exponent: float) -> Gamma | None:
    exponent = round(float(exponent), 2)
    return None if exponent in (0, 1) else exponent


def gamma_of_curve(path: Path, light: np.ndarray) -> Gamma | None:
    """`light` is what evenly spaced stored values stand for, from black to white."""
    stored, light = np.linspace(0, 1, len(light)), light / max(light.max(), 1)
    if np.abs(light - light_of_srgb(stored)).max() < _CURVE_TOLERANCE:
        return "srgb"
    exponent = -np.log2(max(np.interp(0.5, stored, light), 1e-6))
    if np.abs(light - stored**exponent).max() < _CURVE_TOLERANCE:
        return gamma_of_exponent(exponent)
    raise unknown_curve(path)


def gamma_of_profile(path: Path, profile: bytes) -> Gamma | None:
    """From a ramp of greys that is sent through an ICC profile."""
    is_grey = profile[16:20] == b"GRAY"
    ramp = np.linspace(0, 1, 256, dtype=np.float32)[None]
    try:
        light = imagecodecs.cms_transform(
            ramp if is_grey else np.dstack([ramp] * 3),
            profile,
            imagecodecs.cms_profile("gray", gamma=1.0),
            colorspace="gray" if is_grey else "rgb",
            outcolorspace="gray",
        )
    except imagecodecs.CmsError:
        raise unknown_curve(path) from None
    return gamma_of_curve(path, light.ravel())


def gamma_of_exif(exif: dict[str, Any]) -> Gamma | None:
    if "Gamma" in exif:
        numerator, denominator = exif["Gamma"]
        return gamma_of_exponent(numerator / denominator if denominator else 0)
    return "srgb" if exif.get("ColorSpace") == _EXIF_SRGB else None


def unknown_curve(path: Path) -> InputError:
    return InputError(
        f"{path} declares a colour profile or transfer curve that is neither sRGB nor a plain gamma; "
        "convert it to sRGB or to linear values, or remove the declaration if the values are raw counts."
    )


def check_orientation(path: Path, orientation: int) -> None:
    """Turning an image turns its angles and mosaic cells too, and the file does not say whether they were."""
    if orientation in range(2, 9):
        raise InputError(
            f"{path} has the orientation {int(orientation)}, so viewers turn or mirror it and its angles are "
            "ambiguous; set the orientation to 1 without moving the pixels (exiftool -n -Orientation=1), "
            "and give angles and cells as they lie in the image that is then shown."
        )


def disagreement(first: object, gamma: Gamma | None, second: object, other: Gamma | None) -> InputError:
    words = {None: "no gamma", "srgb": "the sRGB gamma"}
    one, two = (words.get(value, f"a gamma of {value}") for value in (gamma, other))  # type: ignore[arg-type]
    return InputError(f"{first} declares {one} but {second} declares {two}; export all frames in the same way.")
