"""A first guess at large shifts, from correlating the directions of edges."""

import numpy as np
from numpy import fft

from stokesbtd.prepare.motion.blocks import Level

_PEAK = 5.7  # standard deviations of the correlation


def search(level: Level) -> tuple[np.ndarray, np.ndarray]:
    """A warp of whole pixels of the level, and a map of where the frames agree on detail."""
    edges = _edges(level)
    count, height, width = edges.shape
    size = [16 * (side // 14 + 1) for side in (height, width)]
    spectra = fft.fft2(edges, size)
    spectra *= (np.mean(np.abs(spectra) ** 2, axis=0) + 1e-20) ** -0.25  # sharpens the peaks
    rows, columns = (np.r_[: side // 4 + 1, -(side // 4) : 0] for side in (height, width))
    shifts = np.zeros((count, 2), int)
    aligned = np.zeros_like(spectra)
    # Detail is alike two pixels apart and noise is not: start from the frame that has the most.
    detail = np.abs(np.sum(edges[:, 2:] * edges[:, :-2].conj(), axis=(1, 2)))
    order = np.argsort(-detail, kind="stable")
    aligned[order[0]] = spectra[order[0]]
    # Each frame meets the sum of the others, which shows more of the scene than any one of them.
    # If any has moved, a second round mends early mistakes.
    for turn, m in enumerate([*order[1:], *order]):
        if turn == count - 1 and not shifts.any():
            break
        aligned[m] = 0
        match = fft.ifft2(spectra[m] * aligned.sum(axis=0).conj()).real
        near = match[np.ix_(rows, columns)]
        i, j = np.unravel_index(near.argmax(), near.shape)
        shifts[m] = (rows[i], columns[j]) if near[i, j] > _PEAK * match.std() else 0
        down, across = (np.exp(2j * np.pi * fft.fftfreq(size[a]) * shifts[m, a]) for a in (0, 1))
        aligned[m] = spectra[m] * down.astype(np.complex64)[:, None] * across.astype(np.complex64)
    moves = shifts - shifts.mean(axis=0)
    warp = level.factor * moves[:, :, None] * [1, 0, 0]
    whole = np.rint(moves).astype(int)
    interest = np.abs(sum(np.roll(edges[m], -whole[m], (0, 1)) for m in range(count)))
    for axis in (0, 1):
        interest = interest + np.roll(interest, 1, axis) + np.roll(interest, -1, axis)
    return warp, interest


def _edges(level: Level) -> np.ndarray:
    """Gradients as complex numbers of twice their angle, which inverted contrast leaves alone."""
    frames = level.frames.astype(np.float32, copy=False)
    if level.cover is not None:
        frames = frames / np.maximum(level.cover, np.float32(1e-3))
    slopes = np.empty((len(frames), frames.shape[1] - 2, frames.shape[2] - 2), np.complex64)
    down, across = frames[:, 2:] - frames[:, :-2], frames[:, :, 2:] - frames[:, :, :-2]
    slopes.real = down[:, :, 2:] + down[:, :, 1:-1] + down[:, :, :-2]
    slopes.imag = across[:, 2:] + across[:, 1:-1] + across[:, :-2]
    if level.cover is not None:
        seen = level.cover > 0.4
        seen = seen[:, 2:] & seen[:, 1:-1] & seen[:, :-2]
        slopes *= seen[:, :, 2:] & seen[:, :, 1:-1] & seen[:, :, :-2]
    power = slopes.real**2 + slopes.imag**2
    slopes *= slopes
    slopes *= 1 / (power + power.mean(axis=(1, 2), keepdims=True) + 1e-30)
    return slopes - slopes.mean(axis=(1, 2), keepdims=True) * (power > 0)
