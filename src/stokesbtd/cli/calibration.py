"""The command `calibrate`."""

import os
from argparse import Namespace
from pathlib import Path

import numpy as np

from stokesbtd.cli import setup
from stokesbtd.io.dataset import open_dataset
from stokesbtd.io.instrument_file import read_instrument
from stokesbtd.io.stack import Stack
from stokesbtd.prepare.calibrate import calibrate as find_matrix
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.files import write_whole

_TITLE = "# An instrument's matrix, from stokesbtd calibrate."


def calibrate(args: Namespace) -> None:
    _check_output(args.output, args.overwrite)
    datasets = [open_dataset(path, **setup.layout(args)) for path in args.inputs]
    states = read_instrument(args.known) if isinstance(args.known, Path) else args.known
    stacks = (Stack(dataset.read(plane), dataset.origin) for dataset in datasets for plane in dataset.planes())
    given = {name: getattr(args, name) for name in ("dark", "mask", "saturation", "gamma") if name in args}
    given |= setup.correction_images(args, datasets[0], None)
    found = find_matrix(stacks, states, **given)
    names = ",".join(f"s{k}" for k in range(found.n_stokes))
    with write_whole(args.output, durable=True) as file:
        np.savetxt(file, found.matrix, "%.8g", ",", header=f"{_TITLE}\n# {found.describe()}\n{names}", comments="")
    print(f"{datasets[0].order}\n{found.describe()}\nWrote {args.output}, for --instrument.")


def _check_output(path: Path, overwrite: bool) -> None:
    if not path.resolve().parent.is_dir():
        raise InputError(f"The folder of {path} does not exist; name a file in one that does.")
    if not os.path.lexists(path):
        return
    is_earlier = False
    if overwrite and path.is_file():
        with path.open("rb") as file:
            is_earlier = file.read(len(_TITLE)) == _TITLE.encode()
    if not is_earlier:
        raise InputError(f"{path} exists; name another file, or replace an earlier calibration with --overwrite.")
