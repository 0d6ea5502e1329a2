"""From arguments to the instrument and the settings."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from stokesbtd.btd.model import Decomposition
from stokesbtd.btd.storage import load
from stokesbtd.cli.arguments import family_options
from stokesbtd.core.instrument import Instrument, InstrumentLike
from stokesbtd.core.noise import Noise
from stokesbtd.core.settings import IMAGES, Settings, declared
from stokesbtd.instruments import FAMILIES, FROM_INPUT, REQUIRED
from stokesbtd.io.calibration import is_calibration, read_calibration
from stokesbtd.io.dataset import Dataset, open_dataset
from stokesbtd.io.instrument_file import read_instrument
from stokesbtd.io.stack import Stack, read
from stokesbtd.pipeline.pipeline import Pipeline
from stokesbtd.runtime.errors import InputError


def open_input(args: Namespace, **selection: Any) -> tuple[Dataset, Pipeline | None]:
    """The data set and its pipeline, which is fitted if it was loaded. `inspect` may have no instrument."""
    pipeline = args.pipeline and _loaded(args)
    n_frames = pipeline.n_frames if pipeline else _expected_frames(args)
    dataset = open_dataset(args.inputs, n_frames=n_frames, **layout(args), **selection)
    if args.instrument:
        pipeline = Pipeline(_instrument(args, dataset.n_frames), **_settings(args, dataset, selection.get("region")))
    return dataset, pipeline


def _loaded(args: Namespace) -> Pipeline:
    given = {*Settings.__annotations__, *family_options()} & vars(args).keys() - {"check_order"}
    if given:
        raise InputError(f"A saved pipeline has its own settings; leave out `{min(given)}`.")
    pipeline = Pipeline.load(args.pipeline).with_settings(**{} if args.check_order else {"check_order": False})
    if args.command == "run" and not pipeline.settings["segment"]:
        raise InputError(f"{args.pipeline} was saved without states; use it with recover, or save one with run.")
    if args.command == "recover" and pipeline.settings["method"] != "model":
        pipeline = pipeline.with_settings(segment=False)
        assert pipeline.choices is not None
        pipeline.choices = replace(pipeline.choices, states=None, ranks=None)
    return pipeline


def layout(args: Namespace) -> dict[str, Any]:
    """The keywords that say which frames of the input to read."""
    channels = None if args.channels is None else [name.strip() for name in args.channels.split(",")]
    return {"channels": channels, "axes": args.axes, "split": args.split} | _frame_format(args)


def _frame_format(args: Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("width", "height", "pixel_format")}


def _instrument(args: Namespace, n_frames: int) -> InstrumentLike:
    """A list if the bands have their own."""
    family = _family(args)
    if family is None:
        parts: list[Any] = [
            (read_calibration if is_calibration(path) else read_instrument)(path) for path in _files(args)
        ]
    else:
        parts = _build(family, args, n_frames)
    return parts[0] if len(parts) == 1 else parts


def _build(family: str, args: Namespace, n_frames: int) -> list[Instrument]:
    options: dict[str, Any] = {}
    for name, setting in declared(FAMILIES[family]).items():
        if setting.default == FROM_INPUT or name in args:
            options[name] = getattr(args, name, n_frames)
        elif setting.default == REQUIRED:
            raise InputError(f"The {family} instrument needs --{name}; give {setting.help}.")
    if family == "mosaic" and args.split:
        raise InputError("Views side by side are no mosaic; give --instrument linear, with their --angles row by row.")
    for name in {"swing", "retardance"} & options.keys():
        if isinstance(options[name], list):
            return [FAMILIES[family](**options | {name: value}) for value in options[name]]
    return [FAMILIES[family](**options)]


def _files(args: Namespace) -> list[Path]:
    """Of the instrument: one, or one for each band."""
    return [Path(args.instrument)] if Path(args.instrument).is_file() else list(map(Path, args.instrument.split(",")))


def _settings(args: Namespace, sample: Dataset, region: Any) -> dict[str, Any]:
    """The keywords of `analyze`. Correction images are read, and cropped to `region`."""
    given = {name: value for name, value in vars(args).items() if name in Settings.__annotations__}
    given["segment"] = args.command == "run"
    given |= correction_images(args, sample, region)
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


def correction_images(args: Namespace, sample: Dataset, region: Any) -> dict[str, Stack]:
    files = (name for name in IMAGES if isinstance(getattr(args, name, None), Path | list))
    return {name: _read_image(args, name, sample, region) for name in files}


def named_files(args: Namespace) -> list[Path]:
    """Every path on the command line that is read."""
    single = [getattr(args, name, None) for name in ("pipeline", "dark", "mask", "states", "init")]
    paths = (*args.inputs, *(_files(args) if args.instrument else ()), *getattr(args, "blank", ()), *single)
    paths += tuple(args.regions or ())
    return [Path(path).absolute() for path in paths if isinstance(path, str | Path) and Path(path).exists()]


def _family(args: Namespace) -> str | None:
    """The name of the instrument, or None for a file. Options of other families are refused."""
    family = args.instrument.lower().replace("_", "-")
    if family not in FAMILIES and not all(path.is_file() for path in _files(args)):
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
        first = _files(args)[0]
        return None if is_calibration(first) else len(read_instrument(first))
    adapts = any(setting.default == FROM_INPUT for setting in declared(FAMILIES[family]).values())
    return None if adapts else _build(family, args, 0)[0].n_frames


def _read_image(args: Namespace, name: str, sample: Dataset, region: Any) -> Stack:
    """A blank was taken like the sample. So was any other file with several frames, but for one photograph."""
    source, hints = getattr(args, name), _frame_format(args) | {"split": args.split}
    try:
        own = None if name == "blank" else open_dataset(source, **_frame_format(args))
        if own is None or (own.n_frames > 1 and not (own.axes == "YXC" and sample.axes.endswith("B"))):
            hints = layout(args) | {"n_frames": sample.n_frames}
        elif own.n_frames > 1:
            hints["axes"] = "YXB"
        elif own.positions[0].size == sample.positions[0].container.size:
            hints["split"] = None  # one image for all views
        return read(source, region=region, **hints)
    except InputError as error:
        raise InputError(f"In --{name}: {error}") from None


def _model(option: str, path: str, other: str) -> Decomposition:
    if not Path(path).is_file():
        raise InputError(f"{option} is {path}, which is not a file; give {other}, or the model.npz of an earlier run.")
    return load(path)
