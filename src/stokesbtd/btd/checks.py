"""The settings of a fit, checked against one another and against the image."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.btd.factors import Factors
from stokesbtd.core.bands import join_states
from stokesbtd.core.cone import as_states, is_physical
from stokesbtd.core.instrument import Instrument
from stokesbtd.core.settings import ModelSettings, whole
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError

_FLOAT32_CONDITION, _FLOAT32_TOL = 1e3, 1e-9

Rank = int | tuple[int, ...] | None


@dataclass(frozen=True)
class Request:
    """Checked settings, for one band. None leaves the choice to the data."""

    n_states: int | None
    rank: Rank
    states: np.ndarray | None
    earlier: Factors | None  # to start from
    earlier_states: np.ndarray | None  # whose number and order are kept, even if their maps have no factors
    objective: str
    scene: str
    dtype: type
    seed: int

    @property
    def wants_sharp_maps(self) -> bool:
        return self.rank is None and self.objective == "auto"


def make_requests(settings: ModelSettings, shape: tuple[int, int], instrument: Instrument) -> list[Request]:
    """One for each band."""
    count, start = len(instrument.each), settings["init"]
    states = [None] * count if settings["states"] is None else _by_band(settings["states"], count)
    earlier = [None] if isinstance(start, str) else list(start.band_terms)
    if len(earlier) not in (1, count):
        raise InputError(f"The earlier result has {len(earlier)} bands but the input has {count}; start from 'kmeans'.")
    parts = zip(instrument.each, states, earlier * (count // len(earlier)), strict=True)
    return [_make_request(settings, shape, band.matrix, given, terms) for band, given, terms in parts]


def given_states(requests: list[Request]) -> np.ndarray | None:
    """(R, K[, B])."""
    return None if requests[0].states is None else join_states([request.states for request in requests])


def _by_band(states: Any, count: int) -> list[Any]:
    with suppress(TypeError, ValueError):
        if count > 1 and np.shape(states)[2:] == (count,):
            return list(np.moveaxis(states, 2, 0))
    return [states] * count


def _make_request(
    settings: ModelSettings, shape: tuple[int, int], matrix: np.ndarray, states: ArrayLike | None, start: Any
) -> Request:
    size = matrix.shape[1]
    ranks = check_rank(settings["rank"], shape)
    fixed = None if states is None else check_states(states, size)
    earlier, earlier_states = start if isinstance(start, Factors) else None, start and start.s
    if earlier_states is not None and earlier is None:
        earlier_states = check_states(earlier_states, size)
    count = agreed_count(
        n_states=settings["n_states"],
        rank=len(ranks) if isinstance(ranks, tuple) else None,
        states=None if fixed is None else len(fixed),
        init=None if earlier_states is None else len(earlier_states),
    )
    if ranks is not None:
        ranks_for(count or 1, ranks)  # refuses too large a sum before any work is done
    if earlier is not None:
        theirs = (earlier.s.shape[1], earlier.a.shape[1], earlier.b.shape[1]), earlier.ranks
        ours = (size, *shape), earlier.ranks if ranks is None else ranks_for(len(earlier.ranks), ranks)
        if theirs != ours:
            raise InputError(
                f"The earlier result has shape {theirs[0]} and ranks {theirs[1]}, but this fit has shape {ours[0]} "
                f"and ranks {ours[1]}; start from one that matches, or from 'kmeans'."
            )
        ranks = earlier.ranks
    is_precise = np.linalg.cond(matrix) > _FLOAT32_CONDITION or 0 < (settings["tol"] or 0) < _FLOAT32_TOL
    dtype = np.float64 if is_precise else np.float32
    objective, scene = settings["objective"], settings["scene"]
    return Request(count, ranks, fixed, earlier, earlier_states, objective, scene, dtype, settings["seed"])


def check_whole(name: str, value: Any, low: int, high: float = math.inf) -> int:
    whole(low, high).check(name, value)
    return int(value)


def check_rank(rank: int | Sequence[int] | None, shape: tuple[int, ...]) -> Rank:
    if rank is None:
        return None
    several = isinstance(rank, list | tuple) or np.ndim(rank) > 0
    given: Any = rank if several else [rank]
    ranks = tuple(check_whole("The rank", value, 1) for value in given)
    if max(ranks, default=0) > min(shape):
        raise InputError(
            f"The rank {max(ranks)} is above the size of the {shape[0]} x {shape[1]} image; "
            f"give at most {min(shape)}, or leave it out."
        )
    return ranks if several else ranks[0]


def ranks_for(count: int, rank: int | tuple[int, ...]) -> tuple[int, ...]:
    ranks = rank if isinstance(rank, tuple) else (rank,) * count
    if sum(ranks) > limits.MAX_TOTAL_RANK:
        raise InputError(
            f"The ranks add up to {sum(ranks)}, above the limit of {limits.MAX_TOTAL_RANK}; "
            "use fewer states or a lower rank."
        )
    return ranks


def check_states(states: ArrayLike, size: int) -> np.ndarray:
    """(R, K) physical states with s0 = 1."""
    try:
        array = np.array(states, np.float64, ndmin=2)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim == 2 and array.shape[1] == size + 1 == 4:
        array = array[:, :3]  # what a linear instrument sees of them
    if array.ndim != 2 or array.shape[1] != size:
        raise InputError(
            f"The states have shape {array.shape}; give one row of {size} Stokes parameters for each, "
            "or (R, K, B) with the bands of the input."
        )
    if not (np.isfinite(array).all() and (array[:, 0] > 0).all() and is_physical(array.T, 0.01).all()):
        raise InputError("A given state is not physical; each needs s0 > 0 and a degree of polarization of at most 1.")
    return as_states(array[:, 1:] / array[:, :1])  # typed values such as 0.71, 0.71 round to just outside


def agreed_count(**counts: int | None) -> int | None:
    """The number of states, from each setting that implies one."""
    given = {
        source: check_whole("The number of states", count, 1, limits.MAX_STATES)
        for source, count in counts.items()
        if count is not None
    }
    if len(set(given.values())) > 1:
        sides = " but ".join(f"`{source}` gives {count}" for source, count in given.items())
        raise InputError(f"The settings disagree on the number of states: {sides}; make them agree or leave one out.")
    return next(iter(given.values()), None)
