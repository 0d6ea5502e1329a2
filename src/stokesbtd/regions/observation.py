"""What is made of one measurement and its blank. Each thing is made once, and only if it is asked for."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from stokesbtd.core.measurement import Measurement
from stokesbtd.recovery.blank import Blank
from stokesbtd.recovery.recover import Recovery
from stokesbtd.recovery.uncertainty import Estimate
from stokesbtd.regions.points import Points


class Observation:
    def __init__(self, measurement: Measurement, blank: Blank | None = None) -> None:
        self.measurement, self.blank, self.recovery = measurement, blank, Recovery(measurement)
        self._results: dict[str, tuple[np.ndarray, Estimate]] = {}

    def recovered(self, method: str) -> tuple[np.ndarray, Estimate]:
        """The Stokes image as it is reported, and the estimate that it comes from. A model starts from patches."""
        method = "patches" if method == "model" else method
        if method not in self._results:
            estimate = self.recovery.estimate(method)
            stokes = estimate.stokes if self.blank is None else self.blank.divide(estimate.stokes)
            self._results[method] = stokes if self.unseen is None else np.where(self.unseen, 0, stokes), estimate
        return self._results[method]

    @cached_property
    def points(self) -> Points:
        return Points.of(*self.recovered("patches"))

    @cached_property
    def frames(self) -> Measurement:
        """What the low-rank model is fitted to: frames of full size, over the blank. It has no use for lower bounds."""
        separate = self.recovery.frames()
        if self.blank is not None:
            return self.blank.divide_frames(separate)
        if separate.saturated is None:
            return separate
        return replace(separate, saturated=None).with_frames(separate.frames)

    @cached_property
    def noisy_frames(self) -> Measurement:
        """The same with their noise, which for a mosaic is that of the raw samples."""
        return replace(self.frames, noise=self.frames.noise or self.recovery.noise)

    @property
    def samples(self) -> Measurement:
        """What a model is judged by: `noisy_frames`, or a raw mosaic, which saves interpolating it."""
        if self.recovery.mosaic is None or self.blank is not None:
            return self.noisy_frames
        return replace(self.measurement, noise=self.recovery.noise)

    @cached_property
    def empty(self) -> np.ndarray | None:
        """(H, W), true where a pixel has no sample."""
        present = self.measurement.present
        return None if present is None or (seen := present.any(axis=0)).all() else np.asarray(~seen)

    @cached_property
    def unseen(self) -> np.ndarray | None:
        """Empty areas of at least 3 x 3 pixels. Neighbours can stand in for a bad pixel, but not for these."""
        if self.empty is None:
            return None
        from scipy import ndimage  # slow to import

        return np.asarray(ndimage.maximum_filter(ndimage.minimum_filter(self.empty, 3), 3))
