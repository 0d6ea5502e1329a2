"""An instrument's matrix, from frames of light whose polarization is known."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd import instruments
from stokesbtd.core.cone import is_physical
from stokesbtd.core.instrument import Instrument, as_instrument
from stokesbtd.core.origin import Origin
from stokesbtd.core.settings import Gamma, Saturation, Settings, resolve
from stokesbtd.prepare.arrays import as_frames
from stokesbtd.prepare.door import measure
from stokesbtd.runtime.errors import InputError

_WORST_SPREAD = 1e3  # the condition number of the states
_MOST_CLIPPED = 0.01  # of the pixels: leaving out more would select on the noise
_ROUNDING = 0.02  # by which typed states may leave the cone


@dataclass(frozen=True, eq=False)
class Calibrated(Instrument):
    """An instrument, and so its (M, K) matrix, with how well it was found."""

    misfit: float = np.nan  # relative to the frames; NaN if K states leave nothing to check

    @property
    def condition_number(self) -> float:
        return float(np.linalg.cond(self.matrix))

    def describe(self) -> str:
        misfit = "unknown, as there is no spare state" if np.isnan(self.misfit) else f"{self.misfit:.2%}"
        return f"Misfit {misfit}. Condition number {self.condition_number:.3g}."


def calibrate(
    frames: Iterable[ArrayLike],
    states: ArrayLike,
    *,
    dark: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    saturation: Saturation = "auto",
    gamma: Gamma | None = "auto",
) -> Calibrated:
    """The (M, K) matrix of an instrument, with its `misfit` and `condition_number`.

    `frames` has the (M, H, W) frames of each of N states, or their M means. `states` are their (N, K) Stokes vectors,
    whose s0 sets the unit of later results, or the N angles of a polarizer under a steady lamp.
    """
    known = _as_states(states)
    means = _means(frames, {"dark": dark, "mask": mask, "saturation": saturation, "gamma": gamma})
    if len(means) != len(known):
        raise InputError(f"There are {len(known)} states but frames of {len(means)}; give the frames of each state.")
    matrix = np.linalg.lstsq(known, means)[0].T
    spare = 1 - known.shape[1] / len(known)
    misfit = np.linalg.norm(known @ matrix.T - means) / np.linalg.norm(means) / spare**0.5 if spare else np.nan
    return Calibrated(**vars(as_instrument(matrix)), misfit=float(misfit))


def _as_states(states: ArrayLike) -> np.ndarray:
    try:
        known = np.array(states, float)
    except (TypeError, ValueError):
        known = np.empty(())
    if known.ndim == 1:
        turns = np.radians(2 * known)
        known = np.c_[np.ones_like(turns), np.cos(turns), np.sin(turns)]
    if known.ndim != 2 or known.shape[1] not in (3, 4) or not np.isfinite(known).all():
        raise InputError("The states are not rows of s0, s1, s2[, s3], nor angles; give one for each set of frames.")
    if not is_physical(known.T, _ROUNDING).all():
        raise InputError("A state is more than fully polarized; give one state a row, as s0, s1, s2[, s3].")
    if len(known) < known.shape[1] or np.linalg.cond(known) > _WORST_SPREAD:
        raise InputError(
            f"The states do not tell {known.shape[1]} Stokes parameters apart; use linear light at three or more "
            "angles, and add circular light or leave out s3."
        )
    return known


def _means(sets: Iterable[ArrayLike], corrections: dict) -> np.ndarray:
    """(N, M), over the pixels that are valid throughout, so that uneven light scales all alike."""
    settings = resolve(corrections | {"zeros": "dark", "check_order": False, "register": False, "flicker": False})
    images: list[np.ndarray] = []
    valid: Any = True
    saturated: Any = False
    for number, source in enumerate(sets, 1):
        what, origin = f"State {number}", Origin.of(source)
        frames = as_frames(np.reshape(source, (-1, 1, 1)) if np.ndim(source) == 1 else source, what)
        if frames.ndim != 3 or len(frames) < 3 or (images and frames.shape != images[0].shape):
            raise InputError(
                f"{what} has shape {frames.shape}; give the same three or more (M, H, W) frames for each state, "
                "of one band, and demosaic a raw mosaic first."
            )
        stand_in = instruments.linear(np.arange(len(frames)) * 180 / len(frames))
        declared = {"gamma": origin.gamma} if settings["gamma"] == "auto" else {}  # none is guessed
        measurement = measure(frames, stand_in, cast(Settings, settings | declared), origin, what)
        images.append(measurement.frames)
        valid = valid & (True if measurement.valid is None else measurement.valid.all(axis=0))
        saturated = saturated | (False if measurement.saturated is None else measurement.saturated.any(axis=0))
    if np.sum(saturated) > _MOST_CLIPPED * np.sum(saturated | valid) or not np.any(valid):
        raise InputError("Too many pixels are saturated or missing; shorten the exposure, or leave them out by `mask`.")
    return np.array([image.mean(axis=(1, 2), where=valid, dtype=np.float64) for image in images])
