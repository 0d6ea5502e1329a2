"""How the orientations in a region are distributed."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Wedge
from numpy.typing import ArrayLike

from stokesbtd.core import birefringence, quantities
from stokesbtd.core.bands import sum_bands
from stokesbtd.core.cone import as_stokes
from stokesbtd.core.label_colors import LABEL_COLORS
from stokesbtd.plot.style import SMALL
from stokesbtd.runtime.errors import InputError

_STEP = 10  # degrees


def rose(
    ax: Axes, stokes: ArrayLike, labels: ArrayLike | None = None, label: int = 1, *, slow_axis: bool = False
) -> np.ndarray:
    """The AoLP, or the slow axis, of the pixels with one label, or of all. It draws on plain 2-D axes.

    A petal's area is its share of the pixels, each weighted by its DoLP, so that noise in unpolarized ones counts
    little. Returns the shares, for 0, 10 ... 170 degrees.
    """
    image = sum_bands(as_stokes(stokes))
    if labels is not None and np.shape(labels) != image.shape[1:]:
        raise InputError(f"The labels have shape {np.shape(labels)} but the image has {image.shape[1:]}.")
    pixels = image.reshape(len(image), -1) if labels is None else image[:, np.asarray(labels) == label]
    angles = (birefringence.slow_axis if slow_axis else quantities.aolp)(pixels)
    known, count = np.isfinite(angles), 180 // _STEP
    sums = np.bincount(np.rint(angles[known] / _STEP).astype(int) % count, quantities.dolp(pixels)[known], count)
    shares = sums / (sums.sum() or 1)

    colour = "0.4" if labels is None else LABEL_COLORS[1 + (label - 1) % (len(LABEL_COLORS) - 1)]
    ax.add_patch(Circle((0, 0), 1, facecolor="0.97", edgecolor="0.4", lw=0.8))
    for angle in range(0, 180, 45):
        x, y = np.cos(np.radians(angle)), np.sin(np.radians(angle))
        ax.plot([-x, x], [-y, y], color="0.8", lw=0.5, zorder=1)
        ax.text(1.13 * x, 1.1 * y, f"{angle}°", ha="center", va="center", fontsize=SMALL)
    for angle, radius in zip(range(0, 360, _STEP), np.tile(np.sqrt(shares / (shares.max() or 1)), 2), strict=True):
        ax.add_patch(Wedge((0, 0), radius, angle - _STEP / 2, angle + _STEP / 2, fc=colour, ec="w", lw=0.4, zorder=2))
    ax.text(0, -1.06, f"The rim is {shares.max():.0%}", ha="center", va="top", fontsize=SMALL)
    where = "" if labels is None else f" in region {label}"
    ax.set_title(("Slow axis" if slow_axis else "AoLP") + where, fontsize=10, y=1, pad=4)
    ax.set(xlim=(-1.25, 1.25), ylim=(-1.25, 1.25), aspect="equal")
    ax.set_axis_off()
    return np.asarray(shares)
