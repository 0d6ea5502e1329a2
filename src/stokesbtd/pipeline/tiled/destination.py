"""Where a run writes. Work goes to NAME.unfinished, which takes the name that was asked for only at the end."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

import locket

from stokesbtd.io.formats.ome_zarr import UNFINISHED
from stokesbtd.io.write.folder import RECORD
from stokesbtd.pipeline.tiled.identity import difference, digest
from stokesbtd.pipeline.tiled.journal import JOURNAL, Journal
from stokesbtd.pipeline.tiled.ownership import Ownership
from stokesbtd.pipeline.tiled.shelf import SHELVED
from stokesbtd.pipeline.tiled.store import recorded_arrays
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.files import publish

_OF_FILE_BROWSERS = re.compile(r"\.DS_Store|\._.*|\.directory|Thumbs\.db|desktop\.ini")


class Destination:
    def __init__(self, output: str | os.PathLike, overwrite: bool, inputs: Iterable[Path], arrays: list[str]) -> None:
        """`arrays` are the paths in the store of those that this run writes."""
        if not Path(output).name.lower().endswith(".zarr"):
            raise InputError(f"The output {output} is not named as a Zarr store; name it like results.ome.zarr.")
        self.final = Path(output).resolve()
        self.draft = self.final.with_name(self.final.name + UNFINISHED)
        self.overwrite, self.arrays = overwrite, arrays
        for path in {parent.resolve() for parent in {path if path.is_dir() else path.parent for path in inputs}}:
            for store in (self.final, self.draft):
                if path.is_relative_to(store):
                    raise InputError(f"{store} holds an input of this run; name another output.")
        is_other = self.draft.exists() and not (self.draft / JOURNAL).is_dir()
        if is_other and (not self.draft.is_dir() or Ownership(self.draft, arrays).foreign()):
            raise _not_ours(self.draft, "name another output")

    def finished_record(self, identity: dict[str, Any]) -> dict[str, Any] | None:
        """The record of this very run, if it has already ended: a kill may have come just after that."""
        record = self._earlier_record()
        if record and record["complete"] and record["fingerprint"] == digest(identity) and not self.overwrite:
            self._remove_journal()
            return record
        return None

    @contextmanager
    def claim(self, identity: dict[str, Any]) -> Iterator[tuple[Journal, bool]]:
        """The draft's journal, and whether to resume it. A draft without a finished tile is not left behind."""
        self._reopen_or_refuse(identity)
        (self.draft / JOURNAL).mkdir(parents=True, exist_ok=True)
        with self._locked():
            journal = Journal(self.draft)
            resume = journal.plan is not None and not self.overwrite
            if resume and (change := _change(journal, identity)):
                raise InputError(
                    f"{self.draft} holds an unfinished run with {change}; "
                    "repeat that run without `overwrite` to resume it, or start again with `overwrite=True`."
                )
            for job in journal.folder.glob("*.job"):  # stops the tasks that an earlier driver left running
                job.unlink()
            for shelved in journal.folder.glob(f"*{SHELVED}"):
                shelved.unlink(missing_ok=True)
            try:
                yield journal, resume
            except BaseException:
                if not journal.steps["fit"]:
                    self._own_draft(journal).remove()
                    with suppress(OSError):
                        self.draft.rmdir()
                raise

    def start(self, journal: Journal, plan: dict[str, Any], resume: bool) -> None:
        """Leave in the draft, of our own files, only those that the journal can vouch for."""
        own = self._own_draft(journal)
        replaces = (self._earlier_record() or {}).get("fingerprint")
        verified = journal.start(plan | {"arrays": sorted(map(str, own.arrays)), "replaces": replaces}, resume)
        own.remove(keep=lambda name: name in verified or (name.startswith(JOURNAL) and "factors" not in name))

    def publish(self, keep_journal: bool) -> None:
        """Earlier results are replaced only now, when the new ones are on the disk."""
        replaced = self.draft / JOURNAL / "replaced"
        shutil.rmtree(replaced, ignore_errors=True)
        moves = []
        if self.final.exists():  # it is checked again, as the run may have taken days
            moves = [(self.final / entry, self.draft / entry) for entry in self._check_replaceable()]
            moves.append((self.final, replaced))
        publish(self.draft, [*moves, (self.draft, self.final)])
        shutil.rmtree(self.final / JOURNAL / "replaced", ignore_errors=True)
        if not keep_journal:
            self._remove_journal()

    def _own_draft(self, journal: Journal) -> Ownership:
        return Ownership(self.draft, [*self.arrays, *(journal.plan or {}).get("arrays", ())])

    def _remove_journal(self) -> None:
        Ownership(self.final, ()).remove(keep=lambda name: not name.startswith(JOURNAL))

    def _earlier_record(self) -> dict[str, Any] | None:
        if not self.final.exists() or (self.final.is_dir() and not any(self.final.iterdir())):
            return None
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads((self.final / RECORD).read_bytes())
            if record["software"] == "stokesbtd" and record["fingerprint"]:
                return record
        raise _not_ours(self.final, "name another output")

    def _reopen_or_refuse(self, identity: dict[str, Any]) -> None:
        record = self._earlier_record()
        if record is None:
            return
        started = Journal(self.draft).plan or {}
        if self.overwrite or started.get("replaces") == record["fingerprint"]:  # as was asked when it started
            self._check_replaceable()
            return
        reason = "results"
        if not record["complete"] and not self.draft.exists() and (journal := Journal(self.final)).plan:
            if not (change := _change(journal, identity)):
                self.final.rename(self.draft)  # to try its unreadable planes again
                return
            reason = f"a run with {change}"
        raise InputError(
            f"{self.final} already holds {reason}; name another output, or replace it with `overwrite=True`."
        )

    def _check_replaceable(self) -> list[PurePosixPath]:
        """Refuse a store that someone has added to. Returns what file browsers left, which moves to the new one."""
        record = self._earlier_record()
        foreign = Ownership(self.final, recorded_arrays(record), record["files"]).foreign() if record else []
        if added := [entry for entry in foreign if not _OF_FILE_BROWSERS.fullmatch(entry.name)]:
            raise _not_ours(self.final / min(added), "move it away, or name another output")
        return foreign

    @contextmanager
    def _locked(self) -> Iterator[None]:
        lock = locket.lock_file(str(self.draft / JOURNAL / "lock"), timeout=0)
        try:
            lock.acquire()
        except locket.LockError:
            raise InputError(f"Another run is writing {self.final}; wait for it, or name another output.") from None
        try:
            yield
        finally:
            lock.release()


def _change(journal: Journal, identity: dict[str, Any]) -> str:
    return difference(journal.plan or {}, identity, set(journal.failures))


def _not_ours(path: Path, remedy: str) -> InputError:
    return InputError(f"{path} is not from an earlier run, or has been added to, and would be lost; {remedy}.")
