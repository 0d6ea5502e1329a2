"""Recovery from groups of similar patches: two passes over tiles, at each of four scales."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from stokesbtd.core.correlation import patch_covariance
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise
from stokesbtd.recovery import pyramid
from stokesbtd.recovery.gaps import incomplete, refit
from stokesbtd.recovery.groups import filter_groups
from stokesbtd.recovery.lanes import SIDE
from stokesbtd.recovery.matching import MEMBERS, OUTSIDE, find_groups
from stokesbtd.recovery.points import restore_points
from stokesbtd.runtime.threads import parallel_map, row_bands, thread_count

_HALVINGS = 3
_TILE = (64, 256)
_NEGLIGIBLE = 1e-6  # noise below this share of the peak is below what the float32 arithmetic would add
_MAX_VARIANCE = 1e20  # relative to the peak; beyond it nothing changes but the risk of overflow
_LEAST_SHARE = 0.01  # of the variance, in any component of a patch: estimates are no finer
_OVERLAP_POWER = 0.4  # see `_covariance`

# A part of an image that starts at a multiple of TILE_ALIGNMENT (twice that for a mosaic) is recovered as it is in
# the whole image, except within TILE_MARGIN of a cut. Both are in pixels.
TILE_ALIGNMENT = SIDE * 2**_HALVINGS
TILE_MARGIN = 64


@dataclass(frozen=True)
class _Pass:
    reach: tuple[int, int]  # rows and columns searched to each side
    shift: int  # of the grid of patches, so that the two passes do not share their borders
    coarse_share: float  # of the low frequencies, taken from the next scale


_THRESHOLD = _Pass(reach=(4, 8), shift=0, coarse_share=1.0)
_WIENER = _Pass(reach=(12, 16), shift=2, coarse_share=0.8)
# Under correlated noise, near patches share theirs, and the next scale is less of an improvement.
_CORRELATED_PASSES = replace(_THRESHOLD, reach=_WIENER.reach), replace(_WIENER, coarse_share=0.55)


def denoise(stokes: np.ndarray, measurement: Measurement, noise: Noise) -> np.ndarray:
    """Remove the noise, in place, from a measurement's least-squares image. It is not held to the cone."""
    if noise.variance(np.array(measurement.peak)) <= (_NEGLIGIBLE * measurement.peak) ** 2 or not measurement.peak:
        return stokes
    # In these channels white noise stays white, and values are of order 1. A power of two changes no rounding.
    unit = 2.0 ** math.ceil(math.log2(measurement.peak))
    most = _MAX_VARIANCE * unit
    floor = float(np.clip(noise.floor, -most * unit, most * unit))
    noise = replace(noise, gain=min(noise.gain, most), floor=floor)
    basis, strengths, axes = np.linalg.svd(measurement.matrix, full_matrices=False)
    to_channels = strengths[:, None] * axes / unit
    channels = _mix_in_place(to_channels, stokes).astype(np.float32, copy=False)
    mend = gaps = None
    if measurement.valid is not None:
        # Fitted alone, incomplete pixels are noisier than the filter expects, so they are refitted toward a guess.
        gaps = incomplete(measurement)
        mend = partial(refit, channels, measurement.through(basis * unit), gaps, noise=noise)
        mend(channels.copy())
    scaled = noise.scaled(1 / unit)
    basis = np.ascontiguousarray(basis)
    cleaned = _denoise_scale(channels, basis, scaled, _HALVINGS, mend)
    restore_points(channels, cleaned, basis, scaled, gaps)
    return _mix_in_place(np.linalg.inv(to_channels), cleaned, out=stokes)


