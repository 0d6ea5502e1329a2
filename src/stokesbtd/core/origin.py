"""Where frames came from, and what their files say about them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stokesbtd.core.settings import Gamma


@dataclass(frozen=True)
class Origin:
    name: str = ""
    files: tuple[Path, ...] = ()  # never overwritten
    channel_names: tuple[str, ...] = ()
    band_names: tuple[str, ...] = ()
    pixel_width: float | None = None  # micrometres
    pixel_height: float | None = None
    gamma: Gamma | None = None  # that the files declare
    lossy: str = ""  # the name of a compression that altered the samples
    is_sparse: bool = False  # a series or a store, in which a plane that was never written reads as zeros
    positions: tuple[dict[str, Any], ...] = ()  # what was picked, for run.json
    command: tuple[str, ...] = ()  # the words of the command line

    @staticmethod
    def of(source: object) -> "Origin":
        """That of a stack from `read`. Nothing is known about a plain array."""
        origin = getattr(source, "origin", None)
        return origin if isinstance(origin, Origin) else Origin()

    @property
    def pixel_area(self) -> float | None:
        return self.pixel_width and self.pixel_height and self.pixel_width * self.pixel_height

    def shrunk(self, factor: int) -> "Origin":
        """For an image whose pixels are so many times as wide."""
        width, height = (side and side * factor for side in (self.pixel_width, self.pixel_height))
        return replace(self, pixel_width=width, pixel_height=height)

    def frame_labels(self, count: int) -> list[str]:
        """What messages call the frames, and `channels` accepts."""
        return [name.removeprefix("frame ") for name in self.channel_names] or list(map(str, range(count)))
