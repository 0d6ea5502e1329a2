"""From what a user names (a file, several, a folder, a store) to one container for each position."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stokesbtd.io.container import Container, reading
from stokesbtd.io.formats import headerless, micromanager
from stokesbtd.io.formats.detection import KINDS, SUFFIXES, open_file, open_image
from stokesbtd.io.formats.ndtiff import FULL_SIZE, INDEX
from stokesbtd.io.formats.ome_zarr import UNFINISHED, is_zarr, open_zarr
from stokesbtd.io.layout.colour import Photograph, as_grey, as_photograph, looks_grey, looks_like_photograph
from stokesbtd.io.layout.file_set import FileSet
from stokesbtd.io.layout.frame_names import listing, name_pattern, natural_key, sorted_as_text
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
    remark: str = ""  # on another reading that fits too


def open_source(
    source: Source, n_frames: int | None, axes: str = "", frame_format: headerless.FrameFormat | None = None
) -> Opened:
    """`axes` are those that the user has named."""
    named = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(named, Sequence) or not named or not all(isinstance(one, str | os.PathLike) for one in named):
        raise InputError("No input file was named; give a path or a list of paths.")
    paths = [path for one in named for path in expand(Path(one).absolute())]
    if set(axes) & set("TZB") and not axes.endswith("B"):
        paths = _counted(paths)
    if frame_format and (opened := _open_headerless(paths, n_frames, frame_format)):
        return opened
    if len(paths) == 1 and paths[0].is_dir():
        return _open_folder(paths[0], n_frames, axes)
    if any(path.is_dir() for path in paths):
        return _open_positions(_counted(paths), n_frames)
    return _open_files(paths, n_frames, "given", axes)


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


def _open_folder(folder: Path, n_frames: int | None, axes: str) -> Opened:
    if folder.suffix == UNFINISHED:
        raise InputError(f"{folder} is the output of a run that has not finished; repeat its command to resume it.")
    if is_zarr(folder):
        return Opened(open_zarr(folder))
    if (folder / FULL_SIZE / INDEX).is_file():
        folder /= FULL_SIZE
    stores = [inner for inner in _entries(folder) if is_zarr(inner) and _is_input(inner)]
    if stores and _NOT_A_SAMPLE.match(folder.name):  # waveorder's bg_0, whatever else it holds
        return _open_store(folder, stores)
    positions = [inner for inner in _entries(folder) if _is_position(inner)]
    kept, aside = _samples_among(_best_images_in(folder), bool(positions))
    if kept:
        return replace(_open_files(kept, n_frames, None, axes), left_out=[_stem(path) for path in aside])
    if positions:
        return _open_positions(positions, n_frames)
    if stores:
        return _open_store(folder, stores)
    if bare := _images_in(folder, headerless.SUFFIXES):
        open_file(bare[0])  # says what is needed
    raise InputError(f"{folder} holds no {KINDS} file; name the folder that has the frames.")


def _open_headerless(paths: list[Path], n_frames: int | None, frame_format: headerless.FrameFormat) -> Opened | None:
    """None if the files have headers after all, as a mask beside headerless frames may."""
    given = None if len(paths) == 1 and paths[0].is_dir() else "given"
    paths, aside = (paths, []) if given else _samples_among(_images_in(paths[0], headerless.SUFFIXES))
    if not paths or paths[0].suffix.lower() in SUFFIXES or any(path.is_dir() for path in paths):
        return None
    template = _first_readable(paths, lambda path: [frame_format.open(path)])[0]
    opened = _stacked(template, paths, n_frames, given, frame_format.open) if paths[1:] else Opened([template])
    return replace(opened, left_out=[path.stem for path in aside])


def _samples_among(files: list[Path], has_others: bool = False) -> tuple[list[Path], list[Path]]:
    """And the files that are set aside. A folder with nothing else was named for its blank or dark frames."""
    aside = sorted(path for path in files if _NOT_A_SAMPLE.match(path.name))
    if len(aside) == len(files) and not has_others:
        return files, []
    return [path for path in files if not _NOT_A_SAMPLE.match(path.name)], aside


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


def _images_in(folder: Path, suffixes: Sequence[str] = SUFFIXES) -> list[Path]:
    return [path for path in _entries(folder) if path.suffix.lower() in suffixes and not path.is_dir()]


def _best_images_in(folder: Path) -> list[Path]:
    """JPEGs beside other images are previews or snapshots, unless the others are masks and the like."""
    images = _images_in(folder)
    exact = [path for path in images if path.suffix.lower() not in (".jpg", ".jpeg")]
    return exact if any(not _NOT_A_SAMPLE.match(path.name) for path in exact) else images


def _is_input(folder: Path) -> bool:
    """Results that were written beside the input are not more input."""
    return folder.suffix != UNFINISHED and not (folder / "run.json").exists()


def _is_position(path: Path) -> bool:
    return path.is_dir() and _is_input(path) and bool(_images_in(path))


def _open_positions(paths: list[Path], n_frames: int | None) -> Opened:
    positions = open_each({path: _stem(path) for path in paths}, lambda path: open_source(path, n_frames).positions)
    has_no_order = any(isinstance(one, FileSet) and one.axes.startswith("C") for one in positions)
    return Opened(positions, None if has_no_order else "stored")


def _open_files(paths: list[Path], n_frames: int | None, given: str | None, axes: str) -> Opened:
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
    fits_frames = template.axes.endswith("S") and (template.shape[-1] == n_frames or axes.endswith("C"))
    may_be_frames = not fits_frames or len(paths) == n_frames
    if (axes.endswith("B") or (may_be_frames and not axes.endswith("C"))) and looks_like_photograph(template):
        remark = " The files are taken as photographs; give `axes='TYXC'` if each holds the frames of one time."
        opened = _stacked(as_photograph(template), paths, n_frames, given, open_image)
        return replace(opened, remark=remark * (fits_frames and not axes))
    if template.axes.endswith("S") and (not fits_frames or looks_grey(template)):
        template = as_grey(template)  # if it is not grey, reading it says so
    if template.n_frames > 1 and n_frames == 1:
        return _open_positions(paths, n_frames)
    return _stacked(template, paths, n_frames, given, open_image)


def _stacked(
    template: Container, paths: list[Path], n_frames: int | None, given: str | None, opener: Callable[[Path], Container]
) -> Opened:
    """Files of one image each are frames, unless a measurement is one image. Others follow one another in time."""
    folder = Path(os.path.commonpath(paths))

    def along(axis: str, members: list[Path], **known: Any) -> list[Container]:
        places = dict(enumerate(members))
        return [FileSet.of(template, places, axis, (len(places),), path=folder, open_member=opener, **known)]

    if template.n_frames == (3 if isinstance(template, Photograph) else 1) and n_frames != 1:
        names = tuple(_stem(path.relative_to(folder)) for path in paths)
        return Opened(along("C", paths, channel_names=names), given)
    return Opened(along("T", _counted(paths)))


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


def _first_readable(paths: list[Path], opener: Callable[[Path], list[Container]] = open_file) -> list[Container]:
    """A damaged file is reported when its plane is read, and must not stop the rest of a series."""
    errors = []
    for path in paths[:_ATTEMPTS]:
        try:
            return opener(path)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _stem(path: Path) -> str:
    name = path.name if path.is_absolute() else path.as_posix()
    is_image = path.suffix.lower() in (*SUFFIXES, *headerless.SUFFIXES, ".zarr")
    return name.removesuffix(path.suffix).removesuffix(".ome") if is_image else name
