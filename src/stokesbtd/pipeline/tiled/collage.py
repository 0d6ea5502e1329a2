"""Patches from all over a data set, joined into one image: its noise and frame order stand for the whole."""

from typing import Literal

import numpy as np

from stokesbtd.core.bands import each_band
from stokesbtd.core.instrument import Instrument
from stokesbtd.pipeline.choices import Choices
from stokesbtd.pipeline.tiled.job import Job
from stokesbtd.pipeline.tiled.tasks import has_signal, valid_samples
from stokesbtd.pipeline.tiled.tiles import Tile

_PATCH = 64
_PATCHES_A_TILE = 64

Patch = dict[str, np.ndarray]  # the same pixels of the frames ("raw") and of the dark and mask images


def cut_patches(job: Job, tile: Tile) -> list[Patch]:
    raw, pipeline = job.load(tile)
    samples = valid_samples(raw, pipeline)
    if not has_signal(samples, job, pipeline, None):
        return []
    as_measured = pipeline.with_settings(saturation=None, gamma=1, register=False, flicker=False)
    present = as_measured.measure(raw, job.origin).present  # what the door refuses or leaves out stays out
    images = {"raw": raw} | pipeline.images() | {"mask": np.ones(raw.shape, bool) if present is None else present}
    sides = (side for position in job.dataset.positions for side in position.size)
    side = max(min(_PATCH, *sides) // _gap(job) * _gap(job), 1)
    down, across = raw.shape[-2] // side, raw.shape[-1] // side
    patches: list[Patch] = []
    for place in np.random.default_rng(tile.number).permutation(down * across):
        top, left = (index * side for index in divmod(place, across))
        where = np.s_[..., top : top + side, left : left + side]
        if has_signal(samples[where], job, pipeline, None):
            patches.append({name: np.array(image[where]) for name, image in images.items()})
        if len(patches) == _PATCHES_A_TILE:
            break
    return patches


def misfit(patches: list[Patch], instrument: Instrument) -> float:
    """The energy of the complete pixels that the instrument leaves unexplained."""
    energy = 0.0
    for index, band in enumerate(instrument.each):
        pairs = ((each_band(patch["raw"])[index], each_band(patch["mask"])[index]) for patch in patches)
        samples = np.hstack([raw[:, mask.all(axis=0)] for raw, mask in pairs])
        energy += np.sum((samples - band.matrix @ np.linalg.pinv(band.matrix) @ samples) ** 2)
    return float(energy)


def _gap(job: Job) -> int:
    """Missing columns between patches, so that no estimate reaches across two. A mosaic's pattern goes on."""
    return max(job.instrument.period, 2)


def fit_patches(patches: list[Patch], job: Job) -> Choices:
    def join(images: list[np.ndarray], mode: Literal["edge", "constant"]) -> np.ndarray:
        gap = [(0, 0)] * (images[0].ndim - 1) + [(0, _gap(job))]
        return np.concatenate([np.pad(image, gap, mode) for image in images], axis=-1)

    joined = {name: join([patch[name] for patch in patches], "edge") for name in patches[0]}
    joined["mask"] = join([patch["mask"] for patch in patches], "constant")
    raw = joined.pop("raw")
    return job.pipeline.with_settings(register=False, flicker=False, **joined).examine(raw, job.origin)[1]
