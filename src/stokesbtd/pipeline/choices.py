"""What the data has decided, and what then holds for every plane and tile."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from stokesbtd.btd.model import Decomposition
from stokesbtd.core.noise import Noise
from stokesbtd.core.settings import Gamma, Saturation
from stokesbtd.prepare.order_search import OrderCheck


@dataclass(frozen=True, eq=False)
class Choices:
    noise: Noise
    order: OrderCheck | None
    gamma: Gamma
    saturation: Saturation  # stays "auto" if a sample never reached the level, which later frames may
    states: np.ndarray | None = None
    scene: str | None = None
    ranks: tuple[int, ...] | None = None  # None lets each tile find its own
    chosen: tuple[str, ...] = ()  # the settings of the decomposition that the user left open
    start: Decomposition | None = None  # for maps that no pixel shows alone, which are slow to fit afresh

    @property
    def saturation_level(self) -> float | None:
        return None if isinstance(self.saturation, str) else self.saturation

    def with_model(self, fit: Decomposition) -> Self:
        start = None if fit.scene == "regions" else replace(fit)  # a copy, without its images
        return replace(self, states=fit.states, scene=fit.scene, ranks=fit.ranks, chosen=fit.chosen, start=start)

    def as_settings(self, size: tuple[int, ...] = ()) -> dict[str, Any]:
        """The settings that leave nothing open for frames of this size."""
        settings: dict[str, Any] = {"noise": self.noise, "gamma": self.gamma, "saturation": self.saturation}
        if self.states is not None:
            settings |= {"states": self.states, "scene": self.scene or "auto"}
        if self.ranks is not None:
            settings["rank"] = tuple(min(rank, *size) for rank in self.ranks)
            settings["init"] = self.start if self.start and self.start.shape == size else "kmeans"
        return settings

    def as_json(self) -> dict[str, Any]:
        states = None if self.states is None else self.states.tolist()
        return asdict(replace(self, start=None)) | {"states": states}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        restored: dict[str, Any] = {
            "noise": Noise(**stored["noise"]),
            "order": stored["order"] and OrderCheck(**stored["order"]),
            "states": stored["states"] and np.array(stored["states"]),
        }
        return cls(**stored | restored)
