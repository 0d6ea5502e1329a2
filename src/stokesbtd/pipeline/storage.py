"""A fitted pipeline as a file: a NumPy archive without pickle, whose `facts` are JSON."""

import io
import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stokesbtd.btd.storage import load, read_archive
from stokesbtd.core.instrument import Instrument
from stokesbtd.core.matrix import check_matrix
from stokesbtd.core.noise import given_noises, noise_from_json, noise_to_json
from stokesbtd.core.origin import Origin
from stokesbtd.core.settings import IMAGES
from stokesbtd.io.stack import Stack
from stokesbtd.io.write.files import plain
from stokesbtd.pipeline.choices import Choices
from stokesbtd.runtime.files import write_whole

FORMAT, VERSION = "stokesbtd-pipeline", 1
_SETTLED = {"states": None, "init": "kmeans"}  # the choices have taken their place


class Stored(NamedTuple):
    instrument: Instrument
    settings: dict[str, Any]
    choices: Choices


def save_pipeline(path: Path, stored: Stored) -> None:
    settings: dict[str, Any] = stored.settings | _SETTLED
    if settings["noise"] is not None:
        settings["noise"] = noise_to_json(given_noises(settings["noise"], np.size(settings["noise"])))
    images = {name: settings[name] for name in IMAGES if np.ndim(settings[name]) >= 2}
    arrays = {name: _filled(name, image) for name, image in images.items()}
    if start := stored.choices.start:
        start.write(model := io.BytesIO())
        arrays["start"] = np.frombuffer(model.getvalue(), np.uint8)
    facts = {
        "format": FORMAT,
        "version": VERSION,
        "instrument": _instrument_as_json(stored.instrument),
        "settings": {name: value for name, value in settings.items() if name not in images},
        "choices": stored.choices.as_json(),
        "blank_gamma": Origin.of(settings["blank"]).gamma,
        "arrays": list(arrays),  # a damaged index can hide a member
    }
    members: dict[str, Any] = {"facts": json.dumps(plain(facts)), **arrays}
    with write_whole(path, durable=True) as file:
        np.savez(file, **members)


def load_pipeline(path: Path) -> Stored:
    with read_archive(path, FORMAT, VERSION, "pipeline") as (facts, members):
        arrays, choices = {name: members[name] for name in facts["arrays"]}, Choices.from_json(facts["choices"])
        if "start" in arrays:
            choices = replace(choices, start=load(io.BytesIO(arrays.pop("start").tobytes())))
        if "blank" in arrays:
            arrays["blank"] = Stack(arrays["blank"], Origin(gamma=facts["blank_gamma"]))
        settings = facts["settings"] | arrays | {"noise": noise_from_json(facts["settings"]["noise"])}
        return Stored(_instrument_from_json(facts["instrument"]), settings, choices)


def _filled(name: str, image: Any) -> np.ndarray:
    """What is masked in a mask is left out, and in a blank it is missing."""
    masked = np.ma.asanyarray(np.ma.stack(image) if isinstance(image, list | tuple) else np.asanyarray(image))
    if name == "blank" and np.ma.is_masked(masked):
        return np.asarray(np.ma.filled(masked.astype(np.result_type(masked.dtype, np.float32)), np.nan))
    return np.asarray(masked.filled(0))


def _instrument_as_json(instrument: Instrument) -> dict[str, Any]:
    known = {field.name: getattr(instrument, field.name) for field in fields(Instrument)}
    return known | {"bands": list(map(_instrument_as_json, instrument.bands))}


def _instrument_from_json(stored: dict[str, Any]) -> Instrument:
    known: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}
    known |= {"matrix": check_matrix(stored["matrix"]), "bands": tuple(map(_instrument_from_json, stored["bands"]))}
    return Instrument(**known)
