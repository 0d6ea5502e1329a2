"""What is made of one measurement and its blank. Each thing is made once, and only if it is asked for."""

from functools import cached_property

import numpy as np

from stokesbtd.core.measurement import Measurement
from stokesbtd.core.pooling import shrunk
from stokesbtd.core.settings import PER_PIXEL
from stokesbtd.recovery.blank import Blank
from stokesbtd.recovery.recover import Recovery
from stokesbtd.recovery.uncertainty import Estimate
from stokesbtd.regions.points import Points


class Observation:
    def __init__(self, measurement: Measurement, blank: Blank | None = None, method: str = "patches") -> None:
        """Labels and maps are read from the image that this `method` gives."""
        self.measurement, self.blank, self.recovery = measurement, blank, Recovery(measurement)
        self.method = method
        self._results: dict[bool | str, tuple[np.ndarray, list[Estimate]]] = {}

    def recovered(self, method: str) -> tuple[np.ndarray, list[Estimate]]:
        """The Stokes image as it is reported, and the estimate that each band comes from."""
        key = method in PER_PIXEL and method
        if key not in self._results:
            stokes, estimates = self.recovery.estimates(method)
            stokes = stokes if self.blank is None else self.blank.divide(stokes)
            self._results[key] = stokes if self.unseen is None else np.where(self.unseen, 0, stokes), estimates
        return self._results[key]

    @cached_property
    def points(self) -> Points:
        return Points.of(*self.recovered(self.method))

    @cached_property
    def frames(self) -> Measurement:
        """Of full size."""
        return self.recovery.frames()

    @cached_property
    def empty(self) -> np.ndarray | None:
        """(H, W), true where a pixel has no sample."""
        present = self.measurement.present
        if present is None:
            return None
        seen = shrunk(present.reshape(-1, *self.measurement.size), self.measurement.instrument.shrink).any(axis=0)
        return None if seen.all() else np.asarray(~seen)

    @cached_property
    def unseen(self) -> np.ndarray | None:
        """Empty areas of at least 3 x 3 pixels. Neighbours can stand in for a bad pixel, but not for these."""
        if self.empty is None:
            return None
        from scipy import ndimage  # slow to import

        return np.asarray(ndimage.maximum_filter(ndimage.minimum_filter(self.empty, 3), 3))
