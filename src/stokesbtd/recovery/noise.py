"""The noise model: variance = gain x signal + floor."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Noise:
    """Noise of one sample, in the units of the frames: variance = gain x signal + floor."""

    gain: float = 0.0
    floor: float = 0.0

    def variance(self, signal: np.ndarray) -> np.ndarray:
        return np.maximum(self.gain * np.maximum(signal, 0) + self.floor, 0)
