"""The table of regions: the states' own, or the user's."""

from typing import Any

import numpy as np

from stokesbtd.core.instrument import Instrument
from stokesbtd.core.quantity_table import Quantity
from stokesbtd.regions.tally import SHARES, mean_angle, near, of_means, of_pixels

Rows = list[dict[str, Any]]


def state_rows(
    tallies: np.ndarray, states: np.ndarray, instrument: Instrument, pixel_area: float | None, ranks: list[int]
) -> Rows:
    by_band = [
        {"rank": ranks} | {one.column: one.compute(own) for one in band.quantities if one.of_states}
        for own, band in zip(np.atleast_3d(states).T, instrument.each, strict=True)
    ]
    return table_rows(tallies, {"label": range(1, len(states) + 1)}, instrument, pixel_area, by_band)


def table_rows(
    tallies: np.ndarray,
    keys: dict[str, Any],
    instrument: Instrument,
    pixel_area: float | None,
    more: list[dict[str, Any]] | None = None,
) -> Rows:
    """A row for each region and band. `keys` are the first columns, and `more` the next ones of each band."""
    count, by_band = len(keys["label"]), []
    for index, band in enumerate(instrument.each):
        own = tallies[:, index]
        columns = keys | ({"band": [band.name] * count} if band.name else {}) | (more[index] if more else {})
        columns |= _of_mean_vectors(own, count, of_means(band), pixel_area) | _of_pixels(own, count, of_pixels(band))
        cells = (values.tolist() if isinstance(values, np.ndarray) else values for values in columns.values())
        by_band.append([dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)])
    return [row for of_region in zip(*by_band, strict=True) for row in of_region]


def totals(tallies: np.ndarray, field: str, count: int) -> np.ndarray:
    """Over the tiles of each region, for one band."""
    summed = np.zeros((count, *tallies[field].shape[1:]), tallies[field].dtype)
    np.add.at(summed, tallies["region"], tallies[field])
    return summed


def _of_mean_vectors(own: np.ndarray, count: int, quantities: list[Quantity], pixel_area: float | None) -> dict:
    areas = totals(own, "area", count)
    divisors = np.where(areas > 0, areas, np.nan)
    means, covariances = totals(own, "sum", count).T / divisors, totals(own, "covariance", count)
    variances, axes = np.linalg.eigh(np.nan_to_num(covariances))
    steps = (axes * np.sqrt(variances.clip(0))[:, None]).transpose(1, 2, 0) / divisors
    nearby = means[:, None] + np.concatenate([steps, -steps], axis=1)
    is_known = np.isfinite(covariances).all(axis=(1, 2))

    columns = {"area_px": areas, "area_fraction": areas / max(areas.sum(), 1)}
    if pixel_area:
        columns["area_um2"] = areas * pixel_area
    errors = {}
    for one in quantities:
        mean = columns[f"mean_{one.column}"] = one.compute(means)
        moved = near(one.compute(nearby), mean) if one.is_cyclic else one.compute(nearby)
        errors[f"se_mean_{one.column}"] = np.where(is_known, np.sqrt(np.sum((moved - mean) ** 2, axis=0) / 2), np.nan)
    return columns | errors


def _of_pixels(own: np.ndarray, count: int, quantities: list[Quantity]) -> dict:
    columns = {}
    for place, (one, moments) in enumerate(zip(quantities, totals(own, "moments", count).swapaxes(0, 1), strict=True)):
        first, second = moments[:, 1:].T / np.where(moments[:, 0] > 0, moments[:, 0], np.nan)
        if one.is_cyclic:
            mean = np.where(moments[:, 0] > 0, mean_angle(moments), np.nan)
            spread = np.degrees(np.sqrt(np.abs(2 * np.log(np.hypot(first, second).clip(1e-30, 1))))) / 2
        else:
            mean, spread = first, np.sqrt((second - first**2).clip(0))
        median = _medians(own, place, mean, one.is_cyclic)
        if one.is_cyclic:
            mean, median = (np.round(angle, 5) % 180 for angle in (mean, median))  # or -0 would read as 180
        for name, values in (("mean", mean), ("median", median), ("sd", spread)):
            columns[f"pixel_{name}_{one.column}"] = values
    return columns


def _medians(own: np.ndarray, place: int, means: np.ndarray, is_cyclic: bool) -> np.ndarray:
    """Exact for a region within one tile, and else read from the quantiles of its parts."""
    own = own[own["moments"][:, place, 0] > 0]
    medians, quantiles = np.full(len(means), np.nan), own["quantiles"][:, place].astype(np.float64)
    medians[own["region"]] = quantiles[:, len(SHARES) // 2]
    for region in np.flatnonzero(np.bincount(own["region"]) > 1):
        parts = own["region"] == region
        values, weights = quantiles[parts].ravel(), own["moments"][parts, place, 0].repeat(len(SHARES))
        values = near(values, means[region]) if is_cyclic else values
        order = np.argsort(values)
        medians[region] = np.interp(weights.sum() / 2, np.cumsum(weights[order]) - weights[order] / 2, values[order])
    return medians
