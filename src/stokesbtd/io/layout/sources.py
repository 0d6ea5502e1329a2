"""From what a user names (a file, several, a folder, a store) to one container for each position."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stokesbtd.io.container import Container, reading
from stokesbtd.io.formats import micromanager
from stokesbtd.io.formats.detection import SUFFIXES, open_file, open_image
from stokesbtd.io.formats.ndtiff import FULL_SIZE, INDEX
from stokesbtd.io.formats.ome_zarr import UNFINISHED, is_zarr, open_zarr
from stokesbtd.io.layout.file_set import FileSet
from stokesbtd.io.layout.frame_names import listing, name_pattern, natural_key, sorted_as_text
from stokesbtd.io.layout.grey import as_grey, looks_grey
from stokesbtd.io.layout.unreadable import open_each
from stokesbtd.runtime.errors import InputError

Source = str | os.PathLike | Sequence[str | os.PathLike]

_NOT_A_SAMPLE = re.compile(r"(dark|blank|background|bg|flat|mask)(?![a-z])", re.IGNORECASE)
_COMPUTED_STORES = ("reconstruction.zarr", "transfer_function.zarr")
_ATTEMPTS = 8  # to find a readable file that shows the layout of a series


@dataclass(frozen=True)
class Opened:
    positions: list[Container]
    given: str | None = "stored"  # where the order of the channels comes from; None for a folder, which has none
    left_out: Sequence[str] = ()


def open_source(source: Source, n_frames: int | None, is_series: bool = False) -> Opened:
    """`is_series` says that the user has named a time or z axis."""
    named = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(named, Sequence) or not named or not all(isinstance(one, str | os.PathLike) for one in named):
        raise InputError("No input file was named; give a path or a list of paths.")
    paths = [path for one in named for path in expand(Path(one).absolute())]
    if is_series:
        paths = _counted(paths)
    if len(paths) == 1 and paths[0].is_dir():
        return _open_folder(paths[0], n_frames)
    if any(path.is_dir() for path in paths):
        return _open_positions(_counted(paths), n_frames)
    return _open_files(paths, n_frames, "given")


def expand(path: Path) -> list[Path]:
    """What a shell would make of `*`, `?` and `[]`. A file or folder that has such a name is itself."""
    with reading(path):
        if path.exists():
            return [path]
        folder = next((parent for parent in path.parents if parent.exists()), Path())
    pattern = str(path.relative_to(folder))
    if matches := sorted(glob.glob(pattern, root_dir=folder)):  # noqa: PTH207 (Path.glob takes hidden files too)
        return [folder / match for match in matches]
    if set(pattern) & set("*?["):
        raise InputError(f"No file matches {path}; check the pattern.")
    raise InputError(f"{path} does not exist; check the name.")


def _open_folder(folder: Path, n_frames: int | None) -> Opened:
    if folder.suffix == UNFINISHED:
        raise InputError(f"{folder} is the output of a run that has not finished; repeat its command to resume it.")
    if is_zarr(folder):
        return Opened(open_zarr(folder))
    if (folder / FULL_SIZE / INDEX).is_file():
        folder /= FULL_SIZE
    stores = [inner for inner in _entries(folder) if is_zarr(inner) and _is_input(inner)]
    if stores and _NOT_A_SAMPLE.match(folder.name):  # waveorder's bg_0, whatever else it holds
        return _open_store(folder, stores)
    images, positions = _images_in(folder), [inner for inner in _entries(folder) if _is_position(inner)]
    aside = {path for path in images if _NOT_A_SAMPLE.match(path.name)}
    if len(aside) == len(images) and not positions:
        aside = set()  # a folder that was named for its blank or dark frames
    if kept := [path for path in images if path not in aside]:
        return replace(_open_files(kept, n_frames, None), left_out=[_stem(path) for path in sorted(aside)])
    if positions:
        return _open_positions(positions, n_frames)
    if stores:
        return _open_store(folder, stores)
    raise InputError(f"{folder} holds no TIFF, PNG, BMP or .npy file; name the folder that has the frames.")


def _open_store(folder: Path, stores: list[Path]) -> Opened:
    """waveorder keeps a blank as background.zarr, beside the stores that it computes from it."""
    raw = [store for store in stores if store.name not in _COMPUTED_STORES] or stores
    if len(raw) > 1:
        names = listing([store.name for store in raw])
        raise InputError(f"{folder} holds the stores {names}; name the one that has the frames.")
    return Opened(open_zarr(raw[0]))


def _entries(folder: Path) -> list[Path]:
    with reading(folder):
        visible = [path for path in folder.iterdir() if not path.name.startswith(".")]
    return sorted(visible, key=lambda path: natural_key(path.name))


def _images_in(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.suffix.lower() in SUFFIXES and not path.is_dir()]


def _is_input(folder: Path) -> bool:
    """Results that were written beside the input are not more input."""
    return folder.suffix != UNFINISHED and not (folder / "run.json").exists()


def _is_position(path: Path) -> bool:
    return path.is_dir() and _is_input(path) and bool(_images_in(path))


def _open_positions(paths: list[Path], n_frames: int | None) -> Opened:
    positions = open_each({path: _stem(path) for path in paths}, lambda path: open_source(path, n_frames).positions)
    has_no_order = any(isinstance(one, FileSet) and one.axes.startswith("C") for one in positions)
    return Opened(positions, None if has_no_order else "stored")


def _open_files(paths: list[Path], n_frames: int | None, given: str | None) -> Opened:
    [(twice, count)] = Counter(paths).most_common(1)
    if count > 1:
        raise InputError(f"{twice} is named twice; list each file once.")
    if len(paths) == 1 and given:
        return Opened(open_file(paths[0]))
    frames = [path for path in paths if micromanager.parse_frame_name(path)]
    if frames and (given is None or len(frames) == len(paths)):
        return Opened(_open_acquisition(frames, whole=given is None))
    kinds = Counter(name_pattern(path.name) for path in paths)
    first = _first_readable(sorted(paths, key=lambda path: -kinds[name_pattern(path.name)]))
    if len(paths) == 1 or set(paths) <= {path for one in first for path in one.sources}:
        return Opened(first)  # the files of one OME-TIFF, Micro-Manager stack or NDTiff
    template = first[0]
    if len(first) > 1 or sum(length > 1 for length in template.frame_grid) > 1:
        return _open_positions(paths, n_frames)
    if template.axes.endswith("S") and (template.shape[-1] != n_frames or looks_grey(template)):
        template = as_grey(template)  # if it is not grey, reading it says so
    folder = Path(os.path.commonpath(paths))

    def stacked(axis: str, members: list[Path], **known: Any) -> list[Container]:
        places = dict(enumerate(members))
        return [FileSet.of(template, places, axis, (len(places),), path=folder, open_member=open_image, **known)]

    if template.n_frames == 1 and n_frames != 1:
        names = tuple(_stem(path.relative_to(folder)) for path in paths)
        return Opened(stacked("C", paths, channel_names=names), given)
    if template.n_frames > 1 and n_frames == 1:
        return _open_positions(paths, n_frames)
    return Opened(stacked("T", _counted(paths)))


def _counted(paths: list[Path]) -> list[Path]:
    """Files that a shell has sorted as text, in numeric order. Any other order is the user's own."""
    is_from_shell = sorted_as_text([str(path.with_suffix("")) for path in paths])
    return sorted(paths, key=lambda path: natural_key(str(path))) if is_from_shell else paths


def _open_acquisition(frames: list[Path], whole: bool) -> list[Container]:
    template = _first_readable(frames)[0]
    template = as_grey(template) if "S" in template.axes else template
    positions: dict[tuple[Path, str], list[Path]] = {}
    for path in frames:
        positions.setdefault((path.parent, (micromanager.parse_frame_name(path) or {}).get("P", "")), []).append(path)
    return [micromanager.open_frames(paths, template, whole, open_image) for paths in positions.values()]


def _first_readable(paths: list[Path]) -> list[Container]:
    """A damaged file is reported when its plane is read, and must not stop the rest of a series."""
    errors = []
    for path in paths[:_ATTEMPTS]:
        try:
            return open_file(path)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _stem(path: Path) -> str:
    name = path.name if path.is_absolute() else path.as_posix()
    is_image = path.suffix.lower() in (*SUFFIXES, ".zarr")
    return name.removesuffix(path.suffix).removesuffix(".ome") if is_image else name
