"""A small summary of where an image's pixels lie in the Poincare ball. Summaries of tiles add up."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stokesbtd.btd.binning import cell_sums
from stokesbtd.btd.hot_pixels import without_hot_pixels
from stokesbtd.btd.target import Target, reduce_measurement
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise
from stokesbtd.runtime.threads import serial_blas

FINEST = 0.002  # differences in the Poincare ball below this are not told apart
_WANTED_PRECISION = 0.025  # of one window's point
_MAX_CELLS_A_SIDE = 400
_MAX_POINTS = 1500


@dataclass(frozen=True)
class Survey:
    """Each row pools small windows of the image that look alike. A window is 2 x 2 square cells."""

    points: np.ndarray  # (n, K - 1) mean of (s1, s2[, s3]) / s0
    variances: np.ndarray  # (n,) of one window's point in each direction: noise, and unevenness such as an edge
    counts: np.ndarray  # (n,) windows
    light: np.ndarray  # (n,) their sum of s0, in the user's units

    def scatter(self) -> float:
        """The sum over all light of its squared distance from the mean polarization."""
        if not len(self.light):
            return 0.0
        mean = np.average(self.points, axis=0, weights=self.light)
        return float(self.light @ np.sum((self.points - mean) ** 2, axis=1))


def survey(measurement: Measurement, noise: Noise) -> Survey:
    measurement = without_hot_pixels(measurement)
    with serial_blas():
        return survey_target(reduce_measurement(measurement), measurement, noise)


def merge_surveys(surveys: Iterable[Survey]) -> Survey:
    fields = zip(*((part.points, part.variances, part.counts, part.light) for part in surveys), strict=True)
    return _pooled(Survey(*(np.concatenate(field) for field in fields)))


def survey_target(target: Target, measurement: Measurement, noise: Noise) -> Survey:
    usable = _usable_pixels(measurement)
    stride = max(min(target.shape) // 24, 1)
    sample = target.stokes_of(target.planes[:, ::stride, ::stride].reshape(len(target.root), -1))
    lit = sample[:, (sample[0] >= sample[0].mean() / 2) & (sample[0] > 0)]
    typical = np.median(_point_variance(lit, measurement.matrix, noise)) if lit.any() else 0.0
    cell = int(min(np.ceil(np.sqrt(typical) / (2 * _WANTED_PRECISION)), min(target.shape) // 40))
    cell = max(cell, 2, round(np.sqrt(target.planes[0].size) / _MAX_CELLS_A_SIDE))

    cells = _corners(target.stokes_of(cell_sums(target.planes, cell, usable)))
    areas = _corners(cell_sums(np.broadcast_to(np.float32(1), (1, *target.shape)), cell, usable))[:, 0]
    windows, area = cells.sum(axis=0), areas.sum(axis=0)
    kept = np.flatnonzero((windows[0] > 0) & (area >= area.max() / 4))
    cells, areas, windows, area = (array.take(kept, axis=-1) for array in (cells, areas, windows, area))

    points = windows[1:] / windows[0]
    variances = _point_variance(windows / area, measurement.matrix, noise) / area
    deviations = np.sum((cells[:, 1:] - points * cells[:, :1]) ** 2, axis=1) / np.maximum(areas, 1)
    unevenness = deviations.sum(axis=0) * area / windows[0] ** 2 / (3 * len(points))
    # Noise alone makes the unevenness about as large as the variance. What goes well beyond that is an edge.
    variances += 4 * np.maximum(unevenness - 2 * variances, 0)
    sound = (variances < 1) & (np.sum(points**2, axis=0) < 100)
    return _pooled(Survey(points.T[sound], variances[sound], np.ones(sound.sum()), windows[0, sound] / 4))


def _usable_pixels(measurement: Measurement) -> np.ndarray | None:
    """Those with enough samples for a Stokes vector, or with the most that any has."""
    if measurement.valid is None:
        return None
    counts = measurement.valid.sum(axis=0, dtype=np.uint16)
    return counts >= min(measurement.matrix.shape[1], counts.max())


def _corners(cells: np.ndarray) -> np.ndarray:
    """(4, channels, windows): the cells of every window. An image one cell thin repeats it."""
    down, across = ((slice(None, -1), slice(1, None)) if size > 1 else (slice(None),) * 2 for size in cells.shape[1:])
    return np.array([cells[:, rows, columns] for rows in down for columns in across], float).reshape(4, len(cells), -1)


def _point_variance(stokes: np.ndarray, instrument: np.ndarray, noise: Noise) -> np.ndarray:
    """The variance that one pixel's noise gives (s1, s2[, s3]) / s0, averaged over those directions."""
    inverse = np.linalg.pinv(instrument)
    light = np.maximum(stokes[0], 1e-9 * stokes[0].max(initial=0))
    points = stokes[1:] / light
    gains = np.sum(inverse[1:] ** 2, axis=0)[:, None] - 2 * (inverse[1:] * inverse[0]).T @ points
    gains += np.outer(inverse[0] ** 2, np.sum(points**2, axis=0))
    return np.sum(gains * noise.variance(instrument @ stokes), axis=0) / (len(points) * light**2)


def _pooled(rows: Survey) -> Survey:
    """Pool rows on a grid as coarse as their own uncertainty, and coarser still until few are left."""
    finest = 0
    while len(rows.counts):
        levels = np.maximum(np.log2(np.maximum(rows.variances / FINEST**2, 1)).astype(np.int64), finest)
        places = np.rint(rows.points / (1.5 * FINEST * 2 ** (levels[:, None] / 2))).astype(np.int64)
        keys = (levels << 48) + (places + 2**15) @ (1 << 16 * np.arange(places.shape[1]))
        _, pools = np.unique(keys, return_inverse=True)
        counts, light = np.bincount(pools, rows.counts), np.bincount(pools, rows.light)
        points = np.transpose([np.bincount(pools, rows.light * axis) / light for axis in rows.points.T])
        scatter = np.mean((rows.points - points[pools]) ** 2, axis=1) if finest else 0
        rows = Survey(points, np.bincount(pools, rows.counts * (rows.variances + scatter)) / counts, counts, light)
        if len(counts) <= _MAX_POINTS:
            break
        finest = max(finest, levels.min()) + 1
    return rows
