"""Which files in a store a run has written. Nothing else is ever deleted."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from stokesbtd.io.write.folder import RECORD
from stokesbtd.pipeline.tiled.journal import JOURNAL
from stokesbtd.runtime.files import DRAFT_SUFFIX

SUMMARIES = ("regions.csv", "report.png", "rois.csv", "states.csv", RECORD)
_ZARR_METADATA = (".zarray", ".zattrs", ".zgroup", "zarr.json")
_OME_KEYS = {"version", "multiscales", "omero", "labels", "image-label", "plate", "well"}
_CHUNK = re.compile(r"(c|\d+)(/\d+)*")
_DRAFT = re.compile(rf"[0-9a-f]{{32}}{re.escape(DRAFT_SUFFIX)}")
_IN_JOURNAL = re.compile(
    rf"{JOURNAL}(/(lock|tiles\.jsonl|plan\.json|workers\.log|(dark|mask|blank)\.npy|factors\d+\.npz"
    r"|[0-9a-f]{16}\.job|[0-9a-f]{32}-\d+\.recovered|replaced(/.*)?))?"
)


class Ownership:
    """A store with these arrays, by their paths in it, and these files at its top."""

    def __init__(self, store: Path, arrays: Iterable[str], summaries: Iterable[str] = SUMMARIES) -> None:
        self.store, self.arrays = store, set(map(PurePosixPath, arrays))
        self.nodes = self.arrays | {group for array in self.arrays for group in array.parents}
        self.summaries = set(summaries) & set(SUMMARIES)

    def foreign(self) -> list[PurePosixPath]:
        """What someone else has added. A folder stands for all that it holds."""
        return [entry for entry, is_own in self._entries(PurePosixPath()) if not is_own]

    def remove(self, keep: Callable[[str], bool] = lambda _: False) -> None:
        """Delete our files, and the folders that this leaves empty."""
        for entry, is_own in self._entries(PurePosixPath()):
            path = self.store / entry
            if is_own and not keep(str(entry)):
                with suppress(OSError):
                    path.rmdir() if path.is_dir() else path.unlink()

    def _entries(self, folder: PurePosixPath) -> Iterator[tuple[PurePosixPath, bool]]:
        """Each folder comes after its content."""
        for found in list(os.scandir(self.store / folder)):
            entry = folder / found.name
            is_own = not found.is_symlink() and self._is_own(entry)
            if is_own and found.is_dir():
                yield from self._entries(entry)
            yield entry, is_own

    def _is_own(self, entry: PurePosixPath) -> bool:
        if entry in self.nodes or str(entry) in self.summaries:
            return True
        if _DRAFT.fullmatch(entry.name) or _IN_JOURNAL.fullmatch(str(entry)):
            return True
        if entry.name in _ZARR_METADATA:
            return entry.parent in self.nodes and _attribute_names(self.store / entry) <= _OME_KEYS
        array = next((parent for parent in entry.parents if parent in self.arrays), None)
        return array is not None and bool(_CHUNK.fullmatch(str(entry.relative_to(array))))


def _attribute_names(path: Path) -> set[str]:
    with suppress(OSError, ValueError, AttributeError):
        content = json.loads(path.read_bytes())
        attributes = content if path.name == ".zattrs" else content.get("attributes", {})
        return {*attributes, *attributes.get("ome", ())} - {"ome"}
    return set()
