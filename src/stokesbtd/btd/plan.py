"""What the data decides: the kind of scene, the states and the labels, and whether a low-rank model is to be fitted."""

from dataclasses import dataclass

import numpy as np

from stokesbtd.btd.band import Band
from stokesbtd.btd.checks import Request, given_states, ranks_for
from stokesbtd.btd.hot_pixels import without_hot_pixels
from stokesbtd.btd.mixtures import MixtureSearch
from stokesbtd.btd.problem import Problem
from stokesbtd.btd.target import reduce_measurement
from stokesbtd.core.matrix import mix
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.settings import PER_PIXEL
from stokesbtd.regions.labels import label_pixels
from stokesbtd.regions.maps import SharpMaps, can_unmix, overlap, unmix
from stokesbtd.regions.observation import Observation
from stokesbtd.regions.quick_labels import label_quickly
from stokesbtd.regions.ranks import needed_ranks
from stokesbtd.regions.states import choose_states
from stokesbtd.regions.survey import survey

_MODEL_ERROR = 0.15  # of a low-rank model of a real image, in each Stokes parameter, relative to the typical s0
_MOST_SOFTENING = 1e8
_OVERLAP = 0.25  # more keeps noise from leaking between the maps of close states; less suits gradual transitions


@dataclass(frozen=True)
class Plan:
    model: Problem | SharpMaps  # still to be solved, or finished
    frames: Measurement  # that the model is judged by
    states: np.ndarray | None  # known before the fit
    scene: str | None = None
    labels: np.ndarray | None = None
    summary: bool = False


@dataclass(frozen=True)
class Reading:
    """What all bands share."""

    is_mixture: bool = False
    search: MixtureSearch | None = None  # that showed it
    states: np.ndarray | None = None  # (R, K[, B]) of regions
    labels: np.ndarray | None = None
    summary: bool = False


def read_scene(bands: list[Band], requests: list[Request], lead: int) -> Reading:
    """Regions are read from all bands, and a mixture is looked for in the `lead`."""
    observation, request = bands[lead].observation, requests[lead]
    if request.objective == "paper" and request.n_states is not None and request.rank is not None:
        return Reading()
    if request.scene == "mixture":
        return Reading(is_mixture=True)
    states, summary = given_states(requests), False
    if request.scene == "auto" or states is None:
        surveyed = survey(observation.points)
        palette = choose_states(surveyed, request.n_states)
        if request.scene == "auto" and palette.may_be_mixture:
            search = _search(bands[lead], request)
            if search.is_mixture():
                return Reading(True, search)
            if states is not None and request.wants_sharp_maps and overlap(surveyed, states):
                return Reading(is_mixture=True)
        states, summary = palette.states if states is None else states, palette.summary
    if request.earlier_states is not None and request.states is None:
        from stokesbtd.metrics import pair_states  # SciPy is slow to import

        states = states[pair_states(request.earlier_states, np.atleast_3d(states)[..., lead])[1]]
    if request.objective == "paper" and request.rank is not None:
        return Reading(states=states)
    return Reading(states=states, labels=_labels(observation, bands, states), summary=summary)


def _labels(observation: Observation, bands: list[Band], states: np.ndarray) -> np.ndarray:
    if observation.method not in PER_PIXEL:
        frames = [] if observation.recovery.mosaic else [band.noisy_frames for band in bands]
        return label_pixels(observation.points, states, frames)
    measurement, blank = observation.measurement, observation.blank
    scales = [1.0] * len(bands) if blank is None else [1 / light for light in blank.brightness]
    noises = [noise.scaled(scale) for noise, scale in zip(observation.recovery.noises, scales, strict=True)]
    matrices = [band.matrix for band in measurement.instrument.each]
    unit = (measurement.peak or 1.0) * max(scales) / np.abs(measurement.matrix).max()
    return label_quickly(observation.recovered(observation.method)[0], states, matrices, noises, unit)


def make_plan(band: Band, request: Request, reading: Reading) -> Plan:
    if reading.is_mixture:
        return _mixture_plan(band, request, reading.search)
    if reading.states is None:
        assert request.n_states is not None and request.rank is not None
        return _plain_plan(band.frames, request, ranks_for(request.n_states, request.rank))
    states = np.ascontiguousarray(np.atleast_3d(reading.states)[..., band.index])
    if reading.labels is None:
        assert request.rank is not None
        return _plain_plan(band.noisy_frames, request, ranks_for(len(states), request.rank))
    return _regions_plan(band, request, states, reading.labels, reading.summary)


