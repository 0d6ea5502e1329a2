"""One measurement, read into memory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np
from numpy.typing import DTypeLike

from stokesbtd.core.origin import Origin
from stokesbtd.io.dataset import Dataset, Layout, open_dataset
from stokesbtd.io.layout.sources import Source
from stokesbtd.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class Stack:
    """Frames and what their file says about them. It can be passed wherever an (M, H, W) array can."""

    intensities: np.ndarray  # (M, [B,] H, W), in the type that was stored; M is 1 for a mosaic
    origin: Origin
    axes: str = "CYX"  # as the source was understood, such as YXC
    order: str = ""  # a sentence that says which frames are used, and why in this order

    @property
    def channel_names(self) -> tuple[str, ...]:
        return self.origin.channel_names

    @property
    def band_names(self) -> tuple[str, ...]:
        """Empty unless the file has bands and names them."""
        return self.origin.band_names

    @property
    def pixel_size(self) -> float | None:
        """The width of a pixel, in micrometres."""
        return self.origin.pixel_width

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that were read."""
        return self.origin.files

    @property
    def shape(self) -> tuple[int, ...]:
        return self.intensities.shape

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.intensities, dtype=dtype, copy=copy)


def read(
    source: Source,
    *,
    n_frames: int | None = None,
    position: int | str | None = None,
    time: int | None = None,
    z: int | None = None,
    **layout: Unpack[Layout],
) -> Stack:
    """Read the frames of one measurement from a file, a list of files, a folder or an OME-Zarr.

    `channels` picks and orders the frames, by name or by place from 0. `n_frames`, the number of rows of the
    instrument, settles which axis holds the frames and is checked. `axes`, such as "YXC", overrides what the file
    says. A series needs `position`, `time` or `z` to pick one plane. `region` is (rows, columns), as two slices.
    `split`, such as "2x2", cuts views that lie side by side into frames. Headerless files need `width`, `height` and a
    `pixel_format` such as "Mono12p".
    """
    return read_plane(open_dataset(source, n_frames=n_frames, positions=position, times=time, z=z, **layout))


def read_plane(dataset: Dataset) -> Stack:
    """The only plane of a data set."""
    if dataset.n_planes > 1:
        could_be_frames = dataset.n_frames == 1 and dataset.axes == "TYX"
        aside = ", or give `axes='CYX'` if its time points are the frames" * could_be_frames
        if len(series := set(dataset.axes) & set("TZ")) == 1 and {"B", "C"} & set(dataset.axes) == {"C"}:
            with_bands = dataset.axes.replace(series.pop(), "B")
            aside = f", or give `axes='{with_bands}'` if its planes are colours or wavelengths"
        raise InputError(
            f"{dataset.name} is a series of {dataset.describe()}; process all of it with `sb.run_series` or "
            f"`sb.run_folders`, or pick one plane with `position`, `time` and `z`{aside}."
        )
    frames = dataset.read(next(dataset.planes()))
    return Stack(frames, dataset.origin, dataset.axes, dataset.order)
