"""Calibration files of liquid-crystal microscopes: waveorder, older recOrder and PolAcquisition."""

import codecs
import json
import math
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from stokesbtd import instruments
from stokesbtd.core.instrument import Instrument
from stokesbtd.io.container import read_start, read_text, reading
from stokesbtd.io.formats.micromanager import read_summary
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError

_SWING = ("swing (waves)", "swing (fraction)")
_SCHEME = ("calibration scheme", "acquired using")
_DARK = ("black level", "blacklevel")


@dataclass(frozen=True)
class Calibration:
    """What a calibration file states; None where it does not."""

    path: Path
    family: Literal["qlipp", "polscope"]
    swing: float  # waves
    n_frames: int | None
    wavelength: float | None  # nm
    dark: float | None
    notes: tuple[str, ...] = ()  # sentences on settings of the file that are not applied

    def matrix(self, n_frames: int | None = None) -> np.ndarray:
        return self.for_frames(n_frames).matrix

    def for_frames(self, n_frames: int | None) -> Instrument:
        """The instrument, for an acquisition of `n_frames` frames."""
        if n_frames is not None and self.n_frames not in (n_frames, None):
            # Picking four frames out of five would not help, as the two schemes have different states.
            aside = ", or, if some frames are not polarization states, list the states with `channels`"
            raise InputError(
                f"{self.path} calibrates {self.n_frames} frames but the input has {n_frames}; "
                f"use the calibration of this acquisition{aside if n_frames > 5 else ''}."
            )
        count = n_frames or self.n_frames
        if count is None:
            raise InputError(f"{self.path} does not say whether there are 4 or 5 frames; give n_frames.")
        built = instruments.FAMILIES[self.family](self.swing, count)
        return replace(built, wavelength=self.wavelength, dark=self.dark or 0.0, notes=self.notes)


def is_calibration(path: str | os.PathLike) -> bool:
    """Calibration files are JSON, whatever their names; a matrix file never starts with a brace."""
    return read_start(Path(path)).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")


def read_calibration(path: str | os.PathLike) -> Calibration:
    """Read a calibration file. Every function takes the result as an instrument, with its dark level."""
    path = Path(path)
    text = read_text(path)
    with reading(path):
        sections = json.loads(text) if '"calibration"' in text[: limits.MAX_TEXT_BYTES].lower() else {}
        stated = _folded(_folded(sections).get("calibration") or read_summary(text))
    fields = {key.lstrip("~ "): value for key, value in stated.items() if value is not None}
    swing = _number(path, fields, _SWING)
    if swing is None:
        raise InputError(
            f"{path} states no swing; give a calibration file of waveorder, recOrder or PolAcquisition, "
            "or name the instrument and its `swing`."
        )
    # The first recOrder wrote PolAcquisition's keys, and beside them the settings of its own states.
    is_polscope = "~ swing (fraction)" in stated and "[lca_ext, lcb_ext]" not in stated
    scheme = re.match(r"\s*(\d+)", next((str(fields[key]) for key in _SCHEME if key in fields), ""))
    return Calibration(
        path,
        "polscope" if is_polscope else "qlipp",
        swing,
        int(scheme[1]) if scheme else None,
        _number(path, fields, ("wavelength (nm)",)) or None,
        _number(path, fields, _DARK),
        _orientation_notes(path, fields),
    )


def _orientation_notes(path: Path, fields: dict[str, Any]) -> tuple[str, ...]:
    """PolAcquisition adds its azimuth reference to every angle, and then mirrors the sum."""
    is_mirrored = str(fields.get("mirror", "")).strip().lower() in ("yes", "true", "on", "1")
    reference = _number(path, fields, ("azimuth reference (degrees)",), is_signed=True)
    options = {"Mirror": "`flip=True`"} if is_mirrored else {}
    if reference:
        offset = (-reference if is_mirrored else reference) % 180
        options[f"an Azimuth Reference of {reference:g} degrees"] = f"`offset={offset:g}`"
    if not options:
        return ()
    return (
        f"{path.name} sets {' and '.join(options)}, which is not applied unless you give "
        f"{' '.join(options.values())}; check the angles on a target whose axis you know.",
    )


def _folded(section: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in section.items()}


def _number(path: Path, fields: dict[str, Any], keys: tuple[str, ...], is_signed: bool = False) -> float | None:
    key = next((key for key in keys if fields.get(key, "") != ""), None)
    if key is None:
        return None
    try:
        value = float(str(fields[key]))
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or (value < 0 and not is_signed):
        wanted = "a number" if is_signed else "a number that is not negative"
        raise InputError(f"{path} gives the {key} as {fields[key]!r}; write {wanted}, as in 0.1.")
    return value
