"""The standard errors of a result, formed on demand."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stokesbtd.core.bands import each_band, new_image
from stokesbtd.core.instrument import Instrument
from stokesbtd.core.quantity_errors import relative_errors
from stokesbtd.core.quantity_table import with_errors
from stokesbtd.recovery.blank import Blank
from stokesbtd.recovery.mean_errors import Sample, estimate_of_means
from stokesbtd.recovery.uncertainty import Estimate, fill_by_rows


@dataclass(frozen=True, eq=False)
class Errors:
    stokes: np.ndarray  # as it is reported
    estimates: list[Estimate]  # of each band
    blank: Blank | None
    departs: bool  # from the estimate, as a model does. That distance is an error too.

    def of_stokes(self) -> np.ndarray:
        def deviations(stokes: np.ndarray, parts: np.ndarray, _: int) -> np.ndarray:
            # Keeps the squares within the range of float32.
            unit = max(stokes[0].max(), np.fmax.reduce(np.abs(parts[0, 0]), None)) or 1
            parts /= unit
            return np.asarray(np.sqrt(np.einsum("nk...,nk...->k...", parts, parts)) * unit)

        return self._by_rows(deviations, np.empty_like(self.stokes))

    def of_quantities(self, instrument: Instrument) -> np.ndarray:
        tables = [with_errors(band.quantities) for band in instrument.each]

        def deviations(stokes: np.ndarray, parts: np.ndarray, band: int) -> np.ndarray:
            relative = relative_errors(stokes, parts)
            return np.array([one.error(*relative) for one in tables[band] if one.error])

        return self._by_rows(deviations, new_image(len(tables[0]), self.stokes.shape[1:], np.float32))

    def of_means(self, sample: Sample, band: int) -> np.ndarray:
        """(parts, K, n): what noise does to the mean vectors of n regions."""
        means, only_row = estimate_of_means(self.estimates[band], sample, band), slice(0, 1)
        parts = means.errors(only_row)
        if self.blank is not None:
            parts = self.blank.of_means(sample, band).divide_with_errors(means.stokes, parts, only_row)[1]
        return parts[:, :, 0].astype(np.float64)

    def _by_rows(self, compute: Callable[[np.ndarray, np.ndarray, int], np.ndarray], image: np.ndarray) -> np.ndarray:
        def fill(rows: slice) -> None:
            for band, (target, stokes) in enumerate(zip(each_band(image), each_band(self.stokes), strict=True)):
                target[:, rows] = compute(stokes[:, rows], self._parts(stokes, rows, band), band)

        fill_by_rows(fill, *image.shape[-2:])
        return image

    def _parts(self, reported: np.ndarray, rows: slice, band: int) -> np.ndarray:
        own, parts = self.estimates[band].stokes[:, rows], self.estimates[band].errors(rows)
        if self.blank is not None:
            own, parts = self.blank.band(band).divide_with_errors(own, parts, rows)
        return np.concatenate([parts, [reported[:, rows] - own]]) if self.departs else parts
