"""The record of finished work. Zarr cannot tell a chunk that was never written from an empty one, so this does."""

import json
import shutil
from pathlib import Path
from typing import Any

from stokesbtd.atomic import write_whole
from stokesbtd.io.container import read_json, reading

JOURNAL = "progress"  # a folder inside the store, removed when every tile is done


class Journal:
    """The plan of a run, and a line for each tile that has passed a step. Only the driver writes to it."""

    def __init__(self, store: Path, resume: bool = True) -> None:
        self.folder = store / JOURNAL
        self.log = self.folder / "tiles.jsonl"
        self.plan: dict[str, Any] | None = None
        self.steps: dict[str, dict[int, Any]] = {"fit": {}, "blend": {}, "unreadable": {}}
        self.intact = 0  # bytes of the log, without a last line that a kill or a full disk cut short
        if resume and (self.folder / "plan.json").is_file():
            self.plan = read_json(self.folder / "plan.json")
        if self.plan and self.log.is_file():
            with reading(self.log), self.log.open("rb") as lines:
                for line in lines:
                    if line.endswith(b"\n"):
                        step, number, result = json.loads(line)
                        self.steps[step][number] = result
                        self.intact += len(line)

    def clear(self) -> None:
        """Remove an earlier run. Its plan goes first, so that a kill cannot leave a plan without its tiles."""
        for path in (self.folder / "plan.json", self.log, *self.folder.glob("*.npz")):
            path.unlink(missing_ok=True)
        for path in set(self.folder.parent.iterdir()) - {self.folder}:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def save_plan(self, plan: dict[str, Any]) -> None:
        text = json.dumps(plan)
        with write_whole(self.folder / "plan.json") as file:
            file.write(text.encode())
        self.plan = json.loads(text)

    def record(self, step: str, number: int, result: Any) -> None:
        line = json.dumps([step, number, result]).encode() + b"\n"
        with self.log.open("ab") as file:
            file.truncate(self.intact)
            file.write(line)
        self.intact += len(line)
        self.steps[step][number] = json.loads(line)[2]  # as a resumed run would see it

    @property
    def failures(self) -> dict[int, str]:
        return {
            number: why for number, why in sorted(self.steps["unreadable"].items()) if number not in self.steps["fit"]
        }
