"""Recovery from groups of similar patches: two passes over tiles, at each of four scales."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from stokesbtd.core.bands import each_band, join_bands
from stokesbtd.core.correlation import patch_covariance
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise
from stokesbtd.prepare.noise.estimate import noise_of
from stokesbtd.recovery import pyramid
from stokesbtd.recovery.darkness import find_darkness
from stokesbtd.recovery.gaps import incomplete, refit
from stokesbtd.recovery.groups import MOST_BANDS, filter_groups
from stokesbtd.recovery.highlights import clipped_weights
from stokesbtd.recovery.local_axes import Channels
from stokesbtd.recovery.matching import MEMBERS, OUTSIDE, find_groups
from stokesbtd.recovery.points import restore_points
from stokesbtd.recovery.refinement import Filtered, refine
from stokesbtd.runtime.lanes import SIDE
from stokesbtd.runtime.threads import parallel_map, row_bands, thread_count

_HALVINGS = 3
_TILE = (64, 256)
_NEGLIGIBLE = 1e-6  # noise below this share of the peak is below what the float32 arithmetic would add
_LEAST_SHARE = 0.01  # of the variance, in any component of a patch: estimates are no finer
_OVERLAP_POWER = 0.4  # see `_covariance`

# A part of an image that starts at a multiple of TILE_ALIGNMENT (times the period for a mosaic) is recovered as
# it is in the whole image, except within TILE_MARGIN of a cut. Both are in pixels.
TILE_ALIGNMENT = SIDE * 2**_HALVINGS
TILE_MARGIN = 64

_Shrink = Callable[[np.ndarray, np.ndarray | None, np.ndarray], np.ndarray]  # `filter_groups` for a given noise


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
    """With bands, each has their axis before its rows."""

    image: np.ndarray  # (K, H, W), not held to the cone
    variances: np.ndarray  # of its error in local axes; (K, 1, 1) if it is as noisy as it was
    dark: np.ndarray | None = None  # (H, W), true where there is no light


def denoise(stokes: np.ndarray, measurement: Measurement) -> Denoised:
    """Remove a measurement's noise from its least-squares image, which is overwritten."""
    bands, images, peak = measurement.bands, each_band(stokes), measurement.peak
    if not peak or all(noise_of(band).variance(np.array(peak)) <= (_NEGLIGIBLE * peak) ** 2 for band in bands):
        return Denoised(stokes, np.ones((*stokes.shape[:-2], 1, 1), np.float32))
    variances, darks = [], []
    for together in np.array_split(np.arange(len(bands)), -(-len(bands) // MOST_BANDS)):
        span = slice(together[0], together[-1] + 1)
        results = filter_patches(images[span], bands[span])
        for image, band in zip(images[span], bands[span], strict=True):
            filtered = results.pop(0)
            refined, variance = refine(filtered, len(together))
            restore_points(filtered, refined, variance)
            channels, noisy = filtered.channels, filtered.noisy
            del filtered  # frees the second pass
            darks.append(find_darkness(refined[0], variance[0], noisy[0], channels, band.sensor))
            variances.append(variance)
            _mix_in_place(np.linalg.inv(channels.from_stokes), refined, out=image)
    if all(dark is None for dark in darks):
        return Denoised(stokes, join_bands(variances))
    flags = [np.zeros(measurement.size, bool) if dark is None else dark for dark in darks]
    return Denoised(stokes, join_bands(variances), np.reshape(flags, stokes.shape[1:]))


def filter_patches(images: np.ndarray, bands: list[Measurement]) -> list[Filtered]:
    """Both passes on the (B, K, H, W) least-squares images of a few bands, which are overwritten."""
    channels = [Channels.of(band.matrix, noise_of(band), band.peak) for band in bands]
    for image, of_band in zip(images, channels, strict=True):
        _mix_in_place(of_band.from_stokes, image)
    noisy = np.ascontiguousarray(images, np.float32)
    gaps = [None if band.valid is None else incomplete(band) for band in bands]
    mends = [_mender(*parts) for parts in zip(noisy, bands, channels, gaps, strict=True)]

    def mend(guess: np.ndarray) -> None:
        for mend_band, of_band in zip(mends, guess.reshape(noisy.shape), strict=True):
            if mend_band:
                mend_band(of_band)

    if any(mends):
        mend(noisy.copy())
    pilot, cleaned, support = _filter_scale(noisy.reshape(-1, *noisy.shape[2:]), channels, _HALVINGS, mend)
    parts = zip(channels, noisy, pilot.reshape(noisy.shape), cleaned.reshape(noisy.shape), gaps, strict=True)
    return [Filtered(of_band, before, first, second, support, lost) for of_band, before, first, second, lost in parts]


def _mender(
    noisy: np.ndarray, band: Measurement, channels: Channels, gaps: np.ndarray | None
) -> Callable[[np.ndarray], object] | None:
    """Fitted alone, incomplete pixels are noisier than the filter expects, so they are refitted toward a guess."""
    if gaps is None:
        return None
    seen, noise = band.through(channels.basis * channels.unit), channels.noise.scaled(channels.unit)
    return partial(refit, noisy, seen, gaps, noise=noise, doubt=clipped_weights(band, gaps))


def _mix_in_place(matrix: np.ndarray, image: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    target = image if out is None else out

    def mix(rows: slice) -> None:
        target[:, rows] = (matrix @ image[:, rows].reshape(len(image), -1)).reshape(len(image), -1, image.shape[2])

    parallel_map(mix, row_bands(image.shape[1], image.shape[2], 2**16))
    return target


def _filter_scale(
    noisy: np.ndarray, channels: list[Channels], halvings: int, mend: Callable[[np.ndarray], object] | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The image after each pass, and the support of the second. The channels of all bands follow one another."""
    coarse = None
    if halvings and min(noisy.shape[1:]) >= 2 * SIDE:
        halved = [replace(one, noise=pyramid.halve_noise(one.noise)) for one in channels]
        coarse = _filter_scale(pyramid.halve(noisy), halved, halvings - 1)[1]
    bases = np.array([one.basis for one in channels])
    lines = np.array([(one.noise.gain, one.noise.floor) for one in channels], float)
    covariance = _covariance([one.noise for one in channels])
    shrink = partial(filter_groups, bases=bases, lines=lines, covariance=covariance)

    def run(pilot: np.ndarray | None, settings: _Pass) -> tuple[np.ndarray, np.ndarray]:
        estimate, support = _run_pass(noisy, pilot, shrink, settings)
        if coarse is not None:
            pyramid.blend_in(estimate, coarse, settings.coarse_share)
        return estimate, support

    first, second = (_THRESHOLD, _WIENER) if covariance is None else _CORRELATED_PASSES
    pilot = run(None, first)[0]
    if mend:
        mend(pilot)
    return pilot, *run(pilot, second)


def _run_pass(
    noisy: np.ndarray, pilot: np.ndarray | None, shrink: _Shrink, settings: _Pass
) -> tuple[np.ndarray, np.ndarray]:
    """The estimate, and the summed weights of the groups behind each of its pixels."""
    size, height, width = noisy.shape
    tile_height = max(_TILE[0], math.prod(_TILE) // (width + 2 * settings.reach[1]) // SIDE * SIDE)
    tiles = list(product(_spans(height, tile_height, settings.shift), _spans(width, _TILE[1], settings.shift)))
    sums = np.zeros((size + 1, height, width), np.float32)
    filter_tile = partial(_filter_tile, noisy, pilot, shrink, settings.reach)
    wave = 16 * thread_count()  # bounds the memory; the order of the additions, and so the result, is fixed
    for start in range(0, len(tiles), wave):
        parts = parallel_map(filter_tile, tiles[start : start + wave])
        parallel_map(partial(_add_parts, sums, parts), range(size + 1))
    parallel_map(lambda plane: np.divide(plane, sums[size], out=plane), sums[:size])
    return sums[:size], sums[size]


def _add_parts(sums: np.ndarray, parts: list[tuple[tuple[slice, ...], np.ndarray]], plane: int) -> None:
    for window, part in parts:
        sums[plane][window] += part[plane]


def _covariance(noises: list[Noise]) -> np.ndarray | None:
    """What the filter assumes between the pixels of a patch, over the variance. None if white."""
    if not any(noise.correlation for noise in noises):
        return None
    shares, axes = np.linalg.eigh(np.mean([patch_covariance(noise.correlation, SIDE) for noise in noises], axis=0))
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
    shrink: _Shrink,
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
    sums = shrink(noisy, pilot, groups)
    return tuple(window), sums[:, *inside]
