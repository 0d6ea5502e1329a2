"""Where a run writes. Work goes to NAME.unfinished, which takes the name that was asked for only at the end."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import locket

from stokesbtd.errors import InputError
from stokesbtd.io.ome_zarr import UNFINISHED
from stokesbtd.io.results_folder import RECORD
from stokesbtd.pipeline.series.identity import difference, digest
from stokesbtd.pipeline.series.journal import JOURNAL, Journal


class Destination:
    def __init__(self, output: str | os.PathLike, overwrite: bool, inputs: Iterable[Path]) -> None:
        if not Path(output).name.lower().endswith(".zarr"):
            raise InputError(f"The output {output} is not named as a Zarr store; name it like results.ome.zarr.")
        self.final = Path(output).resolve()
        self.draft = self.final.with_name(self.final.name + UNFINISHED)
        self.overwrite = overwrite
        for path in {parent.resolve() for parent in {path if path.is_dir() else path.parent for path in inputs}}:
            for store in (self.final, self.draft):
                if path.is_relative_to(store):
                    raise InputError(f"{store} holds an input of this run; name another output.")
        if self.draft.exists() and not (self.draft / JOURNAL).is_dir() and _entries(self.draft):
            raise InputError(f"{self.draft} is not from an earlier run and would be lost; name another output.")

    def finished_record(self, identity: dict[str, Any]) -> dict[str, Any] | None:
        """The record of this very run, if it has already ended: a kill may have come just after that."""
        record = self._earlier_record()
        if record and record["complete"] and record["fingerprint"] == digest(identity) and not self.overwrite:
            shutil.rmtree(self.final / JOURNAL, ignore_errors=True)
            return record
        return None

    @contextmanager
    def claim(self, identity: dict[str, Any]) -> Iterator[Journal]:
        """The journal to continue, or an empty one. A draft that holds no finished tile is not left behind."""
        self._reopen_or_refuse(identity)
        (self.draft / JOURNAL).mkdir(parents=True, exist_ok=True)
        with self._locked():
            journal = self._journal(identity)
            try:
                yield journal
            except BaseException:
                if not Journal(self.draft).steps["fit"]:
                    (journal.folder / "plan.json").unlink(missing_ok=True)
                    shutil.rmtree(self.draft, ignore_errors=True)
                raise

    def publish(self, keep_journal: bool) -> None:
        """Earlier results are replaced only now."""
        replaced = self.draft / JOURNAL / "replaced"
        shutil.rmtree(replaced, ignore_errors=True)
        if self.final.exists():
            self._check_replaceable()  # again, as the run may have taken days
            self.final.rename(replaced)
        self.draft.rename(self.final)
        shutil.rmtree(self.final / JOURNAL / ("replaced" if keep_journal else ""), ignore_errors=True)

    def _earlier_record(self) -> dict[str, Any] | None:
        if not self.final.exists() or (self.final.is_dir() and not any(self.final.iterdir())):
            return None
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads((self.final / RECORD).read_bytes())
            if record["software"] == "stokesbtd" and record["fingerprint"]:
                return record
        raise InputError(f"{self.final} is not from an earlier run and would be lost; name another output.")

    def _reopen_or_refuse(self, identity: dict[str, Any]) -> None:
        record = self._earlier_record()
        if record is None:
            return
        reason = "results"
        if not record["complete"] and not self.draft.exists() and (journal := Journal(self.final)).plan:
            if not (change := difference(journal.plan, identity, set(journal.failures))):
                self.final.rename(self.draft)  # to try its unreadable planes again
                return
            reason = f"a run with {change}"
        if not self.overwrite:
            raise InputError(
                f"{self.final} already holds {reason}; name another output, or replace it with --overwrite."
            )
        self._check_replaceable()

    def _check_replaceable(self) -> None:
        record = self._earlier_record()
        if record and (added := _entries(self.final) - {*record["files"], JOURNAL}):
            raise InputError(f"{self.final / min(added)} is not from an earlier run and would be lost; move it away.")

    def _journal(self, identity: dict[str, Any]) -> Journal:
        journal = Journal(self.draft)
        change = difference(journal.plan, identity, set(journal.failures)) if journal.plan else ""
        if change and not self.overwrite:
            raise InputError(
                f"{self.draft} holds an unfinished run with {change}; "
                "repeat its command to resume it, or start again with --overwrite."
            )
        for job in journal.folder.glob("*.job"):  # stops the tasks that an earlier driver left on a cluster
            job.unlink()
        return Journal(self.draft, resume=not change)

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


def _entries(folder: Path) -> set[str]:
    """Without hidden files, such as those of a file browser. A file counts as its own entry."""
    return {path.name for path in folder.iterdir() if path.name[0] != "."} if folder.is_dir() else {folder.name}
