"""Files that appear complete or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from uuid import uuid4

DRAFTS = "*.partial"  # what a process leaves when it is killed while writing


@contextmanager
def write_whole(path: Path) -> Iterator[IO[bytes]]:
    """Safe also when two processes write one file at once."""
    draft = path.with_name(DRAFTS.replace("*", uuid4().hex))
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
