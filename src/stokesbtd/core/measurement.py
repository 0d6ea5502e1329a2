"""Checked frames, with all that is known about their samples. `prepare.door` makes one, and corrections the next."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from stokesbtd.core.instrument import MOSAIC_ANGLES, Instrument
from stokesbtd.core.noise import Noise
from stokesbtd.core.settings import Gamma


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
    gamma: Gamma = 1.0  # that has been undone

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
    def cells(self) -> "Measurement":
        """One frame for each row of the matrix, with the camera's own noise.

        For a mosaic these are the four corners of its cells, row by row, at half the resolution.
        """
        return self._corners if self.instrument.cell else self

    @cached_property
    def _corners(self) -> "Measurement":
        valid, saturated = (None if flags is None else split_cells(flags) for flags in (self.valid, self.saturated))
        matrix = self.matrix[[MOSAIC_ANGLES.index(angle) for angle in self.instrument.cell]]
        return replace(self.through(matrix), frames=split_cells(self.frames), valid=valid, saturated=saturated)

    def through(self, matrix: np.ndarray) -> Self:
        """The same samples, as the frames of another matrix."""
        return replace(self, instrument=Instrument(matrix))

    def with_frames(self, frames: np.ndarray) -> Self:
        """Other values for the samples. The missing ones become 0."""
        present = self.present
        if present is not None and not present.all():
            frames = np.where(present, frames, 0)
        return replace(self, frames=frames, peak=max(-float(frames.min()), float(frames.max())))

    def only(self, kept: np.ndarray) -> Self:
        """With the samples missing where `kept`, one image or one a frame, is false."""
        if kept.all():
            return self
        valid = np.broadcast_to(kept, self.frames.shape) if self.valid is None else self.valid & kept
        saturated = None if self.saturated is None else self.saturated & kept
        return replace(self, valid=valid, saturated=saturated).with_frames(self.frames)


def split_cells(raw: np.ndarray) -> np.ndarray:
    """The four corners of the cells of a (1, H, W) image. A last half cell is completed from the one before."""
    plane = raw[0]
    if plane.shape[0] % 2 or plane.shape[1] % 2:
        plane = np.pad(plane, [(0, size % 2) for size in plane.shape], "reflect")
    return np.array([plane[i::2, j::2] for i in (0, 1) for j in (0, 1)])
