"""The options that commands share, and how their text becomes numbers."""

import math
import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stokesbtd.core import settings
from stokesbtd.core.settings import Setting, declared
from stokesbtd.instruments import FAMILIES, FROM_INPUT, REQUIRED
from stokesbtd.runtime import limits

_KEYWORD = re.compile(r"`([\w.]+)(?:=([^`]*))?`")
_OTHER_NAMES = {
    "check_order": "--keep-order",
    "n_states": "--states",
    "sb.run_series": "-o NAME.ome.zarr",
    "sb.run_folders": "--folders",
    "position": "--positions",
    "time": "--times",
    "n_frames": "--channels",
}


def in_options(message: str) -> str:
    """A sentence of the library, with the options of the command line in the place of Python's keywords."""

    def option(match: re.Match) -> str:
        keyword, value = match[1], (match[2] or "").strip("'\"")
        if keyword.startswith("sb.instruments."):
            return f"--instrument {keyword.rpartition('.')[2]}"
        name = _OTHER_NAMES.get(keyword) or f"--{keyword.replace('_', '-')}"
        return name if value in ("", "True", "False") else f"{name} {value}"

    return _KEYWORD.sub(option, message)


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


def number_or_numbers(text: str) -> float | list[float]:
    """One for all bands, or one for each."""
    return numbers(text) if "," in text else number(text)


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


def word_or_numbers(text: str) -> bool | str | list[float]:
    word = text.lower()
    if word in ("off", "none", "no", "false"):
        return False
    return word if word.isalpha() else numbers(text)


def is_store(output: Path) -> bool:
    return output.name.lower().endswith(".zarr")


# For the settings whose rule does not say how to read them.
_READERS: dict[str, dict[str, Any]] = {
    "angles": {"type": angles},
    "cell": {"type": numbers},
    "bayer": {"type": str},
    "swing": {"type": number_or_numbers},
    "retardance": {"type": number_or_numbers},
    "wavelength": {"type": number_or_numbers},
    "register": {"type": word_or_numbers},
    "flicker": {"type": word_or_numbers},
    "noise": {"type": numbers},
    "rank": {"type": counts},
    "dark": {"type": number_or_path},
    "mask": {"type": Path},
    "blank": {"type": Path, "nargs": "+"},
    "init": {"type": str},
    "states": {"help": "the number of states, or an earlier model.npz whose states are kept"},
}


def family_options() -> dict[str, tuple[Setting, list[str]]]:
    """What describes an instrument, and the families that take it."""
    options: dict[str, tuple[Setting, list[str]]] = {}
    for family, build in FAMILIES.items():
        for name, setting in declared(build).items():
            if setting.default != FROM_INPUT:
                options.setdefault(name, (setting, []))[1].append(family)
    return options


def angles_or_path(text: str) -> list[float] | Path:
    return angles(text) if re.fullmatch(r"[-+\d.,:\s]+", text) else Path(text)


def add_calibration(parser: ArgumentParser) -> None:
    add = _add_input(parser, "the frames of each state as one file or folder, or one series of the states")
    states = "the angles of a polarizer, or a file with a row s0, s1, s2[, s3] for each state"
    add("--states", dest="known", type=angles_or_path, required=True, metavar="ANGLES|FILE", help=states)
    frames = declared(settings.FrameSettings)
    add_settings(parser, "corrections", {name: frames[name] for name in ("mask", "saturation", "gamma", "dark")})
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="the matrix, as CSV")
    add("--overwrite", action="store_true", help="replace an earlier calibration there")


def _add_input(parser: ArgumentParser, what: str) -> Callable[..., object]:
    add = parser.add_argument_group("input").add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help=what)
    add("--channels", metavar="A,B,...", help="the frames to use, in order, by name or by place from 0")
    add("--axes", help="the axes of the file, such as CYX, or CBYX with bands, where it does not state them")
    views = "cut views that lie side by side into frames, row by row (default 2x2)"
    add("--split", nargs="?", const="2x2", metavar="ROWSxCOLUMNS", help=views)
    for side in ("--width", "--height"):
        add(side, type=int, metavar="PIXELS", help="of a headerless frame")
    add("--pixel-format", metavar="NAME", help="of a headerless frame: Mono8, Mono16, Mono12p, Mono12Packed ...")
    return add


def add_measurement(parser: ArgumentParser, instrument_required: bool) -> None:
    """The input, the instrument and the corrections."""
    add = _add_input(parser, "a file, one file a frame, a folder or an OME-Zarr")
    insist = "insist on the order of the frames, even if another fits better"
    add("--keep-order", dest="check_order", action="store_false", help=insist)

    group = parser.add_argument_group("instrument")
    kinds = f"{', '.join(FAMILIES)}, a matrix file or a calibration file; for bands, also FILE,FILE,..."
    either = group.add_mutually_exclusive_group(required=instrument_required).add_argument
    either("--instrument", metavar="NAME|FILE", help=kinds)
    either("--pipeline", type=Path, metavar="FILE", help="reuse the instrument, settings and states of --save-pipeline")
    for name, (setting, families) in family_options().items():
        described = setting._replace(help=f"{', '.join(families)}: {setting.help}", rule=settings.number(""))
        _add(group, name, described)
    add_settings(parser, "corrections", declared(settings.FrameSettings) | declared(settings.OpticsSettings))


def add_settings(parser: ArgumentParser, title: str, group: dict[str, Setting]) -> None:
    options = parser.add_argument_group(title)
    for name, setting in group.items():
        if name not in ("check_order", "n_states", "segment"):  # --keep-order, --states and the command stand for these
            _add(options, name, setting)


def _add(group: Any, name: str, setting: Setting) -> None:
    """An option that is left out is absent from the arguments."""
    has_default = setting.default not in (None, False, REQUIRED)
    how: dict[str, Any] = {"help": setting.help + f" (default {setting.default})" * has_default}
    rule = setting.rule
    if setting.metavar:
        how |= {"metavar": setting.metavar, "type": _reader(rule) if rule else str}
    elif rule:
        how["choices"] = rule.words
    else:
        how["action"] = "store_true"
    group.add_argument(f"--{name.replace('_', '-')}", default=SUPPRESS, **how | _READERS.get(name, {}))


def _reader(rule: settings.Rule) -> Any:
    words = {str(word).lower(): word for word in rule.words}

    def value(text: str) -> Any:
        if text.lower() in words:
            return words[text.lower()]
        return number(text) if rule.kind is float else rule.kind(text)

    return value


def add_output(parser: ArgumentParser, default: str | None = None) -> None:
    add = parser.add_argument_group("output").add_argument
    where = f"a folder (default {default})" if default else "a folder, or NAME.ome.zarr for a series or a slide"
    add("-o", "--output", type=Path, required=not default, default=default, metavar="DIR", help=where)
    if not default:
        add("--save-pipeline", type=Path, metavar="FILE", help="keep all that was given and decided, for --pipeline")
        regions = "your own regions, for rois.csv: a label image, or ImageJ's .roi and .zip files"
        add("--regions", type=Path, nargs="+", metavar="FILE", help=regions)
        add("--folders", action="store_true", help="write a series as one folder of results for each plane")
    add("--overwrite", action="store_true", help="replace earlier results there")
    add("--no-report", action="store_true", help="do not draw report.png")
    add("-q", "--quiet", action="store_true", help="show no progress and no summary")
