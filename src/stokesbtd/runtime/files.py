"""Files that appear complete or not at all, and that outlast a power cut."""

import errno
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO
from uuid import uuid4

DRAFT_SUFFIX = ".partial"  # of what a process leaves when it is killed while writing
_SYNC_THREADS, _SYNC_BATCH = 16, 1024  # a file system commits the requests that wait together


@contextmanager
def write_whole(path: Path, durable: bool = False) -> Iterator[IO[bytes]]:
    """Safe also when two processes write one file at once. A `durable` file is on the disk before it is named."""
    draft = path.with_name(uuid4().hex + DRAFT_SUFFIX)
    try:
        with draft.open("wb") as file:
            yield file
        if durable:
            sync(draft)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if durable:
        sync(path.parent)


def sync(path: Path) -> None:
    """Force a file, or the names in a folder, to the disk."""
    on_windows = os.name == "nt"
    if on_windows and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if on_windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # network shares cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def publish(draft: Path, moves: list[tuple[Path, Path]]) -> None:
    """Force the folder `draft` to the disk. Then make every move or, after an error or Ctrl-C, none."""
    paths = (Path(parent, name) for parent, _, names in os.walk(draft) for name in (*names, ""))
    with ThreadPoolExecutor(_SYNC_THREADS) as pool:
        while batch := list(islice(paths, _SYNC_BATCH)):
            list(pool.map(sync, filter(Path.exists, batch)))
    done = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            done.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(done):
            if not os.path.lexists(source):
                target.rename(source)
        raise
    sync(moves[-1][1].parent)
