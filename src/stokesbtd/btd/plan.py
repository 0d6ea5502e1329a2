"""What the data decides before the fit: the kind of scene, the states, the ranks, the weights and the labels."""

from dataclasses import dataclass

import numpy as np

from stokesbtd.btd.checks import Request, ranks_for
from stokesbtd.btd.labels import label_pixels
from stokesbtd.btd.mixtures import MixtureSearch
from stokesbtd.btd.problem import Problem
from stokesbtd.btd.ranks import choose_ranks
from stokesbtd.btd.selection import choose_states
from stokesbtd.btd.survey import survey_target
from stokesbtd.btd.target import reduce_measurement
from stokesbtd.core.matrix import mix
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise

_MODEL_ERROR = 0.15  # of a low-rank model of a real image, in each Stokes parameter, relative to the typical s0
_MOST_SOFTENING = 1e8
_OVERLAP = 0.25  # more keeps noise from leaking between the maps of close states; less suits gradual transitions


@dataclass(frozen=True)
class Plan:
    problem: Problem
    states: np.ndarray | None  # known before the fit
    scene: str | None = None
    labels: np.ndarray | None = None


def plain_plan(measurement: Measurement, request: Request, ranks: tuple[int, ...], scene: str | None = None) -> Plan:
    """Cost (5) and nothing else."""
    target = reduce_measurement(measurement, dtype=request.dtype)
    return Plan(Problem(target, ranks, fixed_states=request.states is not None), request.states, scene)


def plan_from_data(measurement: Measurement, request: Request, noise: Noise) -> Plan:
    variance, light = _typical_levels(measurement, noise)
    mixture = "mixture" if request.objective == "auto" else None
    if request.scene == "mixture":
        return plain_plan(measurement, request, MixtureSearch(measurement, request, variance).ranks(), mixture)

    softening = min((_MODEL_ERROR * light) ** 2 / variance, _MOST_SOFTENING) if variance else _MOST_SOFTENING
    target = reduce_measurement(measurement, softening, request.dtype)
    states, distinct = request.states, False
    if request.scene == "auto" or states is None:
        palette = choose_states(survey_target(target, measurement, noise), request.n_states, request.seed)
        states, distinct = palette.states if states is None else states, palette.distinct

    if request.scene == "auto" and not distinct:
        search = MixtureSearch(measurement, request, variance)
        if search.is_mixture():
            del target  # or two copies of the image would be in memory at once
            return plain_plan(measurement, request, search.ranks(), mixture)
    if request.objective == "paper" and request.rank is not None:
        del target
        return plain_plan(measurement, request, ranks_for(len(states), request.rank))

    if request.earlier is not None and request.states is None:
        from stokesbtd.metrics import pair_states  # SciPy is slow to import

        states = states[pair_states(request.earlier.s, states)[1]]
    labels = label_pixels(target, states, measurement.valid)
    if request.rank is None:
        spread = target.root @ np.linalg.pinv(measurement.matrix) / target.scale
        ranks = choose_ranks(target, states, labels, variance * spread @ spread.T)
    else:
        ranks = ranks_for(len(states), request.rank)
    if request.objective == "paper":
        del target
        return plain_plan(measurement, request, ranks)
    return Plan(Problem(target, ranks, fixed_states=True, overlap=_OVERLAP), states, "regions", labels)


def _typical_levels(measurement: Measurement, noise: Noise) -> tuple[float, float]:
    """The mean noise variance of a sample, and the root mean square of s0 through an instrument of norm 1."""
    stride = int(np.sqrt(measurement.frames[0].size / 2**12)) | 1
    frames = measurement.frames[:, ::stride, ::stride].astype(np.float64)
    present = np.ones(frames.shape, bool) if measurement.valid is None else measurement.valid[:, ::stride, ::stride]
    if not present.any():
        return float(noise.variance(np.array(measurement.peak))), measurement.peak
    whole = present.all(axis=0)
    s0 = mix(np.linalg.pinv(measurement.matrix)[0], frames)[whole] if whole.any() else frames[present]
    light = np.sqrt(np.mean(s0**2)) * np.linalg.norm(measurement.matrix, 2)
    return float(noise.variance(frames[present]).mean()), float(light)
