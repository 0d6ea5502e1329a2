"""The formats of results: TIFF for Fiji, CSV and JSON."""

import csv
import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from stokesbtd.core.bands import in_band
from stokesbtd.core.preview import thin
from stokesbtd.runtime.files import write_whole

_CLASSIC_TIFF_BYTES = 2**32 - 2**25


class Image(NamedTuple):
    """Named channels."""

    data: np.ndarray  # (C, [B,] H, W)
    channel_names: tuple[str, ...]


def write_tiff(
    path: Path,
    image: Image,
    pixel: tuple[float | None, float | None] = (None, None),
    info: str = "",
    colors: np.ndarray | None = None,
    bands: Mapping[str, np.ndarray] | None = None,
) -> None:
    """An ImageJ hyperstack with channel names, display ranges and a pixel's width and height in micrometres.

    Names and `info` go in ImageJ's binary fields, so any text stays text. `colors` are RGB rows in [0, 1], one for
    each value of an 8-bit image. The `bands` of an image, given with their colours, become ImageJ's channels, and the
    image's own channels become its slices.
    """
    metadata: dict[str, Any] = {"axes": "CYXS", "Labels": list(image.channel_names), "Info": info or "stokesbtd"}
    options: dict[str, Any] = {"photometric": "minisblack"}
    ranges = [display_range(channel) for channel in thin(image.data[0] if image.data.ndim == 4 else image.data)]
    if bands and image.data.ndim == 4:
        metadata |= {"axes": "ZCYXS", "mode": "composite", "Ranges": np.ravel(ranges).tolist()}
        metadata["Labels"] = [in_band(name, band) for name in image.channel_names for band in bands]
        metadata["LUTs"] = [np.outer(colour, range(256)).round().astype(np.uint8) for colour in bands.values()]
    elif colors is not None:
        table = np.zeros((3, 256), np.uint16)
        table[:, : len(colors)] = np.round(255 * colors.T) * 257
        options = {"photometric": "palette", "colormap": table}
    elif len(image.data) > 1:
        metadata |= {"mode": "grayscale", "Ranges": np.ravel(ranges).tolist()}
    else:
        metadata |= {"min": ranges[0][0], "max": ranges[0][1]}
    width, height = pixel
    if width and height:
        metadata["unit"] = "micron"
        options["resolution"] = 1 / width, 1 / height
    # Past 4 GiB, ImageJ's own files keep one directory and let the planes follow it.
    truncate = image.data.nbytes > _CLASSIC_TIFF_BYTES
    planes: Any = image.data[..., None]  # or a width of 1 would be taken for the axis of colour samples
    if image.data.ndim == 4:  # plane by plane, as they are not in this order in memory
        options |= {"shape": planes.shape, "dtype": planes.dtype}
        planes = (plane for channel in planes for plane in channel)
    tifffile.imwrite(path, planes, imagej=True, metadata=metadata, truncate=truncate, **options)


def write_csv(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    """An undefined number is an empty cell. Text that a spreadsheet would run as a formula gets a leading quote."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        for number, row in enumerate(rows):
            if not number:
                writer.writerow(row)
            writer.writerow(map(_cell, row.values()))


def write_json(path: Path, record: dict[str, Any]) -> None:
    """Strict JSON: arrays become lists, and NaN becomes null."""
    with write_whole(path, durable=True) as file:
        file.write(json.dumps(plain(record), indent=2, allow_nan=False).encode() + b"\n")


def display_range(channel: np.ndarray) -> tuple[float, float]:
    """Limits for a viewer that a few extreme pixels do not set."""
    finite = channel[::3, ::3][np.isfinite(channel[::3, ::3])]
    low, high = np.percentile(finite, (0.1, 99.9)).tolist() if finite.size else (0, 1)
    return low, high if high > low else low + 1


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.7g}" if math.isfinite(value) else ""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value
    return value


def plain(value: Any) -> Any:
    """What JSON can hold."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
