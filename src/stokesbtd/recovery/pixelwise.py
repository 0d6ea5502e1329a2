"""Estimates that treat each pixel alone: least squares, and least squares within the cone."""

import numpy as np

from stokesbtd.core.measurement import Measurement
from stokesbtd.core.metric_cone import MetricCone
from stokesbtd.recovery.gaps import fill_gaps
from stokesbtd.runtime.threads import parallel_map, row_bands

_BAND_SAMPLES = 2**17  # as float64, a band stays in the cache


def result_type(frames: np.ndarray) -> type:
    """float32, unless the frames are more precise than it can show."""
    return np.float64 if frames.dtype.kind == "f" and frames.dtype.itemsize >= 8 else np.float32


def least_squares(measurement: Measurement, *, in_cone: bool = False) -> np.ndarray:
    """The (K, H, W) Stokes image that best fits each pixel's valid samples."""
    stokes = invert(measurement.frames, measurement.matrix, in_cone=in_cone)
    if measurement.valid is not None:
        fill_gaps(stokes, measurement, in_cone=in_cone)
    return stokes


def complete_frames(measurement: Measurement) -> np.ndarray:
    """A float copy of the frames, with missing and saturated samples replaced by what their pixels' fits predict."""
    frames: np.ndarray = measurement.frames.astype(result_type(measurement.frames), order="C")
    if measurement.valid is not None:
        stokes = least_squares(measurement)
        for frame, row, valid in zip(frames, measurement.matrix, measurement.valid, strict=True):
            frame[~valid] = row @ stokes[:, ~valid]
        if measurement.saturated is not None:
            np.maximum(frames, measurement.frames, out=frames, where=measurement.saturated)
    return frames


def invert(frames: np.ndarray, instrument: np.ndarray, *, in_cone: bool = False) -> np.ndarray:
    """`least_squares` for frames with no missing sample."""
    n_frames, height, width = frames.shape
    inverse = np.linalg.pinv(instrument)
    cone = MetricCone(instrument.T @ instrument) if in_cone else None
    stokes: np.ndarray = np.empty((len(inverse), height, width), result_type(frames))

    def solve(rows: slice) -> None:
        band = inverse @ frames[:, rows].astype(np.float64, copy=False).reshape(n_frames, -1)
        if cone is not None:
            cone.project_in_place(band)
        stokes[:, rows] = band.reshape(len(band), -1, width)

    parallel_map(solve, row_bands(height, width, _BAND_SAMPLES // n_frames))
    return stokes
