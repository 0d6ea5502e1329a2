"""Images with several samples a pixel: grey ones that were stored as colour, and photographs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stokesbtd.io.container import Container, Frames
from stokesbtd.runtime.errors import InputError

_PROBE = 1024  # side of the region that decides; every region that is read later is checked too


@dataclass(frozen=True, kw_only=True)
class Grey(Container):
    """A container without its S axis."""

    colour: Container

    @property
    def sources(self) -> Iterable[Path]:
        return self.colour.sources

    def read_into(self, frames: Frames, rows: slice, columns: slice) -> None:
        for number, frame in frames.items():
            samples = _read_samples(self.colour, number, rows, columns)
            if not _are_grey(samples):
                raise InputError(
                    f"{self.path} is a colour image whose {len(samples)} channels differ; "
                    "save all frames as raw grey images, or all as photographs."
                )
            _check_opaque(self.path, samples)
            frame[...] = samples[0]


@dataclass(frozen=True, kw_only=True)
class Photograph(Container):
    """A container whose last axis, S, gives the bands red, green and blue."""

    colour: Container

    @property
    def sources(self) -> Iterable[Path]:
        return self.colour.sources

    def read_into(self, frames: Frames, rows: slice, columns: slice) -> None:
        for image in {number // 3 for number in frames}:
            samples = _read_samples(self.colour, image, rows, columns)
            _check_opaque(self.path, samples)
            for number in frames.keys() & range(3 * image, 3 * image + 3):
                frames[number][...] = samples[number % 3]


def as_photograph(container: Container) -> Container:
    if container.shape[-1] not in (3, 4):
        return as_grey(container)
    layout = {"axes": container.axes[:-1] + "B", "shape": (*container.shape[:-1], 3)}
    return Photograph.based_on(container, position=container.position, colour=container, **layout)


def as_grey(container: Container) -> Container:
    axis = container.axes.index("S")
    if container.shape[axis] == 1:
        return container
    axes, shape = container.axes.replace("S", ""), container.shape[:axis] + container.shape[axis + 1 :]
    return Grey.based_on(container, axes=axes, shape=shape, position=container.position, colour=container)


def looks_grey(container: Container) -> bool:
    return container.shape[container.axes.index("S")] <= 4 and _are_grey(_probe(container))


def looks_like_photograph(container: Container) -> bool:
    """Three samples that lie together in each pixel, with or without an opaque alpha channel."""
    has_colours = container.axes.endswith("S") and container.shape[-1] in (3, 4)
    return has_colours and _are_opaque(samples := _probe(container)) and not _are_grey(samples)


def _probe(container: Container) -> np.ndarray:
    rows, columns = (slice(max(side - _PROBE, 0) // 2, min(side, (side + _PROBE) // 2)) for side in container.size)
    return _read_samples(container, 0, rows, columns)


def _check_opaque(path: Path, samples: np.ndarray) -> None:
    if not _are_opaque(samples):
        raise InputError(
            f"{path} has an alpha channel that is not opaque, which may have scaled its values; "
            "save the frame without one, and give the valid pixels with `mask`."
        )


def _read_samples(container: Container, number: int, rows: slice, columns: slice) -> np.ndarray:
    """All colour samples of the frame that has this number once the S axis is left out."""
    axis, grid = container.frame_axes.index("S"), container.frame_grid
    count, step = grid[axis], math.prod(grid[axis + 1 :])
    outer, inner = divmod(number, step)
    samples = np.empty((count, rows.stop - rows.start, columns.stop - columns.start), container.dtype)
    frames = {(outer * count + index) * step + inner: sample for index, sample in enumerate(samples)}
    container.read_into(frames, rows, columns)
    return samples


def _are_grey(samples: np.ndarray) -> bool:
    """Equal colours, with or without an alpha channel. Four equal samples are frames of unpolarized light."""
    same = [np.array_equal(one, samples[0], equal_nan=one.dtype.kind == "f") for one in samples]
    if len(samples) in (2, 4):
        return all(same[:-1]) and (_are_opaque(samples) or not same[-1])
    return all(same)


def _are_opaque(samples: np.ndarray) -> bool:
    full = np.iinfo(samples.dtype).max if samples.dtype.kind in "iu" else 1
    return len(samples) not in (2, 4) or bool((samples[-1] == full).all())
