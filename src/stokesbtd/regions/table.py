"""The table of states and their regions."""

from typing import Any

import numpy as np

from stokesbtd.core.instrument import Instrument
from stokesbtd.core.quantity_table import Quantity
from stokesbtd.runtime.compiled import kernel


def region_sums(stokes: np.ndarray, labels: np.ndarray, n_states: int) -> np.ndarray:
    """(R, 1 + K): the number of pixels with each label from 1, and the sum of their Stokes vectors."""
    sums = np.zeros((1 + n_states, 1 + len(stokes)))
    _add_by_label(np.ascontiguousarray(stokes).reshape(len(stokes), -1), labels.ravel(), sums)
    return sums[1:]


def no_sums(n_states: int, instrument: Instrument) -> np.ndarray:
    return np.zeros((len(instrument.each), n_states, 1 + instrument.n_stokes))


def table_rows(
    sums: np.ndarray, instrument: Instrument, pixel_area: float | None, states: np.ndarray | None = None, **more: Any
) -> list[dict[str, Any]]:
    """A row for each label and band, from the `region_sums` of each band. `more` are columns with a value a label."""
    by_band = []
    for index, (band, of_band) in enumerate(zip(instrument.each, sums, strict=True)):
        columns: dict[str, Any] = {"label": range(1, len(of_band) + 1)}
        columns |= ({"band": [band.name] * len(of_band)} if band.name else {}) | more
        if states is not None:
            own = np.atleast_3d(states)[..., index].T
            columns |= {one.column: one.compute(own) for one in band.quantities if one.of_states}
        columns |= _region_columns(of_band, band.quantities, pixel_area)
        rows = zip(*(np.asarray(values).tolist() for values in columns.values()), strict=True)
        by_band.append([dict(zip(columns, row, strict=True)) for row in rows])
    return [row for of_label in zip(*by_band, strict=True) for row in of_label]


def _region_columns(sums: np.ndarray, quantities: list[Quantity], pixel_area: float | None) -> dict[str, Any]:
    areas = sums[:, 0]
    means = sums[:, 1:].T / np.where(areas > 0, areas, np.nan)
    columns = {"area_px": areas.astype(np.int64), "area_fraction": areas / max(areas.sum(), 1)}
    if pixel_area:
        columns["area_um2"] = areas * pixel_area
    return columns | {f"mean_{one.column}": one.compute(means) for one in quantities}


@kernel
def _add_by_label(stokes: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    """Run by run: adding each pixel to its row in memory would wait on the one before."""
    start = 0
    for end in range(1, len(labels) + 1):
        if end < len(labels) and labels[end] == labels[start]:
            continue
        for k in range(len(stokes)):
            count, total = 0, 0.0
            for n in range(np.uint64(start), np.uint64(end)):
                count += np.isfinite(stokes[0, n])
                total += stokes[k, n] if np.isfinite(stokes[0, n]) else 0
            sums[labels[start], 1 + k] += total
        sums[labels[start], 0] += count
        start = end
