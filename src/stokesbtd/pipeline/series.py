"""What the runs on a whole data set share: their source, and the keywords that pick from it."""

from collections.abc import Mapping
from typing import Any, cast

from stokesbtd.core.instrument import Instrument, InstrumentLike
from stokesbtd.core.settings import Settings
from stokesbtd.io.dataset import Dataset, Indices, Layout, Positions, open_dataset
from stokesbtd.io.layout.sources import Source
from stokesbtd.pipeline.pipeline import Pipeline


class _Picks(Layout, total=False):
    positions: Positions
    times: Indices
    z: Indices


class SeriesSettings(Settings, _Picks):
    pass


def open_series(
    source: Source | Dataset, instrument: InstrumentLike, settings: Mapping[str, Any]
) -> tuple[Dataset, Pipeline]:
    given = dict(settings)
    if isinstance(source, Dataset):
        return source, Pipeline(instrument, **cast(Settings, given))
    picks = {name: given.pop(name) for name in _Picks.__annotations__ if name in given}
    pipeline = Pipeline(instrument, **cast(Settings, given))
    n_frames = pipeline.instrument.n_frames if isinstance(pipeline.instrument, Instrument) else None
    return open_dataset(source, n_frames=n_frames, **picks), pipeline
