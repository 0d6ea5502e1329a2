"""From arguments to the instrument and the settings."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from stokesbtd.btd.model import Decomposition
from stokesbtd.btd.storage import load
from stokesbtd.cli.arguments import family_options
from stokesbtd.core.instrument import Instrument, InstrumentLike
from stokesbtd.core.noise import Noise
from stokesbtd.core.settings import Settings, declared
from stokesbtd.instruments import FAMILIES, FROM_INPUT, REQUIRED
from stokesbtd.io.calibration import is_calibration, read_calibration
from stokesbtd.io.dataset import open_dataset
from stokesbtd.io.instrument_file import read_instrument
from stokesbtd.io.stack import Stack, read
from stokesbtd.runtime.errors import InputError


def read_hints(args: Namespace) -> dict[str, Any]:
    """The keywords that say which frames of the input to read."""
    channels = None if args.channels is None else [name.strip() for name in args.channels.split(",")]
    return {"channels": channels, "n_frames": _expected_frames(args), "axes": args.axes}


def instrument(args: Namespace, n_frames: int) -> InstrumentLike:
    family = _family(args)
    if family is None:
        read_file = read_calibration if is_calibration(args.instrument) else read_instrument
        return read_file(args.instrument)
    return _build(family, args, n_frames)


def _build(family: str, args: Namespace, n_frames: int) -> Instrument:
    options = {}
    for name, setting in declared(FAMILIES[family]).items():
        if setting.default == FROM_INPUT or name in args:
            options[name] = getattr(args, name, n_frames)
        elif setting.default == REQUIRED:
            raise InputError(f"The {family} instrument needs --{name}; give {setting.help}.")
    return FAMILIES[family](**options)


def settings(args: Namespace, n_frames: int, region: Any = None) -> dict[str, Any]:
    """The keywords of `analyze`. Correction images are read, and cropped to `region`."""
    given = {name: value for name, value in vars(args).items() if name in Settings.__annotations__}
    given["segment"] = args.command == "run"
    for name in ("dark", "blank", "mask"):
        if isinstance(given.get(name), Path | list):
            given[name] = _read_image(args, name, n_frames, region)
    if noise := given.get("noise"):
        if len(noise) > 2:
            raise InputError(f"--noise has {len(noise)} numbers; give a standard deviation, or GAIN,FLOOR.")
        given["noise"] = noise[0] if len(noise) == 1 else Noise(*noise)
    if given.get("init") not in (None, "kmeans", "random"):
        given["init"] = _model("--init", given["init"], "kmeans or random")
    states = given.pop("states", "auto")
    if states.removeprefix("-").isdecimal():
        given["n_states"] = int(states)
    elif states != "auto":
        given["states"] = _model("--states", states, "a whole number").states
    return given


def named_files(args: Namespace) -> list[Path]:
    """Every path on the command line that is read."""
    single = [getattr(args, name, None) for name in ("instrument", "dark", "mask", "states", "init")]
    paths = (*args.inputs, *getattr(args, "blank", ()), *single)
    return [Path(path).absolute() for path in paths if isinstance(path, str | Path) and Path(path).exists()]


def _family(args: Namespace) -> str | None:
    """The name of the instrument, or None for a file. Options of other families are refused."""
    family = args.instrument.lower().replace("_", "-")
    if family not in FAMILIES and not Path(args.instrument).is_file():
        raise InputError(
            f"The instrument {args.instrument} is neither a file nor a known name; "
            f"give a matrix or calibration file, or one of {', '.join(FAMILIES)}."
        )
    for name, (_, owners) in family_options().items():
        if name in args and family not in owners:
            raise InputError(
                f"--{name} does not apply to {args.instrument}; leave it out, or use {' or '.join(owners)}."
            )
    return family if family in FAMILIES else None


def _expected_frames(args: Namespace) -> int | None:
    """None when the instrument adapts to the input."""
    if args.instrument is None:
        return None
    family = _family(args)
    if family is None:
        return None if is_calibration(args.instrument) else len(read_instrument(args.instrument))
    adapts = any(setting.default == FROM_INPUT for setting in declared(FAMILIES[family]).values())
    return None if adapts else _build(family, args, 0).n_frames


def _read_image(args: Namespace, name: str, n_frames: int, region: Any) -> Stack:
    source = getattr(args, name)
    try:
        # A blank was taken like the sample. So was any other file with several frames.
        is_like_sample = name == "blank" or open_dataset(source).n_frames > 1
        hints: dict[str, Any] = read_hints(args) | {"n_frames": n_frames} if is_like_sample else {}
        return read(source, region=region, **hints)
    except InputError as error:
        raise InputError(f"In --{name}: {error}") from None


def _model(option: str, path: str, other: str) -> Decomposition:
    if not Path(path).is_file():
        raise InputError(f"{option} is {path}, which is not a file; give {other}, or the model.npz of an earlier run.")
    return load(path)
