"""Recovery from groups of similar patches: two passes over tiles, at each of four scales."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from stokesbtd.core.correlation import patch_covariance
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise
from stokesbtd.recovery import pyramid
from stokesbtd.recovery.darkness import find_darkness
from stokesbtd.recovery.gaps import incomplete, refit
from stokesbtd.recovery.groups import filter_groups
from stokesbtd.recovery.highlights import clipped_weights
from stokesbtd.recovery.lanes import SIDE
from stokesbtd.recovery.local_axes import Channels
from stokesbtd.recovery.matching import MEMBERS, OUTSIDE, find_groups
from stokesbtd.recovery.points import restore_points
from stokesbtd.recovery.refinement import Filtered, refine
from stokesbtd.runtime.threads import parallel_map, row_bands, thread_count

_HALVINGS = 3
_TILE = (64, 256)
_NEGLIGIBLE = 1e-6  # noise below this share of the peak is below what the float32 arithmetic would add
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


class Denoised(NamedTuple):
    image: np.ndarray  # (K, H, W), not held to the cone
    variances: np.ndarray  # of its error in local axes; (K, 1, 1) if it is as noisy as it was
    dark: np.ndarray | None = None  # (H, W), true where there is no light


def denoise(stokes: np.ndarray, measurement: Measurement, noise: Noise) -> Denoised:
    """Remove the noise from a measurement's least-squares image, which is overwritten."""
    if noise.variance(np.array(measurement.peak)) <= (_NEGLIGIBLE * measurement.peak) ** 2 or not measurement.peak:
        return Denoised(stokes, np.ones((len(stokes), 1, 1), np.float32))
    filtered = filter_patches(stokes, measurement, noise)
    refined, variances = refine(filtered)
    restore_points(filtered, refined, variances)
    channels, noisy = filtered.channels, filtered.noisy
    del filtered  # frees the second pass
    dark = find_darkness(refined[0], variances[0], noisy[0], channels, measurement.sensor)
    return Denoised(_mix_in_place(np.linalg.inv(channels.from_stokes), refined, out=stokes), variances, dark)


def filter_patches(stokes: np.ndarray, measurement: Measurement, noise: Noise) -> Filtered:
    """Overwrites `stokes`."""
    channels = Channels.of(measurement.matrix, noise, measurement.peak)
    noisy = _mix_in_place(channels.from_stokes, stokes).astype(np.float32, copy=False)
    mend = gaps = None
    if measurement.valid is not None:
        # Fitted alone, incomplete pixels are noisier than the filter expects, so they are refitted toward a guess.
        seen = measurement.through(channels.basis * channels.unit)
        gaps, noise = incomplete(measurement), channels.noise.scaled(channels.unit)
        mend = partial(refit, noisy, seen, gaps, noise=noise, doubt=clipped_weights(measurement, gaps))
        mend(noisy.copy())
    return replace(_filter_scale(noisy, channels, _HALVINGS, mend), gaps=gaps)


def _mix_in_place(matrix: np.ndarray, image: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    target = image if out is None else out

    def mix(rows: slice) -> None:
        target[:, rows] = (matrix @ image[:, rows].reshape(len(image), -1)).reshape(len(image), -1, image.shape[2])

    parallel_map(mix, row_bands(image.shape[1], image.shape[2], 2**14))
    return target


def _filter_scale(
    noisy: np.ndarray, channels: Channels, halvings: int, mend: Callable[[np.ndarray], object] | None = None
) -> Filtered:
    coarse = None
    if halvings and min(noisy.shape[1:]) >= 2 * SIDE:
        halved = replace(channels, noise=pyramid.halve_noise(channels.noise))
        coarse = _filter_scale(pyramid.halve(noisy), halved, halvings - 1).cleaned

    def run(pilot: np.ndarray | None, settings: _Pass) -> tuple[np.ndarray, np.ndarray]:
        estimate, support = _run_pass(noisy, pilot, channels.basis, channels.noise, settings)
        if coarse is not None:
            pyramid.blend_in(estimate, coarse, settings.coarse_share)
        return estimate, support

    first, second = _CORRELATED_PASSES if channels.noise.correlation else (_THRESHOLD, _WIENER)
    pilot = run(None, first)[0]
    if mend:
        mend(pilot)
    return Filtered(channels, noisy, pilot, *run(pilot, second))


def _run_pass(
    noisy: np.ndarray, pilot: np.ndarray | None, basis: np.ndarray, noise: Noise, settings: _Pass
) -> tuple[np.ndarray, np.ndarray]:
    """The estimate, and the summed weights of the groups behind each of its pixels."""
    size, height, width = noisy.shape
    tile_height = max(_TILE[0], math.prod(_TILE) // (width + 2 * settings.reach[1]) // SIDE * SIDE)
    tiles = list(product(_spans(height, tile_height, settings.shift), _spans(width, _TILE[1], settings.shift)))
    sums = np.zeros((size + 1, height, width), np.float32)
    covariance = _covariance(noise)
    filter_tile = partial(_filter_tile, noisy, pilot, basis, noise, covariance, settings.reach)
    wave = 16 * thread_count()  # bounds the memory; the order of the additions, and so the result, is fixed
    for start in range(0, len(tiles), wave):
        parts = parallel_map(filter_tile, tiles[start : start + wave])
        parallel_map(partial(_add_parts, sums, parts), range(size + 1))
    parallel_map(lambda plane: np.divide(plane, sums[size], out=plane), sums[:size])
    return sums[:size], sums[size]


def _add_parts(sums: np.ndarray, parts: list[tuple[tuple[slice, ...], np.ndarray]], plane: int) -> None:
    for window, part in parts:
        sums[plane][window] += part[plane]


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
