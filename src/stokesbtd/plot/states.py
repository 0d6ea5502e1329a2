"""Figures of a decomposition: its states, their maps and its convergence."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from stokesbtd.core import quantities
from stokesbtd.core.bands import band_colours, band_names
from stokesbtd.core.label_colors import LABEL_COLORS
from stokesbtd.core.preview import thin
from stokesbtd.plot.colouring import upper_limit
from stokesbtd.plot.images import in_colour, show
from stokesbtd.plot.style import SMALL, corner, shades

_CIRCLE = np.exp(1j * np.linspace(0, 2 * np.pi, 97))
_AZIMUTHS, _ELEVATION = np.radians([35, 60, 125, 150, 215, 240, 305, 330]), np.radians(28)  # of the viewer
_MARKER = 0.17  # the width of a state's dot, in radii of the sphere


def ellipse(ax: Axes, state: ArrayLike, label: int = 1) -> None:
    """The polarization ellipse of one Stokes vector, in the colour of `label`.

    It is that of the polarized part, or a dot when that is under 1%. The arrow runs counter-clockwise for s3 > 0.
    """
    degree, angle, roundness = (
        float(np.nan_to_num(quantity(state))) for quantity in (quantities.dop, quantities.aolp, quantities.ellipticity)
    )
    major, minor = np.cos(np.radians(roundness)), np.sin(np.radians(roundness))
    size = float(degree >= 0.01)
    curve = size * np.exp(1j * np.radians(angle)) * (major * _CIRCLE.real + 1j * minor * _CIRCLE.imag)
    color = LABEL_COLORS[label]
    ax.plot([-1, 1, np.nan, 0, 0], [0, 0, np.nan, -1, 1], color="0.8", lw=0.5)
    ax.plot(curve.real, curve.imag, color=color, lw=1.6, marker="" if size else ".")
    if size * abs(minor) > 0.05:
        heading = (curve[25] - curve[23]) / abs(curve[25] - curve[23])
        head = curve[24] + 0.2 * heading * np.array([1, -0.8 + 0.7j, -0.8 - 0.7j])
        ax.fill(head.real, head.imag, color=color, lw=0)
    ax.add_artist(Rectangle((-1.15, -1.15), 2.3, 2.3, color="white", zorder=0))
    ax.set(xlim=(-1.15, 1.15), ylim=(-1.15, 1.15), aspect="equal")
    ax.set_axis_off()


def state_map(
    ax: Axes, activation: ArrayLike, state: ArrayLike, label: int = 1, *, paint: Callable = in_colour
) -> AxesImage:
    """One map with the ellipse of its state, as in the paper's Fig. 5. Bands give a colour map and a mean state."""
    values = shown = thin(activation)
    if values.ndim == 3:
        shown, values, state = paint(values), values.sum(axis=0), np.asarray(state).mean(axis=1)
    title = f"State {label}: DoP {quantities.dop(state):.2f}"
    if quantities.dolp(state) >= 0.005:
        title += f", AoLP {quantities.aolp(state):.0f}°"
    image = show(ax, shown, title, shades("gray"), (0, upper_limit(values, 99.9)))
    border = Rectangle((0, 0), 1, 1, fill=False, ec=LABEL_COLORS[label], lw=2, transform=ax.transAxes, clip_on=False)
    ax.add_artist(border)
    ellipse(corner(ax, 0.27, _darkest_corner(values)), state, label)
    return image


