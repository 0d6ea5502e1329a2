"""The metadata of OME-Zarr 0.4 and 0.5: pyramids of TCZYX arrays, label images and plates.

Label images are TZYX. napari makes a layer of each channel of an image, so a channel axis in its labels would fall
on the image's time axis.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from stokesbtd.io.formats.ome_zarr import is_zarr
from stokesbtd.io.write.ome_zarr_chunks import ZSTD_LEVEL, Pyramid

_ZARR_FORMATS: dict[str, Any] = {"0.4": 2, "0.5": 3}


@dataclass(frozen=True)
class Channel:
    name: str
    low: float
    high: float
    color: Iterable[float]
    is_shown: bool


def create_levels(path: Path, pyramid: Pyramid, n_channels: int | None) -> None:
    """The arrays of an image or, without channels, of labels. What is never written reads as NaN, or as label 0."""
    times, z = pyramid.planes
    leading = (times, n_channels, z) if n_channels else (times, z)
    codecs: dict[str, Any]
    if pyramid.version == "0.5":
        codecs = {
            "compressors": (ZstdCodec(level=ZSTD_LEVEL, checksum=True), Crc32cCodec()),
            "dimension_names": tuple("tczyx" if n_channels else "tzyx"),
        }
    else:  # the checksum is inside each zstd frame; some readers refuse metadata that mention it
        codecs = {
            "compressors": {"id": "zstd", "level": ZSTD_LEVEL},
            "chunk_key_encoding": {"name": "v2", "separator": "/"},
        }
    for level in range(len(pyramid.chunks)):
        if not is_zarr(path / str(level)):  # its metadata stay once someone has added to them
            zarr.create_array(
                path / str(level),
                shape=(*leading, *pyramid.size_at(level)),
                chunks=(*[1] * len(leading), *pyramid.chunk_at(level)),
                dtype=np.float32 if n_channels else np.uint8,
                fill_value=np.nan if n_channels else 0,
                zarr_format=_ZARR_FORMATS[pyramid.version],
                **codecs,
            )


def describe_image(
    path: Path, name: str, pyramid: Pyramid, channels: Sequence[Channel], labels: dict[str, np.ndarray]
) -> None:
    """The metadata that makes the arrays at `path` an image. `labels` has the RGB colours of labels 1, 2 ..."""
    version = pyramid.version
    added = [other.name for other in sorted((path / "labels").iterdir()) if other.name not in labels and is_zarr(other)]
    _write_group(path / "labels", {"labels": [*labels, *added]}, version)
    for label, colors in labels.items():
        rgba = np.c_[np.round(255 * colors), np.full(len(colors), 255)].astype(int).tolist()
        described = {
            "colors": [{"label-value": value, "rgba": color} for value, color in enumerate(rgba, 1)],
            "source": {"image": "../../"},
        }
        attributes = {"multiscales": [_multiscale(label, pyramid, is_label=True)], "image-label": described}
        _write_group(path / "labels" / label, attributes, version)
    shown = [
        {
            "label": channel.name,
            "color": bytes(round(255 * part) for part in channel.color).hex().upper(),
            "active": channel.is_shown,
            "window": {"min": channel.low, "max": channel.high, "start": channel.low, "end": channel.high},
        }
        for channel in channels
    ]
    omero = {"id": 0, "name": name, "channels": shown}
    _write_group(path, {"multiscales": [_multiscale(name, pyramid, is_label=False)], "omero": omero}, version)


def describe_plate(path: Path, name: str, fields: Sequence[str], version: str) -> None:
    """The metadata of a plate whose images are at row/column/field."""
    wells: dict[tuple[str, ...], list[str]] = {}
    for row, column, field in (one.split("/") for one in fields):
        wells.setdefault((row, column), []).append(field)
    rows, columns = (sorted({well[axis] for well in wells}, key=lambda text: (len(text), text)) for axis in (0, 1))
    for row in rows:
        zarr.open_group(path / row, mode="a", zarr_format=_ZARR_FORMATS[version])
    for well, images in wells.items():
        _write_group(path.joinpath(*well), {"well": {"images": [{"path": image} for image in images]}}, version)
    plate = {
        "version": version,
        "name": name,
        "rows": [{"name": row} for row in rows],
        "columns": [{"name": column} for column in columns],
        "wells": [
            {"path": f"{row}/{column}", "rowIndex": rows.index(row), "columnIndex": columns.index(column)}
            for row, column in wells
        ],
        "field_count": max(map(len, wells.values())),
    }
    _write_group(path, {"plate": plate}, version)


def _multiscale(name: str, pyramid: Pyramid, is_label: bool) -> dict[str, Any]:
    spacing = pyramid.spacing
    axes = {
        "t": ("time", "second", spacing.time),
        "c": ("channel", "", None),
        "z": ("space", "micrometer", spacing.z),
        "y": ("space", "micrometer", spacing.pixel_height),
        "x": ("space", "micrometer", spacing.pixel),
    }
    if is_label:
        del axes["c"]
    *leading, height, width = (step or 1.0 for _, _, step in axes.values())
    datasets = []
    for level in range(len(pyramid.chunks)):
        top, left = (start + (2**level - 1) / 2 for start in pyramid.origin)  # the centre of the first pixel
        scale = [*leading, height * 2**level, width * 2**level]
        shift = [*[0.0] * len(leading), height * top, width * left]
        transforms = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": shift}]
        datasets.append({"path": str(level), "coordinateTransformations": transforms})
    described = [
        {"name": axis, "type": role} | ({"unit": unit} if step else {}) for axis, (role, unit, step) in axes.items()
    ]
    return {"name": name, "type": "nearest" if is_label else "mean", "axes": described, "datasets": datasets}


def _write_group(path: Path, attributes: dict[str, Any], version: str) -> None:
    if version == "0.5":
        attributes = {"ome": {"version": version, **attributes}}
    else:  # each part states the version
        for part in (*attributes.get("multiscales", ()), *attributes.values()):
            if isinstance(part, dict):
                part["version"] = version
    zarr.open_group(path, mode="a", zarr_format=_ZARR_FORMATS[version]).update_attributes(attributes)
