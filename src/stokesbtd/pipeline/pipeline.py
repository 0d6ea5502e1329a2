"""From raw frames to results: `fit` settles what the data decides, and `apply` uses it."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.btd.decompose import Progress, fit_model
from stokesbtd.btd.model import Decomposition
from stokesbtd.core.bands import one_or_all
from stokesbtd.core.instrument import Instrument, InstrumentLike, as_instrument
from stokesbtd.core.matrix import mix
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.origin import Origin
from stokesbtd.core.preview import thin
from stokesbtd.core.settings import IMAGES, Gamma, Settings, documents, resolve
from stokesbtd.pipeline.analysis import Analysis
from stokesbtd.pipeline.baseline import Baseline
from stokesbtd.pipeline.choices import Choices, DarkBound
from stokesbtd.pipeline.errors import Errors
from stokesbtd.pipeline.record import Record
from stokesbtd.pipeline.storage import Stored, load_pipeline, save_pipeline
from stokesbtd.prepare.door import measure
from stokesbtd.prepare.noise.dark_level import dark_level_bound
from stokesbtd.prepare.noise.estimate import noise_of, noises_of
from stokesbtd.prepare.order_check import examine_order
from stokesbtd.recovery.blank import Blank, blank_motion, check_blank_bands, check_blank_size
from stokesbtd.regions.observation import Observation
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import serial_blas

Show = Callable[[str], None]


def show_nothing(_: str) -> None:
    pass


class Pipeline:
    """An instrument and the keywords of `analyze`, for many measurements.

    `fit` settles the noise, the blank and the states on a sample. `apply` then gives each measurement those states,
    so that a label means the same in all.
    """

    def __init__(self, instrument: InstrumentLike, **settings: Unpack[Settings]) -> None:
        self.instrument, self.settings = as_instrument(instrument), resolve(settings)
        if self.settings["method"] == "model" and not self.settings["segment"]:
            raise InputError("The method 'model' needs the decomposition; choose another method, or decompose too.")
        self.choices: Choices | None = None
        self.blank: Blank | None = None
        self.kept: tuple[slice, slice] | None = None  # of a tile that was read with room for its frames to move

    @property
    def n_frames(self) -> int | None:
        """In one measurement; None until a calibration has met its frames."""
        return self.instrument.n_frames if isinstance(self.instrument, Instrument) else None

    def fit(self, sample: ArrayLike, progress: Show | None = None) -> Self:
        """Decide from these frames all that the settings leave open."""
        with serial_blas():
            show = progress or show_nothing
            self._choose_model(*self._start(sample, Origin.of(sample), show), show)
        return self

    def apply(self, frames: ArrayLike, progress: Show | None = None) -> Analysis:
        """The results for these frames, with what `fit` has decided. Several threads may call it at once.

        Under a per-pixel method nothing is denoised, so the labels are read from its image in one quick pass.
        """
        self._settled()
        origin = Origin.of(frames)
        with serial_blas():
            observation = Observation(self.measure(frames, origin), self.blank, self.settings["method"])
            return self.results(observation, origin, progress or show_nothing)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted pipeline, with its dark, mask and blank images, whole or not at all."""
        choices = self._settled()
        save_pipeline(Path(path), Stored(cast(Instrument, self.instrument), dict(self.settings), choices))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a pipeline that `save` wrote."""
        instrument, settings, choices = load_pipeline(Path(path))
        pipeline = cls(instrument, **cast(Settings, settings))
        pipeline.choices = choices
        with serial_blas():
            if blank := pipeline.blank_frames(choices.gamma):
                pipeline.blank = Blank.of(blank, choices.blank_motion, pipeline.settings["method"])
        return pipeline

    def fit_apply(self, frames: ArrayLike, progress: Show | None = None) -> Analysis:
        """`fit` and then `apply` on the same frames, without doing the work that they share twice."""
        show, origin = progress or show_nothing, Origin.of(frames)
        with serial_blas():
            observation, choices = self._start(frames, origin, show)
            self._recover(observation, show)
            return self._finish(observation, self._choose_model(observation, choices, show), origin)

    def examine(self, sample: ArrayLike, origin: Origin) -> tuple[Measurement, Choices]:
        """A sample past the door, and what its frames decide apart from the states."""
        measurement = measure(sample, self.instrument, self.settings, origin)
        order = examine_order(measurement, origin, refuse=self.settings["check_order"])
        sensor = measurement.sensor
        noises, saturation = noises_of(sensor), measurement.saturation_level or self.settings["saturation"]
        bound = _dark_bound(sensor.with_noises(noises))
        choices = Choices(one_or_all(noises), order, measurement.corrections.gamma, saturation, bound)
        return measurement.with_noises(noises), choices

    def measure(self, frames: ArrayLike, origin: Origin) -> Measurement:
        """The frames past the door, with the choices that have been made."""
        settings = self.settings
        if self.choices is not None:
            settings = cast(Settings, settings | replace(self.choices, ranks=None).as_settings())
        measurement = measure(frames, self.instrument, settings, origin, check_pattern=self.choices is None)
        if (kept := self.kept) is not None:
            measurement = measurement.cut(*kept)
        if self.blank is not None:
            check_blank_size(self.blank.stokes.shape, measurement.result_size)
            check_blank_bands(len(self.blank.like), len(measurement.instrument.each))
        return measurement

    def observe(self, frames: ArrayLike, origin: Origin) -> Observation:
        return Observation(self.measure(frames, origin), self.blank)

    def results(self, observation: Observation, origin: Origin, show: Show = show_nothing) -> Analysis:
        assert self.choices is not None
        self._recover(observation, show)
        settled = self.with_settings(**self.choices.as_settings(observation.measurement.result_size))
        fit = settled._decompose(observation, show)
        return self._finish(observation, fit and replace(fit, summary=self.choices.summary), origin)

    def blank_frames(self, gamma: Gamma) -> Measurement | None:
        """The blank past the door, with the sample's encoding. It is not yet moved."""
        frames = self.settings["blank"]
        if frames is None:
            return None
        if self.settings["gamma"] in ("auto", None):
            gamma = Origin.of(frames).gamma or gamma
        settings = self.with_settings(gamma=gamma, register=False, flicker=False).settings
        return measure(frames, self.instrument, settings, what="The blank")

    def with_settings(self, **changes: Any) -> Self:
        """A copy with other settings, which are not checked."""
        other = copy(self)
        other.settings = cast(Settings, self.settings | changes)
        return other

    def as_given(self) -> Self:
        """A copy that is not fitted, and has the choices of this one as its settings."""
        other = self.with_settings(**({} if self.choices is None else self.choices.as_settings() | {"init": "kmeans"}))
        other.choices = other.blank = None
        return other

    def images(self) -> dict[str, Any]:
        """The settings that are images."""
        settings: dict[str, Any] = dict(self.settings)
        return {name: settings[name] for name in IMAGES if np.ndim(settings[name]) >= 2}

    def crop(self, rows: slice, columns: slice) -> Self:
        """A copy for a part of the image. For a mosaic, start where its pattern does."""
        parts = {name: np.asanyarray(image)[..., rows, columns] for name, image in self.images().items()}
        other = self.with_settings(**parts)
        if self.blank is not None:
            other.blank = self.blank.cut(rows, columns)
        return other

    def _settled(self) -> Choices:
        if self.choices is None:
            raise InputError("The pipeline has not been fitted; call its `fit` with a sample of frames first.")
        return self.choices

    def _start(self, sample: ArrayLike, origin: Origin, show: Show) -> tuple[Observation, Choices]:
        show("Checking the frames")
        measurement, choices = self.examine(sample, origin)
        if not isinstance(self.instrument, Instrument):
            self.instrument = self.instrument.for_frames(len(measurement.frames))
        if blank := self.blank_frames(choices.gamma):
            check_blank_size(blank.size, measurement.size)
            check_blank_bands(len(blank.instrument.each), len(measurement.instrument.each))
            choices = replace(choices, blank_motion=blank_motion(blank, measurement, self.settings["register"]))
            self.blank = Blank.of(blank, choices.blank_motion, self.settings["method"])
        return Observation(measurement, self.blank), choices

    def _recover(self, observation: Observation, show: Show) -> None:
        show("Recovering the Stokes image")
        observation.recovered(self.settings["method"])

    def _choose_model(self, observation: Observation, choices: Choices, show: Show) -> Decomposition | None:
        fit = self._decompose(observation, show)
        self.choices = choices if fit is None else choices.with_model(fit)
        return fit

    def _decompose(self, observation: Observation, show: Show) -> Decomposition | None:
        if not self.settings["segment"]:
            return None
        show("Decomposing")

        def count(step: Progress) -> None:
            show(f"Decomposing: iteration {step.iteration}")

        return fit_model(observation, self.settings, None if show is show_nothing else count)

    def _finish(self, observation: Observation, fit: Decomposition | None, origin: Origin) -> Analysis:
        assert self.choices is not None
        measurement, method = observation.measurement, self.settings["method"]
        stokes, estimates = observation.recovered(method)
        if fit is not None and method == "model":
            stokes = fit.stokes if observation.unseen is None else np.where(observation.unseen, 0, fit.stokes)
        errors = Errors(stokes, estimates, self.blank, method == "model" or observation.unseen is not None)
        choices = replace(self.choices, saturation=measurement.saturation_level)
        height, width = measurement.size
        origin = origin.shrunk(measurement.instrument.shrink)
        record = Record(origin, measurement.instrument, self.settings, choices, f"{height} x {width} pixels")
        record = replace(record, planes=[measurement.corrections.as_json()])
        return Analysis(
            stokes,
            fit,
            measurement.without_samples(),
            Baseline.of(observation),
            record,
            measurement.corrections,
            errors,
        )


@documents(Settings)
def analyze(
    source: ArrayLike, instrument: InstrumentLike, *, progress: Show | None = None, **settings: Unpack[Settings]
) -> Analysis:
    """All that `stokesbtd run` computes; `.save(folder)` writes it.

    `source` is (M, [B,] H, W) frames, a raw mosaic, or what `read` returns, whose names and pixel size carry through.
    `instrument` is one of `instruments`, a matrix or a calibration, or a list of one for each band.
    `progress` is called with a few words at each step.
    """
    return Pipeline(instrument, **settings).fit_apply(source, progress)


def _dark_bound(sensor: Measurement) -> DarkBound | None:
    """Only a noise line that falls to 0 above a signal of 0 can show one."""
    cells = sensor.telling_cells
    if noise_of(cells).floor >= 0 or not sensor.instrument.takes_counts or not (level := dark_level_bound(cells)):
        return None
    to_s0 = np.linalg.pinv(cells.matrix)[0]
    typical = np.median(mix(to_s0, thin(cells.frames)))
    return DarkBound(level, float(np.clip(level * to_s0.sum() / typical, 0, 1)))
