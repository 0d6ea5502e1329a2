"""Time every public feature, from Python and as a whole command, with its peak memory.

    python benchmarks/features.py                          # small, 5mp and the odd shapes and types
    python benchmarks/features.py --inputs 50mp --features recover command

Python rows are warm, and their memory is what the call holds beyond its input. Command rows include start-up, and
their memory is that of the command's largest process.
"""

import tempfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from cases import MEGABYTE, Case, launch
from common import parser, peak_memory, print_table, timed
from matplotlib.figure import Figure

import stokesbtd as sb
from stokesbtd.plot.report import save_png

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


def python_features(c):
    """Name: the attributes of the case to make beforehand, and the call."""

    def recover(needs="frames", **options):
        return needs, lambda: sb.recover(c.frames, c.matrix, mask=c.mask if needs == "mask" else None, **options)

    def decompose(needs="frames", **options):
        return needs, lambda: sb.decompose(c.frames, c.matrix, mask=c.mask if needs == "mask" else None, **options)

    def corrected(**options):
        return sb.analyze(c.frames, c.matrix, method="pinv", segment=False, **options)

    def fresh():
        """Without what an earlier call has formed."""
        return replace(c.analysis)

    return {
        "read TIFF": ("tiff", lambda: sb.read(c.tiff)),
        "read PNG mosaic": ("png", lambda: sb.read(c.png)),
        "read headerless Mono12p": (
            "packed",
            lambda: sb.read(c.packed, height=c.shape[0], width=c.shape[1], pixel_format="Mono12p"),
        ),
        "calibrate": ("known", lambda: sb.calibrate(*c.known)),
        "demosaic": ("mosaic", lambda: sb.demosaic(c.mosaic)),
        "estimate_noise": ("frames", lambda: sb.estimate_noise(c.frames, c.matrix)),
        "analyze, pinv only": ("frames", corrected),
        "analyze, pinv, dark and gamma": ("frames", lambda: corrected(dark=10, gamma=1.2, check_order=False)),
        "analyze, pinv and blank": ("blank", lambda: corrected(blank=c.blank)),
        **{f"recover, {method}": recover(method=method) for method in ("patches", "pinv", "cone")},
        "recover, patches, 5% masked": recover("mask"),
        "recover, patches, moved": ("moved", lambda: sb.recover(c.moved, c.matrix)),
        "recover, patches, 3 bands": ("bands", lambda: sb.recover(c.bands, c.matrix)),
        "recover, patches, mosaic": ("mosaic", lambda: sb.recover(c.mosaic, sb.instruments.mosaic())),
        "recover, patches, colour mosaic": (
            "mosaic",
            lambda: sb.recover(c.mosaic, sb.instruments.mosaic(bayer="rggb")),
        ),
        "apply, cone, mosaic": ("camera", lambda: c.camera.apply(c.mosaic)),
        "decompose, automatic": decompose(),
        "decompose, automatic, 5% masked": decompose("mask"),
        **{f"decompose, R 4, L 30, {name}": decompose(solver=name, **GIVEN) for name in ("hals", "admm", "bpg")},
        "decompose, R 4, L 30, paper": decompose(objective="paper", **GIVEN),
        "decompose, R 4, L 30, random start": decompose(init="random", **GIVEN),
        "decompose, warm start": ("low_rank", lambda: sb.decompose(c.frames, c.matrix, init=c.low_rank)),
        "decompose, fixed states": ("analysis", lambda: sb.decompose(c.frames, c.matrix, states=c.analysis.fit.states)),
        **{
            name: ("stokes", lambda name=name: getattr(sb, name)(c.stokes))
            for name in ("dop", "dolp", "aolp", "ellipticity", "birefringence", "project_to_cone", "is_physical")
        },
        "correct_blank": ("stokes", lambda: sb.correct_blank(c.stokes, c.stokes)),
        "display.angle": ("stokes", lambda: sb.display.angle(c.stokes)),
        "display.degree": ("stokes", lambda: sb.display.degree(c.stokes)),
        "display.labels": ("analysis", lambda: sb.display.labels(c.analysis.fit.labels)),
        "uncertainty": ("analysis", lambda: fresh().uncertainty),
        "table": ("analysis", lambda: fresh().table()),
        "table, regions of 32 x 32": ("analysis", lambda: c.analysis.table(c.cells)),
        "rose": ("analysis", lambda: sb.plot.rose(Figure().subplots(), c.analysis.stokes, c.analysis.fit.labels, 1)),
        "report": ("analysis", lambda: save_png(fresh().report(), c.folder / "report.png")),
        "save, without the report": ("analysis", lambda: fresh().save(c.output(), report=False)),
        "load a model": ("model", lambda: sb.load(c.model)),
    }


def command_features(c):
    commands = {
        "command: inspect": lambda: ["inspect", c.tiff, *c.instrument],
        "command: recover": lambda: ["recover", c.tiff, *c.instrument, "-o", c.output()],
        "command: run": lambda: ["run", c.tiff, *c.instrument, "-o", c.output()],
        "command: run, mosaic": lambda: ["run", c.png, "--instrument", "mosaic", "-o", c.output()],
        "command: run, colour mosaic": lambda: [*commands["command: run, mosaic"](), "--bayer", "RGGB"],
        "command: run, 2 folders": lambda: ["run", c.series, *c.instrument, "--folders", "-o", c.output()],
    }
    if find_spec("distributed") and find_spec("zarr"):
        commands["command: run, 2 planes"] = lambda: ["run", c.series, *c.instrument, "-o", c.output("out.ome.zarr")]
    if c.shape[0] <= 250:
        commands |= {"command: --help": lambda: ["--help"], "command: demo": lambda: ["demo", "-o", c.output()]}
    return commands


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


def main():
    options = parser(__doc__)
    options.add_argument("--inputs", nargs="+", choices=INPUTS, help="default: all but 50mp")
    options.add_argument("--features", nargs="+", default=[""], help="only rows whose name holds one of these words")
    chosen = options.parse_args()
    if chosen.inputs is None:
        chosen.inputs = ["small"] if chosen.quick else [name for name in INPUTS if name != "50mp"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(("Input", "Feature", "Seconds", "Peak MB"), feature_rows(chosen, Path(folder)))


if __name__ == "__main__":
    main()
