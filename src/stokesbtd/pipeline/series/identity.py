"""What must be the same for a run to continue another: its settings, and the files behind each tile."""

import hashlib
import json
from contextlib import suppress
from dataclasses import fields
from typing import Any

import numpy as np

from stokesbtd import __version__
from stokesbtd.io.dataset import Dataset
from stokesbtd.pipeline.series.tiles import Tile
from stokesbtd.pipeline.settings import Settings

FORMAT_VERSION = 1


def identify(dataset: Dataset, settings: Settings, tiles: list[Tile], **options: Any) -> dict[str, Any]:
    """Digests by the name that a refusal would use, and one stamp a tile."""
    picked = [(one.name, one.frames, one.rows, one.columns, one.container.spacing) for one in dataset.positions]
    parts = {"version": (__version__, FORMAT_VERSION), "selection": (picked, dataset.channel_names), **options}
    parts |= {field.name: getattr(settings, field.name) for field in fields(settings)}
    return {
        "recipe": {name: digest(value) for name, value in parts.items()},
        "stamps": [_stamp(dataset, tile) for tile in tiles],
    }


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=_plain).encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    if hasattr(value, "__dataclass_fields__") and not hasattr(value, "intensities"):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    array = np.asarray(value)
    if array.size <= 1024 or array.dtype.kind == "O":
        return repr(value) if array.dtype.kind == "O" else array.tolist()
    return array.shape, array.dtype.str, hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()


def _stamp(dataset: Dataset, tile: Tile) -> str:
    """Names, sizes and times of modification, as reading everything again would cost too much."""
    seen = []
    for path in dataset.files(tile.plane, tile.rows.window, tile.columns.window):
        with suppress(OSError):
            status = path.stat()
            seen.append((path.name, status.st_size, status.st_mtime_ns))
    return digest(seen)


def difference(earlier: dict[str, Any], now: dict[str, Any], repairable: set[int]) -> str:
    """What has changed, in words, or nothing. The files of `repairable` tiles, which were never used, may change."""
    if changed := [name for name, value in now["recipe"].items() if earlier["recipe"].get(name) != value]:
        return f"other settings ({', '.join(changed)})"
    pairs = enumerate(zip(earlier["stamps"], now["stamps"], strict=True))
    return "input files that have changed since" if any(a != b and n not in repairable for n, (a, b) in pairs) else ""
