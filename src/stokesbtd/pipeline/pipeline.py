"""From raw frames to results: `fit` settles what the data decides, and `apply` uses it. Nothing here touches a file."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, Self, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.btd.decompose import fit_model
from stokesbtd.btd.model import Decomposition
from stokesbtd.core.instrument import InstrumentLike, as_instrument
from stokesbtd.core.matrix import mix
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise
from stokesbtd.core.origin import Origin
from stokesbtd.core.preview import thin
from stokesbtd.core.settings import Gamma, Settings, documents, resolve
from stokesbtd.pipeline.analysis import Analysis
from stokesbtd.pipeline.blank import Blank, blank_motion, check_blank_size
from stokesbtd.pipeline.choices import Choices, DarkBound
from stokesbtd.pipeline.record import Record
from stokesbtd.prepare.door import measure
from stokesbtd.prepare.noise.dark_level import dark_level_bound
from stokesbtd.prepare.noise.estimate import noise_of
from stokesbtd.prepare.order_check import examine_order
from stokesbtd.recovery.pixelwise import least_squares
from stokesbtd.recovery.recover import Recovery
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

    def fit(self, sample: ArrayLike, progress: Show | None = None) -> Self:
        """Decide from these frames all that the settings leave open."""
        with serial_blas():
            self._fit(sample, Origin.of(sample), progress or show_nothing)
        return self

    def apply(self, frames: ArrayLike, progress: Show | None = None) -> Analysis:
        """The results for these frames, with what `fit` has decided. The pipeline does not change."""
        if self.choices is None:
            raise InputError("The pipeline has not been fitted; call its `fit` with a sample of frames first.")
        show, origin = progress or show_nothing, Origin.of(frames)
        with serial_blas():
            recovery = Recovery(self.measure(frames, origin))
            separate = recovery.frames()
            settled = self.with_settings(**self.choices.as_settings(separate.size))
            fit = settled._decompose(separate, show)
            baseline = self._baseline(separate)
            del separate
            return self._finish(recovery, fit, baseline, origin, show)

    def fit_apply(self, frames: ArrayLike, progress: Show | None = None) -> Analysis:
        """`fit` and then `apply` on the same frames, without doing the work that they share twice."""
        show, origin = progress or show_nothing, Origin.of(frames)
        with serial_blas():
            return self._finish(*self._fit(frames, origin, show), origin, show)

    def examine(self, sample: ArrayLike, origin: Origin) -> tuple[Measurement, Choices]:
        """A sample past the door, and what its frames decide apart from the states."""
        measurement = measure(sample, self.instrument, self.settings, origin)
        order = examine_order(measurement, origin, refuse=self.settings["check_order"])
        sensor = measurement.sensor
        noise, saturation = noise_of(sensor), measurement.saturation_level or self.settings["saturation"]
        choices = Choices(noise, order, measurement.corrections.gamma, saturation, _dark_bound(sensor, noise))
        return replace(measurement, noise=measurement.noise or noise), choices

    def measure(self, frames: ArrayLike, origin: Origin) -> Measurement:
        """The frames past the door, with the choices that have been made."""
        settings = self.settings
        if self.choices is not None:
            settings = cast(Settings, settings | replace(self.choices, ranks=None).as_settings())
        measurement = measure(frames, self.instrument, settings, origin)
        if (kept := self.kept) is not None:
            measurement = measurement.sampled(lambda image: image[..., *kept].copy())
        if self.blank is not None:
            check_blank_size(self.blank.stokes.shape, measurement.size)
        return measurement

    def blank_frames(self, gamma: Gamma) -> Measurement | None:
        """The blank past the door, with the sample's encoding. It is not yet moved."""
        frames = self.settings["blank"]
        if frames is None:
            return None
        if self.settings["gamma"] in ("auto", None):
            gamma = Origin.of(frames).gamma or gamma
        settings = self.with_settings(gamma=gamma, register=False, flicker=False).settings
        return measure(frames, self.instrument, settings, what="The blank")

    def for_model(self, separate: Measurement) -> Measurement:
        """What is decomposed. The model has no use for lower bounds."""
        if self.blank is not None:
            return self.blank.divide_frames(separate)
        return (
            separate if separate.saturated is None else replace(separate, saturated=None).with_frames(separate.frames)
        )

    def with_settings(self, **changes: Any) -> Self:
        """A copy with other settings, which are not checked."""
        other = copy(self)
        other.settings = cast(Settings, self.settings | changes)
        return other

    def images(self) -> dict[str, Any]:
        """The settings that are images."""
        settings: dict[str, Any] = dict(self.settings)
        return {name: settings[name] for name in ("dark", "mask", "blank") if np.ndim(settings[name]) >= 2}

    def crop(self, rows: slice, columns: slice) -> Self:
        """A copy for a part of the image. For a mosaic, start on even rows and columns."""
        parts = {name: np.asanyarray(image)[..., rows, columns] for name, image in self.images().items()}
        other = self.with_settings(**parts)
        if self.blank is not None:
            other.blank = replace(self.blank, stokes=np.array(self.blank.stokes[:, rows, columns]))
        return other

    def _fit(self, sample: ArrayLike, origin: Origin, show: Show) -> tuple[Recovery, Decomposition | None, np.ndarray]:
        show("Checking the frames")
        measurement, choices = self.examine(sample, origin)
        if blank := self.blank_frames(choices.gamma):
            check_blank_size(blank.size, measurement.size)
            choices = replace(choices, blank_motion=blank_motion(blank, measurement, self.settings["register"]))
            self.blank = Blank.of(blank, choices.blank_motion, self.settings["method"])
        recovery = Recovery(measurement)
        separate = recovery.frames()
        fit = self._decompose(separate, show)
        self.choices = choices if fit is None else choices.with_model(fit)
        return recovery, fit, self._baseline(separate)

    def _decompose(self, separate: Measurement, show: Show) -> Decomposition | None:
        if not self.settings["segment"]:
            return None
        show("Decomposing")
        return fit_model(
            self.for_model(separate), self.settings, lambda step: show(f"Decomposing: iteration {step.iteration}")
        )

    def _baseline(self, separate: Measurement) -> np.ndarray:
        """The pseudo-inverse of the pixels that a report shows."""
        stokes = least_squares(separate.sampled(thin))
        return stokes if self.blank is None else replace(self.blank, stokes=thin(self.blank.stokes)).divide(stokes)

    def _finish(
        self, recovery: Recovery, fit: Decomposition | None, baseline: np.ndarray, origin: Origin, show: Show
    ) -> Analysis:
        assert self.choices is not None
        measurement = recovery.measurement
        if fit is not None and self.settings["method"] == "model":
            stokes = fit.stokes
        else:
            show("Recovering the Stokes image")
            stokes = recovery.stokes(self.settings["method"])
            if self.blank is not None:
                stokes = self.blank.divide(stokes)
        if (unseen := _unseen_areas(measurement)) is not None:
            stokes, baseline = np.where(unseen, 0, stokes), np.where(thin(unseen), 0, baseline)
        choices = replace(self.choices, saturation=measurement.saturation_level)
        height, width = measurement.size
        record = Record(origin, measurement.instrument, self.settings, choices, f"{height} x {width} pixels")
        record = replace(record, planes=[measurement.corrections.as_json()])
        saturated = count_saturated(measurement.saturated, measurement.size)
        return Analysis(stokes, fit, saturated, baseline, record, measurement.corrections)


