"""What the tags of a TIFF page say about its values and the size of its pixels."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from stokesbtd.core.settings import Gamma
from stokesbtd.io.container import micrometres
from stokesbtd.io.formats import encoding
from stokesbtd.runtime.errors import InputError

_NOT_INTENSITIES = ("SEPARATED", "YCBCR", "CIELAB", "ICCLAB", "ITULAB", "LOGL", "LOGLUV")
# Name, compression codes, and how a strip starts in the lossless mode, where its header shows that.
_LOSSY = (
    ("JPEG", (6, 7, 33007, 34892), rb"\xff\xc3\x00[\x0b\x0e\x11\x14]"),  # a predictive frame
    ("JPEG 2000", (33003, 33005, 34712), rb"\xff\x52\x00.{10}\x01"),  # the reversible wavelet
    ("JPEG 2000", (33004,), None),
    ("WebP", (34927, 50001), rb"VP8L"),
    ("LERC", (34887,), rb"^Lerc2 \x04.{35}\x00{6}(\x00\x00|\xe0\x3f)"),  # an error of 0 or half a count
    ("JPEG XR", (22610, 34934), None),
    ("JPEG XL", (50002, 52546), None),
    ("Jetraw", (48124,), None),
)
_DEFAULT_DPI = (1, 2.54, 72, 96, 150, 300, 600)  # 2.54 is one pixel a centimetre


def is_white_zero(page: tifffile.TiffPage) -> bool:
    """From the tag itself, since tifffile reports WhiteIsZero for a page that has none."""
    return page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE


def check_values(path: Path, page: tifffile.TiffPage) -> None:
    """Refuse a page whose values cannot be turned into intensities where they lie."""
    encoding.check_orientation(path, page.tags.valueof("Orientation", 1))
    is_imagej = page.parent.is_imagej
    if is_white_zero(page) and is_imagej:
        raise InputError(
            f"{path} is WhiteIsZero, which in ImageJ may be only a way to display it; save it with the Grays "
            "lookup table, after Edit > Invert if its values fall as the light rises."
        )
    if is_white_zero(page) and np.dtype(page.dtype).kind not in "bu":
        raise InputError(
            f"{path} is WhiteIsZero, but values of type {page.dtype} have no level that is black; "
            "save intensities, with 0 for no light, as BlackIsZero."
        )
    if page.photometric == PHOTOMETRIC.PALETTE and not is_imagej and not _is_ramp(page.colormap):
        raise InputError(f"{path} holds indices into a colour table (a palette); save the intensities as a grey image.")
    space = getattr(page.photometric, "name", "")
    if space in _NOT_INTENSITIES and not (space == "YCBCR" and page.compression in (6, 7, 33003)):  # decoded to RGB
        name = space.replace("SEPARATED", "CMYK")
        raise InputError(f"{path} holds {name} colours, which are not intensities; save the raw grey frames.")


def _is_ramp(colormap: np.ndarray | None) -> bool:
    """A straight grey ramp, or one that a viewer tinted, leaves the indices as intensities."""
    if colormap is None:
        return True
    straight = colormap[:, -1:] * np.linspace(0, 1, colormap.shape[1])
    return bool(np.abs(colormap - straight).max() <= colormap.max() / 200)


def declared_gamma(path: Path, page: tifffile.TiffPage) -> Gamma | None:
    if profile := page.tags.valueof("InterColorProfile"):
        return encoding.gamma_of_profile(path, profile)
    if (curves := page.tags.valueof("TransferFunction")) is not None:
        return encoding.gamma_of_curve(path, np.ravel(curves)[: 2**page.bitspersample])
    return encoding.gamma_of_exif(page.tags.valueof("ExifTag") or {})


def lossy_compression(page: tifffile.TiffPage) -> str:
    for name, codes, lossless in _LOSSY:
        if page.compression in codes:
            file = page.parent.filehandle
            file.seek(page.dataoffsets[0])
            start = file.read(min(page.databytecounts[0], 512))
            return "" if lossless and re.search(lossless, start, re.DOTALL) else name
    return ""


def pixel_side(page: tifffile.TiffPage, axis: str, unit: Any) -> float | None:
    """Micrometres along "X" or "Y"."""
    if page.is_micromanager:  # whose resolution tags hold a placeholder when it has no calibration
        return micrometres(micromanager_pixel_size(page), "um")
    pixels, length = page.tags.valueof(f"{axis}Resolution", (0, 1))
    return unless_default(micrometres(length / pixels, unit)) if pixels else None


def micromanager_pixel_size(page: tifffile.TiffPage) -> Any:
    record = page.tags.valueof("MicroManagerMetadata")
    return record.get("PixelSizeUm") if isinstance(record, dict) else None


def unless_default(side: float | None) -> float | None:
    """None for the dots per inch that programs write unasked, also once converted and rounded."""
    if side is None:
        return None
    per_centimetre = 1e4 / side
    for default in np.divide(_DEFAULT_DPI, 2.54):
        if any(math.isclose(per_centimetre, one, rel_tol=2e-3) for one in (default, int(default), round(default))):
            return None
    return side
