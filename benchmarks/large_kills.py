"""Kill runs at random moments, damage what they wrote last as a power cut would, resume, and compare the bytes.

Every third kill is of one worker instead, which the run must survive.
"""

import hashlib
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import common
import numpy as np
import psutil
from large import command, write_series


def contents(store):
    files = (file for file in store.rglob("*") if file.is_file())
    return {file.relative_to(store): hashlib.sha256(file.read_bytes()).digest() for file in files}


def stage(output):
    journal = output.with_name(output.name + ".unfinished") / "progress"
    with suppress(OSError):
        log = (journal / "tiles.jsonl").read_text()
        fitted, blended = (log.count(f'["{step}"') for step in ("fit", "blend"))
        return f"{fitted} fitted, {blended} blended"
    return "finished" if output.exists() else "surveying" if any(journal.glob("*.job")) else "starting"


def damage(output, rng):
    """Empty, zero or delete some of the files that were written last. Returns how many."""
    draft = output.with_name(output.name + ".unfinished")
    files = sorted((file for file in draft.rglob("*") if file.is_file()), key=lambda file: file.stat().st_mtime_ns)
    hit = [file for file in files[-rng.choice([5, 50, 500]) :] if rng.random() < 0.5]
    for file in hit:
        size = (0, file.stat().st_size, None)[rng.integers(3)]
        if size is None:
            file.unlink()
        else:
            file.write_bytes(bytes(size))
    return len(hit)


def disturb(arguments, output, victim, delay, rng):
    """Returns how far the run had come, and the number of files that were damaged."""
    with psutil.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as driver:
        time.sleep(delay)
        while driver.poll() is None and stage(output) == "starting":
            time.sleep(0.01)
        reached = stage(output)
        with suppress(psutil.NoSuchProcess, ValueError):
            workers = driver.children()
            for process in [driver, *workers] if victim == "all" else [max(workers, key=memory)]:
                process.kill()
    if victim == "worker":
        assert driver.returncode == 0
        return reached, 0
    time.sleep(0.1)
    damaged = damage(output, rng)
    subprocess.run(arguments, stdout=subprocess.DEVNULL, check=True)
    return reached, damaged


def memory(process):
    return process.memory_info().rss


def main():
    options = common.parser(__doc__)
    options.add_argument("--kills", type=int, default=30)
    options.add_argument("--seed", type=int, default=0)
    args = options.parse_args()
    rng, outcomes = np.random.default_rng(args.seed), []
    with tempfile.TemporaryDirectory() as scratch:
        source, output = write_series(Path(scratch, "a.ome.tif"), 2 if args.quick else 4, 512), Path(scratch, "a.zarr")
        arguments = command(source, output, "--workers", 2, "--tile", 256)
        for _ in range(2):  # the first run may compile
            shutil.rmtree(output, ignore_errors=True)
            seconds, _ = common.timed(lambda: subprocess.run(arguments, stdout=subprocess.DEVNULL, check=True))
        expected = contents(output)

        def trial(index):
            shutil.rmtree(output)
            victim, delay = ("all", "all", "worker")[index % 3], rng.uniform(0.1, 0.9) * seconds
            reached, damaged = disturb(arguments, output, victim, delay, rng)
            outcomes.append(contents(output) == expected)
            return victim, delay, reached, damaged, "identical" if outcomes[-1] else "DIFFERENT"

        trials = map(trial, range(2 if args.quick else args.kills))
        common.print_table(("killed", "after seconds", "stage", "files damaged", "output"), trials)
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
