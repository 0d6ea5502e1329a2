"""Time every public feature, from Python and as a whole command, with its peak memory.

    python benchmarks/features.py                          # small, 5mp and the odd shapes and types
    python benchmarks/features.py --inputs 50mp --features recover command
    python benchmarks/features.py --tables share limits

Python rows are warm, and their memory is what the call holds beyond its input. Command rows include start-up, and
their memory is that of the command's largest process.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from common import parser, peak_memory, print_table, timed

import stokesbtd as sb
from stokesbtd.plot.report import save_png
from stokesbtd.runtime import limits

# Name: shape, frames, type. Only the main features run on the inputs after the first three.
INPUTS = {
    "small": ((250, 250), 6, "uint16"),
    "5mp": ((2048, 2448), 6, "uint16"),
    "50mp": ((6480, 7740), 6, "uint16"),
    "square": ((1024, 1024), 6, "uint16"),
    "wide": ((53, 19793), 6, "uint16"),
    "odd": ((1021, 1031), 6, "uint16"),
    "uint8": ((1024, 1024), 6, "uint8"),
    "float64": ((1024, 1024), 6, "float64"),
    "non-contiguous": ((1024, 1024), 6, "uint16"),
    "36-frames": ((1024, 1024), 36, "uint16"),
}
MAIN = ("read TIFF", "estimate_noise", "recover, patches", "recover, pinv", "decompose, automatic", "command: run")
GIVEN = {"n_states": 4, "rank": 30}
MEGABYTE = 1e6

# Runs a command from a small parent, since a child's peak memory starts at that of its parent.
LAUNCHER = """
import json, resource, subprocess, sys, time
cap = int(sys.argv[1])
if cap:
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
start = time.perf_counter()
done = subprocess.run(sys.argv[3:], capture_output=True, text=True, timeout=float(sys.argv[2]))
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
peak *= 1 if sys.platform == "darwin" else 1024
print(json.dumps([seconds, peak, done.returncode, done.stdout, done.stderr]))
"""
# The command, with a clock around decompose, recover, and the whole of the computing.
CLOCKED = """
import sys, time
from stokesbtd.cli import main
spent = []
def clocked(function):
    def call(*args, **options):
        start = time.perf_counter()
        result = function(*args, **options)
        spent.append(time.perf_counter() - start)
        return result
    return call
def import_with_clocks(name, load=main.import_module):
    pipeline = load("stokesbtd.pipeline.pipeline")
    load("stokesbtd").project_to_cone([1, 0, 0])  # Numba's own start is part of neither
    recovery = load("stokesbtd.recovery.recover").Recovery
    recovery.estimates = clocked(recovery.estimates)
    pipeline.fit_model = clocked(pipeline.fit_model)
    pipeline.Pipeline.fit_apply = clocked(pipeline.Pipeline.fit_apply)
    return load(name)
