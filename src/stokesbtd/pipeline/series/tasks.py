"""What a worker does with one tile. Every task gives the same bytes each time, so it is safe to repeat."""

import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stokesbtd.btd.factors import blocks_of
from stokesbtd.btd.survey import Survey, survey
from stokesbtd.io.container import overlap
from stokesbtd.optics.matrix import mix
from stokesbtd.pipeline.analysis import Origin, region_sums
from stokesbtd.pipeline.plane import process, survey_input
from stokesbtd.pipeline.series import store
from stokesbtd.pipeline.series.job import Job
from stokesbtd.pipeline.series.journal import JOURNAL, Checksums
from stokesbtd.pipeline.series.tiles import Tile
from stokesbtd.pipeline.series.writer import TileWriter
from stokesbtd.pipeline.settings import Settings
from stokesbtd.saturation import find_saturation

_MIXTURE_SIDE = 512


@dataclass(frozen=True)
class Look:
    """What one tile adds to the choices that hold for all."""

    top: float  # its highest valid sample
    clips: bool  # that value looks like a saturation level
    survey: Survey | None


def valid_samples(raw: np.ndarray, settings: Settings) -> np.ndarray:
    """The frames, with 0 for masked and NaN samples."""
    if settings.mask is not None:
        raw = np.where(settings.mask > 0, raw, 0)
    return np.where(np.isfinite(raw), raw, 0) if raw.dtype.kind == "f" else raw


def has_signal(samples: np.ndarray, settings: Settings, level: float | None) -> bool:
    """False for the tiles that would be refused as an image of their own: all masked, dark or saturated."""
    low, high = samples.min(), samples.max()
    if (low == 0 and high == 0) or (np.any(settings.dark) and high <= np.min(settings.dark)):
        return False
    return level is None or high < level or bool(np.any((samples < level) & (samples != 0)))


def survey_tile(job: Job, tile: Tile) -> Look:
    raw, settings = job.load(tile)
    samples = valid_samples(raw, settings)
    level = find_saturation(samples, settings.matrix) if settings.saturation == "auto" else settings.saturation
    is_wanted = settings.segment and has_signal(samples, settings, level) and _is_lit(settings)
    return Look(float(samples.max()), level is not None, survey(*survey_input(raw, settings)) if is_wanted else None)


def find_mixture(job: Job, tile: Tile) -> np.ndarray | None:
    """The states of a true mixture, which no pixel shows and only a fit reveals; None for any other scene."""
    raw, settings = job.load(tile)
    side = max(_MIXTURE_SIDE, int(np.max(settings.rank or 0)))
    rows, columns = (slice(max(size - side, 0) // 4 * 2, (size + side) // 2) for size in raw.shape[1:])
    if has_signal(valid_samples(raw, settings)[:, rows, columns], settings, settings.saturation):  # type: ignore[arg-type]
        raw, settings = raw[:, rows, columns], settings.crop(rows, columns)
    fit = process(raw, replace(settings, method="pinv", objective="auto")).fit
    return fit.states if fit is not None and fit.scene == "mixture" else None


def fit_states(job: Job, tile: Tile) -> np.ndarray | None:
    """The states that minimize the paper's cost on one tile."""
    raw, settings = job.load(tile)
    fit = process(raw, replace(settings, method="pinv")).fit
    return None if fit is None else fit.states


def fit_tile(job: Job, tile: Tile) -> tuple[dict[str, Any], Checksums]:
    """Analyse a tile with its margin, and write the results inside the margin. Returns what the tables need."""
    raw, settings = job.load(tile)
    write = TileWriter(job, tile)
    core = ..., tile.rows.core_in_window, tile.columns.core_in_window
    samples = valid_samples(raw, settings)
    if not has_signal(samples, settings, settings.saturation) or not _is_lit(settings):  # type: ignore[arg-type]
        return _write_empty(write, samples[core]), write.checksums
    del samples
    analysis = process(raw, settings, origin=Origin(channel_names=job.dataset.channel_names))
    stokes, saturated, fit = analysis.stokes[core], analysis.saturated[core], analysis.fit
    if tile.is_whole_plane or settings.method != "model":
        write.stokes(stokes)
    write.labels(store.SATURATED, saturated)
    result: dict[str, Any] = {"saturated": int(np.count_nonzero(saturated))}
    if fit is None:
        return result, write.checksums
    write.labels(store.REGIONS, fit.labels[core])
    if tile.is_whole_plane:
        write.maps(fit.maps)
    else:
        factors = io.BytesIO()
        np.savez(factors, a=fit.factors.a, b=fit.factors.b, ranks=fit.ranks)
        write.file(_factors_name(tile), factors.getvalue())
    result |= {
        "sums": region_sums(stokes, fit.labels[core], len(fit.states)).tolist(),
        "ranks": list(map(int, fit.ranks)),
        "residual": float(fit.residual),
        "converged": bool(fit.converged),
    }
    return result, write.checksums


def blend_tile(job: Job, tile: Tile) -> Checksums:
    """Write a tile's maps, faded into those of its neighbours, since two low-rank fits never quite meet."""
    size = tile.rows.stop - tile.rows.start, tile.columns.stop - tile.columns.start
    maps, total = np.zeros((store.n_states(job.settings), *size), np.float32), np.zeros(size, np.float32)
    for other in job.tiling.around(tile):
        if not (job.store / _factors_name(other)).is_file():  # empty or unreadable
            continue
        rows, to_rows = overlap(other.rows.window, tile.rows.core)
        columns, to_columns = overlap(other.columns.window, tile.columns.core)
        down, across = other.rows.weights()[rows], other.columns.weights()[columns]
        with np.load(job.store / _factors_name(other)) as factors:
            a, b = factors["a"][:, rows] * down, factors["b"][:, columns] * across
            for one, block in zip(maps, blocks_of(tuple(factors["ranks"].tolist())), strict=True):
                one[to_rows, to_columns] += a[block].T @ b[block]
        total[to_rows, to_columns] += np.outer(down, across)
    maps /= total
    write = TileWriter(job, tile)
    write.maps(maps)
    if job.settings.method == "model":
        write.stokes(mix(np.asarray(job.settings.states, np.float32).T, maps))
    return write.checksums


def _is_lit(settings: Settings) -> bool:
    return settings.blank is None or bool(settings.blank.stokes[0].any())


def _write_empty(write: TileWriter, samples: np.ndarray) -> dict[str, Any]:
    """No light is a Stokes vector of 0, while a tile that is saturated all over stays NaN."""
    settings = write.job.settings
    saturated = np.sum(samples >= (settings.saturation or np.inf), axis=0).clip(0, 255).astype(np.uint8)
    if saturated.any():
        write.labels(store.SATURATED, saturated)
    else:
        write.stokes(np.zeros((settings.matrix.shape[1], *saturated.shape), np.float32))
        if settings.segment:
            write.maps(np.zeros((store.n_states(settings), *saturated.shape), np.float32))
    return {"saturated": int(np.count_nonzero(saturated))}


def _factors_name(tile: Tile) -> str:
    return f"{JOURNAL}/factors{tile.number}.npz"
