"""Images with colours or wavelengths, which have the axis B before their rows: (n, B, H, W) in place of (n, H, W).

In memory one band follows another, so that each is a plain image.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

Value = TypeVar("Value")

COLOURS = ("red", "green", "blue")


def each_band(image: np.ndarray) -> np.ndarray:
    """A (B, n, H, W) view. An image without bands is one band."""
    return image.swapaxes(0, 1) if image.ndim == 4 else image[None]


def new_image(count: int, shape: Sequence[int], dtype: DTypeLike, empty: Callable = np.empty) -> np.ndarray:
    """An empty (count, *shape) image, for a `shape` of (H, W) or (B, H, W)."""
    return np.moveaxis(empty((*shape[:-2], count, *shape[-2:]), dtype), -3, 0)


def join_bands(images: Sequence[np.ndarray]) -> np.ndarray:
    """The image whose bands these are. A single one stays as it is."""
    return images[0] if len(images) == 1 else np.array(images).swapaxes(0, 1)


def sum_bands(image: np.ndarray) -> np.ndarray:
    """(n, H, W), over all bands if there are any."""
    return image.sum(axis=1) if image.ndim == 4 else image


def join_states(states: Sequence[Any]) -> np.ndarray:
    """(R, K, B) from the (R, K) of each band. Those of a single one stay as they are."""
    return np.asarray(states[0]) if len(states) == 1 else np.stack(states, axis=-1)


def one_or_all(values: Sequence[Value]) -> Value | tuple[Value, ...]:
    """What users get of a thing that each band has."""
    return values[0] if len(values) == 1 else tuple(values)


def band_names(count: int, wavelengths: Sequence[float | None] = ()) -> tuple[str, ...]:
    """For bands that their file does not name. Three without wavelengths are taken for colours."""
    if len(set(wavelengths) - {None}) == count:
        return tuple(f"{wavelength:g} nm" for wavelength in wavelengths)
    return COLOURS if count == len(COLOURS) else tuple(f"band {index}" for index in range(count))


def in_band(name: str, band: str) -> str:
    """What a channel is called in one band. An image without bands has one, whose name is empty."""
    return f"{name} {band}".rstrip()


def band_colours(names: Sequence[str], wavelengths: Sequence[float | None] = ()) -> np.ndarray:
    """(B, 3) RGB, to show the bands together. Those that are not colours run from blue to red, by wavelength."""
    if set(names) <= set(COLOURS):
        return np.eye(3)[[COLOURS.index(name) for name in names]]
    ranks = np.argsort(np.argsort([wavelength or 0 for wavelength in wavelengths] or [0] * len(names), kind="stable"))
    nearness = 1 - np.abs(ranks[:, None] / (len(names) - 1) - [1, 0.5, 0]) * (2 if len(names) > 2 else 1)
    return np.asarray(nearness.clip(0) / nearness.max(axis=1, keepdims=True))