main.import_module = import_with_clocks
assert main.main() == 0 and len(spent) == 3
print(*spent)
"""


class Case:
    """One simulated input. Its files and intermediate results are made when a feature first needs them."""

    def __init__(self, folder, shape, n_frames=6, dtype="uint16", contiguous=True):
        self.folder, self.shape, self.dtype, self.contiguous = folder, shape, dtype, contiguous
        self.angles = np.arange(n_frames) * 180 / n_frames
        self.matrix = sb.instruments.six_state() if n_frames == 6 else sb.instruments.retarder(self.angles, 132)

    def measure(self, matrix, dtype, seed=0):
        """A scene of at most 1024 pixels a side, mirrored out to the full size, under fresh noise."""
        small = tuple(min(size, 1024) for size in self.shape)
        stokes = sb.simulate.regions(small, instrument=np.eye(matrix.shape[1]), seed=5).stokes
        rng, scale = np.random.default_rng(seed), 60 if dtype == "uint8" else 1000
        padding = [(0, full - part) for full, part in zip(self.shape, small, strict=True)]
        frames = np.empty((len(matrix), *self.shape), dtype)
        for frame, row in zip(frames, matrix, strict=True):
            clean = np.pad((scale * np.tensordot(row, stokes, 1)).astype(np.float32), padding, "symmetric")
            frame[:] = (clean + 0.03 * scale * rng.standard_normal(self.shape, np.float32)).clip(0, 4.25 * scale)
        return frames

    @cached_property
    def frames(self):
        frames = self.measure(self.matrix, self.dtype)
        return frames if self.contiguous else np.moveaxis(np.moveaxis(frames, 0, -1).copy(), -1, 0)

    @cached_property
    def mosaic(self):
        frames = self.measure(sb.instruments.linear(), "uint8")
        raw = frames[2].copy()
        raw[::2, 1::2], raw[1::2, ::2], raw[1::2, 1::2] = (
            frames[1, ::2, 1::2],
            frames[3, 1::2, ::2],
            frames[0, 1::2, 1::2],
        )
        return raw

    @cached_property
    def mask(self):
        return np.random.default_rng(1).integers(0, 20, self.frames.shape, np.uint8) > 0

    @cached_property
    def blank(self):
        return np.random.default_rng(2).integers(480, 520, self.frames.shape, np.uint16)

    @cached_property
    def stokes(self):
        return sb.recover(self.frames, self.matrix, method="cone")

    @cached_property
    def analysis(self):
        return sb.analyze(self.frames, self.matrix, method="cone", **GIVEN)

    @cached_property
    def model(self):
        self.analysis.fit.save(self.folder / "model.npz")
        return self.folder / "model.npz"

    @cached_property
    def tiff(self):
        tifffile.imwrite(self.folder / "frames.tif", self.frames, photometric="minisblack", metadata={"axes": "CYX"})
        return self.folder / "frames.tif"

    @cached_property
    def series(self):
        planes = np.broadcast_to(self.frames, (2, *self.frames.shape))
        tifffile.imwrite(self.folder / "series.ome.tif", planes, photometric="minisblack", metadata={"axes": "TCYX"})
        return self.folder / "series.ome.tif"

    @cached_property
    def png(self):
        imagecodecs.imwrite(self.folder / "mosaic.png", self.mosaic, level=1)
        return self.folder / "mosaic.png"

    @cached_property
    def instrument(self):
        np.savetxt(self.folder / "instrument.csv", self.matrix, delimiter=",")
        return "--instrument", self.folder / "instrument.csv"

    def output(self, name="out"):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name


def python_features(c):
    """Name: the attributes of the case to make beforehand, and the call."""

    def recover(needs="frames", **options):
        return needs, lambda: sb.recover(c.frames, c.matrix, mask=c.mask if needs == "mask" else None, **options)

    def decompose(needs="frames", **options):
        return needs, lambda: sb.decompose(c.frames, c.matrix, mask=c.mask if needs == "mask" else None, **options)

    def corrected(**options):
        return sb.analyze(c.frames, c.matrix, method="pinv", segment=False, **options)

    return {
        "read TIFF": ("tiff", lambda: sb.read(c.tiff)),
        "read PNG mosaic": ("png", lambda: sb.read(c.png)),
        "demosaic": ("mosaic", lambda: sb.demosaic(c.mosaic)),
        "estimate_noise": ("frames", lambda: sb.estimate_noise(c.frames, c.matrix)),
        "analyze, pinv only": ("frames", corrected),
        "analyze, pinv, dark and gamma": ("frames", lambda: corrected(dark=10, gamma=1.2, check_order=False)),
        "analyze, pinv and blank": ("blank", lambda: corrected(blank=c.blank)),
        **{f"recover, {method}": recover(method=method) for method in ("patches", "pinv", "cone")},
        "recover, patches, 5% masked": recover("mask"),
        "recover, patches, mosaic": ("mosaic", lambda: sb.recover(c.mosaic, sb.instruments.mosaic())),
        "recover, patches, colour mosaic": (
            "mosaic",
            lambda: sb.recover(c.mosaic, sb.instruments.mosaic(bayer="rggb")),
        ),
        "decompose, automatic": decompose(),
        "decompose, automatic, 5% masked": decompose("mask"),
        **{f"decompose, R 4, L 30, {name}": decompose(solver=name, **GIVEN) for name in ("hals", "admm", "bpg")},
        "decompose, R 4, L 30, paper": decompose(objective="paper", **GIVEN),
        "decompose, R 4, L 30, random start": decompose(init="random", **GIVEN),
        "decompose, warm start": ("analysis", lambda: sb.decompose(c.frames, c.matrix, init=c.analysis.fit)),
        "decompose, fixed states": ("analysis", lambda: sb.decompose(c.frames, c.matrix, states=c.analysis.fit.states)),
        **{
            name: ("stokes", lambda name=name: getattr(sb, name)(c.stokes))
            for name in ("dop", "dolp", "aolp", "ellipticity", "birefringence", "project_to_cone", "is_physical")
        },
        "correct_blank": ("stokes", lambda: sb.correct_blank(c.stokes, c.stokes)),
        "report": ("analysis", lambda: save_png(c.analysis.report(), c.folder / "report.png")),
        "save, without the report": ("analysis", lambda: c.analysis.save(c.output(), report=False)),
        "load a model": ("model", lambda: sb.load(c.model)),
    }


def command_features(c):
    commands = {
        "command: inspect": lambda: ["inspect", c.tiff, *c.instrument],
        "command: recover": lambda: ["recover", c.tiff, *c.instrument, "-o", c.output()],
        "command: run": lambda: ["run", c.tiff, *c.instrument, "-o", c.output()],
        "command: run, mosaic": lambda: ["run", c.png, "--instrument", "mosaic", "-o", c.output()],
    }
    if find_spec("distributed") and find_spec("zarr"):
        commands["command: run, 2 planes"] = lambda: ["run", c.series, *c.instrument, "-o", c.output("out.ome.zarr")]
    if c.shape[0] <= 250:
        commands |= {"command: --help": lambda: ["--help"], "command: demo": lambda: ["demo", "-o", c.output()]}
    return commands


def launch(words, program=("-m", "stokesbtd"), memory=0, seconds=3600):
    """Seconds, peak bytes, exit status, output and error output."""
    line = [sys.executable, "-c", LAUNCHER, memory, seconds, sys.executable, *program, *words]
    return json.loads(subprocess.run(list(map(str, line)), stdout=subprocess.PIPE, check=True).stdout)


def feature_rows(options, folder):
    for name in options.inputs:
        shape, n_frames, dtype = INPUTS[name]
        case = Case(folder, (48, 64) if options.quick else shape, n_frames, dtype, name != "non-contiguous")

        def wanted(feature, name=name):
            in_scope = (name in ("small", "5mp", "50mp") and not options.quick) or feature in MAIN
            return in_scope and any(word in feature for word in options.features)

        for feature, (needs, call) in python_features(case).items():
            if wanted(feature):
                getattr(case, needs)
                compile_first(feature, folder, name)
                seconds, peak = timed(lambda call=call: peak_memory(call))
                if seconds < 3 and not options.quick:  # tracing slows only the calls that are mostly Python
                    seconds = timed(call, 3 if seconds < 0.5 else 1)[0]
                yield name, feature, seconds, round(peak / MEGABYTE)
        for feature, words in command_features(case).items():
            if wanted(feature):
                seconds, peak, status, _, errors = launch(words())
                assert status == 0, errors
                yield name, feature, seconds, round(peak / MEGABYTE)


def compile_first(feature, folder, name):
    """Run the feature on a tiny input of the same type."""
    (folder / "tiny").mkdir(exist_ok=True)
    tiny = Case(folder / "tiny", (48, 64), *INPUTS[name][1:], name != "non-contiguous")
    python_features(tiny)[feature][1]()


def share_rows(options, folder):
    """The whole command on a full mosaic, against its two main steps and against BM3D."""
    shape = (48, 64) if options.quick else INPUTS["5mp"][0]
    case = Case(folder, shape)
    mosaics = {"simulated": case.png}
    if not options.quick and (options.data / "fruits").is_dir():
        mosaics["fruits (Maeda, polanalyser)"] = options.data / "fruits/fruits_IMX250MZR.png"
    peer = None
    if find_spec("bm3d") and not options.quick:
        import bm3d

        crop = sb.demosaic(case.mosaic[:512, :512])[0]
        peer = 3 * timed(lambda: bm3d.bm3d(crop, 2.0))[0] * case.mosaic.size / crop.size  # its time follows the pixels
    for name, path in mosaics.items():
        if not any(word in name for word in options.features):
            continue
        words = ["run", path, "--instrument", "mosaic", "-q", "-o"]
        runs = []
        for _ in range(1 if options.quick else 3):
            seconds, _, status, printed, errors = launch([*words, case.output()], ("-c", CLOCKED))
            assert status == 0, errors
            runs.append([seconds, *map(float, printed.splitlines()[-1].split())])
        seconds, recover, decompose, computing = min(runs)
        shares = (f"{1 - part / seconds:.1%}" for part in (computing, decompose + recover))
        yield name, seconds, recover, decompose, *shares, peer or "-", f"1/{peer / seconds:.0f}" if peer else "-"


def limit_rows(options, folder):
    """Each stated limit, reached and passed, under a cap on memory and time."""
    side = int(limits.MAX_PIXELS**0.5)
    ranks = limits.MAX_TOTAL_RANK // limits.MAX_STATES
    trials = {
        f"{limits.MAX_FRAMES} frames": ((250, 250), limits.MAX_FRAMES, "run", 3),
        f"{limits.MAX_STATES} states": ((250, 250), 6, f"run --states {limits.MAX_STATES}", 3),
        f"{limits.MAX_STATES + 1} states": ((250, 250), 6, f"run --states {limits.MAX_STATES + 1}", 3),
        f"total rank {limits.MAX_TOTAL_RANK}": ((250, 250), 6, f"run --states {limits.MAX_STATES} --rank {ranks}", 3),
        "one more rank a state": ((250, 250), 6, f"run --states {limits.MAX_STATES} --rank {ranks + 1}", 3),
        f"{side} x {side} pixels": ((side, side), 6, "recover --method cone", 16),
        f"{side} x {side + 1} pixels": ((side, side + 1), 6, "run", 3),
        f"{limits.MAX_SAMPLES:,} samples": ((4096, 2048), limits.MAX_FRAMES, "recover --method cone", 12),
        "one more column": ((4096, 2049), limits.MAX_FRAMES, "run", 3),
    }
    for name, (shape, n_frames, command, gigabytes) in trials.items():
        if (options.quick and "33" not in name) or not any(word in name for word in options.features):
            continue
        case = Case(folder, tuple(min(size, 512) for size in shape), n_frames, "uint8")
        stored = np.lib.format.open_memmap(folder / "frames.npy", "w+", np.uint8, (n_frames, *shape))
        if shape[1] % 2 == 0:  # the others are refused by their header
            for target, frame in zip(stored, case.frames, strict=True):
                target[:] = np.tile(frame, np.floor_divide(shape, case.shape))
            del target
        del stored
        words = [*command.split(), folder / "frames.npy", *case.instrument, "-q", "-o", case.output()]
        seconds, peak, status, _, errors = launch(words, memory=gigabytes * 2**30, seconds=600)
        outcome = {0: "done", 2: "refused"}.get(status, errors.strip()[-200:])
        yield name, f"`{command}`", f"{gigabytes} GiB, 600 s", outcome, seconds, round(peak / MEGABYTE)


TABLES = {
    "features": (feature_rows, ("Input", "Feature", "Seconds", "Peak MB")),
    "share": (
        share_rows,
        (
            "Mosaic",
            "Command, s",
            "recover, s",
            "decompose, s",
            "Start-up, files, report",
            "The same with noise and demosaicing",
            "BM3D, s",
            "Of BM3D",
        ),
    ),
    "limits": (limit_rows, ("Input", "Command", "Cap", "Outcome", "Seconds", "Peak MB")),
}


def main():
    options = parser(__doc__)
    options.add_argument("--inputs", nargs="*", choices=INPUTS, help="default: all but 50mp")
    options.add_argument("--features", nargs="+", default=[""], help="only rows whose name holds one of these words")
    options.add_argument("--tables", nargs="+", choices=TABLES, default=["features", "share"])
    chosen = options.parse_args()
    if chosen.inputs is None:
        chosen.inputs = ["small"] if chosen.quick else [name for name in INPUTS if name != "50mp"]
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen.tables:
            rows, header = TABLES[name]
            print_table(header, rows(chosen, Path(folder)))
    print(f"\nMeasured in {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