@documents(Settings)
def analyze(
    source: ArrayLike, instrument: InstrumentLike, *, progress: Show | None = None, **settings: Unpack[Settings]
) -> Analysis:
    """All that `stokesbtd run` computes; `.save(folder)` writes it.

    `source` is (M, H, W) frames, a raw mosaic, or what `read` returns, whose names and pixel size carry through.
    `instrument` is one of `instruments`, a matrix or a calibration. `progress` is called with a few words at each step.
    """
    return Pipeline(instrument, **settings).fit_apply(source, progress)


def _dark_bound(sensor: Measurement, noise: Noise) -> DarkBound | None:
    """Only a noise line that falls to 0 above a signal of 0 can show one."""
    if noise.floor >= 0 or not sensor.instrument.takes_counts or not (level := dark_level_bound(sensor.cells)):
        return None
    to_s0 = np.linalg.pinv(sensor.cells.matrix)[0]
    typical = np.median(mix(to_s0, thin(sensor.cells.frames)))
    return DarkBound(level, float(np.clip(level * to_s0.sum() / typical, 0, 1)))


def count_saturated(saturated: np.ndarray | None, size: tuple[int, ...]) -> np.ndarray:
    if saturated is None:
        return np.zeros(size, np.uint8)
    return saturated.sum(axis=0, dtype=np.uint16).clip(0, 255).astype(np.uint8)


def _unseen_areas(measurement: Measurement) -> np.ndarray | None:
    """Areas of at least 3 x 3 pixels without a sample. Neighbours can stand in for a bad pixel, but not for these."""
    present = measurement.present
    if present is None or (seen := present.any(axis=0)).all():
        return None
    from scipy import ndimage  # slow to import

    return ndimage.maximum_filter(ndimage.minimum_filter(~seen, 3), 3)
