"""What the runs on a whole data set share: their source, and the keywords that pick from it."""

from collections.abc import Mapping
from copy import copy
from typing import Any, cast

from stokesbtd.core.instrument import InstrumentLike
from stokesbtd.core.settings import Settings
from stokesbtd.io.dataset import Dataset, Indices, Layout, Positions, open_dataset
from stokesbtd.io.layout.sources import Source
from stokesbtd.pipeline.pipeline import Pipeline
from stokesbtd.runtime.errors import InputError


class _Picks(Layout, total=False):
    positions: Positions
    times: Indices
    z: Indices


class SeriesSettings(Settings, _Picks):
    pass


def open_series(
    source: Source | Dataset, instrument: InstrumentLike | Pipeline, settings: Mapping[str, Any]
) -> tuple[Dataset, Pipeline]:
    given = dict(settings)
    picks = (
        {} if isinstance(source, Dataset) else {name: given.pop(name) for name in _Picks.__annotations__ & given.keys()}
    )
    if not isinstance(instrument, Pipeline):
        pipeline = Pipeline(instrument, **cast(Settings, given))
    elif given:
        raise InputError(f"A pipeline has its own settings; leave out `{min(given)}`.")
    else:
        pipeline = copy(instrument)
    if isinstance(source, Dataset):
        return source, pipeline
    return open_dataset(source, n_frames=pipeline.n_frames, **picks), pipeline
