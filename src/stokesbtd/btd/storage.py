"""Reading a saved model, which may be damaged or from another program."""

import json
import math
import os
import zipfile
from typing import Any

import numpy as np

from stokesbtd.btd.factors import Factors
from stokesbtd.btd.model import FORMAT, SAVED_FACTS, VERSION, Decomposition
from stokesbtd.core.cone import is_physical
from stokesbtd.core.noise import Noise
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError


def load(path: str | os.PathLike[str]) -> Decomposition:
    """Read a model that `Decomposition.save` wrote."""
    try:
        with zipfile.ZipFile(path) as archive:
            arrays: dict[str, Any] = {name.removesuffix(".npy"): _read(archive, name) for name in archive.namelist()}
        facts = json.loads(str(arrays["facts"]))
        if facts["format"] == FORMAT and facts["version"] > VERSION:
            raise InputError(
                f"{path} has format version {facts['version']}, and this stokesbtd reads up to {VERSION}; upgrade it."
            )
        a, b, s = (np.ascontiguousarray(arrays[name].T) for name in "ABS")
        fit = Decomposition(
            Factors(a, b, s, tuple(facts["ranks"])),
            arrays["history"],
            noise=facts["noise"] and Noise.from_dict(facts["noise"]),
            chosen=tuple(facts["chosen"]),
            **{name: facts[name] for name in SAVED_FACTS} | {name: arrays[name] for name in facts["images"]},
        )
        if facts["format"] != FORMAT or not _is_sound(fit):
            raise ValueError("its parts do not fit together")
    except (InputError, MemoryError):
        raise
    except Exception as error:  # on damaged bytes, the parsers raise errors of every type
        raise InputError(f"Cannot read {path} as a saved model ({error}); pass a whole model.npz.") from error
    limits.check_size(1, *fit.shape, str(path))
    return fit


def _read(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize + member.tell() != archive.getinfo(name).file_size:
            raise ValueError(f"{name} is not as long as its header says")
        if math.prod(shape) > limits.MAX_PIXELS:
            raise ValueError(f"{name} is above the limit of {limits.MAX_PIXELS:,} values")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _is_sound(fit: Decomposition) -> bool:
    a, b, states = fit.factors.a, fit.factors.b, fit.states
    return bool(
        a.ndim == b.ndim == states.ndim == 2
        and len(a) == len(b) == sum(fit.ranks)
        and len(states) == len(fit.ranks) <= limits.MAX_STATES
        and all(np.isfinite(factor).all() and factor.min() >= 0 for factor in (a, b))
        and is_physical(states.T).all()
        and all(image is None or image.shape == fit.shape for image in (fit.region_labels, fit.empty))
    )