def poincare(
    ax: Axes,
    states: ArrayLike,
    truth: ArrayLike | None = None,
    *,
    colours: np.ndarray | None = None,
    first_label: int = 1,
) -> None:
    """(R, K) states in the Poincare sphere, or in its equatorial disc for K = 3, on plain 2-D axes.

    Weakly polarized states get a smaller sphere, to tell them apart. `truth` adds crosses to compare with.
    (R, K, B) states are drawn at their mean, with a small dot for each band.
    """
    bands = np.atleast_3d(np.asarray(states, float)).T.mT
    states, longest = bands.mean(axis=0), max(np.linalg.norm(_reduced(band), axis=1).max() for band in bands)
    radius = 1.0 if longest > 0.45 else np.ceil(11 * longest + 1e-9) / 10
    points = _reduced(states) / radius
    flat = points.shape[1] == 2
    view = np.array([1, 1j]) if flat else _view(points)
    ax.fill(_CIRCLE.real, _CIRCLE.imag, facecolor="0.97", edgecolor="0.4", lw=0.8)
    if flat:
        rings = [0.5 * _CIRCLE]
    else:
        rings = [view[a] * _CIRCLE.real + view[b] * _CIRCLE.imag for a, b in ((0, 1), (0, 2), (1, 2))]
        ax.fill(rings[0].real, rings[0].imag, facecolor="0.9", lw=0)
    for line in (*rings, *(np.array([-axis, 1.04 * axis / abs(axis)]) for axis in view)):
        ax.plot(line.real, line.imag, color="0.65", lw=0.6)
    for k, axis in enumerate(view):
        tip = 1.13 * axis / abs(axis)
        ax.text(tip.real, tip.imag, f"s{'₁₂₃'[k]}", ha="center", va="center", fontsize=10)
    spots, feet = points @ view, points[:, :2] @ view[:2]
    for label, (spot, foot) in enumerate(zip(spots, feet, strict=True), first_label):
        ax.plot([0, foot.real, spot.real], [0, foot.imag, spot.imag], color=LABEL_COLORS[label], lw=0.8)
        ax.text(spot.real, spot.imag, str(label), color="w", fontsize=7, ha="center", va="center_baseline", zorder=4)
    ax.scatter(spots.real, spots.imag, 110, LABEL_COLORS[first_label:][: len(spots)], edgecolors="w", lw=0.5, zorder=3)
    if len(bands) > 1:
        dots = np.array([_reduced(band) @ view / radius for band in bands])
        colours = band_colours(band_names(len(bands))) if colours is None else colours
        for label, (spot, own) in enumerate(zip(spots, dots.T, strict=True), first_label):
            spokes = np.c_[np.full_like(own, spot), own].T
            ax.plot(spokes.real, spokes.imag, color=LABEL_COLORS[label], lw=0.6, ls=":")
            ax.scatter(own.real, own.imag, 14, colours, edgecolors="k", lw=0.3, zorder=2.8)
    if truth is not None:
        true_spots = _reduced(truth) @ view / radius
        ax.scatter(true_spots.real, true_spots.imag, 330, "k", marker="+", lw=0.8, zorder=2.5)
    title = "States in the Poincaré " + ("disc" if flat else "sphere") + ("" if truth is None else " (+ truth)")
    if radius < 1:
        ax.text(0, -1.08, f"Enlarged: the rim is DoP {radius:g}", ha="center", va="top", fontsize=SMALL)
    ax.set_title(title, fontsize=10, y=1, pad=4)
    ax.set(xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect="equal")
    ax.set_axis_off()


def convergence(ax: Axes, history: ArrayLike) -> None:
    """The cost at each iteration, over its last value."""
    costs = np.asarray(history, float)
    relative = costs / costs[-1] if costs.size and costs[-1] > 0 else costs
    ax.plot(np.arange(1, len(costs) + 1), relative, color="0.2", lw=1.2, marker="." if len(costs) < 30 else "")
    if relative.size and 0 < 30 * relative.min() < relative.max():
        ax.set_yscale("log")
    else:
        ax.locator_params(axis="y", nbins=4)
        ax.ticklabel_format(axis="y", useOffset=False)
    _finish_chart(ax, "Cost over final cost", "Iteration")


def areas(ax: Axes, counts: ArrayLike) -> None:
    """Each state's share of each plane of a series, from (planes, R) pixel counts."""
    pixels = np.asarray(counts, float)
    shares = 100 * pixels / np.maximum(pixels.sum(axis=1, keepdims=True), 1)
    edges = np.arange(len(shares) + 1) - 0.5
    ax.stackplot(edges, np.vstack([shares, shares[-1:]]).T, colors=list(LABEL_COLORS[1:]), step="post", lw=0)
    ax.set(xlim=(edges[0], edges[-1]), ylim=(0, 100))
    _finish_chart(ax, "Share of the area (%)", "Plane")


def _finish_chart(ax: Axes, title: str, counted: str) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    ax.set_xlabel(counted, fontsize=SMALL + 1, labelpad=2)
    ax.set_title(title, fontsize=10, y=1, pad=4)
    ax.tick_params(labelsize=SMALL, length=2, pad=2)
    ax.spines[["top", "right"]].set_visible(False)


def _darkest_corner(values: np.ndarray) -> str:
    side = 1 + min(values.shape) // 4
    rows, columns = {"S": values[-side:], "N": values[:side]}, {"E": slice(-side, None), "W": slice(side)}
    return min(("SE", "SW", "NE", "NW"), key=lambda place: rows[place[0]][:, columns[place[1]]].mean())


def _reduced(states: ArrayLike) -> np.ndarray:
    rows = np.atleast_2d(np.asarray(states, float))
    return rows[:, 1:] / rows[:, :1]


def _view(points: np.ndarray) -> np.ndarray:
    """Where the unit vectors of s1, s2 and s3 fall on the page, as complex numbers, so that no point hides another."""
    first, second = np.triu_indices(len(points), 1)
    up, level = np.sin(_ELEVATION), np.cos(_ELEVATION)
    sin, cos = np.sin(_AZIMUTHS), np.cos(_AZIMUTHS)
    views = np.c_[-sin - 1j * up * cos, cos - 1j * up * sin, np.full(len(sin), 1j * level)]
    return max(views, key=lambda view: np.abs((points[first] - points[second]) @ view).min(initial=_MARKER))
