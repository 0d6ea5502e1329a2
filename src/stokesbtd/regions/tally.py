"""What an image, or one tile of it, adds to the statistics of regions. The tallies of tiles can be joined."""

import base64
from collections.abc import Callable, Iterable

import numpy as np

from stokesbtd.core.bands import each_band
from stokesbtd.core.instrument import Instrument
from stokesbtd.core.quantity_table import GLARE, STOKES, Quantity
from stokesbtd.recovery.mean_errors import Sample
from stokesbtd.regions.runs import Regions
from stokesbtd.runtime.threads import parallel_map

SHARES = (np.arange(31) + 0.5) / 31  # the quantiles that stand for a tile's pixels; the middle one is the median
_SAMPLED, _MOST_SAMPLED = (32, 2048), 2**19  # pixels that tell the noise: of one region, and of all

MeanErrors = Callable[[Sample, int], np.ndarray]  # the (parts, K, n) errors of the means in a band


def of_pixels(instrument: Instrument) -> list[Quantity]:
    """The quantities that are tallied pixel by pixel."""
    return [one for one in instrument.quantities if one.image != STOKES or one.name == "s0"]


def of_means(instrument: Instrument) -> list[Quantity]:
    return instrument.quantities + GLARE


def tally_type(instrument: Instrument) -> np.dtype:
    """Of one region and band. `moments` are a count and two sums: of x and x^2, or of an angle's cosine and sine."""
    size, count = instrument.n_stokes, len(of_pixels(instrument))
    of_vectors = [("area", "<i8"), ("sum", "<f8", (size,)), ("covariance", "<f8", (size, size))]
    of_values = [("moments", "<f8", (count, 3)), ("quantiles", "<f4", (count, len(SHARES)))]
    return np.dtype([("region", "<i8"), *of_vectors, *of_values])


def tally(stokes: np.ndarray, regions: Regions, instrument: Instrument, errors: MeanErrors | None) -> np.ndarray:
    """(n, B), for the n regions that have pixels with data and light."""
    images = each_band(stokes)
    places, areas = regions.pixels(np.isfinite(images[:, 0]).all(axis=0) & (images[:, 0] != 0).any(axis=0))
    present = np.flatnonzero(areas)
    areas = areas[present]
    starts = np.cumsum(areas) - areas
    tallies = np.zeros((len(present), len(images)), tally_type(instrument))
    if not len(present):
        return tallies
    sample = _sample(places, starts, areas, stokes.shape[-2:])
    for index, (own, image, band) in enumerate(zip(tallies.T, images, instrument.each, strict=True)):
        own["region"], own["area"], own["covariance"] = present, areas, np.nan
        _tally_band(own, np.array(parallel_map(lambda plane: plane.take(places), image)), starts, of_pixels(band))
        if errors is not None:
            parts = errors(sample, index) * areas
            own["covariance"] = np.einsum("pin,pjn->nij", parts, parts)
    return tallies


def as_text(tallies: np.ndarray) -> str:
    return base64.b64encode(tallies.tobytes()).decode()


def from_texts(texts: Iterable[str], instrument: Instrument) -> np.ndarray:
    """All in one, where a region may come several times."""
    data = b"".join(map(base64.b64decode, texts))
    return np.frombuffer(data, tally_type(instrument)).reshape(-1, len(instrument.each))


def mean_angle(moments: np.ndarray) -> np.ndarray:
    return np.asarray(np.degrees(np.arctan2(moments[..., 2], moments[..., 1])) / 2)


def near(angles: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The same directions, within 90 degrees of a centre."""
    return np.asarray(angles - 180 * np.rint((angles - centre) / 180))


def _sample(places: np.ndarray, starts: np.ndarray, areas: np.ndarray, size: tuple[int, ...]) -> Sample:
    count = int(np.clip(_MOST_SAMPLED // len(areas), *_SAMPLED))
    rows, columns = np.divmod(places[starts[:, None] + areas[:, None] * np.arange(count) // count], size[1])

    def holds(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        pairs = zip(np.split(places, starts[1:]), rows * size[1] + columns, strict=True)
        return np.array([own.take(own.searchsorted(wanted), mode="clip") == wanted for own, wanted in pairs])

    return Sample(rows, columns, areas, holds)


def _tally_band(own: np.ndarray, pixels: np.ndarray, starts: np.ndarray, quantities: list[Quantity]) -> None:
    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts, dtype=np.float64)

    def tally_quantity(place: int) -> None:
        quantity, moments = quantities[place], own["moments"][:, place]
        values = np.array(quantity.compute(pixels))
        terms = [np.cos(np.radians(2 * values)), np.sin(np.radians(2 * values))] if quantity.is_cyclic else []
        terms = terms or [values.astype(np.float64), np.square(values, dtype=np.float64)]
        undefined = np.isnan(values)
        moments[:, 0] = own["area"] - (total(undefined) if undefined.any() else 0)
        for column, term in enumerate(terms, 1):
            term[undefined] = 0
            moments[:, column] = total(term)
        if quantity.is_cyclic:
            values = near(values, mean_angle(moments).astype(values.dtype).repeat(own["area"]))
        for part in np.split(values, starts[1:]):
            part.sort()  # NaN comes last
        lower, fraction = np.divmod(SHARES * (moments[:, :1] - 1).clip(0), 1)
        first = starts[:, None] + lower.astype(np.int64)
        own["quantiles"][:, place] = (1 - fraction) * values[first] + fraction * values[first + (fraction > 0)]

    own["sum"] = np.transpose(parallel_map(total, pixels))
    parallel_map(tally_quantity, range(len(quantities)))
