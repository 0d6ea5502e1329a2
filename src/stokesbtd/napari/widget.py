"""The widget: choose frames and an instrument, preview, analyse in the background, and save."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import Any

import napari
from napari.layers import Image, Layer
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from stokesbtd.cli.main import explain
from stokesbtd.napari.form import Form
from stokesbtd.napari.inspector import Inspector
from stokesbtd.napari.layers import KEY, created, layers_of
from stokesbtd.napari.results import Results
from stokesbtd.pipeline.analysis import Analysis
from stokesbtd.pipeline.pipeline import Show
from stokesbtd.runtime.errors import InputError

_Finish = Callable[[], None]  # what a task leaves for the thread of the window


class AnalysisWidget(QTabWidget):
    _posted = Signal(object, object)  # from a task: its cancel flag, and a `_Finish`

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__(minimumWidth=470)
        self.viewer, self.form, self.inspector = napari_viewer, Form(), Inspector(napari_viewer)
        self.analysis: Analysis | None = None  # of the last full run
        self.cancelled: Event | None = None  # while a task runs
        self.shown: list[Layer] = []
        self.status = QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.progress = QProgressBar(maximum=0)
        actions = {
            "Preview": partial(self.run, True),
            "Run": self.run,
            "Cancel": self.cancel,
            "Save": self._ask_to_save,
        }
        self.buttons, row = {name: QPushButton(name) for name in actions}, QHBoxLayout()
        for name, action in actions.items():
            self.buttons[name].clicked.connect(lambda _=False, action=action: action())
            row.addWidget(self.buttons[name])
        body = QWidget()
        layout = QVBoxLayout(body)
        layout.addWidget(self.form)
        layout.addLayout(row)
        for part in (self.progress, self.status):
            layout.addWidget(part)
        layout.addStretch()
        for title, page in (("Analysis", body), ("Region", self.inspector)):
            scrolled = QScrollArea(widgetResizable=True)
            scrolled.setWidget(page)
            self.addTab(scrolled, title)
        self.inspector.was_picked.connect(lambda: self.setCurrentIndex(1))
        self._posted.connect(self._receive)
        for changes in (self.viewer.layers.events.inserted, self.viewer.layers.events.removed):
            changes.connect(self._offer_layers)
        self._offer_layers()
        self._rest("")

    def run(self, is_preview: bool = False) -> None:
        try:
            job = self.form.job(is_preview)
        except InputError as error:
            self._rest(explain(error))
            return

        def task(show: Show) -> _Finish:
            analysis = job(show)
            show("Making the layers")
            return partial(self._show, analysis, layers_of(Results.of(analysis)), is_preview)

        self._start(task)

    def save(self, folder: Path) -> None:
        """The files of `stokesbtd run`, and rois.csv if shapes are drawn."""
        analysis, regions = self.analysis, self.inspector.drawn()
        assert analysis is not None

        def task(show: Show) -> _Finish:
            show("Writing the results")
            return partial(self._rest, f"Wrote to {folder}: {', '.join(analysis.save(folder, regions=regions))}")

        self._start(task)
        self.buttons["Cancel"].setEnabled(False)  # the folder appears whole or not at all

    def cancel(self) -> None:
        """The window is free at once, and the task ends with its present step."""
        if self.cancelled is not None:
            self.cancelled.set()
            self._rest("Cancelled.")

    def _ask_to_save(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A folder for the results"):
            self.save(Path(folder))

    def _start(self, task: Callable[[Show], _Finish]) -> None:
        cancelled = Event()

        def show(words: str) -> None:
            if cancelled.is_set():
                raise CancelledError
            self._posted.emit(cancelled, partial(self.status.setText, words))

        def work() -> None:
            try:
                self._posted.emit(cancelled, task(show))
            except CancelledError:
                pass
            except (InputError, MemoryError, OSError) as error:
                self._posted.emit(cancelled, partial(self._rest, explain(error)))
            except Exception as error:
                self._posted.emit(cancelled, partial(self._rest, f"An internal error: {error!r}"))
                raise

        self._set_task(cancelled)
        Thread(target=work, name="stokesbtd-napari").start()

    def _receive(self, cancelled: Event, finish: _Finish) -> None:
        if not cancelled.is_set():
            finish()

    def _show(self, analysis: Analysis, layers: list, is_preview: bool) -> None:
        """In the place of this widget's earlier layers."""
        for layer in self.shown:
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        self.shown = [self.viewer.add_layer(layer) for layer in created(layers)]
        self.analysis = None if is_preview else analysis
        notes = [note.replace("`", "") for note in analysis.record.as_json()["notes"]]
        self._rest("A preview, not denoised." if is_preview else "\n".join(notes))

    def _rest(self, message: str) -> None:
        self.status.setText(message)
        self._set_task(None)

    def _set_task(self, cancelled: Event | None) -> None:
        self.cancelled, is_busy = cancelled, cancelled is not None
        self.progress.setVisible(is_busy)
        for name, button in self.buttons.items():
            button.setEnabled(is_busy if name == "Cancel" else not is_busy)
        self.buttons["Save"].setEnabled(not is_busy and self.analysis is not None)

    def _offer_layers(self, _: Any = None) -> None:
        images = (layer for layer in reversed(self.viewer.layers) if isinstance(layer, Image))
        self.form.offer([layer for layer in images if KEY not in layer.metadata])
