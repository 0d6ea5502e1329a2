"""Point sources. One pixel gives the network little to go on, so a plain test makes sure that they keep their light."""

import numpy as np

from stokesbtd.recovery.groups import least_variance
from stokesbtd.recovery.refinement import Filtered
from stokesbtd.runtime.compiled import kernel
from stokesbtd.runtime.threads import parallel_map, row_bands

_CLEAR = {3: 44.8, 4: 47.9}  # for each number of channels, the chi-square that noise passes once in 10^9
# In sharp texture every pixel stands out. There the loss must pass the neighbours' own spread, or this chi-square.
_TEXTURE = 20.0
_ONSET = 0.7  # of each of these, where restoring begins, so that the result does not jump
_OWN_LIGHT = 1 / 3  # of the loss, counted in the shot noise, whose tail is longer than a Gaussian's
_AROUND = np.array([(-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1)])


def restore_points(filtered: Filtered, refined: np.ndarray, variances: np.ndarray) -> None:
    """Put back into `refined` each measured pixel that differs clearly from all eight of its filtered neighbours.

    The images are (C, H, W). The `variances` of such a pixel become those of its noise.
    """
    noisy, cleaned, skipped = filtered.noisy, filtered.cleaned, filtered.gaps
    (size, height, width), basis, noise = noisy.shape, filtered.channels.basis, filtered.channels.noise
    least = least_variance(noise.gain)
    products = (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)

    def examine(band: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        likely = np.zeros((band.stop - band.start, width), bool)
        _screen(noisy, cleaned, basis, noise.gain, noise.floor, least, _CLEAR[size], band.start, likely)
        rows, columns = np.nonzero(likely if skipped is None else likely & ~skipped[band])
        rows += band.start
        measured, estimate = noisy[:, rows, columns].T, cleaned[:, rows, columns].T
        around = cleaned[:, _mirrored(rows + _AROUND[:, :1], height), _mirrored(columns + _AROUND[:, 1:], width)].T
        lost = measured - estimate
        of_frames = np.maximum(noise.variance((estimate + _OWN_LIGHT * lost) @ basis.T), least)
        precisions = np.linalg.inv((of_frames @ products).reshape(-1, size, size))
        parts = lost[:, None], measured[:, None] - around, around - around[:, :1]
        losses, contrasts, spreads = (np.sum(part @ precisions * part, axis=2) for part in parts)
        texture = spreads.max(axis=1).clip(1e-30, _TEXTURE)
        share = _ramp(contrasts.min(axis=1) / _CLEAR[size]) * _ramp(losses[:, 0] / texture)
        return rows, columns, share

    for rows, columns, share in parallel_map(examine, row_bands(height, width)):
        refined[:, rows, columns] += share * (noisy[:, rows, columns] - refined[:, rows, columns])
        variances[:, rows, columns] += share * (1 - variances[:, rows, columns])


def _ramp(ratio: np.ndarray) -> np.ndarray:
    return np.clip((ratio - _ONSET) / (1 - _ONSET), 0, 1)


def _mirrored(places: np.ndarray, length: int) -> np.ndarray:
    return np.abs(length - 1 - np.abs(length - 1 - places)).clip(max=length - 1)


@kernel
def _screen(
    noisy: np.ndarray,
    cleaned: np.ndarray,
    basis: np.ndarray,
    gain: float,
    floor: float,
    least: float,
    clear: float,
    top: int,
    likely: np.ndarray,
) -> None:
    """Mark the few pixels that may pass, by two of their neighbours and the extremes of their frames' variances."""
    size, height, width = noisy.shape
    signal, dimmest, brightest, loss, above, beside, spread = np.empty((7, width), np.float32)
    for i in range(len(likely)):
        row, upper = top + i, abs(top + i - 1) % height
        for j in range(width):
            dimmest[j], brightest[j] = np.inf, 0
            loss[j] = above[j] = beside[j] = spread[j] = 0
        for m in range(len(basis)):
            signal[:] = 0
            for c in range(size):
                own, smooth = np.float32(_OWN_LIGHT * basis[m, c]), np.float32((1 - _OWN_LIGHT) * basis[m, c])
                for j in range(width):
                    signal[j] += own * noisy[c, row, j] + smooth * cleaned[c, row, j]
            for j in range(width):
                dimmest[j], brightest[j] = min(dimmest[j], signal[j]), max(brightest[j], signal[j])
        for c in range(size):
            for j in range(width):
                value, up, left = noisy[c, row, j], cleaned[c, upper, j], cleaned[c, row, min(abs(j - 1), width - 1)]
                loss[j] += (value - cleaned[c, row, j]) ** 2
                above[j] += (value - up) ** 2
                beside[j] += (value - left) ** 2
                spread[j] += (up - left) ** 2
        for j in range(width):
            unit = _ONSET * max(gain * max(dimmest[j], 0) + floor, least)
            texture = min(spread[j] / max(gain * brightest[j] + floor, least), _TEXTURE)
            likely[i, j] = min(above[j], beside[j]) > clear * unit and loss[j] > texture * unit
