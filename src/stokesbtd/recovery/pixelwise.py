"""Estimates that treat each pixel alone: least squares, and least squares within the cone."""

import numpy as np

from stokesbtd.core.bands import each_band, new_image
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.metric_cone import MetricCone
from stokesbtd.recovery.gaps import fill_gaps
from stokesbtd.runtime.threads import parallel_map, row_bands

_BAND_SAMPLES = 2**17  # as float64, a band stays in the cache


def result_type(frames: np.ndarray) -> type:
    """float32, unless the frames are more precise than it can show."""
    return np.float64 if frames.dtype.kind == "f" and frames.dtype.itemsize >= 8 else np.float32


def least_squares(measurement: Measurement, *, in_cone: bool = False) -> np.ndarray:
    """The (K, [B,] H, W) Stokes image that best fits each pixel's valid samples."""
    frames = measurement.frames
    stokes = new_image(measurement.matrix.shape[1], frames.shape[1:], result_type(frames))
    for image, band in zip(each_band(stokes), measurement.bands, strict=True):
        invert(band.frames, band.matrix, in_cone=in_cone, out=image)
        if band.valid is not None:
            fill_gaps(image, band, in_cone=in_cone)
    return stokes


def complete_frames(measurement: Measurement) -> np.ndarray:
    """A float copy of the frames, with missing and saturated samples replaced by what their pixels' fits predict."""
    completed = new_image(len(measurement.frames), measurement.frames.shape[1:], result_type(measurement.frames))
    completed[...] = measurement.frames
    for frames, band in zip(each_band(completed), measurement.bands, strict=True):
        if band.valid is None:
            continue
        stokes = least_squares(band)
        for frame, row, valid in zip(frames, band.matrix, band.valid, strict=True):
            frame[~valid] = row @ stokes[:, ~valid]
        if band.saturated is not None:
            np.maximum(frames, band.frames, out=frames, where=band.saturated)
    return completed


def invert(
    frames: np.ndarray, instrument: np.ndarray, *, in_cone: bool = False, out: np.ndarray | None = None
) -> np.ndarray:
    """`least_squares` for frames with no missing sample, and one matrix for all bands."""
    height = frames.shape[-2]
    inverse = np.linalg.pinv(instrument)
    cone = MetricCone(instrument.T @ instrument) if in_cone else None
    stokes = new_image(len(inverse), frames.shape[1:], result_type(frames)) if out is None else out

    def solve(rows: slice) -> None:
        part = frames[..., rows, :]
        solved = inverse @ part.astype(np.float64, copy=False).reshape(len(frames), -1)
        if cone is not None:
            cone.project_in_place(solved)
        stokes[..., rows, :] = solved.reshape(-1, *part.shape[1:])

    parallel_map(solve, row_bands(height, frames.size // height, _BAND_SAMPLES))
    return stokes
