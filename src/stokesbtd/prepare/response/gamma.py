"""Frames that were encoded for a display: finding the encoding, and undoing it."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.core.settings import SRGB, Gamma
from stokesbtd.core.srgb import light_of_srgb
from stokesbtd.prepare.blocks import Blocks
from stokesbtd.prepare.response.misfit import SMALL_ERROR, Misfit, lit_blocks
from stokesbtd.runtime.threads import parallel_map, serial_blas

_CLEAR = 7.0  # log of the odds, for each spare frame
_BAND_SAMPLES = 2**17


def full_scale(gamma: Gamma, stored: np.dtype) -> float:
    """White: that of 8- and 16-bit counts and 1 otherwise, unless the encoding names its bits, as "srgb12" does."""
    if isinstance(gamma, str) and gamma != "srgb":
        return 2.0 ** int(gamma.removeprefix("srgb")) - 1
    return float(np.iinfo(stored).max) if stored.kind in "iu" and stored.itemsize <= 2 else 1.0


def _srgb_of(counts: np.ndarray, valid: np.ndarray | None) -> Gamma:
    """sRGB with the fewest bits that hold the counts."""
    top = int(counts.max(initial=0, where=True if valid is None else valid))
    words = sorted(SRGB, key=lambda word: full_scale(word, counts.dtype))
    return next((word for word in words if full_scale(word, counts.dtype) >= max(top, 2)), words[-1])


def linearize(values: ArrayLike, gamma: Gamma, white: float) -> np.ndarray:
    """A new float array with the encoding undone. White keeps its value, and signs stay."""
    encoded = np.asarray(values)
    linear = np.empty(encoded.shape, np.result_type(encoded.dtype, np.float32))
    if gamma == 1:
        linear[...] = encoded
        return linear
    table = None
    if encoded.dtype.kind == "u" and encoded.size > 256**encoded.itemsize:
        table = _decode(np.arange(256**encoded.itemsize, dtype=linear.dtype), gamma, white)
    source, target = encoded.reshape(-1), linear.reshape(-1)

    def undo(start: int) -> None:
        band = slice(start, start + _BAND_SAMPLES)
        if table is None:
            target[band] = _decode(source[band].astype(linear.dtype), gamma, white)
        else:
            table.take(source[band], out=target[band], mode="clip")

    parallel_map(undo, range(0, linear.size, _BAND_SAMPLES))
    return linear


def _decode(values: np.ndarray, gamma: Gamma, white: float) -> np.ndarray:
    level = np.abs(values) / white
    with np.errstate(over="ignore"):  # infinity counts as missing
        if isinstance(gamma, str):
            level = light_of_srgb(level)
        else:
            level **= gamma
        return np.copysign(white * level, values)


def find_gamma(
    counts: np.ndarray,
    matrix: np.ndarray,
    valid: np.ndarray | None = None,
    dark: ArrayLike = 0.0,
) -> Gamma:
    """The display encoding of raw (M, H, W) counts: 2.2, "srgb", or 1.0 without clear evidence.

    `dark` is in raw units. Only images matter: the test leaves each frame's own level free.
    """
    if counts.dtype.kind == "f" or len(matrix) == matrix.shape[1]:
        return 1.0
    blocks = lit_blocks(counts, valid)
    if blocks is None:
        return 1.0
    pixels = blocks.cut(counts)
    black = blocks.cut(np.broadcast_to(dark, counts.shape)) if np.ndim(dark) else None

    def measure(gamma: Gamma) -> Misfit:
        white = full_scale(gamma, counts.dtype) if isinstance(gamma, str) else float(pixels.max())  # keeps the units
        linear = linearize(pixels, gamma, white)
        if black is not None:
            linear -= linearize(black, gamma, white)
        return Misfit.measure(*blocks.moments(linear), matrix)

    with serial_blas():
        as_given = measure(1.0)
        if as_given.explain(with_gains=False).cost < _CLEAR:  # no cost is negative
            return 1.0
        encodings = 2.2, _srgb_of(counts, valid)
        misfits = [as_given, *map(measure, encodings)]
        noise = max(misfit.noise for misfit in misfits)  # one yardstick for all
        linear, *decoded = (replace(misfit, noise=noise).explain() for misfit in misfits)
    gamma, best = min(zip(encodings, decoded, strict=True), key=lambda pair: pair[1].cost)
    # Some other curve, such as that of a two-photon signal, may merely be nearer to an encoding.
    still_bent = best.bent and best.error > SMALL_ERROR
    if linear.cost - best.cost < _CLEAR or still_bent:
        return 1.0
    return 1.0 if _has_shot_noise(blocks, pixels) else gamma


def _has_shot_noise(blocks: Blocks, pixels: np.ndarray) -> bool:
    """Whether the noise's variance grows about as the counts do. An encoding flattens it."""
    means, deviations = blocks.center(pixels)
    tiles = deviations.reshape(-1, *blocks.size)
    grain = np.diff(np.diff(tiles, 2, axis=1), 2, axis=2)  # little of the scene is left in it
    levels, variances = means.ravel(), np.sum(grain**2, axis=(1, 2))
    dim, _, bright = np.array_split(levels.argsort(), 3)
    ratio = np.median(levels[bright]) / max(np.median(levels[dim]), 1)
    low, high = np.median(variances[dim]), np.median(variances[bright])
    return bool(low * ratio**0.5 < high < low * ratio**1.5)
