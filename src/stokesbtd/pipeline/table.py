"""The table of states and their regions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stokesbtd.optics.birefringence import birefringence
from stokesbtd.optics.quantities import aolp, dolp, dop, ellipticity
from stokesbtd.pipeline.settings import Settings


def state_rows(
    states: np.ndarray,
    region_sums: np.ndarray,
    settings: Settings,
    pixel_size: float | None = None,
    ranks: Sequence[int] | None = None,
) -> list[dict[str, Any]]:
    """One row a state. `region_sums` is (R, 1 + K): each region's pixel count and the sum of its Stokes vectors."""
    areas = region_sums[:, 0]
    means = region_sums[:, 1:].T / np.where(areas > 0, areas, np.nan)
    columns: dict[str, Any] = {"label": np.arange(1, len(states) + 1)}
    if ranks is not None:
        columns["rank"] = ranks
    columns |= {f"s{k}": values for k, values in enumerate(states.T)} | _polarization(states.T, settings)
    columns |= {"area_px": areas.astype(np.int64), "area_fraction": areas / max(areas.sum(), 1)}
    if pixel_size:
        columns["area_um2"] = areas * pixel_size**2
    of_region = {f"s{k}": values for k, values in enumerate(means)} | _polarization(means, settings)
    if settings.circular_light:
        of_region["transmittance"] = means[0]
    columns |= {f"mean_{name}": values for name, values in of_region.items()}
    listed = (np.asarray(values).tolist() for values in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*listed, strict=True)]


def _polarization(stokes: np.ndarray, settings: Settings) -> dict[str, np.ndarray]:
    columns = {"dop": dop(stokes), "dolp": dolp(stokes), "aolp_deg": aolp(stokes)}
    if len(stokes) == 4:
        columns["ellipticity_deg"] = ellipticity(stokes)
    if settings.circular_light:
        sample = birefringence(stokes, settings.wavelength)
        columns |= {f"retardance_{settings.retardance_unit}": sample.retardance, "slow_axis_deg": sample.slow_axis}
    return columns
