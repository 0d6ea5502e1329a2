"""The noise of a measurement: its line of variance against signal, and its correlation between pixels."""

import numpy as np

from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise
from stokesbtd.prepare.noise.level import estimate_line
from stokesbtd.prepare.noise.spectrum import estimate_correlation
from stokesbtd.runtime.threads import serial_blas


def noise_of(measurement: Measurement) -> Noise:
    """The noise that was given or carried along, or else its estimate."""
    if measurement.noise is not None:
        return measurement.noise
    cells = measurement.sensor.cells
    if measurement.instrument.cell:  # its pixels see four places, so their misfit to the matrix is not only noise
        cells = cells.through(np.eye(4))
    with serial_blas():
        return _estimate(cells)


def _estimate(measurement: Measurement) -> Noise:
    line = estimate_line(measurement)
    found = estimate_correlation(measurement, line)
    if found is None:
        return Noise(*line)
    # Correlated noise is faint in the finest detail, so the line is better seen in a coarser one.
    wider = estimate_line(measurement, spacing=2)
    if again := estimate_correlation(measurement, wider):
        line, found = wider, again
    correlation, factor = found
    return Noise(factor * line.gain, factor * line.floor, correlation)
