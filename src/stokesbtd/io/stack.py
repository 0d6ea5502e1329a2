"""One measurement, read into memory."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from stokesbtd.errors import InputError
from stokesbtd.io.container import Gamma, Spacing
from stokesbtd.io.dataset import Dataset, Region, open_dataset
from stokesbtd.io.order import Channels
from stokesbtd.io.sources import Source


@dataclass(frozen=True, eq=False)
class Stack:
    """Frames and what their file says about them. It can be passed wherever an (M, H, W) array can."""

    intensities: np.ndarray  # (M, H, W), in the type that was stored; M is 1 for a mosaic
    channel_names: tuple[str, ...]
    spacing: Spacing
    axes: str  # as the source was understood, such as YXC
    order: str  # a sentence that says which frames are used, and why in this order
    paths: tuple[Path, ...]  # the files that were read
    gamma: Gamma = None  # as the file declares it; `intensities` are as stored
    lossy: str = ""  # the name of a compression that altered the values

    @property
    def pixel_size(self) -> float | None:
        """The width of a pixel, in micrometres."""
        return self.spacing.pixel

    @property
    def shape(self) -> tuple[int, ...]:
        return self.intensities.shape

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.intensities, dtype=dtype, copy=copy)


def read(
    source: Source,
    *,
    channels: Channels | None = None,
    n_frames: int | None = None,
    axes: str | None = None,
    position: int | str | None = None,
    time: int | None = None,
    z: int | None = None,
    region: Region | None = None,
) -> Stack:
    """Read the frames of one measurement from a file, a list of files, a folder or an OME-Zarr.

    `channels` picks and orders the frames, by name or by place from 0. `n_frames`, the number of rows of the
    instrument, settles which axis holds the frames and is checked. `axes`, such as "YXC", overrides what the file
    says. A series needs `position`, `time` or `z` to pick one plane. `region` is (rows, columns), as two slices.
    """
    return read_plane(
        open_dataset(
            source, channels=channels, n_frames=n_frames, axes=axes, positions=position, times=time, z=z, region=region
        )
    )


def read_plane(dataset: Dataset) -> Stack:
    """The only plane of a data set."""
    if dataset.n_planes > 1:
        could_be_frames = dataset.n_frames == 1 and dataset.axes == "TYX"
        raise InputError(
            f"{dataset.name} is a series of {dataset.describe()}; process all of it with -o NAME.ome.zarr "
            "(sb.run_series in Python), or pick one plane by its position, time and z"
            f"{', or give --axes CYX if its time points are the frames' * could_be_frames}."
        )
    frames = dataset.read(next(dataset.planes()))
    return Stack(
        frames,
        dataset.channel_names,
        dataset.spacing,
        dataset.axes,
        dataset.order,
        tuple(sorted(dataset.paths)),
        dataset.gamma,
        dataset.lossy,
    )
