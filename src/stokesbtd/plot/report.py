"""One page that shows a result. Panels are placed by hand, as an automatic layout takes longer than the drawing."""

import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from stokesbtd.core.birefringence import birefringence
from stokesbtd.core.preview import thin
from stokesbtd.core.quantity_table import Quantity, quantities
from stokesbtd.plot import images, states
from stokesbtd.runtime.files import write_whole

_COLUMNS = 4
_MAPS_A_ROW = 6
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
    wavelength: float | None = None
    pixel_size: float | None = None  # of `stokes`, in micrometres
    title: str = ""
    notes: Sequence[str] = ()
    method: str = "Recovered"
    truth: Any = None  # a simulated Scene whose labels match `labels`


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
    versions = {"Truth": data.truth and data.truth.stokes, data.method: data.stokes}
    versions.setdefault("Pseudo-inverse", data.baseline)  # unless that is the method
    shown = {name: thin(stokes) for name, stokes in versions.items() if stokes is not None}
    height, width = shown[data.method].shape[1:]
    aspect = float(np.clip(height / width, 0.45, 1.3))
    panels = [one for one in quantities(len(data.stokes), data.birefringence, data.wavelength) if one.panel]
    columns = max(1 + len(panels), _COLUMNS)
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

    _compare(page, data, shown, panels)
    if data.states is not None:
        _summarize(page, data, len(shown), shown[data.method])
    if data.maps is not None and data.states is not None:
        for index, (activation, state) in enumerate(zip(data.maps, data.states, strict=True)):
            row, column = divmod(index, across)
            ax = page.axes(len(shown) + 1 + row, column)
            states.state_map(ax, activation, state, index + 1)
            if data.birefringence and np.isfinite(birefringence(state).slow_axis):
                delay, axis, _ = birefringence(state, data.wavelength)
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


def _compare(page: _Page, data: ReportData, shown: dict[str, np.ndarray], panels: list[Quantity]) -> None:
    """A row for each version of the Stokes image. The first sets the colour scales, and the last has the legends."""
    limits: dict[str, Any] = {}
    for row, (name, stokes) in enumerate(shown.items()):
        legend, error = row == len(shown) - 1, data.angle_error if name == data.method else None
        axes = [page.axes(row, column) for column in range(page.rows[row][0])]
        limits["s0"] = images.intensity(axes[0], stokes, limits.get("s0"), legend).get_clim()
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
        images.orientation(page.axes(row, 1), stokes, data.birefringence, error=data.angle_error)
    else:
        ax = page.axes(row, 1)
        images.labels(ax, data.truth.labels, legend=False)
        ax.title.set_text("True regions")
    states.poincare(page.axes(row, 2), np.asarray(data.states), data.truth and data.truth.states)
    if data.areas is not None:
        states.areas(page.axes(row, 3, indent=0.45), data.areas)
    elif data.history is not None:
        states.convergence(page.axes(row, 3, indent=0.45), data.history)
    elif data.angle_error is not None:
        images.angle_error(page.axes(row, 3), data.angle_error)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "\ufffd" for character in text)
