"""Lone samples far brighter than the image and than their neighbours, which would capture a term of the model."""

import numpy as np

from stokesbtd.core.measurement import Measurement

_ABOVE_IMAGE = 2.0  # times the 99th percentile
_ABOVE_NEIGHBOURS = 2.5  # times the second brightest of the eight, so that a pair is caught too


def without_hot_pixels(measurement: Measurement) -> Measurement:
    """The measurement with such samples marked as missing."""
    frames, valid = measurement.frames, measurement.valid
    stride = int(np.sqrt(frames.size / 2**14)) | 1
    sample = frames[:, ::stride, ::stride]
    sample = sample if valid is None else sample[valid[:, ::stride, ::stride]]
    threshold = _ABOVE_IMAGE * float(np.quantile(sample, 0.99)) if sample.size else 0.0
    if not 0 < threshold < measurement.peak:
        return measurement
    bright = frames > threshold
    m, i, j = np.nonzero(bright if valid is None else bright & valid)
    down, across = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]).T
    rows, columns = i + down[:, None], j + across[:, None]
    inside = (rows >= 0) & (rows < frames.shape[1]) & (columns >= 0) & (columns < frames.shape[2])
    neighbours = np.sort(frames[m, rows * inside, columns * inside] * inside, axis=0)
    hot = frames[m, i, j] > _ABOVE_NEIGHBOURS * neighbours[-2].astype(float)
    if not hot.any():
        return measurement
    kept = np.ones(frames.shape, bool)
    kept[m[hot], i[hot], j[hot]] = False
    return measurement.only(kept)
