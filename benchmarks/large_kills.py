"""Kill a worker or the driver at random moments, and compare each outcome with an undisturbed run, byte for byte."""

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
        steps = [line.split('"')[1] for line in (journal / "tiles.jsonl").read_text().splitlines()]
        return f"{steps.count('fit')} fitted, {steps.count('blend')} blended"
    return "finished" if output.exists() else "surveying" if any(journal.glob("*.job")) else "starting"


def disturb(arguments, output, victim, delay):
    """Returns how far the run had come."""
    with psutil.Popen(arguments, stdout=subprocess.DEVNULL) as driver:
        time.sleep(delay)
        while victim == "worker" and driver.poll() is None and not driver.children():
            time.sleep(0.01)
        reached = stage(output)
        with suppress(psutil.NoSuchProcess, IndexError):
            (driver if victim == "driver" else driver.children()[0]).kill()
    if victim == "driver":
        subprocess.run(arguments, stdout=subprocess.DEVNULL, check=True)
    else:
        assert driver.returncode == 0
    return reached


def main():
    options = common.parser(__doc__)
    options.add_argument("--kills", type=int, default=20)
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
            victim, delay = ("driver", "worker")[index % 2], rng.uniform(0.1, 0.9) * seconds
            reached = disturb(arguments, output, victim, delay)
            outcomes.append(contents(output) == expected)
            return victim, delay, reached, "identical" if outcomes[-1] else "DIFFERENT"

        trials = map(trial, range(2 if args.quick else args.kills))
        common.print_table(("killed", "after seconds", "stage", "output"), trials)
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
