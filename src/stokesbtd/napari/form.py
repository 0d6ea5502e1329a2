"""The fields of the widget. They stand for options of the command line, and are read by the same parser."""

import shlex
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from qtpy.QtWidgets import QCheckBox, QComboBox, QFileDialog, QFormLayout, QLineEdit, QStyle, QWidget

from stokesbtd.cli import picking, setup
from stokesbtd.cli.arguments import family_options
from stokesbtd.cli.main import parse
from stokesbtd.core.settings import IMAGES, Settings, declared
from stokesbtd.instruments import FAMILIES
from stokesbtd.io.stack import read_plane
from stokesbtd.pipeline.analysis import Analysis
from stokesbtd.pipeline.pipeline import Show
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError

_CORRECTIONS = (*IMAGES, "birefringence", "wavelength", "flip", "offset", "half_size")
_FROM_FILE = "(a file)"


class Form(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.rows = QFormLayout(self)
        self.rows.setContentsMargins(0, 0, 0, 0)
        self.source, self.file, self.instrument = QComboBox(), self._file_field(), QComboBox()
        self.file.setPlaceholderText("a file, a folder or a pattern")
        self.instrument.setEditable(True)
        self.instrument.addItems(list(FAMILIES))
        self.instrument.setToolTip("a name, or the path of a matrix or calibration file")
        self._add_browser(self.instrument.lineEdit())
        for label, field in (("frames", self.source), ("file", self.file), ("instrument", self.instrument)):
            self.rows.addRow(label, field)

        self.layers: list[Any] = []
        self.fields: dict[str, Any] = {}
        settings = declared(Settings)
        described = {name: setting for name, (setting, _) in family_options().items()}
        for name, setting in (described | {name: settings[name] for name in _CORRECTIONS}).items():
            is_flag = name in settings and not setting.metavar
            self._add(name, QCheckBox() if is_flag else self._file_field() if name in IMAGES else QLineEdit())
            self.fields[name].setToolTip(setting.help)
        self._add("states", QLineEdit(placeholderText="chosen from the data"))
        self.more = QLineEdit(placeholderText="such as --channels 0,2,1,3")
        self.rows.addRow("more options", self.more)
        self.instrument.currentTextChanged.connect(self._show_what_applies)
        self.source.currentIndexChanged.connect(self._show_what_applies)
        self.offer([])

    def offer(self, layers: list[Any]) -> None:
        """Those that frames can come from. The first is chosen unless a source has been."""
        chosen, self.layers = self._chosen_layer(), layers
        self.source.clear()
        self.source.addItems([*(layer.name for layer in layers), _FROM_FILE])
        if chosen in layers:
            self.source.setCurrentIndex(layers.index(chosen))
        elif self.file.text():
            self.source.setCurrentIndex(len(layers))

    def job(self, is_preview: bool) -> Callable[[Show], Analysis]:
        """Reads the fields now, so that the result can be called on another thread."""
        layer = self._chosen_layer()
        if layer is None and not self.file.text().strip():
            raise InputError("There are no frames; choose a layer or a file.")
        source = self.file.text().strip() if layer is None else layer.name
        args = parse(["run", *self._options(), "-o", "results", "--", source])
        if is_preview:
            args.command, args.method = "recover", "cone"
        if layer is None:
            return lambda show: _analyse(args, show, {})
        data, path = layer.data[0] if layer.multiscale else layer.data, layer.source.path
        return lambda show: _analyse_array(data, args, show, {"name": source, "files": (Path(path),) if path else ()})

    def _chosen_layer(self) -> Any:
        return dict(enumerate(self.layers)).get(self.source.currentIndex())

    def _options(self) -> list[str]:
        words = [f"--instrument={self.instrument.currentText().strip()}"]
        for name, field in self.fields.items():
            option = f"--{name.replace('_', '-')}"
            if field.isHidden():
                continue
            if isinstance(field, QCheckBox):
                words += [option] * field.isChecked()
            elif text := field.text().strip():
                words.append(f"{option}={text}")
        try:
            return words + shlex.split(self.more.text().replace("\\", "\\\\"))  # a path may have backslashes
        except ValueError:
            raise InputError("The further options have a quote that is not closed.") from None

    def _add(self, name: str, field: QWidget) -> None:
        self.fields[name] = field
        self.rows.addRow(name.replace("_", " "), field)

    def _file_field(self) -> QLineEdit:
        field = QLineEdit()
        self._add_browser(field)
        return field

    def _add_browser(self, field: Any) -> None:
        icon = self.style().standardIcon(QStyle.StandardPixmap.SP_DirOpenIcon)
        action = field.addAction(icon, QLineEdit.ActionPosition.TrailingPosition)
        action.triggered.connect(lambda: field.setText(QFileDialog.getOpenFileName(self)[0] or field.text()))

    def _show_what_applies(self) -> None:
        family = self.instrument.currentText().strip().lower()
        shown = [(self.fields[name], family in owners) for name, (_, owners) in family_options().items()]
        for field, applies in (*shown, (self.file, self._chosen_layer() is None)):
            field.setVisible(applies)
            self.rows.labelForField(field).setVisible(applies)


def _analyse_array(data: Any, args: Namespace, show: Show, origin: dict[str, Any]) -> Analysis:
    """By way of a file, so that its axes and channels are understood as any file's are."""
    if np.prod(data.shape) > limits.MAX_SAMPLES:
        raise InputError(f"The layer has more than {limits.MAX_SAMPLES:,} samples; analyse its file in tiles.")
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        args.inputs = [Path(folder, "layer.npy")]
        np.save(args.inputs[0], np.asarray(data))
        try:
            return _analyse(args, show, origin)
        except InputError as error:
            raise InputError(str(error).replace(str(args.inputs[0]), origin["name"])) from None


def _analyse(args: Namespace, show: Show, changes: dict[str, Any]) -> Analysis:
    show("Reading the frames")
    dataset, pipeline = setup.open_input(args, **picking.selection(args))
    assert pipeline is not None
    origin = replace(dataset.origin, **changes)
    others = [path for path in setup.named_files(args) if path not in args.inputs]
    origin = replace(origin, files=(*origin.files, *others))
    return pipeline.fit_apply(replace(read_plane(dataset), origin=origin), show)
