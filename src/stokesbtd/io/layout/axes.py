"""Which axis of a stored array holds the frames. Where two readings are possible, the user is asked."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stokesbtd.core.bands import COLOURS
from stokesbtd.io.container import Container
from stokesbtd.io.formats.uncompressed import RawArray
from stokesbtd.io.layout.colour import Photograph, as_grey, as_photograph, looks_grey, looks_like_photograph
from stokesbtd.io.layout.file_set import FileSet
from stokesbtd.runtime.errors import InputError

_FEW = 6  # an axis this short may hold the frames even if another is shorter


class FrameTable(NamedTuple):
    container: Container  # to read from
    numbers: np.ndarray  # (T, Z, C) or (T, Z, C, B) of its frames
    axes: str  # as they were understood
    band_names: tuple[str, ...] = ()


def frame_table(container: Container, n_frames: int | None, axes: str | None, n_picked: int | None) -> FrameTable:
    """Where the frames of each plane are.

    When the user picks `n_picked` channels, there may be more of them than `n_frames`.
    """
    if axes is None and _is_result_with_bands(container):
        return _of_results(container)
    if n_picked is not None and axes is None and (n_frames == 1 or n_frames not in container.shape):
        n_frames = None
    if axes is None:
        container = _with_samples_settled(_channel_last_if_so(container, n_frames), n_frames)
        letters, grid = _infer(container, n_frames)
    else:
        container, letters, grid = _as_stated(container, axes.upper(), n_frames or n_picked)
    table = np.arange(math.prod(grid)).reshape(*grid, *[1] * (4 - len(grid)))
    order = letters + "".join(axis for axis in "TZCB" if axis not in letters)
    table = table.transpose([order.index(axis) for axis in "TZCB"])
    understood = letters[:-1] + "YX" + letters[-1] if _has_frames_last(container) else letters + "YX"
    if table.shape[3] == 1:
        return FrameTable(container, table[..., 0], understood)
    stored = container.frame_axes if len(letters) == len(container.frame_axes) else _long_axes(container)[0]
    if len(stored) == len(letters) and stored[letters.index("B")] == "C":  # its channels are the bands
        names = container.channel_names if len(set(container.channel_names) - {""}) == table.shape[3] else ()
        return FrameTable(replace(container, channel_names=()), table, understood, names)
    is_photograph = isinstance(getattr(container, "template", container), Photograph)
    return FrameTable(container, table, understood, COLOURS * is_photograph)


def _is_result_with_bands(container: Container) -> bool:
    names = container.channel_names
    count = sum(name.startswith("s0 ") for name in names)
    return container.axes in ("ZCYX", "TCZYX") and count > 1 and len(names) % count == 0 and names[0].startswith("s0 ")


def _of_results(container: Container) -> FrameTable:
    """Our own output with bands, whose channels start as "s0 red", "s0 green". A TIFF has the quantities as slices."""
    bands = tuple(name.removeprefix("s0 ") for name in container.channel_names if name.startswith("s0 "))
    names = tuple(name.removesuffix(f" {bands[0]}") for name in container.channel_names[:: len(bands)])
    if container.axes == "TCZYX":
        times, _, z = container.frame_grid
        table = np.arange(container.n_frames).reshape(times, -1, len(bands), z).transpose(0, 3, 1, 2)
        return FrameTable(replace(container, channel_names=names), table, container.axes, bands)
    table = np.arange(container.n_frames).reshape(1, 1, -1, len(bands))
    return FrameTable(replace(container, channel_names=()), table, "CBYX", bands)


def _long_axes(container: Container) -> tuple[str, list[int]]:
    """The letters and lengths of the frame axes that are longer than 1."""
    pairs = zip(container.frame_axes, container.frame_grid, strict=True)
    kept = [(axis, length) for axis, length in pairs if length > 1]
    return "".join(axis for axis, _ in kept), [length for _, length in kept]


def _has_frames_last(container: Container) -> bool:
    return container.axes[-1] != "X" and container.shape[-1] > 1


def _bare_array(container: Container) -> RawArray | None:
    """The array of a file that does not state where its rows and columns are."""
    array = container.template if isinstance(container, FileSet) else container
    return array if isinstance(array, RawArray) and set(array.axes) == set("QYX") else None


def _channel_last(container: Container, letter: str = "C") -> Container:
    if isinstance(container, FileSet):
        container = replace(container, template=_channel_last(container.template, letter))
    return replace(container, axes=container.axes[:-3] + "YX" + letter)


def _channel_last_if_so(container: Container, n_frames: int | None) -> Container:
    array = _bare_array(container)
    if array is None:
        return container
    *leading, rows, last = array.shape
    if n_frames is not None:
        is_last, is_first = last == n_frames, n_frames in leading
    elif array.path.suffix.lower() == ".npy":
        is_last = last <= max(min(leading[-1], rows), _FEW)
        is_first = leading[-1] <= max(min(rows, last), _FEW)
    else:  # a TIFF's pages are its frames, unless that would make them a few pixels wide
        is_last, is_first = 1 < last <= _FEW < min(leading[-1], rows), False
    if last == 3 and is_first and not is_last and len(container.shape) > 3 and n_frames in container.shape[:-3]:
        return _channel_last(container, "B")  # photographs, not frames three pixels wide
    if is_last and is_first:
        outer = "TZ"[: len(container.shape) - 3]
        photographs = f", or give `axes='{outer[:-1]}CYXB'` for photographs" * (last == 3 and bool(outer))
        raise InputError(
            f"{array.path} has the shape {array.shape}, which could be {n_frames or leading[-1]} frames first or "
            f"{last} frames last; say which with `axes='{outer}CYX'` or `axes='{outer}YXC'`{photographs}."
        )
    return _channel_last(container) if is_last else container


def _with_samples_settled(container: Container, n_frames: int | None) -> Container:
    letters, grid = _long_axes(container)
    if "S" not in letters or isinstance(container, FileSet):
        return container
    n_samples = grid[letters.index("S")]
    if n_samples == n_frames and not container.axes.endswith("S"):
        return container  # planes that a writer tagged as RGB, even if they happen to be equal
    is_one_frame = n_frames == 1 and container.axes.endswith("S")
    if (is_one_frame or len(letters) > 1) and looks_like_photograph(container):
        if n_samples != n_frames or "C" in letters:
            return as_photograph(container)
        if n_frames in grid[:-1]:
            outer = "TZ"[: len(letters) - 1]
            raise InputError(
                f"{container.path} has the shape {container.shape}, which could be {n_frames} photographs or a series "
                f"with the frames in each pixel; say which with `axes='{outer[:-1]}CYXB'` or `axes='{outer}YXC'`."
            )
    return as_grey(container) if is_one_frame or looks_grey(container) else container


def _infer(container: Container, n_frames: int | None) -> tuple[str, list[int]]:
    letters, grid = _long_axes(container)
    places = [place for place, axis in enumerate(letters) if axis != "B"]
    found = _frame_axis(container, letters.replace("B", ""), [grid[place] for place in places], n_frames)
    frames = None if found is None else places[found]
    others = [axis for place, axis in enumerate(letters) if place != frames]
    spare = [axis for axis in "TZ" if axis not in others]
    roles = ""
    for place, axis in enumerate(letters):
        if place == frames:
            roles += "C"
        elif axis in "TZB" and axis not in roles:
            roles += axis
        elif spare and axis != "C" and (axis != "S" or not container.axes.endswith("S")):
            roles += spare.pop(0)
        else:
            raise InputError(
                f"{container.path} has the axes {container.axes} and the shape {container.shape}, with other axes "
                "beside time, z and channel; name them with `axes`, with B for colours or wavelengths."
            )
    return roles, grid


def _frame_axis(container: Container, letters: str, grid: list[int], n_frames: int | None) -> int | None:
    if "C" in letters:
        return letters.index("C")
    if not letters or n_frames == 1 or container.is_one_channel or (letters == "T" and n_frames is None):
        return None
    if letters == "TZ" and "C" in container.axes and n_frames is None:
        return None  # the file states that it has one channel
    if len(letters) == 1:
        if n_frames and grid[0] > n_frames and grid[0] % n_frames == 0 and not any(container.channel_names):
            raise InputError(
                f"{container.path} has {grid[0]} frames but the instrument has {n_frames}; if they are "
                f"{grid[0] // n_frames} measurements, give `axes='TCYX'` (one after another) or CTYX (frame by frame), "
                "and otherwise give the instrument that took them all, or list with `channels` the frames that "
                "its rows describe."
            )
        return 0
    unstated = "QSZ" if isinstance(container, FileSet) else "QS"
    fitting = [place for place, axis in enumerate(letters) if axis in unstated and n_frames in (grid[place], None)]
    if len(fitting) == 1:
        return fitting[0]
    names = "TZ"[: len(letters) - 1]
    raise InputError(
        f"{container.path} has the shape {container.shape} and does not say which axis holds the "
        f"{f'{n_frames} ' if n_frames else ''}frames; give `axes`, such as {names}CYX or C{names}YX, "
        "with B for an axis of colours or wavelengths."
    )


def _as_stated(container: Container, axes: str, n_frames: int | None) -> tuple[Container, str, list[int]]:
    if len(set(axes)) < len(axes) or not set(axes) <= set("TZCBYX") or not axes.endswith(("YX", "YXC", "YXB")):
        raise InputError(
            f"The axes {axes} are not understood; give T, Z, C and B once at most, and end in YX, YXC or YXB."
        )
    letters, is_last = axes.replace("YX", ""), not axes.endswith("X")
    if is_last and _bare_array(container):
        container = _channel_last(container)
    if container.axes.endswith("S") and axes.endswith("B"):
        container = as_photograph(container)
    elif container.axes.endswith("S") and not is_last:
        container = as_grey(container)
    if container.axes.endswith("B") and "B" not in axes:  # photographs need no letter for their colours
        letters, is_last = letters + "B", True
    if is_last == _has_frames_last(container):
        grid = _long_axes(container)[1]
        for candidate in (list(container.frame_grid), grid, grid or [1]):
            if len(candidate) == len(letters):
                return container, letters, candidate
        colours = grid[-1:] if is_last and letters.endswith("B") else []
        grid, outer = grid[: len(grid) - len(colours)], letters[: len(letters) - len(colours)]
        is_split = len(grid) == 1 and len(outer) == 2 and "C" in outer
        if is_split and n_frames is None:
            raise InputError(
                f"{container.path} does not say how many of its {grid[0]} frames make a measurement; "
                "list all those of the first with `channels`: 0,1,2,3 if it has four, 0,1,2,3,4 if five."
            )
        if is_split and n_frames and grid[0] % n_frames == 0:
            return container, letters, [n_frames if axis == "C" else grid[0] // n_frames for axis in outer] + colours
    raise InputError(
        f"The axes {axes} do not fit {container.path}, which has the shape {container.shape}; give one letter an axis."
    )
