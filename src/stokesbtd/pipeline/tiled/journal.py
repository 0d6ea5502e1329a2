"""The record of finished work, with a checksum of every file that it wrote.

Nothing is forced to the disk while tiles are processed. After a power cut any file may be short, zeroed or absent,
this one too, so a run that resumes trusts only what it can verify.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from stokesbtd.runtime.files import write_whole
from stokesbtd.runtime.threads import parallel_map

JOURNAL = "progress"  # a folder inside the store, removed when every tile is done

Checksums = dict[str, int]  # CRC-32 by the path in the store


class Journal:
    """The plan of a run on the first line, then a line for each tile that has passed a step."""

    def __init__(self, store: Path) -> None:
        self.store, self.folder = store, store / JOURNAL
        self.log = self.folder / "tiles.jsonl"
        self.steps: dict[str, dict[int, Any]] = {"fit": {}, "blend": {}, "unreadable": {}}
        self.plan: dict[str, Any] | None = None
        for line in self._lines():
            if isinstance(line, dict):
                self.plan = line
            elif self.plan is not None:
                step, number, result, _ = line
                self.steps[step][number] = result

    def start(self, plan: dict[str, Any], resume: bool) -> set[str]:
        """Begin a new log, with the earlier lines whose files are intact if `resume`. Returns those files."""
        earlier = self._lines() if resume else ()
        self.steps = {step: {} for step in self.steps}
        self.plan = json.loads(json.dumps(plan))
        verified: set[str] = set()
        with write_whole(self.log, durable=True) as log:
            log.write(_encoded(plan))
            for line in earlier:
                if isinstance(line, list) and all(parallel_map(self._is_intact, line[3].items())):
                    step, number, result, files = line
                    self.steps[step][number] = result
                    verified.update(files)
                    log.write(_encoded(line))
        return verified

    def record(self, step: str, number: int, result: Any, files: Checksums | None = None) -> None:
        with self.log.open("ab") as log:
            log.write(_encoded([step, number, result, files or {}]))
        self.steps[step][number] = json.loads(json.dumps(result))  # as a resumed run would see it

    @property
    def failures(self) -> dict[int, str]:
        causes = sorted(self.steps["unreadable"].items())
        return {number: cause for number, cause in causes if number not in self.steps["fit"]}

    def _lines(self) -> Iterator[Any]:
        """Without those that were cut short or zeroed."""
        with suppress(FileNotFoundError, NotADirectoryError), self.log.open("rb") as log:
            for line in log:
                with suppress(ValueError):
                    yield json.loads(line.decode())

    def _is_intact(self, file: tuple[str, int]) -> bool:
        name, checksum = file
        try:
            return zlib.crc32((self.store / name).read_bytes()) == checksum
        except OSError:
            return False


def _encoded(line: Any) -> bytes:
    return json.dumps(line).encode() + b"\n"
