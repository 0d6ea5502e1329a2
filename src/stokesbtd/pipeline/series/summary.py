"""What is written once the tiles are done: the tables, the report, the OME metadata and run.json."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from stokesbtd import __version__
from stokesbtd.atomic import DRAFT_SUFFIX
from stokesbtd.io.container import read_json
from stokesbtd.io.dataset import Plane
from stokesbtd.io.ome_zarr_metadata import Channel, describe_image, describe_plate
from stokesbtd.io.results import display_range, write_csv, write_json
from stokesbtd.io.results_folder import RECORD
from stokesbtd.optics.order import OrderCheck
from stokesbtd.palette import LABEL_COLORS
from stokesbtd.pipeline import record
from stokesbtd.pipeline.series import store
from stokesbtd.pipeline.series.identity import FORMAT_VERSION, digest
from stokesbtd.pipeline.series.job import Job
from stokesbtd.pipeline.series.journal import Journal
from stokesbtd.pipeline.series.overview import read_overview
from stokesbtd.pipeline.series.tiles import Tile
from stokesbtd.pipeline.settings import Settings
from stokesbtd.pipeline.table import state_rows
from stokesbtd.recovery.noise import Noise


class Summary:
    def __init__(self, job: Job, given: Settings, tiles: list[Tile], journal: Journal) -> None:
        """`job` has the choices that were made from the data, and `given` the user's own settings."""
        self.job, self.given, self.tiles, self.plan = job, given, tiles, journal.plan or {}
        self.fits = dict(sorted(journal.steps["fit"].items()))
        self.name = Path(job.dataset.name).name
        self.unreadable: dict[str, str] = {}
        for number, cause in journal.failures.items():
            self.unreadable.setdefault(job.dataset.plane_name(tiles[number].plane), cause)
        shape = store.n_states(job.settings), 1 + job.settings.matrix.shape[1]
        self.sums = {tiles[number].plane: np.zeros(shape) for number in self.fits}
        for number, fit in self.fits.items():
            self.sums[tiles[number].plane] += fit.get("sums", 0)
        self.shown = self._richest_plane()

    def write(self, identity: dict[str, Any]) -> dict[str, Any]:
        """Returns the content of run.json."""
        folder, settings = self.job.store, self.job.settings
        for draft in folder.rglob("[0-9a-f]" * 32 + DRAFT_SUFFIX):
            draft.unlink(missing_ok=True)
        table = self._rows(sum(self.sums.values()), self.job.dataset.pixel_size) if settings.segment else []  # type: ignore[arg-type]
        if table:
            write_csv(folder / "states.csv", table)
            write_csv(folder / "regions.csv", list(self._plane_rows()))
        self._describe_images(read_overview(self.job.store, self._shown())[0])
        write_json(folder / RECORD, self._record(identity, table))
        return read_json(folder / RECORD)

    def _rows(self, sums: np.ndarray, pixel_size: float | None) -> list[dict[str, Any]]:
        return state_rows(np.array(self.job.settings.states), sums, self.job.settings, pixel_size)

    def _plane_rows(self) -> Iterator[dict[str, Any]]:
        images = store.image_names(self.job.dataset)
        for plane, sums in self.sums.items():
            position = self.job.dataset.positions[plane.position]
            where = {"position": position.name, "image": images[plane.position]}
            where |= {"time": position.times[plane.time], "z": position.z[plane.z]}  # type: ignore[dict-item]
            for row in self._rows(sums, self.job.dataset.pixel_size and position.container.spacing.pixel):
                yield where | {name: cell for name, cell in row.items() if name.startswith(("label", "area", "mean"))}

    def _richest_plane(self) -> Plane:
        """The plane that shows the most states, and those most evenly. Without states, the one in the middle."""
        planes = list(self.sums)
        if not self.job.settings.segment:
            return planes[len(planes) // 2]
        return max(planes, key=lambda plane: np.log1p(self.sums[plane][:, 0]).sum())

    def _shown(self) -> dict[str, Any]:
        dataset, plane = self.job.dataset, self.shown
        return {
            "title": f"{self.name}: {dataset.plane_name(plane)}" if dataset.n_planes > 1 else self.name,
            "image": store.image_names(dataset)[plane.position],
            "time": plane.time,
            "z": plane.z,
            "pixel_size_um": dataset.positions[plane.position].container.spacing.pixel,
        }

    def _describe_images(self, preview: np.ndarray) -> None:
        job = self.job
        names = store.quantity_names(job.settings)
        colors = LABEL_COLORS[1 : 1 + store.n_states(job.settings)]
        channels = [Channel(name, *display_range(image)) for name, image in zip(names, preview, strict=False)]
        for label, (color, image) in enumerate(zip(colors, preview[len(names) :], strict=True), 1):
            channels.append(Channel(f"state {label}", 0.0, display_range(image)[1], color))
        palettes = {store.REGIONS: colors, store.SATURATED: np.tile([1, 0, 0], (min(job.dataset.n_frames, 255), 1))}
        labels = {name: palettes[name] for name in store.label_names(job.settings.segment)}
        title = self.name + " (incomplete)" * bool(self.unreadable)
        images = store.image_names(job.dataset)
        for index, (image, position) in enumerate(zip(images, job.dataset.positions, strict=True)):
            name = position.name if image else title
            describe_image(job.store / image, name, store.pyramid(job, index), channels, labels)
        if len(images) > 1:
            describe_plate(job.store, title, images, job.zarr_version)

    def _saturated_pixels(self) -> int:
        return sum(fit["saturated"] for fit in self.fits.values())

    def _of_tiles(self, name: str) -> list[Any]:
        return [fit[name] for fit in self.fits.values() if name in fit]

    def _notes(self) -> list[str]:
        dataset, settings, given = self.job.dataset, self.job.settings, self.given
        notes = [
            f"{dataset.describe()}, in {len(self.tiles)} tile{'s' * (len(self.tiles) > 1)}. "
            f"{record.describe_measurement(given, Noise(**self.plan['noise']))}",
            record.describe_misfit(self.plan["order"] and OrderCheck(**self.plan["order"])),
        ]
        if count := self._saturated_pixels():
            share = count / sum(tile.n_pixels for tile in self.tiles)
            notes.append(record.describe_saturation(share, settings.saturation))
        if residuals := self._of_tiles("residual"):
            count = len(settings.states)
            source = "chosen from the data" if given.n_states is None and given.states is None else "given"
            median, largest = (record.percent(float(find(residuals))) for find in (np.median, np.max))
            notes.append(
                f"{count} state{'s' * (count > 1)} ({source}), the same throughout. "
                f"The residual of a tile is {median} in the median and {largest} at most."
            )
        if self.unreadable:
            notes.append(f"INCOMPLETE: {len(self.unreadable)} of {dataset.n_planes} planes are unreadable.")
        return list(filter(None, notes))

    def _own_entries(self) -> list[str]:
        """What --overwrite may remove from the top of the store."""
        levels = map(str, range(len(store.pyramid(self.job, 0).chunks)))
        rows = (name.partition("/")[0] for name in store.image_names(self.job.dataset) if name)
        names = {*levels, *rows, "labels", "zarr.json", "states.csv", "regions.csv", "report.png"}
        return sorted({RECORD} | {name for name in names if (self.job.store / name).exists()})

    def _record(self, identity: dict[str, Any], table: list[dict[str, Any]]) -> dict[str, Any]:
        dataset, settings = self.job.dataset, self.job.settings
        positions = [
            {"name": one.name, "image": image, "source": one.container.path, "times": list(one.times), "z": list(one.z)}
            | {"rows": [one.rows.start, one.rows.stop], "columns": [one.columns.start, one.columns.stop]}
            for one, image in zip(dataset.positions, store.image_names(dataset), strict=True)
        ]
        residuals = self._of_tiles("residual")
        return {
            "software": "stokesbtd",
            "version": __version__,
            "format_version": FORMAT_VERSION,
            "complete": not self.unreadable,
            "unreadable": self.unreadable,
            "fingerprint": digest(identity),
            "files": self._own_entries(),
            "input": {
                "channel_names": dataset.channel_names,
                "pixel_size_um": dataset.pixel_size,
                "positions": positions,
            },
            "settings": record.describe_settings(self.given)
            | {"tile": self.job.tiling.side, "zarr_version": self.job.zarr_version},
            "conventions": record.CONVENTIONS,
            "measurement": {
                "condition_number": np.linalg.cond(settings.matrix),
                "n_stokes": settings.matrix.shape[1],
                "noise": self.plan["noise"],
                "saturation_level": settings.saturation,
                "saturated_pixels": self._saturated_pixels(),
                "instrument_residual": self.plan["order"] and self.plan["order"]["residual"],
            },
            "fit": None
            if not table
            else {
                "n_states": len(table),
                "states": settings.states,
                "scene": settings.scene,
                "n_tiles": len(residuals),
                "converged_tiles": sum(self._of_tiles("converged")),
                "largest_residual": max(residuals, default=None),
                "largest_ranks": np.max([[0] * len(table), *self._of_tiles("ranks")], axis=0),
                "table": table,
            },
            "notes": self._notes(),
            "shown": self._shown(),
        }
