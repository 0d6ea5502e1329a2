"""The statistics of the shape that was drawn or the label that was picked, and its place on the Poincare sphere."""

from typing import Any

import numpy as np
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from napari.layers import Labels, Shapes
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QHeaderView, QLabel, QTableWidget, QTableWidgetItem, QVBoxLayout, QWidget

from stokesbtd.core.bands import in_band
from stokesbtd.napari.layers import KEY
from stokesbtd.napari.results import Plane, Results
from stokesbtd.pipeline.tiled.store import REGIONS
from stokesbtd.plot.states import poincare
from stokesbtd.regions.runs import Regions
from stokesbtd.regions.table import Rows
from stokesbtd.regions.tally import of_pixels
from stokesbtd.runtime.errors import InputError

_COLUMNS = {
    "mean_": "mean\nvector",
    "se_mean_": "its\nerror",
    "pixel_mean_": "pixel\nmean",
    "pixel_median_": "pixel\nmedian",
    "pixel_sd_": "pixel\nSD",
}
_CIRCLE = np.linspace(0, 2 * np.pi, 512)[:, None]


class Inspector(QWidget):
    was_picked = Signal()

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.viewer, self.rows = viewer, Rows()
        self.picked: Any = None  # the layer that was last drawn in or picked from
        self.title = QLabel(
            "Draw a shape, or pick a label of the regions.", wordWrap=True, textFormat=Qt.TextFormat.PlainText
        )
        self.table = QTableWidget(0, len(_COLUMNS), editTriggers=QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setHorizontalHeaderLabels(list(_COLUMNS.values()))
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.table.verticalHeader().setDefaultSectionSize(20)
        self.canvas = FigureCanvasQTAgg(Figure((3, 2.6)))
        self.canvas.setMinimumHeight(320)
        layout = QVBoxLayout(self)
        for part in (self.title, self.table, self.canvas):
            layout.addWidget(part)
        layout.addStretch()
        self._display([], None)
        for layer in viewer.layers:
            self._watch(layer)
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.dims.events.current_step.connect(self._on_moved)

    def drawn(self) -> Regions | None:
        """Every shape with an area, on the pixels of the newest results."""
        image = self._newest()
        shapes = [layer for layer in self.viewer.layers if isinstance(layer, Shapes)]
        found = [_outline(layer, index, image) for layer in shapes for index in range(layer.nshapes) if image]
        areas = [regions for regions in found if regions is not None]
        return Regions.joined(areas) if areas else None

    def _watch(self, layer: Any) -> None:
        if isinstance(layer, Shapes):
            layer.events.data.connect(self._on_picked)
            layer.selected_data.events.items_changed.connect(lambda *_: self._inspect(layer))
        elif isinstance(layer, Labels):
            layer.events.selected_label.connect(self._on_picked)

    def _on_inserted(self, event: Any) -> None:
        self._watch(event.value)

    def _on_picked(self, event: Any) -> None:
        if not str(getattr(event, "action", "")).endswith("ing"):  # a shape that is not finished
            self._inspect(event.source)
            if self.rows:
                self.was_picked.emit()

    def _on_moved(self, _: Any) -> None:
        if self.picked in self.viewer.layers:
            self._inspect(self.picked)

    def _newest(self) -> Any:
        return next((layer for layer in reversed(self.viewer.layers) if KEY in layer.metadata), None)

    def _inspect(self, layer: Any) -> None:
        self.picked, image = layer, layer if KEY in layer.metadata else self._newest()
        if image is None:
            return
        results = image.metadata[KEY]
        point = np.rint(image.world_to_data(self.viewer.dims.point))[:-2]
        plane = tuple(int(np.clip(place, 0, side - 1)) for place, side in zip(point, results.plane_shape, strict=True))
        try:
            name, rows = _measure(layer, image, plane)
        except InputError as error:
            name, rows = str(error), []
        self.title.setText(f"{name}: {rows[0]['area_px']:,.0f} pixels" if rows else name)
        self._display(rows if rows and rows[0]["area_px"] else [], results)

    def _display(self, rows: Rows, results: Results | None) -> None:
        self.rows = rows
        self.table.setVisible(bool(rows))
        self.canvas.setVisible(bool(rows))
        if not rows or results is None:
            return
        lines = [(one, row) for one in of_pixels(results.instrument) for row in rows]
        self.table.setRowCount(len(lines))
        self.table.setVerticalHeaderLabels([in_band(one.channel, row.get("band", "")) for one, row in lines])
        for line, (one, row) in enumerate(lines):
            for column, prefix in enumerate(_COLUMNS):
                value = row.get(prefix + one.column, np.nan)
                digits = 2 if prefix == "se_mean_" else 4
                text = "" if np.isnan(value) else np.format_float_positional(value, digits, fractional=False, trim="-")
                self.table.setItem(line, column, QTableWidgetItem(text))
        self.table.setFixedHeight(50 + 22 * min(len(lines), 12))
        means = np.array([[row[f"mean_s{k}"] for row in rows] for k in range(results.instrument.n_stokes)])
        self.canvas.figure.clear()
        axes = self.canvas.figure.add_axes((0, 0.04, 1, 0.96))
        poincare(axes, (means / means[0])[None], first_label=int(rows[0]["label"]))
        axes.set_title("")
        self.canvas.draw_idle()


def _measure(layer: Any, image: Any, plane: Plane) -> tuple[str, Rows]:
    results = image.metadata[KEY]
    if isinstance(layer, Shapes):
        regions = _outline(layer, max(layer.selected_data, default=layer.nshapes - 1), image) if layer.nshapes else None
        if regions is None:
            return "Draw a rectangle, an ellipse or a polygon.", []
        return regions.names[0], results.measure(regions, plane)
    name = f"{layer.name} {layer.selected_label}"
    if layer is image and layer.name.startswith(REGIONS):
        return name, [row for row in results.tables.get(plane, ()) if row["label"] == layer.selected_label]
    if layer.multiscale:
        return "Pick from the regions, or from labels of your own.", []
    painted = layer.data[plane[len(plane) + 2 - layer.ndim :]] if layer.ndim <= len(plane) + 2 else layer.data
    inside = np.asarray(painted) == layer.selected_label
    if inside.ndim != 2 or not inside.any():
        return f"{name} has no pixels in this plane.", []
    return name, results.measure(Regions.of_labels(inside, 1), plane)


def _outline(layer: Any, index: int, image: Any) -> Regions | None:
    """None for a line."""
    if layer.shape_type[index] in ("line", "path"):
        return None
    world = np.array([layer.data_to_world(corner)[-2:] for corner in layer.data[index]])
    corners = np.array([image.world_to_data((*[0] * (image.ndim - 2), *point))[-2:] for point in world])
    if layer.shape_type[index] == "ellipse":  # given by the corners of its box
        first, second = (corners[1] - corners[0]) / 2, (corners[3] - corners[0]) / 2
        corners = corners.mean(axis=0) + np.cos(_CIRCLE) * first + np.sin(_CIRCLE) * second
    return Regions.of_outline(f"{layer.name} {index + 1}", [corners[:, ::-1] + 0.5])