def _mix_in_place(matrix: np.ndarray, image: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    target = image if out is None else out

    def mix(rows: slice) -> None:
        target[:, rows] = (matrix @ image[:, rows].reshape(len(image), -1)).reshape(len(image), -1, image.shape[2])

    parallel_map(mix, row_bands(image.shape[1], image.shape[2], 2**14))
    return target


def _denoise_scale(
    noisy: np.ndarray,
    basis: np.ndarray,
    noise: Noise,
    halvings: int,
    mend: Callable[[np.ndarray], object] | None = None,
) -> np.ndarray:
    coarse = None
    if halvings and min(noisy.shape[1:]) >= 2 * SIDE:
        halved = pyramid.halve_noise(noise)
        coarse = _denoise_scale(pyramid.halve(noisy), basis, halved, halvings - 1)
    estimate = None
    for settings in _CORRELATED_PASSES if noise.correlation else (_THRESHOLD, _WIENER):
        if mend and estimate is not None:
            mend(estimate)
        estimate = _run_pass(noisy, estimate, basis, noise, settings)
        if coarse is not None:
            pyramid.blend_in(estimate, coarse, settings.coarse_share)
    assert estimate is not None
    return estimate


def _run_pass(
    noisy: np.ndarray, pilot: np.ndarray | None, basis: np.ndarray, noise: Noise, settings: _Pass
) -> np.ndarray:
    size, height, width = noisy.shape
    tile_height = max(_TILE[0], math.prod(_TILE) // (width + 2 * settings.reach[1]) // SIDE * SIDE)
    tiles = list(product(_spans(height, tile_height, settings.shift), _spans(width, _TILE[1], settings.shift)))
    sums = np.zeros((size + 1, height, width), np.float32)
    covariance = _covariance(noise)
    filter_tile = partial(_filter_tile, noisy, pilot, basis, noise, covariance, settings.reach)
    wave = 16 * thread_count()  # bounds the memory; the order of the additions, and so the result, is fixed
    for start in range(0, len(tiles), wave):
        for window, part in parallel_map(filter_tile, tiles[start : start + wave]):
            sums[:, *window] += part
    sums[:size] /= sums[size]
    return sums[:size]


def _covariance(noise: Noise) -> np.ndarray | None:
    """What the filter assumes between the pixels of a patch, over the variance. None if white."""
    if not noise.correlation:
        return None
    shares, axes = np.linalg.eigh(patch_covariance(noise.correlation, SIDE))
    # The members of a group overlap, so they share the loud components of correlated noise, which
    # then pass for signal. Assuming those louder than they are makes up for it.
    shares *= np.maximum(shares, 1) ** _OVERLAP_POWER
    return axes * shares.clip(_LEAST_SHARE) @ axes.T


def _spans(length: int, step: int, shift: int) -> list[range]:
    """Where the patches of each tile start, along one axis."""
    return [range(start, min(start + step, length), SIDE) for start in range(-shift, length, step)]


def _filter_tile(
    noisy: np.ndarray,
    pilot: np.ndarray | None,
    basis: np.ndarray,
    noise: Noise,
    covariance: np.ndarray | None,
    reach: tuple[int, int],
    tile: tuple[range, range],
) -> tuple[tuple[slice, ...], np.ndarray]:
    """The window of the image that a tile's groups reach, and their sums there."""
    window, inside, padding, penalties = [], [], [(0, 0)], []
    for starts, margin, length in zip(tile, reach, noisy.shape[1:], strict=True):
        low, high = starts[0] - margin, starts[-1] + SIDE + margin
        window.append(slice(max(low, 0), min(high, length)))
        inside.append(slice(max(-low, 0), min(high, length) - low))
        padding.append((max(-low, 0), max(high - length, 0)))
        positions = np.arange(low, high)
        penalties.append(np.float32(OUTSIDE) * ((positions < -1) | (positions > length - SIDE + 1)))

    def cut(image: np.ndarray) -> np.ndarray:
        part = image[:, *window]
        return np.ascontiguousarray(np.pad(part, padding, "symmetric") if any(map(any, padding)) else part)

    noisy, pilot = cut(noisy), None if pilot is None else cut(pilot)
    rows, columns = (margin + SIDE * np.arange(len(starts)) for starts, margin in zip(tile, reach, strict=True))
    corners = (rows[:, None] * noisy.shape[2] + columns).ravel()
    groups = np.empty((len(corners), MEMBERS), np.int64)
    find_groups(noisy if pilot is None else pilot, corners, reach, penalties[0], penalties[1], groups)
    sums = filter_groups(noisy, pilot, groups, basis, noise.gain, noise.floor, covariance)
    return tuple(window), sums[:, *inside]
