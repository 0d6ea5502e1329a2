"""What every file format offers: numbered frames that are read by region."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from stokesbtd.core.settings import Gamma
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import parallel_map

Frames = dict[int, np.ndarray]  # by frame number, the array that a region of that frame is read into

_MICROMETRES = {
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "microns", "micrometer"), 1.0),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
}
_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
}


@dataclass(frozen=True)
class Spacing:
    """Steps between samples, in micrometres and seconds; None where the file does not say."""

    pixel: float | None = None  # the width of a pixel
    z: float | None = None
    time: float | None = None
    pixel_height: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "pixel_height", self.pixel and (self.pixel_height or self.pixel))

    def shrunk(self, factor: int) -> "Spacing":
        """For an image whose pixels are so many times as wide."""
        width, height = (side and side * factor for side in (self.pixel, self.pixel_height))
        return replace(self, pixel=width, pixel_height=height)


@dataclass(frozen=True, kw_only=True)
class Container:
    """One stored array. It holds no open file, so it can be sent to another process.

    Axes are T, Z, C, B (bands), Y, X, S (the colour samples of a pixel) and Q (not stated). Frames are numbered in C
    order over the axes other than Y and X.
    """

    path: Path
    axes: str
    shape: tuple[int, ...]
    dtype: np.dtype
    channel_names: tuple[str, ...] = ()
    spacing: Spacing = Spacing()
    position: str = ""
    is_one_channel: bool = False  # so that no other axis is taken for the frames
    gamma: Gamma | None = None  # as declared; the pixels are read as stored
    lossy: str = ""  # the name of a compression that altered the values

    def __post_init__(self) -> None:
        if self.dtype.kind not in "biuf":
            raise InputError(f"{self.path} holds values of type {self.dtype}; save the frames as real numbers.")
        if min(self.shape) < 1:
            raise InputError(f"{self.path} holds an empty array of shape {self.shape}; give a file with pixels.")
        check_extent(self.path, self.n_frames, *self.size)

    @classmethod
    def based_on(cls, other: "Container", **changes: Any) -> Self:
        """One that takes from `other` its path, its layout and what the file says about the frames."""
        inherited = "path", "axes", "shape", "dtype", "channel_names", "spacing", "gamma", "lossy"
        return cls(**{name: getattr(other, name) for name in inherited} | changes)

    @property
    def size(self) -> tuple[int, int]:
        return self.shape[self.axes.index("Y")], self.shape[self.axes.index("X")]

    @property
    def frame_axes(self) -> str:
        return self.axes.replace("Y", "").replace("X", "")

    @property
    def frame_grid(self) -> tuple[int, ...]:
        return tuple(length for axis, length in zip(self.axes, self.shape, strict=True) if axis not in "YX")

    @property
    def n_frames(self) -> int:
        return math.prod(self.frame_grid)

    @property
    def sources(self) -> Iterable[Path]:
        return [self.path]

    def index(self, number: int, rows: slice, columns: slice) -> tuple[int | slice, ...]:
        """Where a region of one frame lies in the stored array."""
        others = iter(np.unravel_index(number, self.frame_grid) if self.frame_grid else ())
        return tuple(rows if axis == "Y" else columns if axis == "X" else int(next(others)) for axis in self.axes)

    def read_into(self, frames: Frames, rows: slice, columns: slice) -> None:
        """Fill each array with a region of its frame. The slices have a start and a stop inside the frame."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Stacked(Container):
    """Equal parts, such as files or pages, that follow one another. Parts are read in parallel."""

    n_parts: int

    def read_into(self, frames: Frames, rows: slice, columns: slice) -> None:
        frames_per_part = self.n_frames // self.n_parts
        by_part: dict[int, Frames] = {}
        for number, frame in frames.items():
            part, within = divmod(number, frames_per_part)
            by_part.setdefault(part, {})[within] = frame
        parallel_map(lambda part: self.read_part(part, by_part[part], rows, columns), by_part)

    def read_part(self, part: int, frames: Frames, rows: slice, columns: slice) -> None:
        """`read_into` for frames that are numbered within one part."""
        raise NotImplementedError


def check_extent(path: Path, n_frames: int, height: int = 1, width: int = 1) -> None:
    """Refuse a header that declares more than can be processed even in tiles."""
    if n_frames > limits.MAX_SERIES_FRAMES:
        raise InputError(
            f"{path} declares {n_frames:,} frames, above the limit of {limits.MAX_SERIES_FRAMES:,}; "
            "split the data set, or restore the file if its header is damaged."
        )
    if max(height, width) > limits.MAX_SERIES_SIDE:
        raise InputError(
            f"{path} declares {height} x {width} pixels, above the limit of {limits.MAX_SERIES_SIDE:,} a side; "
            "split the image, or restore the file if its header is damaged."
        )


def overlap(first: slice, second: slice) -> tuple[slice, slice]:
    """Where two ranges of pixels meet, as seen from each."""
    low, high = max(first.start, second.start), min(first.stop, second.stop)
    return slice(low - first.start, high - first.start), slice(low - second.start, high - second.start)


def damaged(path: Path, detail: object) -> InputError:
    return InputError(f"{path} is truncated or damaged ({detail}); copy or export it again.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong: on damaged bytes, parsers and codecs raise errors of every type."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist; check the name.") from None
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path} cannot be read ({error.strerror}); check the name and its permissions.") from None
        raise damaged(path, " ".join(str(error).split())[:160] or type(error).__name__) from error


def read_text(path: Path, limit: int = limits.MAX_METADATA_BYTES) -> str:
    with reading(path):
        size = path.stat().st_size
        if size > limit:
            raise InputError(f"{path} has {size:,} bytes, above the limit of {limit:,} for its kind; check the name.")
        return path.read_text("utf-8-sig", "replace")


def read_start(path: Path) -> bytes:
    """Enough bytes to tell the kind of a file."""
    with reading(path), path.open("rb") as file:
        return file.read(256)


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(read_text(path))


def micrometres(value: Any, unit: Any) -> float | None:
    return _scaled(value, _MICROMETRES.get(str(unit).lower()))


def seconds(value: Any, unit: Any) -> float | None:
    return _scaled(value, _SECONDS.get(str(unit).lower()))


def _scaled(value: Any, factor: float | None) -> float | None:
    if value is None or factor is None:
        return None
    step = abs(float(value)) * factor
    return float(f"{step:.9g}") if 0 < step < math.inf else None
