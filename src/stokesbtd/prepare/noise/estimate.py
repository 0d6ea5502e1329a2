"""The noise of a measurement: its line of variance against signal, and its correlation between pixels."""

from typing import cast

import numpy as np

from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise
from stokesbtd.core.preview import thin
from stokesbtd.prepare.noise.level import estimate_line
from stokesbtd.prepare.noise.spectrum import estimate_correlation
from stokesbtd.runtime.threads import parallel_map, serial_blas

_FLAT = 0.1  # of the changes from pixel to pixel in the busiest frame


def noises_of(measurement: Measurement) -> list[Noise]:
    """For each band, the noise that was given or carried along, or else its estimate."""
    count = len(measurement.instrument.each)
    if measurement.band_noises or measurement.noise is not None:
        return list(measurement.band_noises) or [cast(Noise, measurement.noise)] * count
    cells = measurement.sensor.cells
    if measurement.instrument.cell:  # its pixels see four places, so their misfit to the matrix is not only noise
        cells = cells.through(np.eye(4))
    with serial_blas():
        return parallel_map(_estimate, cells.bands[:count])


def noise_of(measurement: Measurement) -> Noise:
    """That of one band."""
    [noise] = noises_of(measurement)
    return noise


def with_noise(measurement: Measurement) -> Measurement:
    return measurement.with_noises(noises_of(measurement))


def _without_flat_frames(measurement: Measurement) -> Measurement:
    """An analyser that extinguishes the light can leave a frame at 0. It would pass for proof of no noise."""
    changes = np.count_nonzero(np.diff(thin(measurement.frames[:, ::3, ::3])), axis=(1, 2))
    kept = changes >= _FLAT * changes.max()
    if kept.all():
        return measurement
    return measurement.sampled(lambda image: image[kept]).through(measurement.matrix[kept])


def _estimate(measurement: Measurement) -> Noise:
    measurement = _without_flat_frames(measurement)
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
