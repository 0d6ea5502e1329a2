"""The noise model: variance = gain x signal + floor."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from stokesbtd.runtime.errors import InputError


@dataclass(frozen=True)
class Noise:
    """Noise of one sample, in the units of the frames: variance = gain x signal + floor.

    The floor is negative when the frames include a dark level, which adds to the signal and not to the variance.
    """

    gain: float = 0.0
    floor: float = 0.0

    def __post_init__(self) -> None:
        finite = all(isinstance(value, Real) and math.isfinite(value) for value in (self.gain, self.floor))
        if not finite or self.gain < 0 or (self.gain == 0 and self.floor < 0):
            raise InputError(
                f"The noise has gain {self.gain!r} and floor {self.floor!r}; give finite numbers, "
                "with a gain of 0 or more and, if it is 0, a floor of 0 or more."
            )

    def variance(self, signal: np.ndarray) -> np.ndarray:
        return np.maximum(self.gain * np.maximum(signal, 0) + self.floor, 0)


def given_noise(noise: Noise | float) -> Noise:
    if isinstance(noise, Noise):
        return noise
    if isinstance(noise, bool) or not isinstance(noise, Real) or not 0 <= float(noise) < 1e150:
        raise InputError(
            f"`noise` is {noise!r}; give a standard deviation of 0 or more, a Noise, or None to estimate it."
        )
    return Noise(floor=float(noise) ** 2)
