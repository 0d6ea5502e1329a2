"""Checked frames, with all that is known about their samples. `prepare.door` makes one, and corrections the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from stokesbtd.core.cells import split_mosaic
from stokesbtd.core.instrument import MOSAIC_ANGLES, Instrument
from stokesbtd.core.motion import Motion
from stokesbtd.core.noise import Noise
from stokesbtd.core.preview import thin
from stokesbtd.core.settings import Gamma
from stokesbtd.runtime.threads import parallel_map, row_bands


@dataclass(frozen=True, eq=False)
class Corrections:
    """What has been found in the frames, or was given, and has been undone."""

    gamma: Gamma = 1.0
    motion: Motion | None = None  # with bands, for each band of the first frame, then of the second, and so on
    gains: np.ndarray | None = None  # of the lamp, in the same order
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

    frames: np.ndarray  # (M, [B,] H, W), or (1, H, W) for a mosaic; finite, of any real type; 0 where missing
    instrument: Instrument
    valid: np.ndarray | None = None  # false where a sample is missing or saturated; None when all are valid
    saturated: np.ndarray | None = None  # where `frames` holds a lower bound on the true sample
    peak: float = 0.0  # the largest magnitude in `frames`
    noise: Noise | None = None  # until it is given or estimated
    band_noises: tuple[Noise, ...] = ()  # in its place, where bands have their own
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
    def result_size(self) -> tuple[int, int]:
        return self.instrument.result_size(self.size)

    @cached_property
    def present(self) -> np.ndarray | None:
        """Where a sample is valid or saturated; None when all are."""
        if self.valid is None or self.saturated is None:
            return None if self.valid is None or self.valid.all() else self.valid
        if np.count_nonzero(self.valid) + np.count_nonzero(self.saturated) == self.valid.size:
            return None
        return np.asarray(self.valid | self.saturated)

    @property
    def sensor(self) -> "Measurement":
        """The linear frames as the camera sampled them."""
        return self.unmoved or self

    @property
    def bands(self) -> list["Measurement"]:
        """One without bands for each. A colour mosaic has bands only in its `cells`."""
        return [self.band(index) for index in range(self.frames.shape[1])] if self.frames.ndim == 4 else [self]

    def band(self, index: int) -> "Measurement":
        if self.frames.ndim == 3:
            return self
        noise = self.band_noises[index] if self.band_noises else self.noise
        band = replace(self, instrument=self.instrument.each[index], noise=noise, band_noises=())
        return replace(band.sampled(lambda image: image[:, index]), unmoved=self.unmoved and self.unmoved.band(index))

    @property
    def brightest(self) -> int:
        """The band with the most light in valid samples, which speaks for all where they share something."""
        if self.frames.ndim == 3:
            return 0
        usable = True if self.valid is None else thin(self.valid)
        return int(thin(self.frames).sum(axis=(0, 2, 3), dtype=np.float64, where=usable).argmax())

    def with_noises(self, noises: Sequence[Noise]) -> Self:
        """One for all, or one for each band."""
        return replace(self, noise=noises[0]) if len(noises) == 1 else replace(self, band_noises=tuple(noises))

    @property
    def cells(self) -> "Measurement":
        """One frame for each row of the matrix, with the camera's own noise.

        For a mosaic these are the four corners of its cells, row by row, as `split_mosaic` gives them.
        """
        return self._corners if self.instrument.cell else self

    @property
    def telling_cells(self) -> "Measurement":
        """Those of the brightest band."""
        return self.cells.band(self.cells.brightest)

    @cached_property
    def _corners(self) -> "Measurement":
        matrix = self.matrix[[MOSAIC_ANGLES.index(angle) for angle in self.instrument.cell]]
        greens_twice = self.band_noises + self.band_noises[1:2]
        corners = replace(self, band_noises=greens_twice).sampled(partial(split_mosaic, bayer=self.instrument.bayer))
        return corners.through(matrix)

    def through(self, matrix: np.ndarray) -> Self:
        """The same samples, as the frames of another matrix."""
        bands = (Instrument(matrix),) * self.frames.shape[1] if self.frames.ndim == 4 else ()
        return replace(self, instrument=Instrument(matrix, bands=bands))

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

    def without_samples(self) -> Self:
        """Only what is known about them, which frees their memory."""
        return replace(self, frames=np.broadcast_to(np.uint8(0), self.frames.shape), unmoved=None)

    def with_frames(self, frames: np.ndarray) -> Self:
        """Other values for the samples. The missing ones become 0."""
        present = self.present
        if present is not None:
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
    height = frames.shape[-2]
    bands = [frames[..., rows, :] for rows in row_bands(height, frames.size // max(height, 1), 2**20)]
    return float(np.max(parallel_map(lambda band: (-float(band.min()), float(band.max())), bands)))
