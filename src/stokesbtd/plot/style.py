"""Colours and legends that the figures share."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.image import AxesImage

from stokesbtd.display import HUES

UNDEFINED = "0.5"
UNPHYSICAL = "#ff2a2a"
SMALL = 8  # points

ANGLES = ListedColormap(HUES, "angles").with_extremes(bad=UNDEFINED)


def shades(name: str, over: str | None = None) -> Colormap:
    return colormaps[name].with_extremes(bad=UNDEFINED, over=over)


def color_bar(ax: Axes, image: AxesImage, **options: Any) -> None:
    """A thin bar under the axes, which takes no space from them."""
    height, width = image.get_size()
    thickness = 0.032 * np.clip(width / height, 1, 6)  # a share of the picture's height
    place = ax.inset_axes((0.06, -1.85 * thickness, 0.88, thickness))
    bar = ax.figure.colorbar(image, place, orientation="horizontal", **options)
    bar.ax.tick_params(labelsize=SMALL, length=2, pad=2)
    if "ticks" not in options:
        bar.ax.locator_params(nbins=4)
    bar.outline.set_linewidth(0.5)  # type: ignore[operator]


def corner(ax: Axes, share: float, place: str = "SE") -> Axes:
    """Square axes in the corner NW, NE, SW or SE, with `share` of the shorter side."""
    left, bottom = (0.985 - share if far else 0.015 for far in ("E" in place, "N" in place))
    inset = ax.inset_axes((left, bottom, share, share))
    inset.set(aspect="equal", anchor=place)
    return inset


def angle_wheel(ax: Axes) -> None:
    """The legend of ANGLES: each direction from the centre has the colour of its angle."""
    y, x = np.mgrid[1:-1:96j, -1:1:96j]
    colors = ANGLES(np.arctan2(y, x) % np.pi / np.pi)
    radius = np.hypot(x, y)
    colors[(radius > 0.88) | (radius < 0.3), :3] = 1
    colors[..., 3] = np.clip((1 - radius) * 48, 0, 1)
    wheel = corner(ax, 0.2)
    wheel.imshow(colors, interpolation="bilinear")
    wheel.set_axis_off()
