"""The checks on the settings of `decompose`."""

from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd import limits
from stokesbtd.errors import InputError
from stokesbtd.optics.cone import as_states, is_physical

Rank = int | tuple[int, ...] | None


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        shown = repr(value) if isinstance(value, str) else f"of type {type(value).__name__}"
        raise InputError(f"{name} is {shown}; choose from {', '.join(map(repr, choices))}.")


def check_whole(name: str, value: Any, low: int, high: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= (high or np.inf):
        span = f"from {low} to {high}" if high else f"of {low} or more"
        raise InputError(f"{name} is {value!r}; give a whole number {span}.")
    return int(value)


def check_tolerance(tol: object) -> None:
    if not isinstance(tol, Real) or not 0 <= float(tol) < np.inf:
        raise InputError(f"tol is {tol!r}; give a number of 0 or more, such as 1e-5.")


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
        sides = " but ".join(f"{source} gives {count}" for source, count in given.items())
        raise InputError(f"The settings disagree on the number of states: {sides}; make them agree or leave one out.")
    return next(iter(given.values()), None)
