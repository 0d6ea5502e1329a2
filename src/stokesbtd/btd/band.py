"""One band of an observation, as a model is fitted to it. Input without bands is one."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from stokesbtd.core.bands import each_band
from stokesbtd.core.measurement import Measurement
from stokesbtd.regions.observation import Observation
from stokesbtd.regions.points import Points


class Band:
    def __init__(self, observation: Observation, index: int) -> None:
        self.observation, self.index = observation, index
        self.blank = observation.blank and observation.blank.band(index)

    @property
    def stokes(self) -> np.ndarray:
        return np.asarray(each_band(self.observation.recovered(self.observation.method)[0])[self.index])

    @property
    def points(self) -> Points:
        if not self.observation.measurement.instrument.bands:
            return self.observation.points
        return Points.of(self.stokes, [self.observation.recovered(self.observation.method)[1][self.index]])

    @cached_property
    def frames(self) -> Measurement:
        """What the low-rank model is fitted to: frames of full size, over the blank. It has no use for lower bounds."""
        separate = self.observation.frames.band(self.index)
        if self.blank is not None:
            return self.blank.divide_frames(separate)
        if separate.saturated is None:
            return separate
        return replace(separate, saturated=None).with_frames(separate.frames)

    @cached_property
    def noisy_frames(self) -> Measurement:
        """The same with their noise, which for a mosaic is that of the raw samples."""
        return replace(self.frames, noise=self.frames.noise or self.observation.recovery.noises[self.index])

    @property
    def samples(self) -> Measurement:
        """What a model is judged by: `noisy_frames`, or a raw mosaic, which saves interpolating it."""
        if self.observation.recovery.mosaic is None or self.blank is not None:
            return self.noisy_frames
        return replace(self.observation.measurement, noise=self.observation.recovery.noises[self.index], band_noises=())

    @property
    def cells(self) -> Measurement:
        """The samples as one frame for each row of the matrix."""
        return self.samples.cells.band(self.index)
