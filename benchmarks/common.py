"""What the benchmarks share: options, clocks, tables and the real measurements."""

import argparse
import time
import tracemalloc
from pathlib import Path

import numpy as np

OUTPUT = Path(__file__).parent / "output"


def parser(description):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--quick", action="store_true", help="small sizes and few runs, to check that it works")
    options.add_argument(
        "--data",
        type=Path,
        default=Path(__file__).parents[2] / "shared" / "data",
        help="folder of real measurements (brain, fruits, polarizers, smileys); skipped when it is absent",
    )
    return options


def timed(function, repeats=1):
    """The shortest time in seconds, and the last result."""
    best = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        best = min(best, time.perf_counter() - start)
    return best, result


def peak_memory(function):
    """The most bytes that NumPy, Numba and Python hold at once during the call, beyond what they held before."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def print_table(header, rows):
    """Print Markdown, a row as soon as it is measured."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print(
            "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )


def brain(data):
    """Frames and instrument of the paper's section 4.2 (Foltz and Mehta, Zenodo 5178487), or None."""
    import tifffile

    if not (data / "brain").is_dir():
        print(f"Skipped the brain image: it is not in {data}.")
        return None
    return tifffile.imread(data / "brain/brain.tif"), np.loadtxt(
        data / "brain/instrument.csv", delimiter=",", skiprows=1
    )
