"""The result of analysing one plane."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from stokesbtd.compiled import kernel
from stokesbtd.io.results import Image
from stokesbtd.optics.birefringence import birefringence
from stokesbtd.optics.order import OrderCheck
from stokesbtd.optics.quantities import aolp, dolp, dop, ellipticity
from stokesbtd.pipeline.settings import Settings
from stokesbtd.pipeline.table import state_rows
from stokesbtd.recovery.noise import Noise
from stokesbtd.threads import parallel_map, row_bands

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from stokesbtd.btd.model import Decomposition

_BAND_PIXELS = 2**15  # the temporaries of a band stay in the cache


@dataclass(frozen=True)
class Origin:
    """Where the frames came from."""

    name: str = ""
    files: tuple[Path, ...] = ()  # never overwritten
    channel_names: tuple[str, ...] = ()
    pixel_size: float | None = None  # micrometres
    command: tuple[str, ...] = ()  # the words of the command line

    @classmethod
    def of(cls, source: Any, *corrections: Any) -> Self:
        """What stacks from `read` know; nothing, for plain arrays."""
        own, *others = ([path.absolute() for path in getattr(stack, "paths", ())] for stack in (source, *corrections))
        name = "" if not own else own[0].name if len(own) == 1 else own[-1].parent.name
        files = tuple(chain(own, *others))
        return cls(
            name, files, tuple(getattr(source, "channel_names", None) or ()), getattr(source, "pixel_size", None)
        )


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """What `analyze` returns."""

    stokes: np.ndarray  # (K, H, W), relative to the blank if there is one
    fit: "Decomposition | None"
    saturated: np.ndarray  # (H, W) uint8: how many of a pixel's samples were saturated
    baseline: np.ndarray  # the pseudo-inverse of a preview's pixels
    settings: Settings
    noise: Noise
    saturation_level: float | None
    order: OrderCheck | None
    origin: Origin
    truth: Any = None  # the simulated Scene behind a demo

    def images(self) -> dict[str, Image]:
        """The float32 results by name: stokes, polarization and, where they apply, birefringence and maps."""
        images = stokes_images(self.stokes, self.settings)
        if self.fit is not None:
            names = tuple(f"state {label}" for label in range(1, len(self.fit.states) + 1))
            images["maps"] = Image(self.fit.maps.astype(np.float32, copy=False), names)
        return images

    def region_sums(self) -> np.ndarray:
        """(R, 1 + K): the number of pixels in each region, and the sum of their Stokes vectors."""
        if self.fit is None:
            return np.zeros((0, 1 + len(self.stokes)))
        return region_sums(self.stokes, self.fit.labels, len(self.fit.states))

    def table(self) -> list[dict[str, Any]]:
        """The rows of states.csv."""
        if self.fit is None:
            return []
        return state_rows(self.fit.states, self.region_sums(), self.settings, self.origin.pixel_size, self.fit.ranks)

    def report(self) -> "Figure":
        """The figure of report.png."""
        from stokesbtd.pipeline.output import draw_report, report_content

        return draw_report(report_content(self))

    def save(self, folder: str | Path, overwrite: bool = False, report: bool = True) -> list[str]:
        """Write all results to a folder, whole or not at all, and return their names."""
        from stokesbtd.pipeline.output import save, write_report

        return save(self, Path(folder), overwrite, write_report if report else None)

    def __repr__(self) -> str:
        states = "" if self.fit is None else f", {len(self.fit.states)} states"
        return f"Analysis(Stokes image {self.stokes.shape}{states})"


def stokes_images(stokes: np.ndarray, settings: Settings) -> dict[str, Image]:
    """A Stokes image and what is read off it, as float32 channels by file name."""
    images = {"stokes": Image(stokes.astype(np.float32, copy=False), ("s0", "s1", "s2", "s3")[: len(stokes)])}
    quantities = {"DoP": dop, "DoLP": dolp, "AoLP (deg)": aolp}
    if len(stokes) == 4:
        quantities["ellipticity (deg)"] = ellipticity
    images["polarization"] = _derive(stokes, tuple(quantities), lambda s: [find(s) for find in quantities.values()])
    if settings.circular_light:
        names = f"retardance ({settings.retardance_unit})", "slow axis (deg)", "transmittance"
        images["birefringence"] = _derive(stokes, names, lambda s: birefringence(s, settings.wavelength))
    return images


def region_sums(stokes: np.ndarray, labels: np.ndarray, n_states: int) -> np.ndarray:
    """(R, 1 + K): the number of pixels with each label from 1, and the sum of their Stokes vectors."""
    sums = np.zeros((1 + n_states, 1 + len(stokes)))
    _add_by_label(np.ascontiguousarray(stokes).reshape(len(stokes), -1), labels.ravel(), sums)
    return sums[1:]


def _derive(stokes: np.ndarray, names: tuple[str, ...], quantities: Callable[[np.ndarray], Any]) -> Image:
    channels = np.empty((len(names), *stokes.shape[1:]), np.float32)

    def fill(rows: slice) -> None:
        for channel, values in zip(channels, quantities(stokes[:, rows]), strict=True):
            channel[rows] = values

    parallel_map(fill, row_bands(stokes.shape[1], stokes.shape[2], _BAND_PIXELS))
    return Image(channels, names)


@kernel
def _add_by_label(stokes: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    """Run by run: adding each pixel to its row in memory would wait on the one before."""
    start = 0
    for end in range(1, len(labels) + 1):
        if end < len(labels) and labels[end] == labels[start]:
            continue
        for k in range(len(stokes)):
            count, total = 0, 0.0
            for n in range(np.uint64(start), np.uint64(end)):
                count += np.isfinite(stokes[0, n])
                total += stokes[k, n] if np.isfinite(stokes[0, n]) else 0
            sums[labels[start], 1 + k] += total
        sums[labels[start], 0] += count
        start = end
