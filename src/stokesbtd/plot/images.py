"""Pictures of a Stokes image. Large images are thinned first, as a panel cannot show more.

Bands are shown together: their intensity in colour, and the polarization of their sum.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap, PowerNorm
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike

from stokesbtd.core import quantities, quantity_table
from stokesbtd.core.bands import band_colours, band_names, sum_bands
from stokesbtd.core.birefringence import birefringence
from stokesbtd.core.cone import is_physical
from stokesbtd.core.label_colors import LABEL_COLORS
from stokesbtd.core.matrix import mix
from stokesbtd.core.preview import thin
from stokesbtd.core.quantity_table import Quantity
from stokesbtd.plot import colouring
from stokesbtd.plot.colouring import SURE, UNSURE, Limits, as_bytes, brightness, sureness, upper_limit
from stokesbtd.plot.style import ANGLES, SMALL, UNPHYSICAL, angle_wheel, color_bar, shades

_MOST_BALANCE = 0.2  # a colour with less of the light than this stays dim
_STICKS = 28  # along the longer side of an orientation overlay


def show(
    ax: Axes, values: np.ndarray, title: str, colors: Colormap | None = None, limits: Any = (None, None)
) -> AxesImage:
    """Draw a thinned (H, W) or (H, W, 3) array without ticks."""
    ax.set_axis_off()
    ax.set_title(title, fontsize=10, y=1, pad=4)
    sharp: dict[str, Any] = {"interpolation": "nearest", "interpolation_stage": "data"}
    return ax.imshow(values, colors, vmin=limits[0], vmax=limits[1], origin="upper", aspect="equal", **sharp)


def summed(stokes: ArrayLike) -> np.ndarray:
    """Thinned, and over all bands."""
    return sum_bands(thin(stokes))


def in_colour(bands: np.ndarray, colours: np.ndarray | None = None, white: np.ndarray | None = None) -> np.ndarray:
    """(H, W, 3) bytes from (B, H, W) light. The colours are balanced so that `white`, or else the image, is grey."""
    colours = band_colours(band_names(len(bands))) if colours is None else colours
    lit, white = (mix(colours.T, np.nan_to_num(image)) for image in (bands, bands if white is None else white))
    means = white.mean(axis=(1, 2), keepdims=True)
    lit /= np.maximum(means, _MOST_BALANCE * means.max()) + 1e-300
    return as_bytes(np.moveaxis(brightness(lit), 0, -1))


def intensity(
    ax: Axes, stokes: ArrayLike, limits: Limits | None = None, legend: bool = True, *, colours: np.ndarray | None = None
) -> AxesImage:
    """The total intensity s0. A scale that starts at 0 follows the square root, so that shadows show."""
    s0 = thin(stokes)[0]
    if s0.ndim == 3:
        return show(ax, in_colour(s0, colours), "Intensity s₀")
    if limits is None:
        low, high = 0.9 * upper_limit(s0[s0 > 0], 0.5), upper_limit(s0)
        limits = low if 0.1 * high < low < high else 0, high
    image = show(ax, s0, "Intensity s₀", shades("gray"), limits)
    if limits[0] == 0:
        image.set_norm(PowerNorm(0.5, *limits))
    if legend:
        color_bar(ax, image)
    return image


def dop(ax: Axes, stokes: ArrayLike, limits: Limits | None = None, legend: bool = True) -> AxesImage:
    """The degree of polarization, which is the linear one for three parameters. Unphysical pixels are red."""
    s = summed(stokes)
    degree = quantities.dop(s)
    if limits is None:
        nearly_pure = np.mean(degree < 0.8) < 0.01 and upper_limit(degree) > 0.9  # as in most microscopes
        limits = 0.8 * nearly_pure, min(np.ceil(10 * upper_limit(degree)) / 10, 1)
    physical = is_physical(s, 1e-5) | np.isnan(s[0])
    shown = np.where(physical, np.minimum(degree, limits[1]), 2 * limits[1])
    title = "Degree of polarization" if len(s) == 4 else "Degree of linear polarization"
    image = show(ax, shown, title, shades("viridis", over=UNPHYSICAL), limits)
    if not physical.all():
        share = 100 * np.mean(~physical)
        decimals = 1 if share < 10 else 0
        amount = "under 0.1" if share < 0.1 else f"{share:.{decimals}f}"
        _caption(ax, 0.03, f"Red: {amount}% unphysical")
    if legend:
        color_bar(ax, image)
    return image


def aolp(ax: Axes, stokes: ArrayLike, legend: bool = True, *, error: ArrayLike | None = None) -> AxesImage:
    """The angle of linear polarization on a cyclic colour map; grey where it is undefined.

    Given the (H, W) `error` of the angle, it also fades to grey where it is not significant.
    """
    image = show(ax, quantities.aolp(summed(stokes)), "Angle of linear polarization", ANGLES, (0, 180))
    if error is not None:
        veil = np.tile(ANGLES.get_bad(), (*thin(error).shape, 1))
        veil[..., 3] = 1 - sureness(thin(error))
        show(ax, as_bytes(veil), "Angle of linear polarization")
    if legend:
        color_bar(ax, image, ticks=(0, 45, 90, 135, 180), format="{x:.0f}°")
        angle_wheel(ax)
    return image


def angle_error(ax: Axes, error: ArrayLike) -> AxesImage:
    image = show(ax, thin(error), "Standard error of the angle", shades("cividis"), (0, UNSURE))
    color_bar(ax, image, ticks=(0, SURE, UNSURE), format="{x:.0f}°")
    return image


def ellipticity(ax: Axes, stokes: ArrayLike, legend: bool = True) -> AxesImage:
    """The ellipticity angle, with the sign of s3."""
    return panel(ax, stokes, _quantity("ellipticity", circular_light=False), None, legend)


def retardance(
    ax: Axes, stokes: ArrayLike, wavelength: float | None = None, limits: Limits | None = None, legend: bool = True
) -> AxesImage:
    """The retardance of a sample under circular light, in nm if the wavelength is given and else in degrees."""
    birefringence(summed(stokes)[:, :1, :1], wavelength)  # refuses a wavelength in other units
    return panel(ax, stokes, _quantity("retardance", True, wavelength), limits, legend)


def panel(ax: Axes, stokes: ArrayLike, quantity: Quantity, limits: Limits | None, legend: bool) -> AxesImage:
    """Any quantity, as its entry in the table asks."""
    if quantity.name == "dop":
        return dop(ax, stokes, limits, legend)
    assert quantity.panel is not None
    title, colors, fixed = quantity.panel
    values = quantity.compute(summed(stokes))
    image = show(ax, values, title, shades(colors), fixed or limits or (0, upper_limit(values)))
    if legend and fixed and quantity.unit == "deg":
        color_bar(ax, image, ticks=np.linspace(*fixed, 3), format="{x:.0f}°")
    elif legend:
        color_bar(ax, image)
    return image


def _quantity(name: str, circular_light: bool, wavelength: float | None = None) -> Quantity:
    return next(one for one in quantity_table.quantities(4, circular_light, wavelength) if one.name == name)


def composite(
    ax: Axes, stokes: ArrayLike, limits: Limits | None = None, *, error: ArrayLike | None = None
) -> AxesImage:
    """Intensity as brightness, the angle as hue, and the degree of linear polarization, between `limits`, as colour."""
    return show(ax, colouring.composite(summed(stokes), _thinned(error), limits), "Angle, degree and intensity")


def orientation(ax: Axes, stokes: ArrayLike, slow_axis: bool = False, *, error: ArrayLike | None = None) -> AxesImage:
    """Sticks along the polarization over the intensity or, with `slow_axis`, along that axis over its colour map.

    A stick shows the mean Stokes vector around it, and its length the strength of the effect. Given the (H, W)
    `error` of the angle, there is none where most pixels' angles are not significant.
    """
    s, errors = np.nan_to_num(summed(stokes)), _thinned(error)
    if slow_axis:
        image = show(ax, colouring.slow_axis(s, errors), "Slow axis, lit by retardance")
        angle_wheel(ax)
    else:
        image = show(ax, 0.55 * brightness(s[0]), "Direction of polarization", shades("gray"), (0, 1))
    centres, halves = colouring.sticks(s, errors, _STICKS, slow_axis)
    ends = list(np.stack([centres - halves, centres + halves], axis=1)[..., ::-1])
    sticks = LineCollection(ends, colors="white" if slow_axis else "#ffd21f", linewidths=0.8)
    ax.add_collection(sticks, autolim=False)
    return image


def labels(ax: Axes, labels: ArrayLike, legend: bool = True) -> AxesImage:
    """The regions, in the colours that the other figures give their states; black for label 0."""
    regions = thin(labels)
    image = show(
        ax, as_bytes(LABEL_COLORS)[regions], "Regions" if regions.all() else "Regions (black: no data or no light)"
    )
    count = int(regions.max())
    if legend and count:
        for label in range(1, count + 1):
            row, column = divmod(label - 1, 12)
            box = {"facecolor": LABEL_COLORS[label], "linewidth": 0, "boxstyle": "square,pad=0.25"}
            place = 0.5 + (column - (min(count, 12) - 1) / 2) / 12, 0
            ax.annotate(
                str(label),
                place,
                (0, -10 - 13 * row),
                xycoords="axes fraction",
                textcoords="offset points",
                ha="center",
                va="center",
                color="white",
                fontsize=SMALL,
                bbox=box,
            )
    return image


def scale_bar(ax: Axes, width: float) -> None:
    """A bar of a round length in the lower left corner of a picture that is `width` micrometres wide."""
    decade = 10 ** np.floor(np.log10(width / 4))
    length = decade * max(step for step in (1, 2, 5) if step * decade <= width / 3.99)
    ax.plot([0.04, 0.04 + length / width], [0.04] * 2, "w", lw=3, solid_capstyle="butt", transform=ax.transAxes)
    _caption(ax, 0.07, f"{length:g} µm")


def _caption(ax: Axes, height: float, text: str) -> None:
    box = {"facecolor": "black", "alpha": 0.6, "linewidth": 0, "pad": 1.5}
    ax.text(0.04, height, text, color="white", fontsize=SMALL, va="bottom", bbox=box, transform=ax.transAxes)


def _thinned(error: ArrayLike | None) -> np.ndarray | None:
    return None if error is None else thin(error)
