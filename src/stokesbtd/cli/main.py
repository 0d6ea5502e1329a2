"""The entry point: parse, run one command, and turn failures into one sentence."""

import atexit
import gc
import re
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import NoReturn

from stokesbtd import __version__
from stokesbtd.cli import arguments, picking
from stokesbtd.core.settings import ModelSettings, ResultSettings, declared
from stokesbtd.runtime.errors import InputError

_NUMBER = re.compile(r"-?[\d.]+,?")


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]} (see {self.prog} --help).")


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="stokesbtd",
        description="Physically valid Stokes images, polarization states and regions from raw intensity frames.",
        epilog="Example: stokesbtd run frames.tif --instrument qlipp --swing 0.05 -o results",
    )
    parser.add_argument("--version", action="version", version=f"stokesbtd {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, usage: str) -> ArgumentParser:
        description = f"{purpose[0].upper()}{purpose[1:]}."
        return commands.add_parser(name, help=purpose, description=description, usage=f"%(prog)s {usage} [options]")

    for name, purpose in (
        ("run", "recover the Stokes image, and split it into states and regions"),
        ("recover", "recover only the Stokes image"),
    ):
        analysis = command(name, purpose, "INPUT... --instrument NAME|FILE -o DIR")
        arguments.add_measurement(analysis, instrument_required=True)
        arguments.add_settings(analysis, "Stokes image", declared(ResultSettings))
        if name == "run":
            arguments.add_settings(analysis, "decomposition", declared(ModelSettings))
        arguments.add_output(analysis)
        picking.add_arguments(analysis)
    inspect = command("inspect", "show how a file and an instrument are understood", "INPUT...")
    arguments.add_measurement(inspect, instrument_required=False)
    purpose = "find an instrument's matrix from frames of known states"
    arguments.add_calibration(command("calibrate", purpose, "INPUT... --states ANGLES|FILE -o FILE"))
    demo = command("demo", "analyse a simulated scene and compare with its truth", "[-o DIR]")
    arguments.add_output(demo, default="demo-output")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 0, 2 for bad input, 1 for a failure of the machine."""
    if argv is None:  # as a program
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that unfinished results are cleared away
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        # Numba and Matplotlib load many lasting objects, which are slow to search for cycles, also at exit.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
    try:
        words = sys.argv[1:] if argv is None else argv
        args = parse(words)
        from stokesbtd.cli.report_process import report_process  # --help does without it

        draws = (
            args.command not in ("inspect", "calibrate") and not args.no_report and not arguments.is_store(args.output)
        )
        draws = draws and not getattr(args, "folders", False)
        with report_process() if draws and argv is None else nullcontext() as args.write_report:
            getattr(import_module("stokesbtd.cli.commands"), args.command)(args)
    except (InputError, MemoryError, OSError) as error:
        return _fail(explain(error), 2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)
    return 0


def parse(words: Sequence[str]) -> Namespace:
    return build_parser().parse_args(_join_lists(words) or ["--help"], Namespace(words=("stokesbtd", *words)))


def explain(error: InputError | MemoryError | OSError) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory for this image; process it in tiles with -o NAME.ome.zarr."
    if isinstance(error, OSError):
        return f"{error}; check the path, its permissions and the free space."
    return arguments.in_options(str(error))


def _fail(message: str, status: int) -> int:
    print(f"stokesbtd: {message}", file=sys.stderr)
    return status


def _join_lists(words: Sequence[str]) -> list[str]:
    """Let lists of angles be typed with spaces, or start with a minus sign, which argparse takes for an option."""
    joined: list[str] = []
    open_list = False
    lists = ["--angles", "--cell", "--register", "--flicker"] + ["--states"] * (list(words[:1]) == ["calibrate"])
    for word in words:
        if joined and joined[-1] in lists and re.match(r"-?[\d.]", word):
            joined[-1] += f"={word}"
            open_list = bool(_NUMBER.fullmatch(word))
        elif open_list and _NUMBER.fullmatch(word):
            joined[-1] += f",{word}"
        else:
            joined.append(word)
            open_list = False
    return joined
