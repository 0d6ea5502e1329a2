"""`run_folders`: a series, such as the frames of a video, to one folder of results for each plane."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from stokesbtd.core.instrument import InstrumentLike
from stokesbtd.core.origin import Origin
from stokesbtd.core.settings import Settings, documents
from stokesbtd.io.dataset import Dataset, Plane
from stokesbtd.io.layout.sources import Source
from stokesbtd.io.rois import RegionsLike, as_regions
from stokesbtd.io.stack import Stack
from stokesbtd.io.write.folder import check_folder
from stokesbtd.pipeline.pipeline import Pipeline, Show, show_nothing
from stokesbtd.pipeline.series import SeriesSettings, open_series
from stokesbtd.prepare.door import check_layout
from stokesbtd.regions.observation import Observation
from stokesbtd.regions.states import choose_states
from stokesbtd.regions.survey import merge_surveys, survey
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import serial_blas

_SURVEYED = 32  # planes, evenly spread


@documents(Settings)
def run_folders(
    source: Source | Dataset,
    instrument: InstrumentLike | Pipeline,
    output: str | os.PathLike,
    *,
    regions: RegionsLike | None = None,
    overwrite: bool = False,
    report: bool = True,
    progress: Show | None = None,
    inputs: Sequence[Path] = (),
    **settings: Unpack[SeriesSettings],
) -> list[Path]:
    """Analyse each plane of a series with one set of states, and write a folder for it inside `output`.

    The arguments are those of `run_series`. If planes are unreadable, the rest is written and an `InputError` names
    them.
    """
    dataset, pipeline = open_series(source, instrument, settings)
    show, planes = progress or show_nothing, list(dataset.planes())
    folders = dict(zip(planes, (Path(output, name) for name in _folder_names(dataset)), strict=True))
    if Path(output).exists() and any(map(Path(output).samefile, {path.parent for path in dataset.origin.files})):
        raise InputError(f"{output} holds the input, and results would mix with its frames; name another output.")
    configured = check_layout(dataset.shape(), pipeline.instrument, pipeline.settings, dataset.origin, dataset.name)
    regions = as_regions(regions, *{configured.result_size(one.size) for one in dataset.positions})
    others = {*inputs, *(regions.files if regions else ())} - set(dataset.origin.files)
    for plane, folder in folders.items():
        check_folder(folder, overwrite, [*others, *_origin(dataset, plane).files])
    if pipeline.choices is None:
        _fit(pipeline, dataset, planes, show)
    causes = []
    for number, (plane, folder) in enumerate(folders.items()):
        show(f"Processing: {number} of {len(planes)} planes")
        try:
            analysis = pipeline.apply(Stack(dataset.read(plane), _origin(dataset, plane)))
        except InputError as error:
            causes.append(f"{folder.name}: {error}")
            continue
        analysis.save(folder, overwrite, report, regions)
    if causes:
        raise InputError(f"{len(causes)} of {len(planes)} planes are unreadable and were left out, first {causes[0]}")
    return list(folders.values())


def _fit(pipeline: Pipeline, dataset: Dataset, planes: list[Plane], show: Show) -> None:
    """The first readable plane settles the noise. Regions get their states from all over the series."""
    spread = np.linspace(0, len(planes) - 1, min(len(planes), _SURVEYED)).round().astype(int)

    def samples() -> Iterator[tuple[Stack, Observation]]:
        failures = []
        for done, number in enumerate(spread):
            show(f"Surveying: {done} of {len(spread)} planes")
            try:
                stack = Stack(dataset.read(planes[number]), _origin(dataset, planes[number]))
                observation = pipeline.observe(stack, stack.origin)
            except InputError as error:
                failures.append(error)
                continue
            yield stack, observation
        if len(failures) == len(spread):
            raise failures[0]

    choices = pipeline.fit(next(samples())[0]).choices
    assert choices is not None
    if (
        choices.states is not None
        and choices.scene == "regions"
        and pipeline.settings["states"] is None
        and len(planes) > 1
    ):
        with serial_blas():
            merged = merge_surveys(survey(observation.points) for _, observation in samples())
            palette = choose_states(merged, None if "n_states" in choices.chosen else len(choices.states))
        ranks = choices.ranks and (choices.ranks * len(palette.states))[: len(palette.states)]
        pipeline.choices = replace(choices, states=palette.states, summary=palette.summary, ranks=ranks)


def _origin(dataset: Dataset, plane: Plane) -> Origin:
    position, file = dataset.positions[plane.position], dataset.file_of(plane)
    picked = position.as_json() | {"times": [position.times[plane.time]], "z": [position.z[plane.z]]}
    name = file.name if file else f"{dataset.origin.name}: {dataset.plane_name(plane)}"
    return replace(dataset.origin, name=name, files=(file,) if file else dataset.origin.files, positions=(picked,))


def _folder_names(dataset: Dataset) -> list[str]:
    """Those of the files if each plane has its own, and else its place in the series."""
    stems = [re.sub(r"^\.", "_", file.stem) for plane in dataset.planes() if (file := dataset.file_of(plane))]
    if len({stem.casefold() for stem in stems}) == dataset.n_planes:
        return stems
    names = []
    for plane in dataset.planes():
        position = dataset.positions[plane.position]
        parts = [f"position{plane.position:03}"] * (len(dataset.positions) > 1) + [
            f"time{position.times[plane.time]:05}"
        ]
        names.append("_".join(parts + [f"z{position.z[plane.z]:03}"] * (len(position.z) > 1)))
    return names
