"""The noise model: variance = gain x signal + floor, and a correlation between pixels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.core.correlation import Lags, as_lags, as_table, check_lags, convolve
from stokesbtd.runtime.errors import InputError


@dataclass(frozen=True)
class Noise:
    """Noise of one sample, in the units of the frames: variance = gain x signal + floor.

    The floor is negative when the frames include a dark level, which adds to the signal and not to
    the variance. `correlation` lists (rows, columns, coefficient) for the lags at which the noise
    of two pixels of one frame is correlated. It is empty for white noise.
    """

    gain: float = 0.0
    floor: float = 0.0
    correlation: Lags = ()

    def __post_init__(self) -> None:
        numbers = self.gain, self.floor
        finite = all(isinstance(value, Real) and math.isfinite(value) for value in numbers)
        if not finite or self.gain < 0 or (self.gain == 0 and self.floor < 0):
            raise InputError(
                f"The noise has gain {self.gain!r} and floor {self.floor!r}; give finite numbers, "
                "with a gain of 0 or more and, if it is 0, a floor of 0 or more."
            )
        object.__setattr__(self, "correlation", check_lags(self.correlation))

    def variance(self, signal: np.ndarray) -> np.ndarray:
        return np.maximum(self.gain * np.maximum(signal, 0) + self.floor, 0)

    def scaled(self, factor: float) -> "Noise":
        """The noise of the frames times a positive factor."""
        return Noise(self.gain * factor, self.floor * factor**2, self.correlation)

    def filtered(self, autocovariance: ArrayLike, step: int = 1) -> "Noise":
        """The noise after a filter that keeps the signal's level, at every `step`-th pixel.

        `autocovariance` is what the filter makes of white noise of variance 1: a table of odd size
        with the variance factor in its middle. For taps `h` along both axes it is the outer square
        of `np.correlate(h, h, "full")`.
        """
        table = np.asarray(autocovariance, float)
        if table.ndim != 2 or table.size % 2 == 0 or not np.isfinite(table).all():
            raise InputError(
                f"The autocovariance has shape {table.shape}; "
                "give finite numbers in an odd number of rows and of columns."
            )
        table = convolve(as_table(self.correlation), table)
        top, left = (size // 2 % step for size in table.shape)
        table = table[top::step, left::step]
        factor = float(table.flat[table.size // 2])
        if factor <= 0:
            return Noise()
        return Noise(self.gain * factor, self.floor * factor, as_lags(table))

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON. White noise has only a gain and a floor."""
        data: dict[str, Any] = {"gain": float(self.gain), "floor": float(self.floor)}
        if self.correlation:
            data["correlation"] = [list(lag) for lag in self.correlation]
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Noise":
        return cls(data["gain"], data["floor"], data.get("correlation", ()))

    def describe(self) -> str:
        """A few words for the terminal."""
        if self.gain:
            sign = "-" if self.floor < 0 else "+"
            words = f"variance {self.gain:.3g} x signal {sign} {abs(self.floor):.3g}"
        elif self.floor:
            words = f"standard deviation {self.floor**0.5:.3g}"
        else:
            return "none"
        if self.correlation:
            strongest = max((value for _, _, value in self.correlation), key=abs)
            words += f", correlated between pixels (up to {strongest:.2f})"
        return words


def noise_to_json(noise: Noise | Sequence[Noise] | None) -> Any:
    """Bands make a list."""
    return list(map(noise_to_json, noise)) if isinstance(noise, Sequence) else noise and noise.to_dict()


def noise_from_json(stored: Any) -> Any:
    return tuple(map(Noise.from_dict, stored)) if isinstance(stored, list) else stored and Noise.from_dict(stored)


def given_noises(noise: Any, n_bands: int) -> list[Noise]:
    """From the keyword `noise`: one for all bands, or one for each."""
    given = list(noise) if isinstance(noise, list | tuple) else [noise]
    if len(given) not in (1, n_bands):
        raise InputError(
            f"`noise` lists {len(given)} but the input has {n_bands if n_bands > 1 else 'no'} bands; "
            "give a standard deviation or a Noise, or one for each band."
        )
    return list(map(_given_noise, given))


def _given_noise(noise: Noise | float) -> Noise:
    if isinstance(noise, Noise):
        return noise
    if isinstance(noise, bool) or not isinstance(noise, Real) or not 0 <= float(noise) < 1e150:
        raise InputError(
            f"`noise` is {noise!r}; give a standard deviation of 0 or more, a Noise, or None to estimate it."
        )
    return Noise(floor=float(noise) ** 2)
