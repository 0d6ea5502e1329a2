"""What was done and how well it fits, for one plane or a series alike: the content of run.json."""

from collections.abc import Sequence
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stokesbtd import __version__
from stokesbtd.btd.model import Decomposition
from stokesbtd.core.bands import one_or_all
from stokesbtd.core.instrument import Instrument
from stokesbtd.core.noise import Noise, noise_to_json
from stokesbtd.core.origin import Origin
from stokesbtd.core.settings import Settings
from stokesbtd.pipeline.choices import Choices
from stokesbtd.pipeline.notes import describe_run
from stokesbtd.prepare.door import dark_level
from stokesbtd.regions.table import state_rows
from stokesbtd.regions.tally import from_texts

FORMAT_VERSION = 2
CONVENTIONS = {
    "angles": "degrees, counter-clockwise from the horizontal as the image is displayed, in [0, 180)",
    "s3": "positive for the fifth frame of the six-state instrument, and for the light of a liquid-crystal microscope",
    "ellipticity": "degrees in [-45, 45], with the sign of s3",
    "slow_axis": "atan2(s1, -s2) / 2",
    "retardance": "atan2(hypot(s1, s2), s3), or without s3 asin(DoLP); in nm if the wavelength is known, else degrees",
    "labels": "1 to R; 0 where there is no data or no light",
    "undefined": "NaN in images, an empty cell in tables",
}
_OF_A_FIT = ("ranks", "n_iter", "converged", "residual", "residual_over_noise")

TileFacts = dict[str, Any]  # plain data, so that the journal of a series can hold it


def tile_facts(saturated: np.ndarray, fit: Decomposition | None = None) -> TileFacts:
    """What a plane or a tile adds to a record, apart from the tally of its regions."""
    facts = {"pixels": saturated.size, "saturated": int(np.count_nonzero(saturated))}
    if fit is None:
        return facts
    return facts | {name: getattr(fit, name) for name in _OF_A_FIT} | {"low_rank": fit.factors is not None}


@dataclass(frozen=True, eq=False)
class Record:
    origin: Origin
    instrument: Instrument  # with the flip and the offset
    settings: Settings  # as the user gave them
    choices: Choices
    extent: str  # the size of the input, in words
    tiles: Sequence[TileFacts] = ()
    planes: Sequence[dict[str, Any]] = ()  # the corrections of each
    remarks: Sequence[str] = ()
    of_store: dict[str, dict[str, Any]] = field(default_factory=dict)  # what a store adds to each section

    @property
    def inputs(self) -> tuple[Path, ...]:
        """Every file that was read."""
        others = (path for value in self.settings.values() for path in Origin.of(value).files)
        return tuple(dict.fromkeys([*self.origin.files, *others]))

    def table(self) -> list[dict[str, Any]]:
        """The rows of states.csv."""
        if self.choices.states is None:
            return []
        tallies = from_texts(self._of_tiles("states"), self.instrument)
        return state_rows(tallies, self.choices.states, self.instrument, self.origin.pixel_area, self._ranks())

    def as_json(self, files: Sequence[str] = ()) -> dict[str, Any]:
        origin, choices = self.origin, self.choices
        sections: dict[str, Any] = {
            "input": {
                "files": self.inputs,
                "channel_names": origin.channel_names,
                "pixel_size_um": origin.pixel_width,
                "pixel_height_um": origin.pixel_height,
                "extent": self.extent,
                "positions": origin.positions,
            },
            "settings": self._settings(),
            "conventions": CONVENTIONS,
            "measurement": {
                "n_stokes": self.instrument.n_stokes,
                "bands": self.instrument.band_names or None,
                "condition_number": max(np.linalg.cond(band.matrix) for band in self.instrument.each),
                "gamma": choices.gamma,
                "noise": noise_to_json(choices.noise),
                "dark_level_at_least": choices.dark_bound and choices.dark_bound.level,
                "corrections": [plane for plane in self.planes if plane],
                "blank_motion": choices.blank_motion and choices.blank_motion.to_dict(),
                "saturation_level": choices.saturation_level,
                "saturated_pixels": sum(self._of_tiles("saturated")),
                "pixels": sum(self._of_tiles("pixels")),
                "instrument_residual": choices.order and choices.order.residual,
            },
            "fit": self._fit(),
            "shown": {
                "title": origin.name or "stokesbtd",
                "pixel_size_um": origin.pixel_width,
                **dict.fromkeys(("image", "time", "z")),
            },
        }
        record = {
            "software": "stokesbtd",
            "version": __version__,
            "format_version": FORMAT_VERSION,
            "files": files,
            "command": origin.command or None,
            "complete": True,
            "unreadable": {},
            "fingerprint": None,
            **self.of_store.get("top", {}),
        }
        for name, section in sections.items():
            record[name] = section and section | self.of_store.get(name, {})
        return record | {"notes": [*describe_run(record, self.instrument, choices, origin), *self.remarks]}

    def _settings(self) -> dict[str, Any]:
        """Images and earlier results are named by their kind, not stored."""

        def describe(value: Any) -> Any:
            if isinstance(value, Noise):
                return value.to_dict()
            if isinstance(value, list | tuple) and any(isinstance(part, Noise) for part in value):
                return list(map(describe, value))
            if np.ndim(value) >= 2:
                return "image"
            return "given" if is_dataclass(value) else np.asarray(value).tolist()

        instrument, states = self.instrument, self.settings["states"]
        return {name: describe(value) for name, value in self.settings.items()} | {
            "register": np.asarray(self.settings["register"]).tolist(),
            "instrument": one_or_all([band.matrix for band in instrument.each]),
            "cell": instrument.cell or None,
            "bayer": instrument.bayer or None,
            "dark": describe(dark_level(instrument, self.settings)),
            "birefringence": instrument.circular_light,
            "wavelength": instrument.wavelength and one_or_all([band.wavelength for band in instrument.each]),
            "states": None if states is None else np.asarray(states, float),
            **dict.fromkeys(("tile", "zarr_version")),
        }

    def _fit(self) -> dict[str, Any] | None:
        """Over several tiles, the worst of each figure."""
        choices, converged = self.choices, self._of_tiles("converged")
        if choices.states is None:
            return None
        return {
            "n_states": len(choices.states),
            "states": choices.states,
            "ranks": self._ranks(),
            "chosen": choices.chosen,
            "scene": choices.scene,
            "summary": choices.summary,
            "low_rank": any(self._of_tiles("low_rank")),
            "objective": self.settings["objective"],
            "solver": self.settings["solver"],
            "n_tiles": len(converged),
            "converged_tiles": sum(converged),
            "converged": all(converged),
            **{name: max(self._of_tiles(name), default=None) for name in ("n_iter", "residual", "residual_over_noise")},
            "table": self.table(),
        }

    def _ranks(self) -> list[int]:
        assert self.choices.states is not None
        return np.max([[0] * len(self.choices.states), *self._of_tiles("ranks")], axis=0).tolist()

    def _of_tiles(self, name: str) -> list[Any]:
        return [tile[name] for tile in self.tiles if tile.get(name) is not None]
