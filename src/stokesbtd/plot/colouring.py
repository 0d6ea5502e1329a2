"""The arrays behind the pictures, which the report and the viewer share. `error` is that of the angle."""

import numpy as np

from stokesbtd.core import quantities
from stokesbtd.core.birefringence import birefringence
from stokesbtd.core.pooling import cell_sums
from stokesbtd.plot.style import ANGLES

Limits = tuple[float, float]

SURE, UNSURE = 10, 20  # degrees of error, between which an angle fades. At 14, DoLP is twice its own error.


def upper_limit(values: np.ndarray, percentile: float = 99.5) -> float:
    """A positive top for a colour scale that a few extreme pixels do not set."""
    finite = values[np.isfinite(values)]
    top = float(np.percentile(finite[:: 1 + finite.size // 20000], percentile)) if finite.size else 0
    return top if top > 0 else 1.0


def composite(
    stokes: np.ndarray, error: np.ndarray | None, limits: Limits | None = None, brightest: float | None = None
) -> np.ndarray:
    """RGB bytes: intensity as brightness, AoLP as hue, and DoLP, between `limits`, as colour."""
    degree = quantities.dolp(stokes)
    low, high = limits or (0, upper_limit(degree))
    vivid = (_unit((degree - low) / (high - low)) * sureness(error))[..., None]
    colors = 1 - vivid + vivid * _hues(quantities.aolp(stokes))
    return as_bytes(colors * brightness(stokes[0], brightest)[..., None])


def slow_axis(stokes: np.ndarray, error: np.ndarray | None, strongest: float | None = None) -> np.ndarray:
    """RGB bytes: the slow axis as hue, and the retardance, up to `strongest` degrees, as brightness."""
    delay, axis, _ = birefringence(stokes)
    return as_bytes(_hues(axis) * (_unit(delay / (strongest or upper_limit(delay))) * sureness(error))[..., None])


def sticks(
    stokes: np.ndarray, error: np.ndarray | None, count: int, of_slow_axis: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The (n, 2) centres and halves, as rows and columns, of up to `count` sticks along the longer side.

    A stick shows the mean Stokes vector around it, and its length the strength of the effect. There is none where
    most pixels' angles are not significant.
    """
    image = np.nan_to_num(stokes)
    step = max(1, min(max(image.shape[1:]) // count, *image.shape[1:]))
    whole = np.s_[:, : image.shape[1] // step * step, : image.shape[2] // step * step]
    sure = np.broadcast_to(sureness(error), image[:1].shape)
    means, sure_share = (cell_sums(planes[whole], step) / step**2 for planes in (image, sure))
    strength, angle = birefringence(means)[:2] if of_slow_axis else (quantities.dolp(means), quantities.aolp(means))
    drawn = np.isfinite(angle) & (sure_share[0] > 0.5)
    turn, length = np.radians(angle[drawn]), 0.48 * step * _unit(strength[drawn] / upper_limit(strength, 95))
    return (np.argwhere(drawn) + 0.5) * step - 0.5, np.c_[-np.sin(turn), np.cos(turn)] * length[:, None]


def sureness(error: np.ndarray | None) -> np.ndarray:
    return np.ones(()) if error is None else _unit((UNSURE - error) / (UNSURE - SURE))


def brightness(s0: np.ndarray, brightest: float | None = None) -> np.ndarray:
    return np.sqrt(_unit(s0 / (brightest or upper_limit(s0))))  # roughly a display's gamma, so that shadows show


def as_bytes(colors: np.ndarray) -> np.ndarray:
    return (255 * colors + 0.5).astype(np.uint8)


def _unit(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values).clip(0, 1)


def _hues(angle: np.ndarray) -> np.ndarray:
    return ANGLES(angle / 180, bytes=True)[..., :3] / np.float32(255)
