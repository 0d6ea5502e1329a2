"""Reading a saved model, which may be damaged or from another program."""

import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import numpy as np

from stokesbtd.btd.factors import Factors
from stokesbtd.btd.model import FORMAT, SAVED_FACTS, VERSION, Decomposition
from stokesbtd.btd.residuals import Scores, Terms
from stokesbtd.core.cone import is_physical
from stokesbtd.core.noise import noise_from_json
from stokesbtd.regions.maps import SharpMaps
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError

_VERSION_1 = {"summary": False, "terms": "ABS"}  # what it did not store


def load(path: str | os.PathLike[str] | IO[bytes]) -> Decomposition:
    """Read a model that `Decomposition.save` wrote."""
    with read_archive(path, FORMAT, VERSION, "model") as (facts, arrays):
        facts = _VERSION_1 | facts
        fit = Decomposition(
            _band_terms({name: arrays[name] for name in facts["terms"]}, facts["ranks"], arrays.get("region_labels")),
            partial(Scores, arrays["history"], facts["residual"], facts["residual_over_noise"]),
            noise=noise_from_json(facts["noise"]),
            chosen=tuple(facts["chosen"]),
            **{name: facts[name] for name in SAVED_FACTS} | {name: arrays[name] for name in facts["images"]},
        )
        if not all(_is_sound(fit, terms) for terms in fit.band_terms):
            raise ValueError("its parts do not fit together")
    limits.check_size(1, *fit.shape, str(path))
    return fit


@contextmanager
def read_archive(path: Any, format_name: str, version: int, what: str) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The facts and the arrays of one of our archives. Whatever goes wrong with them in the block names the file."""
    try:
        with zipfile.ZipFile(path) as archive:
            arrays: dict[str, Any] = {name.removesuffix(".npy"): _read(archive, name) for name in archive.namelist()}
        facts = json.loads(str(arrays["facts"]))
        if facts["format"] != format_name:
            raise ValueError(f"its format is {str(facts['format'])[:40]}")
        if facts["version"] > version:
            raise InputError(
                f"{path} has format version {facts['version']}, and this stokesbtd reads up to {version}; upgrade it."
            )
        yield facts, arrays
    except (InputError, MemoryError):
        raise
    except Exception as error:  # on damaged bytes, the parsers raise errors of every type
        raise InputError(f"Cannot read {path} as a saved {what} ({error}); pass a whole {what}.npz.") from error


def _read(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize + member.tell() != archive.getinfo(name).file_size:
            raise ValueError(f"{name} is not as long as its header says")
        if math.prod(shape[-2:]) > limits.MAX_PIXELS or math.prod(shape) > limits.MAX_SAMPLES:
            raise ValueError(
                f"{name} is above the limit of {limits.MAX_PIXELS:,} pixels or {limits.MAX_SAMPLES:,} values"
            )
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _band_terms(arrays: dict[str, np.ndarray], ranks: list[int], labels: np.ndarray | None) -> tuple[Terms, ...]:
    """With bands, every array has their axis first."""
    if arrays["S"].ndim < 3:
        return (_terms(arrays, ranks, labels),)
    if not 1 < len(arrays["S"]) <= limits.MAX_BANDS:
        raise ValueError(f"it has {len(arrays['S'])} bands")
    bands = zip(*arrays.values(), strict=True)
    return tuple(_terms(dict(zip(arrays, band, strict=True)), ranks, labels) for band in bands)


def _terms(arrays: dict[str, np.ndarray], ranks: list[int], labels: np.ndarray | None) -> Terms:
    states = np.ascontiguousarray(arrays["S"].T)
    if "light" not in arrays:
        return Factors(np.ascontiguousarray(arrays["A"].T), np.ascontiguousarray(arrays["B"].T), states, tuple(ranks))
    if labels is None:
        labels = arrays["shares"].argmax(axis=0).astype(np.uint8) + 1
    return SharpMaps(states, arrays["light"], labels, arrays.get("shares"))


def _is_sound(fit: Decomposition, terms: Terms) -> bool:
    count = len(terms.s)
    if isinstance(terms, Factors):
        parts = [terms.a, terms.b]
        agree = terms.a.ndim == terms.b.ndim == 2 and len(terms.a) == len(terms.b) == sum(fit.ranks)
        agree &= len(fit.ranks) == count
    else:
        parts = [terms.light] if terms.shares is None else [terms.light, terms.shares]
        agree = terms.light.ndim == 2 and (terms.shares is None or terms.shares.shape == (count, *fit.shape))
    return bool(
        agree
        and terms.s.ndim == 2
        and count <= limits.MAX_STATES
        and all(np.isfinite(part).all() and part.min() >= 0 for part in parts)
        and is_physical(terms.s.T).all()
        and all(image is None or image.shape == fit.shape for image in (fit.region_labels, fit.empty))
    )
