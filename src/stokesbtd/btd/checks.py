"""The checks on the number of states, their ranks and their values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.core.cone import as_states, is_physical
from stokesbtd.core.settings import whole
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError

Rank = int | tuple[int, ...] | None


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
        raise InputError(f"The states have shape {array.shape}; give one row of {size} Stokes parameters for each.")
    if not (np.isfinite(array).all() and (array[:, 0] > 0).all() and is_physical(array.T, 0.01).all()):
        raise InputError("A given state is not physical; each needs s0 > 0 and a degree of polarization of at most 1.")
    return as_states(array[:, 1:] / array[:, :1])  # typed values such as 0.71, 0.71 round to just outside


def agreed_count(counts: dict[str, int | None]) -> int | None:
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