def _plain_plan(frames: Measurement, request: Request, ranks: tuple[int, ...]) -> Plan:
    """Cost (5) and nothing else."""
    problem = Problem(reduce_measurement(frames, dtype=request.dtype), ranks, fixed_states=request.states is not None)
    return Plan(problem, frames, request.states, "mixture" if request.objective == "auto" else None)


def _search(band: Band, request: Request) -> MixtureSearch:
    frames = _for_fitting(band.cells, request)
    return MixtureSearch(frames, request, _typical_levels(frames)[0])


def _for_fitting(frames: Measurement, request: Request) -> Measurement:
    return without_hot_pixels(frames) if request.objective == "auto" else frames


def _mixture_plan(band: Band, request: Request, found: MixtureSearch | None) -> Plan:
    """Unless the maps are known to be of low rank, a few states are unmixed in each pixel.

    Unknown states of several bands are not, since only their maps tell which belong together.
    """
    states, search = request.states, found
    if found is None and request.wants_sharp_maps:
        if states is None and not band.observation.measurement.instrument.bands:
            search = _search(band, request)
            states = search.states_unless_of_low_rank()
        if states is not None and can_unmix(states):
            return Plan(unmix(band.points, states), band.samples, states, "mixture")
    search = search or _search(band, request)
    return _plain_plan(_for_fitting(band.noisy_frames, request), request, search.ranks())


def following_plan(band: Band, request: Request, ranks: tuple[int, ...]) -> Plan:
    """For another band, once one has been fitted freely."""
    return _plain_plan(_for_fitting(band.noisy_frames, request), request, ranks)


def _regions_plan(band: Band, request: Request, states: np.ndarray, labels: np.ndarray, summary: bool) -> Plan:
    if request.wants_sharp_maps:
        light = band.stokes[0].astype(np.float32, copy=False)
        maps = SharpMaps(states, light.clip(0) if band.observation.method == "pinv" else light, labels)
        return Plan(maps, band.samples, states, "regions", summary=summary)
    frames = _for_fitting(band.noisy_frames, request)
    if request.rank is None:
        return _plain_plan(frames, request, _ranks_of_regions(frames, states, labels))
    variance, light = _typical_levels(frames)
    softening = min((_MODEL_ERROR * light) ** 2 / variance, _MOST_SOFTENING) if variance else _MOST_SOFTENING
    target = reduce_measurement(frames, softening, request.dtype)
    problem = Problem(target, ranks_for(len(states), request.rank), fixed_states=True, overlap=_OVERLAP)
    return Plan(problem, frames, states, "regions", labels, summary)


def _ranks_of_regions(frames: Measurement, states: np.ndarray, labels: np.ndarray) -> tuple[int, ...]:
    """Of the measured brightness of each region, beyond its noise."""
    responses, numbers = states @ frames.matrix.T, np.arange(1, len(states) + 1)
    responses /= np.linalg.norm(responses, axis=1, keepdims=True)

    def maps(rows: slice) -> np.ndarray:
        return np.asarray(mix(responses, frames.frames[:, rows]) * (labels[rows] == numbers[:, None, None]))

    areas = np.bincount(labels.ravel(), minlength=len(states) + 1)[1:]
    return needed_ranks(maps, frames.size, _typical_levels(frames)[0] * areas)


def _typical_levels(measurement: Measurement) -> tuple[float, float]:
    """The mean noise variance of a sample, and the root mean square of s0 through an instrument of norm 1."""
    noise, stride = measurement.noise, int(np.sqrt(measurement.frames[0].size / 2**12)) | 1
    assert noise is not None
    frames = measurement.frames[:, ::stride, ::stride].astype(np.float64)
    present = np.ones(frames.shape, bool) if measurement.valid is None else measurement.valid[:, ::stride, ::stride]
    if not present.any():
        return float(noise.variance(np.array(measurement.peak))), measurement.peak
    whole = present.all(axis=0)
    s0 = mix(np.linalg.pinv(measurement.matrix)[0], frames)[whole] if whole.any() else frames[present]
    light = np.sqrt(np.mean(s0**2)) * np.linalg.norm(measurement.matrix, 2)
    return float(noise.variance(frames[present]).mean()), float(light)
