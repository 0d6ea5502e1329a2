"""The options that pick planes, and those of a run in tiles."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from stokesbtd.cli.arguments import is_store
from stokesbtd.runtime.errors import InputError


def _range(text: str) -> slice:
    parts = [part.strip() for part in text.split(":")]
    if len(parts) not in (2, 3) or not all(part.isdecimal() or not part for part in parts) or parts[2:] == ["0"]:
        raise ArgumentTypeError(f"{text!r} is not a range; write START:STOP, counting from 0 and without STOP itself")
    return slice(*(int(part) if part else None for part in parts))


def _places(text: str) -> slice | list[int]:
    if ":" in text:
        return _range(text)
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise ArgumentTypeError(
            f"{text!r} is not understood; write numbers from 0, as in 0,2,5, or a range, as in 0:10"
        )
    return [int(part) for part in text.split(",")]


def _positions(text: str) -> slice | list[str]:
    is_range = ":" in text and text.replace(":", "").isdecimal()
    return _range(text) if is_range else [name.strip() for name in text.split(",")]


def _region(text: str) -> tuple[slice, ...]:
    if text.count(",") != 1:
        raise ArgumentTypeError(f"{text!r} is not a region; write rows and then columns, as in 0:512,1024:2048")
    return tuple(map(_range, text.split(",")))


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("picking planes", "Counted from 0, as N,N,... or START:STOP[:STEP].").add_argument
    add("--positions", type=_positions, metavar="LIST", help="positions, also by name, such as B/2")
    add("--times", type=_places, metavar="LIST", help="time points")
    add("--z", type=_places, metavar="LIST", help="z planes")
    add("--region", type=_region, metavar="ROWS,COLUMNS", help="a part of each plane, such as 0:512,1024:2048")
    add = parser.add_argument_group("series and slides", "These need -o NAME.ome.zarr.").add_argument
    add("--tile", type=int, metavar="PIXELS", help="the side of a tile, a multiple of 64 (default 2048)")
    add("--workers", type=int, metavar="N", help="single-threaded worker processes (default: one a core)")
    add("--scheduler", metavar="ADDRESS", help="use this Dask cluster instead of starting workers here")
    add("--zarr-version", choices=("0.4", "0.5"), help="of the OME-Zarr that is written (default 0.4)")


def selection(args: Namespace) -> dict[str, Any]:
    """The keywords of `open_dataset` that pick planes."""
    if args.save_pipeline and (is_store(args.output) or args.folders):
        raise InputError(
            "--save-pipeline needs a run on one plane; pick one with --times, and name a folder as output."
        )
    if is_store(args.output) and args.folders:
        raise InputError("--folders writes no OME-Zarr; leave it out, or name a folder as the output.")
    if not is_store(args.output) and (options := tiling_options(args)):
        option = min(options).replace("_", "-")
        raise InputError(f"--{option} applies to work in tiles; leave it out, or name the output NAME.ome.zarr.")
    return {name: getattr(args, name) for name in ("positions", "times", "z", "region")}


def tiling_options(args: Namespace) -> dict[str, Any]:
    options = {name: getattr(args, name) for name in ("tile", "workers", "scheduler", "zarr_version")}
    return {name: value for name, value in options.items() if value is not None}
