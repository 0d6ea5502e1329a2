"""What a worker does with one tile. Every task gives the same bytes each time, so it is safe to repeat."""

import io
from dataclasses import dataclass

import numpy as np

from stokesbtd.btd.decompose import fit_model
from stokesbtd.btd.factors import blocks_of
from stokesbtd.core.bands import each_band, join_bands
from stokesbtd.core.matrix import mix
from stokesbtd.core.pooling import shrunk_part
from stokesbtd.io.container import overlap
from stokesbtd.pipeline.choices import Choices
from stokesbtd.pipeline.pipeline import Pipeline
from stokesbtd.pipeline.record import TileFacts, tile_facts
from stokesbtd.pipeline.results import count_saturated
from stokesbtd.pipeline.tiled import store
from stokesbtd.pipeline.tiled.job import Job
from stokesbtd.pipeline.tiled.journal import JOURNAL, Checksums
from stokesbtd.pipeline.tiled.shelf import shelve, unshelve
from stokesbtd.pipeline.tiled.tiles import Tile
from stokesbtd.pipeline.tiled.writer import TileWriter
from stokesbtd.prepare.door import dark_level
from stokesbtd.prepare.saturation import find_saturation
from stokesbtd.regions.survey import Survey, survey
from stokesbtd.regions.tally import as_text

_MIXTURE_SIDE = 512


@dataclass(frozen=True)
class TileSurvey:
    """What one tile adds to the choices that hold for all."""

    top: float  # its highest valid sample
    clips: bool  # that value looks like a saturation level
    survey: Survey | None


def valid_samples(raw: np.ndarray, pipeline: Pipeline) -> np.ndarray:
    """The frames, with 0 for masked and NaN samples."""
    if (mask := pipeline.images().get("mask")) is not None:
        raw = np.where(mask > 0, raw, 0)
    if pipeline.kept is not None:
        raw = raw[..., *pipeline.kept]
    return np.where(np.isfinite(raw), raw, 0) if raw.dtype.kind == "f" else raw


def has_signal(samples: np.ndarray, job: Job, pipeline: Pipeline, level: float | None) -> bool:
    """False for the tiles that would be refused as an image of their own: all masked, dark or saturated."""
    low, high = samples.min(), samples.max()
    dark = np.asarray(dark_level(job.instrument, pipeline.settings))
    if (low == 0 and high == 0) or (dark.any() and high <= dark.min()):
        return False
    return level is None or high < level or bool(np.any((samples < level) & (samples != 0)))


def examine_tile(job: Job, tile: Tile) -> tuple[Choices, bool]:
    """What one tile decides on its own, and whether its frames had to be aligned or evened out."""
    raw, pipeline = job.load(tile)
    measurement, choices = pipeline.examine(raw, job.origin)
    return choices, measurement.unmoved is not None


def survey_tile(job: Job, tile: Tile) -> TileSurvey:
    raw, pipeline = job.load(tile)
    samples, level = valid_samples(raw, pipeline), pipeline.settings["saturation"]
    if isinstance(level, str):
        level = find_saturation(samples, job.instrument)
    found = None
    if pipeline.settings["segment"] and has_signal(samples, job, pipeline, level) and _is_lit(pipeline):
        observation = pipeline.observe(raw, job.origin)
        found = survey(observation.points, *job.core_of_result(tile))
        shelve(job, tile, observation.recovery)
    return TileSurvey(float(samples.max()), level is not None, found)


