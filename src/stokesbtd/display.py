"""Pictures as (H, W, 3) arrays of bytes, for a live window or a video. Bands are shown as their sum."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.core import quantities
from stokesbtd.core.bands import sum_bands
from stokesbtd.core.cone import as_stokes
from stokesbtd.core.label_colors import LABEL_COLORS
from stokesbtd.core.settings import number
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import parallel_map, row_bands

# Red at 0 degrees, green at 60 and blue at 120, as is usual, but without the bright bands of "hsv".
HUES = np.cos(np.pi * (np.arange(256)[:, None] / 256 - np.arange(3) / 3)) ** 2
_UNDEFINED = 0.5, 0.5, 0.5


def angle(stokes: ArrayLike) -> np.ndarray:
    """The angle of linear polarization, in the colours of the report; grey where it is undefined."""
    return _shaded(stokes, lambda part: quantities.aolp(part) / 180, HUES)


def degree(stokes: ArrayLike, highest: float = 1.0) -> np.ndarray:
    """The degree of polarization from 0 to `highest`, in the colours of the report; grey where there is no light."""
    number("a positive degree of polarization, such as 0.5", 1e-6).check("`highest`", highest)
    return _shaded(stokes, lambda part: quantities.dop(part) / highest, _viridis())


def labels(labels: ArrayLike) -> np.ndarray:
    """The regions, in the colours of the report; black for label 0."""
    image = np.asarray(labels)
    if image.ndim != 2 or image.dtype.kind not in "iu" or not 0 <= image.min() <= image.max() < len(LABEL_COLORS):
        raise InputError(f"The labels are not an (H, W) image of whole numbers from 0 to {len(LABEL_COLORS) - 1}.")
    return _painted(image.shape, lambda rows: image[rows], LABEL_COLORS)


@cache
def _viridis() -> np.ndarray:
    from matplotlib import colormaps  # slow to import

    return np.asarray(colormaps["viridis"](range(256))[:, :3])


def _shaded(stokes: ArrayLike, share: Callable[[np.ndarray], np.ndarray], colours: np.ndarray) -> np.ndarray:
    image = as_stokes(stokes)
    if image.ndim not in (3, 4):
        raise InputError(f"Got an array with shape {image.shape}; pass a (K, H, W) or (K, B, H, W) Stokes image.")

    def entries(rows: slice) -> np.ndarray:
        part = sum_bands(image[..., rows, :])
        places = np.minimum(share(part) * len(colours), len(colours) - 1)
        return np.fmin(places, len(colours)).astype(np.intp)  # NaN takes the last entry

    return _painted(image.shape[-2:], entries, np.vstack([colours, _UNDEFINED]))


def _painted(shape: tuple[int, ...], entries: Callable[[slice], np.ndarray], colours: np.ndarray) -> np.ndarray:
    table, picture = np.rint(255 * colours).astype(np.uint8), np.empty((*shape, 3), np.uint8)
    bands = row_bands(shape[0], shape[1], 2**16)
    parallel_map(lambda rows: table.take(entries(rows), axis=0, out=picture[rows], mode="clip"), bands)
    return picture
