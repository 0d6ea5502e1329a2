"""Scenes for demosaicing: the frames behind the four corners of a cell, at full size, as (B, 4, H, W)."""

import numpy as np
import scenes
from scenes import SIDE, blur, log_uniform
from scipy import ndimage

# Orthonormal: the frames of the corners from the brightness, two parts of polarization, and what no light explains.
TO_CORNERS = np.array([[1, 1, 1, 1], [2**0.5, 0, 0, -(2**0.5)], [0, 2**0.5, -(2**0.5), 0], [1, -1, -1, 1]]).T / 2
FULLY = 0.5**0.5  # in those units, the polarized part of fully polarized light over its brightness


def real(rng, photograph, n_bands):
    """A crop of (4, B, H, W) frames at 0, 45, 90 and 135 degrees, often reduced and more polarized than it was."""
    side = min(round(SIDE * rng.choice([1, rng.uniform(1, 3)])), *photograph.shape[2:])
    corners = [[rng.integers(size - side + 1) for size in photograph.shape[2:]] for _ in range(3)]
    crops = [photograph[..., top : top + side, left : left + side] for top, left in corners]
    crop = max(crops, key=lambda one: np.diff(one[0, 0].astype(float)).std())
    crop = crop[[0, 1, 3, 2]][:, rng.permutation(crop.shape[1])[:n_bands]].astype(np.float32)
    places = np.linspace(0, side - 1, SIDE)
    reduction = np.exp(-0.5 * ((places[:, None] - np.arange(side)) / (0.42 * side / SIDE - 0.01)) ** 2)
    reduction = np.eye(SIDE) if side == SIDE else reduction / reduction.sum(axis=1, keepdims=True)
    parts = np.einsum("ck,cbhw->bkhw", TO_CORNERS, reduction @ crop @ reduction.T)
    parts[:, 1:3] *= rng.choice([0.5, 1, 1, 2])
    return parts


def drawn(rng, n_bands):
    """Discs, or lone detail on a plain field."""
    colours = np.exp(rng.uniform(0, 0.6) * rng.standard_normal((n_bands, 1, 1, 1)))
    if rng.random() < 0.4:
        detail = blur(scenes.lone_detail(rng, 3), rng.choice([0, 0.6, 1]))
        stokes = scenes.plain(rng, 3) + log_uniform(rng, 0.3, 20) * detail * colours
    else:
        stokes = scenes.leaves(rng, 3, n_bands)
    return np.pad(stokes * np.array([1, FULLY, FULLY])[:, None, None], [(0, 0), (0, 1), (0, 0), (0, 0)])


def glints(rng, n_bands):
    """Small reflections of the lamp, of about its colour."""
    if rng.random() < 0.5:
        peaks = np.maximum(scenes.field(rng, log_uniform(rng, 0.7, 3)) + scenes.field(rng, 10) - rng.uniform(2, 4), 0)
    else:
        peaks = np.exp(rng.standard_normal((SIDE, SIDE))) * (rng.random((SIDE, SIDE)) < log_uniform(rng, 1e-3, 3e-2))
    state = log_uniform(rng, 0.01, 0.4) * np.array([scenes.field(rng, log_uniform(rng, 1, 8)) for _ in range(2)])
    parts = blur(np.array([peaks, *(peaks * state), 0 * peaks]), rng.uniform(0.4, 1.1, 2))
    return parts * np.exp(0.15 * rng.standard_normal((n_bands, 1, 1, 1)))


def varied(rng, parts):
    """With other colours and another polarization, which stays physical."""
    parts = parts + rng.uniform(-0.3, 0.6) * (parts.mean(axis=0) - parts) * (rng.random() < 0.4)
    parts *= np.exp(rng.uniform(0, 0.6) * rng.standard_normal((len(parts), 1, 1, 1)))
    if rng.random() < 0.5:
        state = rng.standard_normal(2) + rng.choice([0, 0.5]) * rng.standard_normal((len(parts), 2))
        parts[:, 1:3] += log_uniform(rng, 0.02, 0.3) * state[..., None, None] * parts[:, :1]
    polarized = (parts[:, 1] + 1j * parts[:, 2]) * np.exp(2j * np.pi * rng.random())
    parts[:, 0] = parts[:, 0].clip(0)
    polarized *= np.minimum(1, FULLY * parts[:, 0] / (np.abs(polarized) + 1e-30))
    parts[:, 1], parts[:, 2] = polarized.real, polarized.imag
    return np.rot90(parts, rng.integers(4), (2, 3))[..., :: rng.choice([1, -1])]


def through_optics(rng, frames):
    """Blurred, and with bands and frames that do not quite lie on each other."""
    shifts = rng.uniform(0, 0.5) * (rng.random() < 0.4) * rng.standard_normal((len(frames), 1, 2)) * (len(frames) > 1)
    shifts = shifts + rng.uniform(0, 0.3) * (rng.random() < 0.25) * rng.standard_normal((4, 2))
    frames = blur(frames, rng.uniform(0.3, 1.1) * (rng.random() < 0.3))
    for place in np.ndindex(frames.shape[:2]):
        if shifts[place].any():
            frames[place] = ndimage.shift(frames[place], shifts[place], order=2, mode="mirror")
    return frames.clip(0)


def photograph(rng, measured, n_bands):
    """Frames with a mean of about 1. Many have grain, which no other frame can tell."""
    is_real = rng.random() < 0.75
    parts = real(rng, measured[rng.integers(len(measured))], n_bands) if is_real else drawn(rng, n_bands)
    parts /= parts[:, 0].mean() + 1e-9
    if is_shiny := rng.random() < 0.4:
        parts += log_uniform(rng, 1, 20) * glints(rng, n_bands)
    frames = through_optics(rng, np.einsum("ck,bkhw->bchw", TO_CORNERS, varied(rng, parts)))
    frames /= frames.mean() + 1e-9
    if rng.random() < 0.55:
        grain = blur(rng.standard_normal(frames.shape), rng.choice([0, 0, 0.45]))
        shot = rng.choice([0, 0.5, 1])
        frames += log_uniform(rng, 0.004, 0.08) * grain * np.sqrt(shot * frames + 1 - shot)
    is_clipped = rng.random() < (0.7 if is_shiny else 0.1)
    return frames.clip(max=np.quantile(frames, 1 - log_uniform(rng, 1e-3, 4e-2))) if is_clipped else frames
