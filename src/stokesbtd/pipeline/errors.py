"""The standard errors of a result, formed on demand."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stokesbtd.core.quantity_errors import relative_errors
from stokesbtd.core.quantity_table import Quantity
from stokesbtd.recovery.blank import Blank
from stokesbtd.recovery.uncertainty import Estimate
from stokesbtd.runtime.threads import parallel_map, row_bands

_BAND_PIXELS = 2**14


@dataclass(frozen=True, eq=False)
class Errors:
    stokes: np.ndarray  # as it is reported
    estimate: Estimate
    blank: Blank | None
    departs: bool  # from the estimate, as a model does. That distance is an error too.

    def of_stokes(self) -> np.ndarray:
        def deviations(stokes: np.ndarray, parts: np.ndarray) -> np.ndarray:
            unit = (
                max(stokes[0].max(), np.fmax.reduce(np.abs(parts[0, 0]), None)) or 1
            )  # keeps the squares within the range of float32
            parts /= unit
            return np.asarray(np.sqrt(np.einsum("nk...,nk...->k...", parts, parts)) * unit)

        return self._by_bands(deviations, np.empty_like(self.stokes))

    def of_quantities(self, quantities: list[Quantity]) -> np.ndarray:
        def deviations(stokes: np.ndarray, parts: np.ndarray) -> np.ndarray:
            relative = relative_errors(stokes, parts)
            return np.array([one.error(*relative) for one in quantities if one.error])

        return self._by_bands(deviations, np.empty((len(quantities), *self.stokes.shape[1:]), np.float32))

    def _by_bands(self, compute: Callable[[np.ndarray, np.ndarray], np.ndarray], image: np.ndarray) -> np.ndarray:
        def fill(rows: slice) -> None:
            image[:, rows] = compute(self.stokes[:, rows], self._parts(rows))

        first, *others = row_bands(image.shape[1], image.shape[2], _BAND_PIXELS)
        fill(first)  # alone, as it forms what all bands share
        parallel_map(fill, others)
        return image

    def _parts(self, rows: slice) -> np.ndarray:
        own, parts = self.estimate.stokes[:, rows], self.estimate.errors(rows)
        if self.blank is not None:
            own, parts = self.blank.divide_with_errors(own, parts, rows)
        return np.concatenate([parts, [self.stokes[:, rows] - own]]) if self.departs else parts
