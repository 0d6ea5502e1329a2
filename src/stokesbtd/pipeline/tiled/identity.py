"""What must be the same for a run to continue another: its settings, and the pixels of each tile."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from stokesbtd import __version__
from stokesbtd.io.dataset import Dataset
from stokesbtd.pipeline.record import FORMAT_VERSION
from stokesbtd.pipeline.tiled.tiles import Tile
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import parallel_map

_UNREADABLE, _EMPTY = "unreadable", "empty"
_BATCH = 16  # tiles between looks at the clock
_QUIET_SECONDS = 1


def identify(
    dataset: Dataset, tiles: list[Tile], recipe: dict[str, Any], show: Callable[[str], None]
) -> dict[str, Any]:
    """Digests by the name that a refusal would use, and one stamp a tile."""
    picked = [(one.name, one.frames, one.rows, one.columns, one.container.spacing) for one in dataset.positions]
    selection = picked, dataset.channel_names, dataset.band_names, dataset.origin.gamma
    parts = {"version": (__version__, FORMAT_VERSION), "selection": selection, **recipe}
    stamps: list[str] = []
    start = time.monotonic()
    for first in range(0, len(tiles), _BATCH):
        stamps += parallel_map(partial(_stamp, dataset), tiles[first : first + _BATCH])
        if time.monotonic() - start > _QUIET_SECONDS:
            show(f"Reading: {len(stamps)} of {len(tiles)} tiles")
    return {"recipe": {name: digest(value) for name, value in parts.items()}, "stamps": stamps}


def never_acquired(tiles: list[Tile], identity: dict[str, Any]) -> set[int]:
    """The numbers of the tiles whose whole plane is empty. An empty part of a plane is the canvas of a slide."""
    acquired = {tile.plane for tile, stamp in zip(tiles, identity["stamps"], strict=True) if stamp != _EMPTY}
    return {tile.number for tile in tiles if tile.plane not in acquired}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=_plain).encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    if hasattr(value, "__dataclass_fields__") and not hasattr(value, "intensities"):
        return {field.name: getattr(value, field.name) for field in fields(value) if field.compare}
    array = np.asarray(value)
    if array.size <= 1024 or array.dtype.kind == "O":
        return repr(value) if array.dtype.kind == "O" else array.tolist()
    return array.shape, array.dtype.str, hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()


def _stamp(dataset: Dataset, tile: Tile) -> str:
    """From the content: names, sizes and times can all be the same for another sample."""
    try:
        frames = dataset.read(tile.plane, tile.rows.window, tile.columns.window)
    except InputError:
        return _UNREADABLE
    is_empty = not frames.any() or (frames.dtype.kind == "f" and np.isnan(frames).all())
    return _EMPTY if is_empty else digest(frames)


def difference(earlier: dict[str, Any], now: dict[str, Any], repairable: set[int]) -> str:
    """What has changed, in words, or nothing. The files of `repairable` tiles, which were never used, may change."""
    if changed := [name for name, value in now["recipe"].items() if earlier["recipe"].get(name) != value]:
        return f"other settings ({', '.join(changed)})"
    for number, (before, after) in enumerate(zip(earlier["stamps"], now["stamps"], strict=True)):
        if before not in (after, _UNREADABLE) and number not in repairable:
            return "other input, or input files that have changed since"
    return ""
