"""The result of analysing one plane."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stokesbtd.btd.model import Decomposition
from stokesbtd.core.measurement import Corrections, Measurement
from stokesbtd.core.preview import thin
from stokesbtd.core.quantity_table import UNCERTAINTY, with_errors
from stokesbtd.io.rois import RegionsLike, as_regions
from stokesbtd.io.write.files import Image
from stokesbtd.pipeline.baseline import Baseline
from stokesbtd.pipeline.errors import Errors
from stokesbtd.pipeline.record import Record, TileFacts, tile_facts
from stokesbtd.pipeline.report import WriteReport, draw_report, report_content, write_report
from stokesbtd.pipeline.results import Contents, count_saturated, map_names, save_folder, stokes_images
from stokesbtd.regions.runs import Regions
from stokesbtd.regions.table import Rows, table_rows
from stokesbtd.regions.tally import as_text, tally

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """What `analyze` and `Pipeline.apply` return. With bands, `stokes` and `uncertainty` are (K, B, H, W)."""

    stokes: np.ndarray  # (K, H, W), relative to the blank if there is one
    fit: Decomposition | None
    flags: Measurement  # without its samples
    baseline: Baseline
    setup: Record  # without the sums over the results, which are formed on demand
    corrections: Corrections  # what was undone: `gamma`, `motion`, `gains` and `border`
    errors: Errors
    truth: Any = None  # the simulated Scene behind a demo

    @property
    def band_names(self) -> tuple[str, ...]:
        return self.setup.instrument.band_names

    @property
    def noise(self) -> Any:
        """A `Noise`, or a tuple of one for each band."""
        return self.setup.choices.noise

    @cached_property
    def saturated(self) -> np.ndarray:
        """(H, W) uint8: how many of a pixel's samples were saturated."""
        return count_saturated(self.flags.saturated, self.flags.size, self.flags.instrument)

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """(K, H, W): the standard error of each Stokes parameter, the error of smoothing included."""
        return self.errors.of_stokes()

    @cached_property
    def quantity_errors(self) -> Image:
        """The channels of uncertainty.tif."""
        listed = with_errors(self.setup.instrument.quantities)
        return Image(self.errors.of_quantities(self.setup.instrument), tuple(one.error_channel for one in listed))

    @cached_property
    def record(self) -> Record:
        return replace(self.setup, tiles=[self.facts(*(slice(0, side) for side in self.stokes.shape[-2:]))])

    def facts(self, rows: slice, columns: slice) -> TileFacts:
        """What a part of the image adds to a record."""
        facts = tile_facts(self.saturated[rows, columns], self.fit)
        if self.fit is not None:
            regions = Regions.of_labels(self.fit.labels, len(self.fit.states))
            facts["states"] = as_text(self.tally(regions.cut(rows, columns, (rows.start, columns.start))))
        return facts

    def tally(self, regions: Regions) -> np.ndarray:
        return tally(self.stokes, regions, self.setup.instrument, self.errors.of_means)

    def images(self) -> dict[str, Image]:
        """The float32 results, by the names of their TIFFs."""
        images = stokes_images(self.stokes, self.setup.instrument) | {UNCERTAINTY: self.quantity_errors}
        if self.fit is not None:
            images["maps"] = Image(self.fit.maps, map_names(len(self.fit.states)))
        return images

    def table(self, regions: RegionsLike | None = None) -> Rows:
        """The rows of states.csv or, for your own `regions`, of rois.csv.

        Those are a label image, a dictionary of masks by name, or the paths of label images and ImageJ ROI files.
        """
        own = as_regions(regions, self.flags.result_size)
        if own is None:
            return self.record.table()
        return table_rows(self.tally(own), own.columns, self.setup.instrument, self.setup.origin.pixel_area)

    def report(self) -> "Figure":
        """The figure of report.png."""
        return draw_report(self._report_content())

    def save(
        self,
        folder: str | Path,
        overwrite: bool = False,
        report: bool | WriteReport = True,
        regions: RegionsLike | None = None,
    ) -> list[str]:
        """Write all results to a folder, whole or not at all, and return their names. `regions` add rois.csv."""
        origin, rois = self.setup.origin, None
        if own := as_regions(regions):
            origin, rois = replace(origin, files=(*origin.files, *own.files)), self.table(own)
        draw = write_report if report is True else report or None
        drawing = None if draw is None else partial(draw, self._report_content())
        setup = replace(self.setup, origin=origin)
        contents = Contents(self.images, self.saturated, self.fit, lambda: self.record.tiles, drawing, rois)
        return save_folder(Path(folder), overwrite, setup, contents)

    def _report_content(self) -> dict[str, Any]:
        stokes = thin(self.stokes)
        errors = thin(self.quantity_errors.data)
        untallied = replace(self.setup, tiles=[tile_facts(self.saturated, self.fit)])
        content = report_content(untallied.as_json(), stokes, errors, self.stokes.shape[-1] / stokes.shape[-1])
        content |= {"baseline": None if self.band_names else self.baseline.stokes(), "truth": self.truth}
        if self.fit is not None:
            content |= {"maps": thin(self.fit.maps), "labels": thin(self.fit.labels)}
            content["history"] = self.fit.factors and self.fit.history
        return content

    def __repr__(self) -> str:
        states = "" if self.fit is None else f", {len(self.fit.states)} states"
        return f"Analysis(Stokes image {self.stokes.shape}{states})"
