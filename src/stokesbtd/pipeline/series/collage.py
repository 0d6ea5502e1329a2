"""Patches from all over a data set, joined into one image: its noise and frame order stand for the whole."""

from dataclasses import replace

import numpy as np

from stokesbtd.optics.order import OrderCheck
from stokesbtd.pipeline.corrections import check_frames
from stokesbtd.pipeline.plane import prepare
from stokesbtd.pipeline.series.job import Job
from stokesbtd.pipeline.series.tasks import has_signal, valid_samples
from stokesbtd.pipeline.series.tiles import Tile
from stokesbtd.pipeline.settings import Settings
from stokesbtd.recovery.noise import Noise

_PATCH = 64
_PATCHES_A_TILE = 64
_GAP = 2  # missing columns between patches, so that no estimate reaches across two. Even, for mosaics.

Findings = tuple[Noise, OrderCheck | None]
Patch = dict[str, np.ndarray]  # the same pixels of the frames ("raw") and of the dark and mask images


def cut_patches(job: Job, tile: Tile) -> list[Patch]:
    raw, settings = job.load(tile)
    check_frames(raw, settings, job.dataset.channel_names)  # such a tile must not spoil the collage
    images = {"raw": raw} | {name: getattr(settings, name) for name in job.images if name != "blank"}
    sides = (side for position in job.dataset.positions for side in position.size)
    side = max(min(_PATCH, *sides) // 2 * 2, 1)
    grid = raw.shape[1] // side, raw.shape[2] // side
    samples = valid_samples(raw, settings)
    patches: list[Patch] = []
    for place in np.random.default_rng(tile.number).permutation(grid[0] * grid[1]):
        top, left = (index * side for index in divmod(place, grid[1]))
        where = np.s_[..., top : top + side, left : left + side]
        if has_signal(samples[where], settings, None):
            patches.append({name: image[where].copy() for name, image in images.items()})
        if len(patches) == _PATCHES_A_TILE:
            break
    return patches


def examine_tile(job: Job, tile: Tile) -> Findings:
    """For a data set of one tile, which can stand for itself."""
    return _examine(*job.load(tile), job)


def examine_patches(patches: list[Patch], job: Job) -> Findings:
    """The checks and estimates of one plane, on the patches side by side."""

    def join(images: list[np.ndarray], mode: str) -> np.ndarray:
        gap = [(0, 0)] * (images[0].ndim - 1) + [(0, _GAP)]
        return np.concatenate([np.pad(image, gap, mode) for image in images], axis=-1)  # type: ignore[call-overload]

    joined: dict = {name: join([patch[name] for patch in patches], "edge") for name in patches[0]}
    joined["mask"] = join([patch.get("mask", np.ones(patch["raw"].shape[1:], bool)) for patch in patches], "constant")
    return _examine(joined.pop("raw"), replace(job.settings, **joined), job)


def _examine(raw: np.ndarray, settings: Settings, job: Job) -> Findings:
    prepared = prepare(raw, replace(settings, blank=None), job.dataset.channel_names)
    return prepared.noise, prepared.order
