"""Which state each pixel is in.

It is the one nearest to the recovered pixel. Where that is unclear, at a border, the pixel's own samples and the
labels around it have a say too, as in a Potts model. So clear lines and points keep their label, and noise makes none.
"""

from collections.abc import Sequence

import numpy as np

from stokesbtd.core.measurement import Measurement
from stokesbtd.regions.points import Points, points_of
from stokesbtd.runtime.compiled import kernel
from stokesbtd.runtime.threads import parallel_map, row_bands

COUPLING = 9.0  # the log odds that unanimous neighbours give
_SHARED = 10.0  # so many pixels share one error of the recovered image, which must not count once for each
_VOTES = np.outer([2, 3, 3, 3, 2], [2, 3, 3, 3, 2]).astype(np.float32) / 13**2
_VOTES[2, 2] = 0  # a pixel does not vote for itself
_ROUNDS = 4
_REACH = 2 * _ROUNDS + 1


def label_pixels(image: Points, states: np.ndarray, bands: Sequence[Measurement] = ()) -> np.ndarray:
    """(H, W) labels from 1, and 0 where the image is 0. `bands` are the frames, unless those were interpolated."""
    height, width = image.shape
    labels, centres = np.empty(image.shape, np.uint8), points_of(states).astype(np.float32)

    def label_band(band: slice) -> None:
        top, bottom = max(band.start - _REACH, 0), min(band.stop + _REACH, height)
        found, unclear = np.empty((bottom - top, width), np.uint8), np.empty((bottom - top, width), bool)
        _nearest(image.points, image.variance, centres, top, found, unclear)
        rows, columns = np.nonzero(unclear & _is_at_border(found))
        own = np.zeros((len(rows), len(states)), np.float32)
        for index, frames in enumerate(bands):
            own += _log_likelihoods(frames, rows + top, columns, np.atleast_3d(states)[..., index])
        for _ in range(_ROUNDS):
            found[rows, columns] = _vote(image.points, image.variance, centres, top, found, rows, columns, own)
        labels[band] = found[band.start - top : band.stop - top]

    parallel_map(label_band, row_bands(height, width, max(16 * _REACH * width, 2**16)))
    return labels


def _is_at_border(labels: np.ndarray) -> np.ndarray:
    border = np.zeros(labels.shape, bool)
    for flags, image in ((border, labels), (border.T, labels.T)):
        differs = image[1:] != image[:-1]
        flags[1:] |= differs
        flags[:-1] |= differs
    return border


def _log_likelihoods(frames: Measurement, rows: np.ndarray, columns: np.ndarray, states: np.ndarray) -> np.ndarray:
    """(N, R), of some pixels' valid samples at the best brightness of each state, up to a constant."""
    assert frames.noise is not None
    samples, responses = frames.frames[:, rows, columns].T.astype(np.float64), frames.matrix @ states.T
    valid = np.ones((1, len(responses))) if frames.valid is None else frames.valid[:, rows, columns].T
    samples *= valid
    explained = (samples @ responses).clip(0) ** 2 / (valid @ responses**2 + 1e-300)
    variance = frames.noise.variance(samples.mean(axis=1, keepdims=True)) + (1e-6 * frames.peak) ** 2
    return np.asarray((explained - explained.max(axis=1, keepdims=True)) / (2 * variance), np.float32)


@kernel
def _nearest(
    points: np.ndarray, variance: np.ndarray, centres: np.ndarray, top: int, labels: np.ndarray, unclear: np.ndarray
) -> None:
    width = labels.shape[1]
    least, second, squares = np.empty((3, width), np.float32)
    for i in range(len(labels)):
        least[:], second[:] = np.inf, np.inf
        for r in range(len(centres)):
            squares[:] = 0
            for k in range(len(points)):
                line, centre = points[k, top + i], centres[r, k]
                for j in range(width):
                    squares[j] += (line[j] - centre) ** 2
            for j in range(width):
                labels[i, j] = np.uint8(r + 1) if squares[j] < least[j] else labels[i, j]
                second[j], least[j] = min(second[j], max(squares[j], least[j])), min(least[j], squares[j])
        for j in range(width):
            is_lit = variance[top + i, j] < np.inf
            labels[i, j] *= is_lit
            unclear[i, j] = is_lit & (second[j] - least[j] < 2 * _SHARED * COUPLING * variance[top + i, j])


@kernel
def _vote(
    points: np.ndarray,
    variance: np.ndarray,
    centres: np.ndarray,
    top: int,
    labels: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    own: np.ndarray,
) -> np.ndarray:
    """For some pixels, the likeliest of the labels in the 5 x 5 pixels around them."""
    height, width = labels.shape
    chosen, votes = np.empty(len(rows), np.uint8), np.zeros(len(centres) + 1, np.float32)
    for n in range(len(rows)):
        row, column = rows[n], columns[n]
        for i in range(5):
            line = labels[min(max(row + i - 2, 0), height - 1)]
            for j in range(5):
                votes[line[min(max(column + j - 2, 0), width - 1)]] += _VOTES[i, j]
        best, chosen[n] = -np.inf, labels[row, column]
        for r in range(len(centres)):
            if votes[r + 1]:
                squares = 0.0
                for k in range(len(points)):
                    squares += (points[k, top + row, column] - centres[r, k]) ** 2
                score = COUPLING * votes[r + 1] - squares / (2 * _SHARED * variance[top + row, column])
                score += own[n, r]
                if score > best:
                    best, chosen[n] = score, r + 1
            votes[r + 1] = 0
    return chosen
