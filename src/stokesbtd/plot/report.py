"""One page that shows a result. Panels are placed by hand, as an automatic layout takes longer than the drawing."""

import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from stokesbtd.core.bands import band_colours
from stokesbtd.core.birefringence import birefringence
from stokesbtd.core.preview import thin
from stokesbtd.core.quantity_table import Quantity, quantities
from stokesbtd.plot import images, states
from stokesbtd.plot.colouring import upper_limit
from stokesbtd.runtime.files import write_whole

_COLUMNS = 4
_MAPS_A_ROW = 6
_MOST_BANDS = 4  # that get a row
# In inches.
_PANEL, _GAP, _LEFT, _TITLE, _LEGEND, _LINE = 3.0, 0.16, 0.45, 0.3, 0.36, 0.19
_WIDTH = _LEFT + _COLUMNS * (_PANEL + _GAP)
_DOTS = 128  # an inch

# For users' names in scripts that Matplotlib's own font lacks.
_WIDE_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")


@dataclass(frozen=True, eq=False)
class ReportData:
    """What a report shows. Images may have any resolution, and all but `stokes` may be left out."""

    stokes: np.ndarray
    angle_error: np.ndarray | None = None  # of `stokes`, in degrees
    baseline: np.ndarray | None = None  # the pseudo-inverse
    states: np.ndarray | None = None
    maps: np.ndarray | None = None
    labels: np.ndarray | None = None
    history: Any = None
    areas: np.ndarray | None = None  # (planes, R) of a series, shown in the place of `history`
    birefringence: bool = False
    wavelength: Any = None  # with bands, one for each
    bands: Sequence[str] = ()
    pixel_size: float | None = None  # of `stokes`, in micrometres
    title: str = ""
    notes: Sequence[str] = ()
    method: str = "Recovered"
    truth: Any = None  # a simulated Scene whose labels match `labels`

    @property
    def colours(self) -> np.ndarray | None:
        return band_colours(self.bands, self.wavelength or ()) if self.bands else None

    @property
    def mean_wavelength(self) -> float | None:
        return self.wavelength and float(np.mean(self.wavelength))

    @property
    def least_error(self) -> np.ndarray | None:
        """The angle of all bands together is known at least as well as that of the best."""
        return np.fmin.reduce(self.angle_error) if self.bands and self.angle_error is not None else self.angle_error


class _Version(NamedTuple):
    """A row of the report."""

    name: str
    stokes: np.ndarray
    error: np.ndarray | None = None
    wavelength: float | None = None


class _Page:
    """Hands out rows of axes from the top down."""

    def __init__(self, top: float, rows: Sequence[tuple[int, float, float]]) -> None:
        """Each row is its number of columns, its height, and the space under it."""
        pitches = [_TITLE + tall + below for _, tall, below in rows]
        self.height = top + sum(pitches) + _GAP
        self.figure = Figure((_WIDTH, self.height), _DOTS, facecolor="white")
        self.rows = rows
        self.tops = top + _TITLE + np.cumsum([0, *pitches])

    def axes(self, row: int, column: int, indent: float = 0) -> Axes:
        count, tall, _ = self.rows[row]
        pitch = (_WIDTH - _LEFT) / count
        box = _LEFT + column * pitch + indent, self.height - self.tops[row] - tall, pitch - _GAP - indent, tall
        return self.figure.add_axes(tuple(np.divide(box, (_WIDTH, self.height) * 2)))

    def text(self, left: float, top: float, text: str, **style: Any) -> None:
        """Plain text: a $ in a file name starts no formula."""
        x, y = left / _WIDTH, 1 - top / self.height
        self.figure.text(x, y, _printable(text), parse_math=False, usetex=False, **style)

    def name_row(self, row: int, name: str) -> None:
        middle = self.tops[row] + self.rows[row][1] / 2
        self.text(_LEFT / 2, middle, name, rotation=90, ha="center", va="center", size=11)


