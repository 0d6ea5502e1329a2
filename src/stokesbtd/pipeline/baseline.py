"""The pseudo-inverse that a report shows beside the result. It is formed only then."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stokesbtd.core.measurement import Measurement
from stokesbtd.core.preview import thin
from stokesbtd.recovery.blank import Blank
from stokesbtd.recovery.pixelwise import least_squares
from stokesbtd.recovery.recover import Recovery
from stokesbtd.regions.observation import Observation


@dataclass(frozen=True, eq=False)
class Baseline:
    samples: Measurement  # a copy: thinned, unless it is a mosaic, which must be interpolated first
    blank: Blank | None
    unseen: np.ndarray | None

    @classmethod
    def of(cls, observation: Observation) -> Self:
        samples = observation.measurement
        samples = samples if observation.recovery.mosaic else samples.sampled(thin)
        samples = replace(samples, frames=samples.frames.copy())  # the caller may reuse its own
        return cls(samples, observation.blank, observation.unseen)

    def stokes(self) -> np.ndarray:
        """Of a preview's pixels."""
        mosaic = Recovery(self.samples).mosaic
        stokes = thin(mosaic.stokes(in_cone=False)) if mosaic else least_squares(self.samples)
        if self.blank is not None:
            stokes = replace(self.blank, stokes=thin(self.blank.stokes)).divide(stokes)
        return stokes if self.unseen is None else np.where(thin(self.unseen), 0, stokes)
