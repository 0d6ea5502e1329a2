"""A position whose header cannot be read. It is an error when its planes are, and so does not stop the others."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from stokesbtd.io.container import Container, Frames
from stokesbtd.runtime.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Broken(Container):
    sound: Container  # another position, whose layout it is taken to have
    cause: str

    def read_into(self, frames: Frames, rows: slice, columns: slice) -> None:
        raise InputError(self.cause)


def open_each(paths: dict[Path, str], open_one: Callable[[Path], list[Container]]) -> list[Container]:
    """The positions at each path, by its name. A file that an earlier one has brought along is not opened again."""
    opened: dict[Path, list[Container]] = {}
    causes: dict[Path, str] = {}
    seen: set[Path] = set()
    for path, name in paths.items():
        if path in seen:
            continue
        try:
            opened[path] = _named(open_one(path), name)
            seen.update(source for one in opened[path] for source in one.sources)
        except InputError as error:
            causes[path] = str(error)
    sound = next((one for inner in opened.values() for one in inner if not isinstance(one, Broken)), None)
    if sound is None:
        raise InputError(next(iter(causes.values())))
    for path, cause in causes.items():
        opened[path] = [broken(path, paths[path], cause, sound)]
    return [one for path in paths for one in opened.get(path, ())]


def broken(path: Path, position: str, cause: str, sound: Container) -> Broken:
    return Broken.based_on(sound, path=path, position=position, cause=cause, sound=sound)


def _named(positions: list[Container], name: str) -> list[Container]:
    if len(positions) == 1:
        return [replace(positions[0], position=name)]
    return [replace(one, position=f"{name} {one.position or index}") for index, one in enumerate(positions)]
