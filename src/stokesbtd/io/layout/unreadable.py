"""A position whose header cannot be read. It is an error when its planes are, and so does not stop the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stokesbtd.io.container import Container
from stokesbtd.runtime.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Broken(Container):
    like: Container  # a sound position, whose layout it is taken to have
    cause: str

    def read_into(self, out: np.ndarray, numbers: Sequence[int], rows: slice, columns: slice) -> None:
        raise InputError(self.cause)

    def laid_out_as(self, like: Container) -> "Broken":
        return _broken(self.path, self.position, like, self.cause)


def open_each(paths: dict[Path, str], open_one: Callable[[Path], list[Container]]) -> list[Container]:
    """The positions at each path, by its name. A file that an earlier one has brought along is not opened again."""
    found: list[Container | tuple[Path, str]] = []
    seen: set[Path] = set()
    for path, name in paths.items():
        if path in seen:
            continue
        try:
            inner = open_one(path)
        except InputError as error:
            found.append((path, str(error)))
            continue
        for index, one in enumerate(inner):
            seen.update(one.sources)
            found.append(replace(one, position=name if len(inner) == 1 else f"{name} {one.position or index}"))
    sound = [one for one in found if isinstance(one, Container) and not isinstance(one, Broken)]
    if not sound:
        raise InputError(next(one[1] for one in found if isinstance(one, tuple)))
    return [_broken(one[0], paths[one[0]], sound[0], one[1]) if isinstance(one, tuple) else one for one in found]


def _broken(path: Path, position: str, like: Container, cause: str) -> Broken:
    return Broken(path=path, position=position, like=like, cause=cause, axes=like.axes, shape=like.shape, **like.stated)