def fit_states(job: Job, tile: Tile) -> tuple[np.ndarray, str | None]:
    """The states and the kind of scene from a fit to one tile. The search for a mixture needs only its centre."""
    settings = job.pipeline.settings
    side = max(_MIXTURE_SIDE, int(np.max(settings["rank"] or 0)))

    def centre(part: slice) -> slice:
        size = part.stop - part.start
        return slice(part.start + max(size - side, 0) // 8 * 4, part.start + min((size + side) // 2, size))

    raw, pipeline = job.load_window(tile.plane, centre(tile.rows.window), centre(tile.columns.window))
    if settings["objective"] == "paper" or not has_signal(
        valid_samples(raw, pipeline), job, pipeline, _level(pipeline)
    ):
        raw, pipeline = job.load(tile)
    fit = fit_model(pipeline.observe(raw, job.origin), pipeline.settings)
    return fit.states, fit.scene


def process_tile(job: Job, tile: Tile) -> tuple[TileFacts, Checksums]:
    """Analyse a tile with its margin, and write the results inside the margin."""
    raw, pipeline = job.load(tile)
    write = TileWriter(job, tile)
    core = tile.rows.core_in_window, tile.columns.core_in_window
    samples, level = valid_samples(raw, pipeline), _level(pipeline)
    if not has_signal(samples, job, pipeline, level) or not _is_lit(pipeline):
        return _write_empty(write, samples[..., *core] >= (level or np.inf)), write.checksums
    del samples
    core = job.core_of_result(tile)
    observation = pipeline.observe(raw, job.origin)
    unshelve(job, tile, observation.recovery)
    analysis = pipeline.results(observation, job.origin)
    del observation
    fit = analysis.fit
    factors = [] if fit is None or tile.is_whole_plane else fit.band_factors  # low-rank maps wait to be blended
    if not factors or pipeline.settings["method"] != "model":
        write.stokes(analysis.stokes[..., *core])
    write.errors(analysis.quantity_errors, core)
    write.labels(store.SATURATED, analysis.saturated[core])
    if fit is not None:
        write.labels(store.REGIONS, fit.labels[core])
        if not factors:
            write.maps(fit.maps[..., *core])
        else:
            file = io.BytesIO()
            np.savez(file, a=[one.a for one in factors], b=[one.b for one in factors], ranks=fit.ranks)
            write.file(_factors_name(tile), file.getvalue())
    facts = analysis.facts(*core)
    if job.regions is not None:
        rows, columns = (shrunk_part(span.core, job.instrument.shrink) for span in (tile.rows, tile.columns))
        facts["rois"] = as_text(analysis.tally(job.regions.cut(rows, columns, (core[0].start, core[1].start))))
    return facts | {"border": analysis.corrections.border}, write.checksums


def blend_tile(job: Job, tile: Tile) -> Checksums:
    """Write a tile's maps, faded into those of its neighbours, since two low-rank fits never quite meet."""
    shrink = job.instrument.shrink
    size = job.instrument.result_size((tile.rows.stop - tile.rows.start, tile.columns.stop - tile.columns.start))
    maps, total = _zeros(len(job.states), job, size), np.zeros(size, np.float32)
    for other in job.tiling.around(tile):
        path = job.store / _factors_name(other)
        if not path.is_file():  # empty or unreadable
            continue
        rows, to_rows = (shrunk_part(part, shrink) for part in overlap(other.rows.window, tile.rows.core))
        columns, to_columns = (shrunk_part(part, shrink) for part in overlap(other.columns.window, tile.columns.core))
        down, across = other.rows.weights()[::shrink][rows], other.columns.weights()[::shrink][columns]
        with np.load(path) as factors:
            a, b = factors["a"][..., rows] * down, factors["b"][..., columns] * across
            for one, block in zip(maps, blocks_of(tuple(factors["ranks"].tolist())), strict=True):
                one[..., to_rows, to_columns] += (a[:, block].mT @ b[:, block]).reshape(*one.shape[:-2], len(down), -1)
        total[to_rows, to_columns] += np.outer(down, across)
    maps /= total
    write = TileWriter(job, tile)
    write.maps(maps)
    if job.pipeline.settings["method"] == "model":
        by_band = np.atleast_3d(job.states).T.astype(np.float32)
        write.stokes(join_bands(list(map(mix, by_band, each_band(maps)))))
    return write.checksums


def _level(pipeline: Pipeline) -> float | None:
    return pipeline.choices.saturation_level if pipeline.choices else None


def _is_lit(pipeline: Pipeline) -> bool:
    return pipeline.blank is None or bool(pipeline.blank.stokes[0].any())


def _write_empty(write: TileWriter, is_saturated: np.ndarray) -> TileFacts:
    """No light is a Stokes vector of 0, while a tile that is saturated all over stays NaN."""
    job, saturated = write.job, count_saturated(is_saturated, is_saturated.shape[-2:], write.job.instrument)
    size = saturated.shape
    stokes = _zeros(job.instrument.n_stokes, job, size)
    if saturated.any():
        write.labels(store.SATURATED, saturated)
    else:
        write.stokes(stokes)
        write.maps(_zeros(len(job.states), job, size))
    return tile_facts(saturated)


def _zeros(count: int, job: Job, size: tuple[int, ...]) -> np.ndarray:
    return join_bands([np.zeros((count, *size), np.float32)] * len(job.instrument.each))


def _factors_name(tile: Tile) -> str:
    return f"{JOURNAL}/factors{tile.number}.npz"
