"""A folder of results appears whole or not at all, and replaces nothing but earlier results."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stokesbtd.core.quantity_table import GLARE, by_image, quantities
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.files import publish

RECORD = "run.json"  # lists the files of its run, and is the last to arrive
RESULTS = (
    *(f"{image}.tif" for image in by_image(quantities(4, circular_light=True) + GLARE)),
    "uncertainty.tif",
    "saturated.tif",
    "maps.tif",
    "labels.tif",
    "states.csv",
    "rois.csv",
    "model.npz",
    "report.png",
    RECORD,
)


def check_folder(folder: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> list[str]:
    """Refuse a folder that results may not go to. Returns the names of the earlier results in it."""
    nearest = _nearest_existing(folder)
    if not nearest.is_dir():
        raise InputError(f"{nearest} is not a folder, so results cannot go to {folder}; name another output.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"There is no permission to write to {nearest}; name another output.")
    if nearest != folder:
        return []
    present = [name for name in RESULTS if os.path.lexists(folder / name)]
    earlier = _recorded(folder)
    for path in filter(Path.exists, inputs):
        if path.samefile(folder):
            raise InputError(f"{folder} is the input, and results would mix with its frames; name another output.")
        if any((folder / name).exists() and path.samefile(folder / name) for name in present):
            raise InputError(f"{path} is an input, and results in {folder} would replace it; name another output.")
    for name in present:
        if name not in earlier or not (folder / name).is_file():
            raise InputError(f"{folder / name} is not from an earlier run and would be lost; name another output.")
    if present and not overwrite:
        raise InputError(f"{folder} already holds results; name another output, or replace them with `overwrite=True`.")
    return present


@contextmanager
def staged(folder: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Gives a hidden folder to write to. Its files go to the disk, and then to `folder`, if the block ends well."""
    inputs = list(inputs)
    check_folder(folder, overwrite, inputs)
    with tempfile.TemporaryDirectory(prefix=".stokesbtd-", dir=_nearest_existing(folder)) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        yield new
        earlier = check_folder(folder, overwrite, inputs)  # again: another run may have finished meanwhile
        moves = [(new, folder)]
        if folder.exists():
            moves = [(folder / name, old / name) for name in reversed(earlier)]
            moves += [(new / name, folder / name) for name in RESULTS if (new / name).exists()]
        publish(new, moves)


def _nearest_existing(path: Path) -> Path:
    return next(candidate for candidate in (path, *path.parents) if os.path.lexists(candidate))


def _recorded(folder: Path) -> list[str]:
    try:
        record = json.loads((folder / RECORD).read_bytes())
        return list(record["files"]) if record["software"] == "stokesbtd" else []
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return []
