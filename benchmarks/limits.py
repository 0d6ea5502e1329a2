"""Each stated limit of size, reached and passed by a whole command, under a cap on memory and time."""

import tempfile
from pathlib import Path

import numpy as np
from cases import MEGABYTE, Case, launch
from common import parser, print_table
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from stokesbtd.runtime import limits

SECONDS = 600
SIDE = int(limits.MAX_PIXELS**0.5)
RANK = limits.MAX_TOTAL_RANK // limits.MAX_STATES


def frames(*shape, is_read=True):
    """Of uint8, as (M, [B,] H, W). Those that are refused by their header stay empty."""

    def write(folder):
        case = Case(folder, tuple(min(size, 512) for size in shape[-2:]), shape[0], "uint8")
        stored = np.lib.format.open_memmap(folder / "frames.npy", "w+", np.uint8, shape)
        for target, frame in zip(stored, case.frames, strict=True) if is_read else ():
            target[:] = np.tile(frame, np.floor_divide(shape[-2:], case.shape))
        return [folder / "frames.npy", *case.instrument, "--axes", "CBYX" if len(shape) == 4 else "CYX"]

    return write


def headerless(height, width):
    def write(folder):
        np.resize(Case(folder, (height, 512)).mosaic.T, (width, height)).T.tofile(folder / "frame.raw")
        sizes = ["--width", width, "--height", height, "--pixel-format", "Mono8"]
        return [folder / "frame.raw", *sizes, "--instrument", "mosaic"]

    return write


def regions(count, as_rois=False):
    """Of 4 x 4 pixels each."""

    def write(folder):
        rows, columns = np.indices((1536, 1024)) // 4
        labels = 1 + rows * 256 + columns
        path = folder / ("rois.zip" if as_rois else "labels.npy")
        if as_rois:
            corners = 4 * np.transpose(np.divmod(range(count), 256))
            boxes = (ImagejRoi(roitype=ROI_TYPE.RECT, top=y, left=x, bottom=y + 4, right=x + 4) for y, x in corners)
            roiwrite(path, boxes, name=map(str, range(count)), mode="w")
        else:
            np.save(path, labels * (labels <= count))
        return [*frames(6, 1536, 1024)(folder), "--regions", path]

    return write


SMALL = frames(6, 250, 250)
TRIALS = {  # the input, the command, and the cap in GiB
    f"{limits.MAX_FRAMES} frames": (frames(limits.MAX_FRAMES, 250, 250), "run", 3),
    f"{limits.MAX_BANDS} bands": (frames(6, limits.MAX_BANDS, 250, 250), "run", 3),
    f"{limits.MAX_BANDS + 1} bands": (frames(6, limits.MAX_BANDS + 1, 250, 250), "run", 3),
    f"{limits.MAX_STATES} states": (SMALL, f"run --states {limits.MAX_STATES}", 3),
    f"{limits.MAX_STATES + 1} states": (SMALL, f"run --states {limits.MAX_STATES + 1}", 3),
    f"Total rank {limits.MAX_TOTAL_RANK}": (SMALL, f"run --states {limits.MAX_STATES} --rank {RANK}", 3),
    "One more rank a state": (SMALL, f"run --states {limits.MAX_STATES} --rank {RANK + 1}", 3),
    f"{limits.MAX_REGIONS:,} labels": (regions(limits.MAX_REGIONS), "run", 3),
    f"{limits.MAX_REGIONS:,} ROIs": (regions(limits.MAX_REGIONS, as_rois=True), "run", 3),
    "One more label": (regions(limits.MAX_REGIONS + 1), "run", 3),
    "One more ROI": (regions(limits.MAX_REGIONS + 1, as_rois=True), "run", 3),
    f"Headerless, 16 x {limits.MAX_SERIES_SIDE:,}": (headerless(16, limits.MAX_SERIES_SIDE), "run", 6),
    "Headerless, two more columns": (headerless(16, limits.MAX_SERIES_SIDE + 2), "run", 3),
    f"{SIDE} x {SIDE} pixels": (frames(6, SIDE, SIDE), "recover --method cone", 18),
    f"{SIDE} x {SIDE + 1} pixels": (frames(6, SIDE, SIDE + 1, is_read=False), "run", 3),
    f"{limits.MAX_SAMPLES:,} samples": (frames(limits.MAX_FRAMES, 4096, 2048), "recover --method cone", 12),
    "One more column": (frames(limits.MAX_FRAMES, 4096, 2049, is_read=False), "run", 3),
}


def rows(words):
    for name, (write, command, gibibytes) in TRIALS.items():
        if not any(word in name for word in words):
            continue
        with tempfile.TemporaryDirectory() as folder:
            line = [*command.split(), *write(Path(folder)), "-q", "-o", Path(folder, "out")]
            seconds, peak, status, _, errors = launch(line, memory=gibibytes * 2**30, seconds=SECONDS)
        is_refused = status == 2 and ("limit" in errors or "from 1 to" in errors)
        outcome = "done" if status == 0 else "refused" if is_refused else errors.strip()[-200:]
        yield name, f"`{command}`", gibibytes, outcome, seconds, round(peak / MEGABYTE)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", default=[""], help="the rows whose name holds one of these words")
    chosen = options.parse_args()
    header = "Input", "Command", "Cap, GiB", "Outcome", "Seconds", "Peak MB"
    print_table(header, rows(["33"] if chosen.quick else chosen.only))
