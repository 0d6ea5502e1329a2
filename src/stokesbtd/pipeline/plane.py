"""One plane, or one tile of it, from raw frames to results. Nothing here touches a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.btd.decompose import decompose
from stokesbtd.btd.model import Decomposition
from stokesbtd.errors import InputError
from stokesbtd.measurement import Measurement
from stokesbtd.optics.order import OrderCheck
from stokesbtd.pipeline import blank
from stokesbtd.pipeline.analysis import Analysis, Origin
from stokesbtd.pipeline.corrections import Source, check_frames, correct, raw_frames
from stokesbtd.pipeline.memory import check_memory
from stokesbtd.pipeline.mistakes import examine_order
from stokesbtd.pipeline.settings import FIT_OPTIONS, Blank, Settings, make_settings
from stokesbtd.preview import thin
from stokesbtd.recovery.api import recover_checked
from stokesbtd.recovery.mosaic import RawMosaic
from stokesbtd.recovery.noise import Noise, resolve_noise
from stokesbtd.recovery.pixelwise import least_squares

Show = Callable[[str], None]


@dataclass(frozen=True)
class Prepared:
    """Checked frames with gamma and dark level undone, and what was learned from them."""

    source: Source
    noise: Noise
    level: float | None  # of saturation, in raw units
    order: OrderCheck | None
    objection: str  # names an order that fits clearly better, or is empty

    @property
    def measurement(self) -> Measurement:
        """Frames at full resolution. For a mosaic this demosaics."""
        return self.source.measurement() if isinstance(self.source, RawMosaic) else self.source


def analyze(source: ArrayLike, instrument: Any, *, progress: Show | None = None, **settings: Any) -> Analysis:
    """All that `stokesbtd run` computes; `.save(folder)` writes it.

    `source` is (M, H, W) frames, a raw mosaic, or what `read` returns, whose names and pixel size carry through.
    `instrument` is a matrix, a mosaic or a calibration. The keywords are the fields of `Settings`.
    `progress` is called with a few words at each step.
    """
    shape: tuple[int, ...] = getattr(source, "shape", ())
    return process(source, make_settings(instrument, shape[0] if len(shape) == 3 else None, **settings), progress)


def prepare(raw: ArrayLike, settings: Settings, names: Sequence[str] = ()) -> Prepared:
    """Check and correct the frames, and estimate their noise. Messages call the frames by their `names`."""
    frames = raw_frames(raw, settings)
    check_memory(frames.shape, frames.dtype, settings)
    blank.check_blank_size(settings, frames.shape)
    check_frames(frames, settings, names)
    source, level = correct(frames, settings)
    order, objection = examine_order(source, settings, names)
    if objection and settings.check_order:
        raise InputError(objection)
    noise = source.noise(settings.noise) if isinstance(source, RawMosaic) else resolve_noise(source, settings.noise)
    return Prepared(source, noise, level, order, objection)


def survey_input(raw: ArrayLike, settings: Settings) -> tuple[Measurement, Noise]:
    """What `process` decomposes."""
    prepared = prepare(raw, settings)
    return blank.divide_frames(prepared.measurement, prepared.noise, blank.with_measured_blank(settings).blank)


def process(raw: ArrayLike, settings: Settings, progress: Show | None = None, origin: Origin | None = None) -> Analysis:
    """Correct, decompose and recover."""
    show = progress or (lambda _: None)
    show("Checking the frames")
    origin = origin or Origin.of(raw, settings.dark, settings.blank, settings.mask)
    prepared = prepare(raw, settings, origin.channel_names)
    settings = blank.with_measured_blank(settings)
    measurement = prepared.measurement
    fit = None
    if settings.segment:  # first, as it is the step that may still refuse a setting
        show("Decomposing")
        fit = _decompose(*blank.divide_frames(measurement, prepared.noise, settings.blank), settings, show)
    baseline = _preview_of_pseudo_inverse(measurement, settings.blank)
    del measurement
    if fit is not None and settings.method == "model":
        stokes = fit.stokes
    else:
        show("Recovering the Stokes image")
        stokes = blank.divide(recover_checked(prepared.source, settings.method, prepared.noise), settings.blank)
    saturated = _count_saturated(prepared.source, stokes.shape[1:])
    if (unseen := _unseen_areas(prepared.source, saturated)) is not None:
        stokes, baseline = np.where(unseen, 0, stokes), np.where(thin(unseen), 0, baseline)
    return Analysis(stokes, fit, saturated, baseline, settings, prepared.noise, prepared.level, prepared.order, origin)


def _decompose(measurement: Measurement, noise: Noise, settings: Settings, show: Show) -> Decomposition:
    return decompose(
        measurement.frames,
        measurement.instrument,
        noise=noise,
        mask=measurement.valid,
        saturation=None,
        callback=lambda progress: show(f"Decomposing: iteration {progress.iteration}"),
        **{name: getattr(settings, name) for name in FIT_OPTIONS},
    )


def _preview_of_pseudo_inverse(measurement: Measurement, reference: Blank | None) -> np.ndarray:
    arrays = {name: getattr(measurement, name) for name in ("frames", "valid", "saturated")}
    small: dict[str, Any] = {name: thin(array) for name, array in arrays.items() if array is not None}
    stokes = least_squares(replace(measurement, **small))
    return blank.divide(stokes, reference and replace(reference, stokes=thin(reference.stokes)))


def _count_saturated(source: Source, shape: tuple[int, ...]) -> np.ndarray:
    if source.saturated is None:
        return np.zeros(shape, np.uint8)
    return source.saturated.reshape(-1, *shape).sum(axis=0, dtype=np.uint16).clip(0, 255).astype(np.uint8)


def _unseen_areas(source: Source, saturated: np.ndarray) -> np.ndarray | None:
    """Areas of at least 3 x 3 pixels without a sample. Neighbours can stand in for a bad pixel, but not for these."""
    if source.valid is None:
        return None
    unseen = ~source.valid.reshape(-1, *saturated.shape).any(axis=0) & (saturated == 0)
    if not unseen.any():
        return None
    from scipy import ndimage  # slow to import

    return ndimage.maximum_filter(ndimage.minimum_filter(unseen, 3), 3)