def report(data: ReportData) -> Figure:
    """The Stokes image beside the pseudo-inverse, then the regions, the states, the convergence and each map."""
    shown, stokes = _versions(data), thin(data.stokes)
    height, width = stokes.shape[-2:]
    aspect = float(np.clip(height / width, 0.38, 1.3))
    columns = max(1 + len(_panels(data, None)), _COLUMNS)
    tall = ((_WIDTH - _LEFT) / columns - _GAP) * aspect
    rows = [(columns, tall, _GAP - _TITLE)] * (len(shown) - 1) + [(columns, tall, _LEGEND)]
    n_maps = 0 if data.maps is None else len(data.maps)
    if data.states is not None:
        rows.append((_COLUMNS, _PANEL * max(aspect, 0.75), _LEGEND + 0.18 * ((len(data.states) - 1) // 12)))
    map_rows = -(-n_maps // _MAPS_A_ROW)
    across = max(_COLUMNS, -(-n_maps // max(map_rows, 1)))
    rows += [(across, ((_WIDTH - _LEFT) / across - _GAP) * aspect, 0.0)] * map_rows

    notes = [line for note in data.notes for line in textwrap.wrap(note, 180, max_lines=2)]
    page = _Page(0.5 + _LINE * len(notes), rows)
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["sans-serif", *(name for name in _WIDE_FONTS if name in installed)]
    title = data.title if len(data.title) <= 100 else f"{data.title[:48]} … {data.title[-48:]}"
    page.text(_LEFT, 0.34, title, size=14, family=fonts)
    for index, note in enumerate(notes):
        page.text(_LEFT, 0.58 + _LINE * index, note, size=9, color="0.25", family=fonts)

    _compare(page, data, shown)
    if data.states is not None:
        _summarize(page, data, len(shown), stokes)
    if data.maps is not None and data.states is not None:
        for index, (activation, state) in enumerate(zip(data.maps, data.states, strict=True)):
            row, column = divmod(index, across)
            ax = page.axes(len(shown) + 1 + row, column)
            states.state_map(
                ax, activation, state, index + 1, paint=partial(images.in_colour, colours=data.colours, white=stokes[0])
            )
            state = state.reshape(len(state), -1).mean(axis=1)
            if data.birefringence and np.isfinite(birefringence(state).slow_axis):
                delay, axis, _ = birefringence(state, data.mean_wavelength)
                unit = " nm" if data.wavelength else "°"
                ax.title.set_text(f"State {index + 1}: {delay:.1f}{unit}, axis {axis:.0f}°")
            ax.title.set_fontsize(10 if across == _COLUMNS else 9)
    return page.figure


def save_png(figure: Figure, path: str | Path) -> None:
    """`figure.savefig(path)`, with an encoder that takes a third of the time."""
    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():  # a box stands for each character that no installed font has
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())
    with write_whole(Path(path), durable=True) as file:
        file.write(imagecodecs.png_encode(pixels, level=1, filter=imagecodecs.PNG.FILTER.UP))


def _versions(data: ReportData) -> list[_Version]:
    """Bands take the place of the pseudo-inverse."""
    stokes, wavelength = thin(data.stokes), data.mean_wavelength
    versions = [_Version("Truth", thin(data.truth.stokes), None, wavelength)] if data.truth else []
    versions.append(_Version("All bands" if data.bands else data.method, stokes, data.least_error, wavelength))
    if data.baseline is not None and data.method != "Pseudo-inverse":
        versions.append(_Version("Pseudo-inverse", thin(data.baseline), None, wavelength))
    for band in np.linspace(0, len(data.bands) - 1, min(len(data.bands), _MOST_BANDS)).round().astype(int):
        error = None if data.angle_error is None else data.angle_error[band]
        versions.append(_Version(data.bands[band], stokes[:, band], error, data.wavelength and data.wavelength[band]))
    return versions


def _panels(data: ReportData, wavelength: float | None) -> list[Quantity]:
    return [one for one in quantities(len(data.stokes), data.birefringence, wavelength) if one.panel]


def _compare(page: _Page, data: ReportData, shown: list[_Version]) -> None:
    """A row for each version of the Stokes image. The first sets the colour scales, and the last has the legends."""
    limits: dict[str, Any] = {}
    if data.bands:
        limits["s0"] = 0, upper_limit(thin(data.stokes)[0])
    for row, (name, stokes, error, wavelength) in enumerate(shown):
        legend, panels = row == len(shown) - 1, _panels(data, wavelength)
        axes = [page.axes(row, column) for column in range(page.rows[row][0])]
        picture = images.intensity(axes[0], stokes, limits.get("s0"), legend, colours=data.colours)
        limits.setdefault("s0", picture.get_clim())
        for ax, quantity in zip(axes[1:], panels, strict=False):
            if quantity.name == "aolp" and data.birefringence and data.states is None:
                images.orientation(ax, stokes, slow_axis=True, error=error)
            elif quantity.name == "aolp":
                images.aolp(ax, stokes, legend, error=error)
            else:
                limits[quantity.name] = images.panel(ax, stokes, quantity, limits.get(quantity.name), legend).get_clim()
        if len(axes) > 1 + len(panels):
            images.composite(axes[-1], stokes, limits["dop"], error=error)
        page.name_row(row, name)
        if row:
            for ax in axes:
                ax.title.set_visible(False)
        elif data.pixel_size:
            images.scale_bar(axes[0], data.pixel_size * data.stokes.shape[-1])


def _summarize(page: _Page, data: ReportData, row: int, stokes: np.ndarray) -> None:
    if data.labels is not None:
        images.labels(page.axes(row, 0), data.labels)
    if data.truth is None:
        images.orientation(page.axes(row, 1), stokes, data.birefringence, error=data.least_error)
    else:
        ax = page.axes(row, 1)
        images.labels(ax, data.truth.labels, legend=False)
        ax.title.set_text("True regions")
    states.poincare(page.axes(row, 2), np.asarray(data.states), data.truth and data.truth.states, colours=data.colours)
    if data.areas is not None:
        states.areas(page.axes(row, 3, indent=0.45), data.areas)
    elif data.history is not None:
        states.convergence(page.axes(row, 3, indent=0.45), data.history)
    elif data.least_error is not None:
        images.angle_error(page.axes(row, 3), data.least_error)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "\ufffd" for character in text)
