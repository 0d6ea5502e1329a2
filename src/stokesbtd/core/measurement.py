"""Checked frames, with all that is known about their samples. `prepare.door` makes one, and corrections the next."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from stokesbtd.core.instrument import MOSAIC_ANGLES, Instrument
from stokesbtd.core.motion import Motion
from stokesbtd.core.noise import Noise
from stokesbtd.core.settings import Gamma
from stokesbtd.runtime.threads import parallel_map, row_bands


@dataclass(frozen=True, eq=False)
class Corrections:
    """What has been found in the frames, or was given, and has been undone."""

    gamma: Gamma = 1.0
    motion: Motion | None = None
    gains: np.ndarray | None = None  # (M,) of the lamp
    border: int = 0  # pixels of the widest zero border

    def as_json(self) -> dict[str, Any]:
        """What differs from plane to plane; empty if nothing was done."""
        done: dict[str, Any] = {"zero_border": self.border} if self.border else {}
        if motion := self.motion:
            done["motion"] = {"kind": motion.kind, "largest": motion.largest, "shifts": motion.shifts.tolist()}
            done["motion"] |= motion.to_dict()
        return done if self.gains is None else done | {"gains": self.gains.tolist()}


@dataclass(frozen=True)
class Measurement:
    """The arrays may be the caller's own: never write to them."""

    frames: np.ndarray  # (M, H, W), or (1, H, W) for a mosaic; finite, of any real type; 0 where a sample is missing
    instrument: Instrument
    valid: np.ndarray | None = None  # false where a sample is missing or saturated; None when all are valid
    saturated: np.ndarray | None = None  # where `frames` holds a lower bound on the true sample
    peak: float = 0.0  # the largest magnitude in `frames`
    noise: Noise | None = None  # until it is given or estimated
    saturation_level: float | None = None  # in raw units
    corrections: Corrections = field(default_factory=Corrections)
    unmoved: "Measurement | None" = None  # the linear frames, if they have since been moved or scaled

    @property
    def matrix(self) -> np.ndarray:
        return self.instrument.matrix

    @property
    def size(self) -> tuple[int, int]:
        return self.frames.shape[-2], self.frames.shape[-1]

    @property
    def present(self) -> np.ndarray | None:
        """Where a sample is valid or saturated."""
        return self.valid if self.valid is None or self.saturated is None else self.valid | self.saturated

    @property
    def sensor(self) -> "Measurement":
        """The linear frames as the camera sampled them."""
        return self.unmoved or self

    @property
    def cells(self) -> "Measurement":
        """One frame for each row of the matrix, with the camera's own noise.

        For a mosaic these are the four corners of its cells, row by row, at half the resolution.
        """
        return self._corners if self.instrument.cell else self

    @cached_property
    def _corners(self) -> "Measurement":
        matrix = self.matrix[[MOSAIC_ANGLES.index(angle) for angle in self.instrument.cell]]
        return self.through(matrix).sampled(split_cells)

    def through(self, matrix: np.ndarray) -> Self:
        """The same samples, as the frames of another matrix."""
        return replace(self, instrument=Instrument(matrix))

    def after(self, **corrections: Any) -> Self:
        return replace(self, corrections=replace(self.corrections, **corrections))

    def sampled(self, pick: Callable[[np.ndarray], np.ndarray]) -> Self:
        """With the same pixels picked from the frames and their flags."""
        valid, saturated = (None if flags is None else pick(flags) for flags in (self.valid, self.saturated))
        return replace(self, frames=pick(self.frames), valid=valid, saturated=saturated, unmoved=None)

    def cut(self, rows: slice, columns: slice) -> Self:
        """A copy of a part, which still knows what the sensor saw there."""
        part = self.sampled(lambda image: image[..., rows, columns].copy())
        return replace(part, unmoved=self.unmoved and self.unmoved.cut(rows, columns))

    def with_frames(self, frames: np.ndarray) -> Self:
        """Other values for the samples. The missing ones become 0."""
        present = self.present
        if present is not None and not present.all():
            frames = np.where(present, frames, 0)
        return replace(self, frames=frames, peak=peak_of(frames))

    def only(self, kept: np.ndarray) -> Self:
        """With the samples missing where `kept`, one image or one a frame, is false."""
        if kept.all():
            return self
        valid = np.broadcast_to(kept, self.frames.shape) if self.valid is None else self.valid & kept
        saturated = None if self.saturated is None else self.saturated & kept
        return replace(self, valid=valid, saturated=saturated).with_frames(self.frames)


def peak_of(frames: np.ndarray) -> float:
    """The largest magnitude, or NaN if there is one. A band is read twice while it is in the cache."""
    bands = [frames[:, rows] for rows in row_bands(frames.shape[1], len(frames) * frames.shape[2], 2**20)]
    return float(np.max(parallel_map(lambda band: (-float(band.min()), float(band.max())), bands)))


def split_cells(raw: np.ndarray) -> np.ndarray:
    """The four corners of the cells of a (1, H, W) image. A last half cell is completed from the one before."""
    plane = raw[0]
    if plane.shape[0] % 2 or plane.shape[1] % 2:
        plane = np.pad(plane, [(0, size % 2) for size in plane.shape], "reflect")
    return np.array([plane[i::2, j::2] for i in (0, 1) for j in (0, 1)])
