"""From arguments to the instrument and the settings."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

import stokesbtd as sb
from stokesbtd.cli.options import INSTRUMENTS
from stokesbtd.errors import InputError
from stokesbtd.io.calibration import is_calibration, read_calibration
from stokesbtd.pipeline.mistakes import check_named_angles
from stokesbtd.pipeline.settings import Settings, make_settings

_OPTIONAL = ("retardance", "cell")


def read_hints(args: Namespace) -> dict[str, Any]:
    """The keywords that say which frames of the input to read."""
    channels = None if args.channels is None else [name.strip() for name in args.channels.split(",")]
    return {"channels": channels, "n_frames": _expected_frames(args), "axes": args.axes}


def build_settings(args: Namespace, n_frames: int, channel_names: Sequence[str], region: Any = None) -> Settings:
    """The settings for an input with these frames. Correction images are read, and cropped to `region`."""
    if args.angles and not args.keep_order:
        check_named_angles(args.angles, channel_names)
    given = {field.name: getattr(args, field.name, None) for field in fields(Settings)}
    given |= {"segment": args.command == "run", "check_order": not args.keep_order, "instrument": None}
    given |= _correction_images(args, n_frames, region) | _starts(args)
    if args.noise is not None:
        if len(args.noise) not in (1, 2):
            raise InputError(f"--noise has {len(args.noise)} numbers; give a standard deviation, or GAIN,FLOOR.")
        given["noise"] = args.noise[0] if len(args.noise) == 1 else sb.Noise(*args.noise)
    options = {name: value for name, value in given.items() if value is not None} | {"saturation": args.saturation}
    return make_settings(_instrument(args, n_frames), n_frames, **options)


def named_files(args: Namespace) -> list[Path]:
    """Every path on the command line that is read."""
    single = args.instrument, args.dark, args.mask, getattr(args, "states", None), getattr(args, "init", None)
    paths = (*args.inputs, *(args.blank or ()), *single)
    return [Path(path).absolute() for path in paths if isinstance(path, str | Path) and Path(path).exists()]


def _kind(args: Namespace) -> str:
    """A key of INSTRUMENTS, "calibration" or "matrix", once its options are checked."""
    kind = args.instrument.lower().replace("_", "-")
    if kind not in INSTRUMENTS:
        if not Path(args.instrument).is_file():
            raise InputError(
                f"The instrument {args.instrument} is neither a file nor a known name; "
                f"give a matrix or calibration file, or one of {', '.join(INSTRUMENTS)}."
            )
        kind = "calibration" if is_calibration(args.instrument) else "matrix"
    takes = INSTRUMENTS.get(kind, ())
    for option in ("angles", "retardance", "swing", "cell"):
        if getattr(args, option) is not None and option not in takes:
            owners = " or ".join(name for name, options in INSTRUMENTS.items() if option in options)
            raise InputError(f"--{option} does not apply to {args.instrument}; leave it out, or use {owners}.")
        if getattr(args, option) is None and option in takes and option not in _OPTIONAL:
            example = "0.03" if option == "swing" else "0,45,90,135" if kind == "linear" else "0:180:22.5"
            raise InputError(f"The {kind} instrument needs its {option}; give it as in --{option} {example}.")
    return kind


def _expected_frames(args: Namespace) -> int | None:
    """None when the instrument adapts to the input."""
    if args.instrument is None or _kind(args) in ("qlipp", "polscope", "stokes", "calibration"):
        return None
    return 1 if _kind(args) == "mosaic" else len(_instrument(args, 0))


def _instrument(args: Namespace, n_frames: int) -> Any:
    kind = _kind(args)
    if kind in ("calibration", "matrix"):
        return read_calibration(args.instrument) if kind == "calibration" else sb.read_instrument(args.instrument)
    if kind == "stokes":
        return sb.instruments.stokes(n_frames)
    options = {name: getattr(args, name) for name in INSTRUMENTS[kind] if getattr(args, name) is not None}
    if "swing" in options:
        options["n_frames"] = n_frames
    return getattr(sb.instruments, kind.replace("-", "_"))(**options)


def _correction_images(args: Namespace, n_frames: int, region: Any) -> dict[str, np.ndarray]:
    images = {}
    for name in ("dark", "blank", "mask"):
        source = getattr(args, name)
        if not isinstance(source, Path | list):
            continue
        try:
            # A blank was taken like the sample. So was any other file with several frames.
            if name == "blank" or sb.open_dataset(source).n_frames > 1:
                hints = read_hints(args) | {"n_frames": n_frames}
            else:
                hints = {}
            images[name] = sb.read(source, region=region, **hints).intensities
        except InputError as error:
            raise InputError(f"In --{name}: {error}") from None
    return images


def _starts(args: Namespace) -> dict[str, Any]:
    """--states and --init, which may each name an earlier model."""
    states, init = getattr(args, "states", None), getattr(args, "init", None)
    starts = {"states": None, "init": init if init in (None, "kmeans", "random") else _model("--init", init)}
    if states is not None and states.removeprefix("-").isdecimal():
        starts["n_states"] = int(states)
    elif states not in (None, "auto"):
        starts["states"] = _model("--states", states).states
    return starts


def _model(option: str, path: Any) -> Any:
    if not Path(path).is_file():
        other = "kmeans or random" if option == "--init" else "a whole number"
        raise InputError(f"{option} is {path}, which is not a file; give {other}, or the model.npz of an earlier run.")
    return sb.load(path)
