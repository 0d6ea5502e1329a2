"""The options that commands share, and how their text becomes numbers."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from stokesbtd import limits

# Each named instrument, with the options that describe it.
INSTRUMENTS = {
    "six-state": (),
    "linear": ("angles",),
    "retarder": ("angles", "retardance"),
    "qlipp": ("swing",),
    "polscope": ("swing",),
    "mosaic": ("cell",),
    "stokes": (),
}


def number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ArgumentTypeError(
            f"{text!r} is not a number; write a decimal point as in 22.5, and commas only between numbers"
        )
    return value


def numbers(text: str) -> list[float]:
    return [number(item) for item in text.replace(",", " ").split()]


def counts(text: str) -> int | list[int] | None:
    if text == "auto":
        return None
    try:
        values = [int(item) for item in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(
            f"{text!r} is not a whole number, or one for each state; write 30 or 10,30,30"
        ) from None
    return values[0] if len(values) == 1 else values


def angles(text: str) -> list[float]:
    """A list, or START:STOP:STEP without STOP."""
    if ":" not in text:
        return numbers(text)
    parts = [number(part) for part in text.split(":")]
    steps = (parts[1] - parts[0]) / parts[2] if len(parts) == 3 and parts[2] else 0
    if not 0 < steps <= limits.MAX_FRAMES:
        raise ArgumentTypeError(
            f"{text!r} does not give 1 to {limits.MAX_FRAMES} angles; write START:STOP:STEP, as in 0:180:22.5"
        )
    return [parts[0] + index * parts[2] for index in range(math.ceil(steps - 1e-6))]


def number_or_path(text: str) -> float | Path:
    try:
        return number(text)
    except ArgumentTypeError:
        return Path(text)


def saturation(text: str) -> float | str | None:
    words = {"auto": "auto", "none": None}
    return words[text.lower()] if text.lower() in words else number(text)


def is_store(output: Path) -> bool:
    return output.name.lower().endswith(".zarr")


def add_measurement(parser: ArgumentParser, instrument_required: bool) -> None:
    """The input, the instrument and the corrections."""
    add = parser.add_argument_group("input").add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="a file, one file a frame, a folder or an OME-Zarr")
    add("--channels", metavar="A,B,...", help="the frames to use, in order, by name or by place from 0")
    add("--axes", help="the axes of the file, such as CYX or YXC, where it does not state them")
    add("--keep-order", action="store_true", help="insist on the order of the frames, even if another fits better")

    add = parser.add_argument_group("instrument").add_argument
    kinds = f"{', '.join(INSTRUMENTS)}, a matrix file or a calibration file"
    add("--instrument", required=instrument_required, metavar="NAME|FILE", help=kinds)
    add("--angles", type=angles, metavar="A,B,...", help="linear, retarder: degrees, one a frame, or START:STOP:STEP")
    add("--retardance", type=number, metavar="DEGREES", help="retarder: its retardance (default 90, a quarter wave)")
    add("--swing", type=number, metavar="WAVES", help="qlipp, polscope: the swing, such as 0.03")
    add("--cell", type=numbers, metavar="A,B,C,D", help="mosaic: the top-left 2 x 2 angles (default 90,45,135,0)")
    add("--wavelength", type=number, metavar="NM", help="gives retardance in nm instead of degrees")
    add("--birefringence", action="store_true", default=None, help="the light is circular (implied by qlipp, polscope)")

    add = parser.add_argument_group("corrections").add_argument
    add("--dark", type=number_or_path, metavar="LEVEL|FILE", help="the dark level, as a number or an image")
    add("--blank", nargs="+", type=Path, metavar="FILE", help="the same frames without the sample")
    add("--mask", type=Path, metavar="FILE", help="an image that is 0 where samples are to be left out")
    add("--saturation", type=saturation, default="auto", metavar="LEVEL", help="a level, auto (default) or none")
    add("--gamma", type=number, help="the gamma to undo, such as 2.2")
    add("--flip", action="store_true", help="mirror all angles")
    add("--offset", type=number, metavar="DEGREES", help="add to all angles, after --flip")
    add(
        "--noise",
        type=numbers,
        metavar="SD|GAIN,FLOOR",
        help="a standard deviation, or variance = GAIN x signal + FLOOR",
    )


def add_recovery(parser: ArgumentParser, with_model: bool) -> None:
    explained = "patches (default) denoises; pinv and cone treat each pixel alone"
    parser.add_argument_group("Stokes image").add_argument(
        "--method",
        choices=("patches", "pinv", "cone", "model")[: 3 + with_model],
        help=explained + "; model is the low-rank image" * with_model,
    )


def add_decomposition(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "decomposition", "Settings that are left out are chosen from the data."
    ).add_argument
    add("--states", metavar="R|MODEL", help="the number of states, or an earlier model.npz whose states are kept")
    add("--rank", type=counts, metavar="L", help="the rank of the maps, or one rank a state")
    add("--scene", choices=("auto", "regions", "mixture"), help="whether a pixel holds one state or several")
    add("--objective", choices=("auto", "paper"), help="paper is cost (5) of the paper and nothing else")
    add("--solver", choices=("hals", "admm", "bpg"), help="hals (default) is the fastest")
    add("--init", metavar="START", help="kmeans (default), random, or an earlier model.npz")
    add("--max-iter", type=int, metavar="N", help="the most iterations")
    add("--tol", type=number, help="stop when the cost falls by less than this share")
    add("--seed", type=int, help="of the random start (default 0)")


def add_output(parser: ArgumentParser, default: str | None = None) -> None:
    add = parser.add_argument_group("output").add_argument
    where = f"a folder (default {default})" if default else "a folder, or NAME.ome.zarr for a series or a slide"
    add("-o", "--output", type=Path, required=not default, default=default, metavar="DIR", help=where)
    add("--overwrite", action="store_true", help="replace earlier results there")
    add("--no-report", action="store_true", help="do not draw report.png")
    add("-q", "--quiet", action="store_true", help="show no progress and no summary")
