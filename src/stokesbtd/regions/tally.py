"""What an image, or one tile of it, adds to the statistics of regions. The tallies of tiles can be joined."""

import base64
from collections.abc import Callable, Iterable

import numpy as np

from stokesbtd.core.bands import each_band
from stokesbtd.core.instrument import Instrument
from stokesbtd.core.quantity_table import GLARE, STOKES, Quantity
from stokesbtd.recovery.mean_errors import Sample
from stokesbtd.regions.runs import Regions
from stokesbtd.runtime.compiled import kernel
from stokesbtd.runtime.threads import parallel_map, row_bands

SHARES = (np.arange(31) + 0.5) / 31  # the quantiles that stand for a tile's pixels; the middle one is the median
_SAMPLED, _MOST_SAMPLED = (32, 2048), 2**19  # pixels that tell the noise: of one region, and of all
_SORTED = 2**15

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
        _tally_band(own, image, places, starts, of_pixels(band))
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


def near(angles: np.ndarray, centre: np.ndarray | float) -> np.ndarray:
    """The same directions, within 90 degrees of a centre."""
    return np.asarray(angles - 180 * np.rint((angles - centre) / 180))


def _sample(places: np.ndarray, starts: np.ndarray, areas: np.ndarray, size: tuple[int, ...]) -> Sample:
    count = int(np.clip(_MOST_SAMPLED // len(areas), *_SAMPLED))
    rows, columns = np.divmod(places[starts[:, None] + areas[:, None] * np.arange(count) // count], size[1])

    def holds(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        pairs = zip(np.split(places, starts[1:]), rows * size[1] + columns, strict=True)
        return np.array([own.take(own.searchsorted(wanted), mode="clip") == wanted for own, wanted in pairs])

    return Sample(rows, columns, areas, holds)


def _tally_band(
    own: np.ndarray, image: np.ndarray, places: np.ndarray, starts: np.ndarray, quantities: list[Quantity]
) -> None:
    """New memory costs more here than the arithmetic does, so each quantity has one array, formed in pieces."""
    pixels, areas = np.empty((len(image), len(places)), image.dtype), own["area"].copy()
    parallel_map(lambda k: image[k].take(places, out=pixels[k], mode="clip"), range(len(image)))
    own["sum"] = np.transpose([_moments(plane, areas)[:, 1] for plane in pixels])

    def tally_quantity(place: int) -> None:
        quantity, values = quantities[place], np.empty_like(pixels[0])
        for some in row_bands(len(values), 1, 2**16):
            values[some] = quantity.compute(pixels[:, some])
        moments = _moments(values, areas)
        if quantity.is_cyclic:
            turns = np.empty_like(values)
            for column, function in ((1, np.cos), (2, np.sin)):
                moments[:, column] = _moments(function(np.multiply(values, np.pi / 90, turns), turns), areas)[:, 1]
        parts = zip(np.split(values, starts[1:]), mean_angle(moments).tolist(), strict=True)
        for region, (part, centre) in enumerate(parts):
            if quantity.is_cyclic:
                part[...] = near(part, centre)
            _put_in_order(part, int(moments[region, 0]))
        lower, fraction = np.divmod(SHARES * (moments[:, :1] - 1).clip(0), 1)
        first = starts[:, None] + lower.astype(np.int64)
        own["quantiles"][:, place] = (1 - fraction) * values[first] + fraction * values[first + (fraction > 0)]
        own["moments"][:, place] = moments

    parallel_map(tally_quantity, reversed(range(len(quantities))))


def _put_in_order(values: np.ndarray, count: int) -> None:
    """Sort in place, with NaN after the `count` numbers. Of very many, only the places of `SHARES` are filled.

    The median is exact, and a random sample gives the others to about 0.3% of the values.
    """
    if count < 4 * _SORTED:
        values.sort()
        return
    sample = np.sort(values[np.random.default_rng(0).integers(len(values), size=_SORTED)])
    middle = (count - 1) // 2
    values.partition(middle)
    around_median = values[middle], np.fmin.reduce(values[middle + 1 :])
    places = (SHARES * (count - 1)).astype(np.int64)
    values[places] = values[places + 1] = sample[(SHARES * np.isfinite(sample).sum()).astype(np.int64)]
    values[middle : middle + 2] = around_median


@kernel
def _moments(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For parts of so many values, the number, the sum and the sum of squares of those that are not NaN."""
    moments, start = np.empty((len(counts), 3)), 0
    for part in range(len(counts)):
        count, total, squares = 0, 0.0, 0.0
        for n in range(np.uint64(start), np.uint64(start + counts[part])):
            value = 0.0 if np.isnan(values[n]) else np.float64(values[n])
            count, total, squares = count + (not np.isnan(values[n])), total + value, squares + value * value
        moments[part, 0], moments[part, 1], moments[part, 2] = count, total, squares
        start += counts[part]
    return moments
