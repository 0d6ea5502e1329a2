"""Results as a viewer needs them, whether they are in memory, in a folder or in a store."""

import csv
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any, Self

import numpy as np
import tifffile

from stokesbtd.core.bands import each_band
from stokesbtd.core.instrument import Instrument
from stokesbtd.core.quantity_table import GLARE, by_image, with_errors
from stokesbtd.io.container import read_json, reading
from stokesbtd.io.write.folder import RECORD
from stokesbtd.pipeline.analysis import Analysis
from stokesbtd.pipeline.results import map_names
from stokesbtd.pipeline.tiled.store import REGIONS, SATURATED
from stokesbtd.regions.runs import Regions
from stokesbtd.regions.table import Rows, table_rows
from stokesbtd.regions.tally import tally
from stokesbtd.runtime import limits

Levels = list[Any]  # of a pyramid, from the finest
Plane = tuple[int, ...]  # the time and z of a store; else empty


@dataclass(frozen=True, eq=False)
class Results:
    instrument: Instrument
    channels: dict[str, Levels]  # each (B, [T, Z,] H, W)
    labels: dict[str, Levels]  # each ([T, Z,] H, W)
    pixel: tuple[float | None, float | None]  # height and width, in micrometres
    tables: dict[Plane, Rows] = field(default_factory=dict)  # of the states' regions
    analysis: Analysis | None = None

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        channels: dict[str, Levels] = {}
        for image in analysis.images().values():
            by_channel = each_band(image.data).swapaxes(0, 1)
            channels |= {name: [bands] for name, bands in zip(image.channel_names, by_channel, strict=True)}
        labels = ({} if analysis.fit is None else {REGIONS: [analysis.fit.labels]}) | {SATURATED: [analysis.saturated]}
        origin = analysis.setup.origin
        pixel = origin.pixel_height, origin.pixel_width
        return cls(analysis.setup.instrument, channels, labels, pixel, {(): analysis.table()}, analysis)

    @property
    def plane_shape(self) -> tuple[int, ...]:
        return tuple(self.channels["s0"][0].shape[1:-2])

    def stokes(self, level: int) -> list[Any]:
        return [self.channels[f"s{k}"][level] for k in range(self.instrument.n_stokes)]

    def measure(self, regions: Regions, plane: Plane) -> Rows:
        """Only what the regions cover is read. Stored results do not hold what standard errors need."""
        if self.analysis is not None:
            return self.analysis.table(regions)
        size = self.channels["s0"][0].shape[-2:]
        regions.check_fit(size)
        _, rows, starts, stops = regions.runs_within(size)
        window = slice(rows.min(), rows.max() + 1), slice(starts.min(), stops.max())
        sides = (int(part.stop - part.start) for part in window)
        limits.check_size(self.instrument.n_stokes, next(sides), next(sides), "The shape", len(self.instrument.each))
        stokes = np.array([np.asarray(bands[:, *plane, *window]) for bands in self.stokes(0)])
        height, width = self.pixel
        tallies = tally(stokes, regions.cut(*window), self.instrument, None)
        return table_rows(tallies, regions.columns, self.instrument, height and width and height * width)


def find_results(path: Path) -> Path | None:
    """The folder with the run.json of a results folder, of a store, or of one field of a plate."""
    folders = [path.parent] if path.name == RECORD else [path, *path.parents[2:3]]
    return next((folder for folder in folders if (folder / RECORD).is_file()), None)


def open_results(path: Path) -> Results:
    """Of a plate, the field that the path names, or else the one in the report."""
    folder = find_results(path) or path
    record = read_json(folder / RECORD)
    with reading(folder):
        about = record["input"]
        pixel = about.get("pixel_height_um") or about.get("pixel_size_um"), about.get("pixel_size_um")
        results = Results(_instrument(record), {}, {}, pixel)
        n_states = record["fit"]["n_states"] if record["fit"] else 0
        if (folder / "stokes.tif").is_file():
            return _with_tiffs(results, folder, n_states)
        fields = {position["image"]: position for position in about["positions"]}
        named = [image for image in fields if image and folder / image == path]
        shown = record.get("shown", {}).get("image", next(iter(fields)))
        return _with_store(results, folder, fields[named[0] if named else shown])


def _instrument(record: dict[str, Any]) -> Instrument:
    settings, names = record["settings"], record["measurement"].get("bands") or [""]
    matrices = np.reshape(settings["instrument"], (len(names), *np.shape(settings["instrument"])[-2:]))
    wavelengths = np.broadcast_to(np.array(settings["wavelength"], object), len(names))
    bands = tuple(
        Instrument(matrix, circular_light=bool(settings["birefringence"]), wavelength=wavelength, name=name)
        for matrix, wavelength, name in zip(matrices, wavelengths, names, strict=True)
    )
    return replace(bands[0], bands=bands if len(bands) > 1 else ())


def _with_tiffs(results: Results, folder: Path, n_states: int) -> Results:
    table, n_bands = results.instrument.quantities, len(results.instrument.each)
    files = {name: [one.channel for one in group] for name, group in by_image(table + GLARE).items()}
    files |= {"maps": list(map_names(n_states)), "uncertainty": [one.error_channel for one in with_errors(table)]}
    channels: dict[str, Levels] = {}
    for name, names in files.items():
        if (file := folder / f"{name}.tif").is_file():
            with tifffile.TiffFile(file) as tiff:
                image = tiff.asarray().reshape(len(names), n_bands, *tiff.pages.first.shape)
            channels |= {channel: [bands] for channel, bands in zip(names, image, strict=True)}
    size, found = channels["s0"][0].shape[-2:], {REGIONS: folder / "labels.tif", SATURATED: folder / "saturated.tif"}
    labels = {name: [tifffile.imread(file).reshape(size)] for name, file in found.items() if file.is_file()}
    return replace(results, channels=channels, labels=labels, tables={(): _read_rows(folder / "states.csv")})


def _with_store(results: Results, folder: Path, picked: dict[str, Any]) -> Results:
    import zarr

    image = picked["image"]
    attributes: Any = dict(zarr.open_group(folder / image, mode="r").attrs)
    names = [channel["label"] for channel in attributes.get("ome", attributes)["omero"]["channels"]]
    levels, bands = _levels(folder / image), results.instrument.each
    channels = {}
    for first in range(0, len(names), len(bands)):
        name = names[first].removesuffix(bands[0].name).rstrip()
        channels[name] = [level[:, first : first + len(bands)].swapaxes(0, 1) for level in levels]
    labels = {}
    for name in (REGIONS, SATURATED):
        if found := _levels(folder / image / "labels" / name):
            labels[name] = [level[:, 0] if level.ndim == 5 else level for level in found]  # format 1 has a channel

    tables: dict[Plane, Rows] = {}
    for row in _read_rows(folder / "regions.csv"):
        if row["image"] == image:
            tables.setdefault((picked["times"].index(row["time"]), picked["z"].index(row["z"])), []).append(row)
    return replace(results, channels=channels, labels=labels, tables=tables)


def _levels(image: Path) -> Levels:
    import dask.array

    return [dask.array.from_zarr(path) for path in takewhile(Path.is_dir, (image / str(level) for level in count()))]


def _read_rows(file: Path) -> Rows:
    if not file.is_file():
        return []
    with file.open(newline="", encoding="utf-8") as text:
        return [{name: _cell(name, cell) for name, cell in row.items()} for row in csv.DictReader(text)]


def _cell(column: str, text: str) -> str | float:
    return text if column in ("position", "image", "band") else float(text or "nan")
