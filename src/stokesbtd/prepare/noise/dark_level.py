"""A lower bound on a dark level that was left in the frames, from the line of their noise.

Light brings shot noise and a dark level does not, so the variance is gain x (signal - dark) plus
the read noise's. That is unknown but not negative: the dark level is at least where the line is 0.
"""

import numpy as np

from stokesbtd.core.measurement import Measurement
from stokesbtd.prepare.noise.level import complete_patches, quiet_samples
from stokesbtd.prepare.noise.line import SIGNIFICANCE, fit_line
from stokesbtd.runtime.threads import serial_blas

_FLAT = 2  # times the noise, the most that a patch may vary; texture would steepen the line
_ROUNDING = 1 / 12  # the variance that rounding to whole counts adds
_DITHERED = 0.15  # the total variance from which it adds that much at every level


def dark_level_bound(measurement: Measurement) -> float | None:
    """The least dark level that the frames hold, in their units, or None unless they show one.

    The frames must be linear and not resampled.
    """
    with serial_blas():
        patches = complete_patches(measurement)
        if patches is None or (samples := quiet_samples(patches)) is None:
            return None
        signals, squares = samples.signals * samples.unit, samples.squares * samples.unit**2
        return _least_bound(signals, squares, patches[:, samples.patches])


def _least_bound(signals: np.ndarray, squares: np.ndarray, patches: np.ndarray) -> float | None:
    gain, floor = fit_line(signals, squares).line
    variation = patches.var(axis=2, ddof=1).mean(axis=0)
    usable = variation < _FLAT * (gain * patches.mean(axis=(0, 2)) + floor)
    levels, rounding = signals.mean(axis=0), 0.0
    if np.array_equal(patches, np.rint(patches)):
        usable &= gain * levels + floor > _DITHERED
        rounding = _ROUNDING
    if not usable.any():
        return None
    # A variance that curves upward also gives a line that reaches 0 late. A dark level shows in the
    # darker half alone, too.
    darker = usable & (levels <= np.quantile(levels[usable], [0.002, 0.998]).mean())
    bounds = [_bound(signals[:, part], squares[:, part], rounding) for part in (usable, darker)]
    darkest = float(np.quantile(signals, 0.002))
    return min(*bounds, darkest) or None


def _bound(signals: np.ndarray, squares: np.ndarray, rounding: float) -> float:
    """Where the line falls to `rounding`, less its error; 0 if that is not clearly above 0."""
    fit = fit_line(signals, squares)
    gain, floor = fit.line
    if not gain:
        return 0.0
    total = fit.weights.sum()
    centre = np.vdot(fit.weights, signals) / total
    spread = np.vdot(fit.weights, (signals - centre) ** 2)

    def error(signal: float) -> float:
        return float(np.sqrt(1 / total + (signal - centre) ** 2 / spread)) / gain

    crossing = (rounding - floor) / gain
    # Clipping at 0 alone moves the crossing by a fraction of a photon.
    if crossing < SIGNIFICANCE * error(0) + gain:
        return 0.0
    return crossing - 2 * error(crossing)
