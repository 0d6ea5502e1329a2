"""The layout and metadata of plain, ImageJ and OME TIFF files."""

import math
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from stokesbtd.io.container import Container, Spacing, check_extent, damaged, micrometres, seconds
from stokesbtd.io.formats import tiff_tags
from stokesbtd.io.formats.micromanager import open_stack
from stokesbtd.io.formats.ndtiff import INDEX, open_ndtiff
from stokesbtd.io.formats.tiff_pages import ABSENT, TiffPages, check_directories, tiff_file
from stokesbtd.io.formats.uncompressed import RawArray
from stokesbtd.runtime.errors import InputError

_CENTIMETRE = 3  # of the ResolutionUnit tag. Dots per inch describe a printout, not the sample.
_PADDING = 16  # bytes that a writer may leave after the pixels


def open_tiff(path: Path) -> list[Container]:
    """One container for each position."""
    with tiff_file(path) as tiff:
        if not tiff.pages:
            raise damaged(path, "it has no pages")
        header = (tiff.micromanager_metadata if tiff.is_micromanager else None) or {}
        if header.get("MajorVersion", 0) >= 2 and path.with_name(INDEX).is_file():
            return open_ndtiff(path)
        if "IndexMap" in header:
            return open_stack(path)
        check_directories(path, tiff)
        ome = _ome_images(path, tiff.ome_metadata) if tiff.ome_metadata else []
        return [_container(path, tiff, *found) for found in _full_size_series(path, tiff, ome)]


def _full_size_series(path: Path, tiff: tifffile.TiffFile, ome: list[dict]) -> list[tuple[Any, dict]]:
    series, page = tiff.series, tiff.pages.first
    metadata = _imagej_metadata(path, tiff) if tiff.is_imagej else _plain_metadata(page)
    if _is_lone_page(tiff) and (series[0].kind == "generic" or series[0].size > page.size):
        # It was split from a stack, and kept the description of the whole.
        alone = tifffile.TiffPageSeries([page], page.shape, page.dtype, page.axes)
        return [(alone, {"spacing": (ome[0] if ome else metadata)["spacing"]})]
    if series[0].kind == "generic" and (tiff.is_shaped or tiff.is_imagej or ome):
        raise damaged(path, "its pages do not match its description")
    if series[0].kind == "ome":
        if len(series) < len(ome):
            raise damaged(path, f"{len(series)} of the {len(ome)} images that it declares are stored")
        named = zip(series, ome, strict=True)
        return [(one, metadata) for one, metadata in named if one.name.lower() not in ("label", "macro", "thumbnail")]
    full_size = [one for one in series if not one.keyframe.is_reduced] or series
    return [(one, metadata) for one in full_size]


def _is_lone_page(tiff: tifffile.TiffFile) -> bool:
    """One page, with no frames in other files, and none after it that lack a directory."""
    page = tiff.pages.first
    if tiff.pages.is_multipage or "FileName" in (tiff.ome_metadata or ""):
        return False
    if not page.is_final:
        return True
    start = page.dataoffsets[0]
    others = page.offset, tiff.filehandle.size, *(tag.valueoffset for tag in page.tags)
    end = min((offset for offset in others if offset > start), default=start)
    return end < start + page.nbytes + _PADDING


def _container(path: Path, tiff: tifffile.TiffFile, series: Any, metadata: dict) -> Container:
    page = series.keyframe
    axes = "".join(axis if axis in "TZCYXS" else "B" if axis == "E" else "Q" for axis in series.axes)  # E is lambda
    if "Y" not in axes or "X" not in axes or page.imagedepth > 1:
        raise InputError(f"{path} has the axes {series.axes}, which are not a stack of images; save it as one.")
    tiff_tags.check_values(path, page)
    common = {"path": path, "axes": axes, "shape": series.shape, **metadata}
    common |= {"gamma": tiff_tags.declared_gamma(path, page), "lossy": tiff_tags.lossy_compression(page)}
    if series.kind != "ome" and series.dataoffset is not None and not tiff_tags.is_white_zero(page):
        return RawArray(**common, dtype=series.dtype.newbyteorder(tiff.byteorder), offset=series.dataoffset)
    files: dict[str, int] = {}
    pages = [
        (ABSENT, 0) if one is None else (files.setdefault(one.parent.filehandle.path, len(files)), one.offset)
        for one in series
    ]
    if len(pages) * page.size != math.prod(series.shape):
        raise damaged(path, f"{len(pages)} pages of {page.shape} for an array of {series.shape}")
    if page.samplesperpixel > 1 or axes.endswith(("YX", "YXS")):
        paths = tuple(map(Path, files))
        return TiffPages(**common, dtype=series.dtype, paths=paths, pages=np.array(pages), n_parts=len(pages))
    raise InputError(f"{path} has the axes {series.axes}, with pages that are not images; save it as CYX.")


def _ome_images(path: Path, xml: str) -> list[dict]:
    images = []
    n_frames = 0
    for image in ElementTree.fromstring(xml).iterfind("{*}Image"):
        for pixels in image.iterfind("{*}Pixels"):
            # tifffile makes a list as long as any of these counts.
            n_frames += math.prod(int(pixels.attrib[f"Size{axis}"]) for axis in "TZC")
            counts = (int(data.get("PlaneCount", data.get("NumPlanes", 0))) for data in pixels.iterfind("{*}TiffData"))
            check_extent(path, max(n_frames, sum(counts)))
            names = [channel.get("Name", "") for channel in pixels.iterfind("{*}Channel")]
            x, y, z = (
                micrometres(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "um"))
                for axis in "XYZ"
            )
            time = seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
            spacing = Spacing(tiff_tags.unless_default(x), z, time, tiff_tags.unless_default(y))
            images.append({"channel_names": tuple(names), "spacing": spacing, "position": image.get("Name", "")})
    return images


def _imagej_metadata(path: Path, tiff: tifffile.TiffFile) -> dict:
    imagej, page = tiff.imagej_metadata or {}, tiff.pages.first
    if "cf" in imagej:
        raise InputError(
            f"{path} has an ImageJ calibration function, which gives its values another meaning; "
            "convert it to 32-bit in ImageJ to apply the function, or remove it under Analyze > Calibrate."
        )
    unit = imagej.get("unit")
    spacing = Spacing(
        tiff_tags.pixel_side(page, "X", unit),
        micrometres(imagej.get("spacing"), imagej.get("zunit", unit)),
        seconds(imagej.get("finterval"), imagej.get("tunit", "s")),
        tiff_tags.pixel_side(page, "Y", imagej.get("yunit", unit)),
    )
    labels = imagej.get("Labels", [])
    labels = [labels] if isinstance(labels, str) else labels
    n_channels = imagej.get("channels", 1)
    names = labels[:n_channels] if n_channels > 1 else labels
    return {"spacing": spacing, "channel_names": tuple(name.partition("\n")[0] for name in names)}


def _plain_metadata(page: tifffile.TiffPage) -> dict:
    unit = "cm" if page.resolutionunit == _CENTIMETRE else None
    width, height = (tiff_tags.pixel_side(page, axis, unit) for axis in "XY")
    return {"spacing": Spacing(width, pixel_height=height)}
