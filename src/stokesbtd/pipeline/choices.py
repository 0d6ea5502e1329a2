"""What the data has decided, and what then holds for every plane and tile."""

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from stokesbtd.btd.model import Decomposition
from stokesbtd.core.motion import Motion
from stokesbtd.core.noise import Noise, noise_from_json
from stokesbtd.core.settings import Gamma, Saturation
from stokesbtd.prepare.order_search import OrderCheck


class DarkBound(NamedTuple):
    """A dark level that was left in the frames."""

    level: float  # the least that it can be
    lost: float  # the share of a typical degree of polarization that this much takes away


@dataclass(frozen=True, eq=False)
class Choices:
    noise: Noise | tuple[Noise, ...]  # with bands, one for each
    order: OrderCheck | None
    gamma: Gamma
    saturation: Saturation  # stays "auto" if a sample never reached the level, which later frames may
    dark_bound: DarkBound | None = None
    blank_motion: Motion | None = None
    states: np.ndarray | None = None
    scene: str | None = None
    summary: bool = False
    ranks: tuple[int, ...] | None = None  # None for sharp maps, or to let each tile find its own
    chosen: tuple[str, ...] = ()  # the settings of the decomposition that the user left open
    start: Decomposition | None = None  # for maps that no pixel shows alone, which are slow to fit afresh

    @property
    def saturation_level(self) -> float | None:
        return None if isinstance(self.saturation, str) else self.saturation

    def with_model(self, fit: Decomposition) -> Self:
        choices = replace(self, states=fit.states, scene=fit.scene, summary=fit.summary, chosen=fit.chosen)
        if fit.factors is None:
            return choices
        start = None if fit.scene == "regions" else replace(fit)  # a copy, without its images
        return replace(choices, ranks=fit.ranks, start=start)

    def as_settings(self, size: tuple[int, ...] = ()) -> dict[str, Any]:
        """The settings that leave nothing open for frames of this size."""
        settings: dict[str, Any] = {"noise": self.noise, "gamma": self.gamma, "saturation": self.saturation}
        if self.states is not None:
            settings |= {"states": self.states, "scene": self.scene or "auto"}
        if self.ranks is not None:
            settings["rank"] = tuple(min((rank, *size)) for rank in self.ranks)
            settings["init"] = self.start if self.start and self.start.shape == size else "kmeans"
        return settings

    def as_json(self) -> dict[str, Any]:
        states = None if self.states is None else self.states.tolist()
        motion = self.blank_motion and self.blank_motion.to_dict()
        return asdict(replace(self, start=None)) | {"states": states, "blank_motion": motion}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        restored: dict[str, Any] = {
            "noise": noise_from_json(stored["noise"]),
            "dark_bound": stored["dark_bound"] and DarkBound(*stored["dark_bound"]),
            "blank_motion": stored["blank_motion"] and Motion.from_dict(stored["blank_motion"]),
            "order": stored["order"] and OrderCheck(**stored["order"]),
            "states": stored["states"] and np.array(stored["states"]),
            "ranks": stored["ranks"] and tuple(stored["ranks"]),
            "chosen": tuple(stored["chosen"]),
        }
        return cls(**stored | restored)
