"""The layout and metadata of plain, ImageJ and OME TIFF files."""

import math
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from stokesbtd.errors import InputError
from stokesbtd.io.container import Container, Spacing, check_extent, damaged, micrometres, seconds
from stokesbtd.io.micromanager import open_stack
from stokesbtd.io.raw import RawArray
from stokesbtd.io.tiff_pages import ABSENT, TiffPages, check_directories, open_file

_CENTIMETRE = 3  # of the ResolutionUnit tag. Dots per inch describe a printout, not the sample.


def open_tiff(path: Path) -> list[Container]:
    """One container for each position."""
    with open_file(path) as tiff:
        if not tiff.pages:
            raise damaged(path, "it has no pages")
        if not (tiff.is_micromanager and "IndexMap" in (tiff.micromanager_metadata or {})):
            check_directories(path, tiff)
            ome = _ome_images(path, tiff.ome_metadata) if tiff.ome_metadata else []
            return [_container(path, tiff, *found) for found in _full_size_series(path, tiff, ome)]
    return open_stack(path)


def _full_size_series(path: Path, tiff: tifffile.TiffFile, ome: list[dict]) -> list[tuple[Any, dict]]:
    series = tiff.series
    if series[0].kind == "generic" and (tiff.is_shaped or tiff.is_imagej or ome):
        raise damaged(path, "its pages do not match its description")
    if series[0].kind == "ome":
        if len(series) < len(ome):
            raise damaged(path, f"{len(series)} of the {len(ome)} images that it declares are stored")
        named = zip(series, ome, strict=True)
        return [(one, metadata) for one, metadata in named if one.name.lower() not in ("label", "macro", "thumbnail")]
    full_size = [one for one in series if not one.keyframe.is_reduced] or series
    metadata = _imagej_metadata(tiff) if tiff.is_imagej else _plain_metadata(tiff)
    return [(one, metadata) for one in full_size]


def _container(path: Path, tiff: tifffile.TiffFile, series: Any, metadata: dict) -> Container:
    page = series.keyframe
    axes = "".join(axis if axis in "TZCYXS" else "Q" for axis in series.axes)
    if "Y" not in axes or "X" not in axes or page.imagedepth > 1:
        raise InputError(f"{path} has the axes {series.axes}, which are not a stack of images; save it as one.")
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not tiff.is_imagej and _is_colour_table(page.colormap):
        raise InputError(f"{path} holds indices into a colour table; save the intensities as a grey image.")
    common = {"path": path, "axes": axes, "shape": series.shape, **metadata}
    if series.kind != "ome" and series.dataoffset is not None:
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
        return TiffPages(**common, dtype=series.dtype, paths=paths, pages=np.array(pages), samples=page.samplesperpixel)
    raise InputError(f"{path} has the axes {series.axes}, with pages that are not images; save it as CYX.")


def _is_colour_table(colormap: np.ndarray | None) -> bool:
    """A grey ramp, or one that a viewer tinted, leaves the indices as intensities."""
    return colormap is not None and bool((np.diff(colormap.astype(int)) < 0).any())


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
            spacing = Spacing(
                micrometres(pixels.get("PhysicalSizeX"), pixels.get("PhysicalSizeXUnit", "um")),
                micrometres(pixels.get("PhysicalSizeZ"), pixels.get("PhysicalSizeZUnit", "um")),
                seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")),
            )
            images.append({"channel_names": tuple(names), "spacing": spacing, "position": image.get("Name", "")})
    return images


def _imagej_metadata(tiff: tifffile.TiffFile) -> dict:
    imagej = tiff.imagej_metadata or {}
    unit = imagej.get("unit")
    spacing = Spacing(
        micrometres(_pixel_step(tiff), unit),
        micrometres(imagej.get("spacing"), imagej.get("zunit", unit)),
        seconds(imagej.get("finterval"), imagej.get("tunit", "s")),
    )
    labels = imagej.get("Labels", [])
    labels = [labels] if isinstance(labels, str) else labels
    n_channels = imagej.get("channels", 1)
    names = labels[:n_channels] if n_channels > 1 else labels
    return {"spacing": spacing, "channel_names": tuple(name.partition("\n")[0] for name in names)}


def _plain_metadata(tiff: tifffile.TiffFile) -> dict:
    is_metric = tiff.pages.first.resolutionunit == _CENTIMETRE
    return {"spacing": Spacing(micrometres(_pixel_step(tiff), "cm" if is_metric else None))}


def _pixel_step(tiff: tifffile.TiffFile) -> float | None:
    pixels, length = tiff.pages.first.tags.valueof("XResolution", (0, 1))
    return length / pixels if pixels else None
