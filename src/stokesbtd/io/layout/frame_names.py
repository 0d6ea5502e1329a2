"""Which channels or files are the frames, and in what order."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from stokesbtd.core.names import numbers_in
from stokesbtd.runtime.errors import InputError

Channels = Sequence[str | int]

_STATE = re.compile(r"(?<![a-z])state[ _-]?(\d+)", re.IGNORECASE)
_NUMBER = re.compile(r"(\d+(?:[.,]\d+)?)")


def natural_key(name: str) -> list[str | float]:
    """Sorts frame_2 before frame_10."""
    parts = _NUMBER.split(name.casefold())
    return [float(part.replace(",", ".")) if index % 2 else part for index, part in enumerate(parts)]


def listing(names: Sequence[str], limit: int = 12) -> str:
    return ", ".join(names if len(names) <= limit else [*names[: limit - 2], "...", names[-1]])


def series_hint(count: int, n_frames: int | None) -> str:
    """The end of a remedy, for frames that could make several measurements."""
    is_multiple = n_frames and count > n_frames and count % n_frames == 0
    return ", or give `axes='TCYX'` if they are a series" if is_multiple else ""


def choose_frames(
    names: Sequence[str], channels: Channels | None, n_frames: int | None, given: str | None
) -> tuple[list[int], str]:
    """Indices into `names`, and how they were found.

    `given` says where the order of `names` comes from ("stored", "given"), or is None if it means nothing.
    """
    if channels is not None:
        return _pick(names, channels), "as chosen"
    if list(names[:3]) == ["s0", "s1", "s2"] and "DoP" in names:  # our own output, whose maps are named like states
        return list(range(names.index("DoP"))), "of the Stokes image"
    states = _states(names)
    if states:
        return states, "by state number" + _left_out(names, states)
    may_leave_out = given is None or (given == "stored" and n_frames)
    family = _numbered_family(names, n_frames if may_leave_out else len(names))
    family_names = [names[index] for index in family]
    numeric = _numeric_order(family_names)
    if numeric is None:
        if given is None and len(names) > 1:
            raise InputError(
                f"The names {listing(names)} do not show the order of the frames; "
                f"list them with `channels` in the order of the instrument's rows{series_hint(len(names), n_frames)}."
            )
        return list(range(len(names))), f"in the order {given or 'stored'}"
    order = [family[index] for index in numeric]
    if given is not None and order != family and not sorted_as_text(family_names):
        raise InputError(
            f"The frames are {given} as {listing(family_names)} but their names count "
            f"{listing([names[index] for index in order])}; "
            "list them with `channels` in the order of the instrument's rows."
        )
    return order, "in numeric order" + _left_out(names, order)


def _left_out(names: Sequence[str], used: list[int]) -> str:
    others = [names[index] for index in sorted(set(range(len(names))) - set(used))]
    return f", leaving out {listing(others)}" if others else ""


def _states(names: Sequence[str]) -> list[int]:
    found = sorted((int(match[1]), index) for index, name in enumerate(names) if (match := _STATE.search(name)))
    numbers = [number for number, _ in found]
    if len(found) < 3 or len(set(numbers)) < len(numbers):
        return []
    if numbers[0] > 1 or numbers[-1] - numbers[0] >= len(numbers):
        raise InputError(
            f"The states {listing([names[index] for _, index in found])} skip a number; "
            "restore the missing frame, or list the others with `channels` and give a matrix file with their rows."
        )
    return [index for _, index in found]


def name_pattern(name: str) -> tuple[str, ...]:
    """What is left of a name without its numbers."""
    return tuple(part.rstrip("+-") for part in _NUMBER.split(name.casefold())[::2])


def _numbered_family(names: Sequence[str], n_frames: int | None) -> list[int]:
    """Of frames with other files among them (dark, mask), the names that differ only in numbers."""
    sizes = Counter(map(name_pattern, names))
    families = [pattern for pattern, size in sizes.items() if size >= 3]
    fitting = [pattern for pattern in families if sizes[pattern] == n_frames]
    if not fitting and len(names) != n_frames:  # so that a wrong count is named as such
        fitting = families
    return [index for index, name in enumerate(names) if len(fitting) != 1 or name_pattern(name) == fitting[0]]


def _counters(names: Sequence[str]) -> list[list[float]]:
    """Each number that differs between the names, as a column."""
    if len(set(map(name_pattern, names))) > 1:
        return []
    return [column for column in numbers_in(names) if len(set(column)) > 1]


def _numeric_order(names: Sequence[str]) -> list[int] | None:
    """None unless every number that counts the names agrees."""
    orders = {
        tuple(sorted(range(len(names)), key=column.__getitem__))
        for column in _counters(names)
        if len(set(column)) == len(names)
    }
    return list(orders.pop()) if len(orders) == 1 else None


def sorted_as_text(names: Sequence[str]) -> bool:
    """As a shell sorts: by code point, or ignoring case and punctuation as most locales do."""
    ending = [name + ".x" for name in names]
    forms = names, ending, [re.sub(r"[\W_]", "", name).casefold() for name in ending]
    return any(all(first <= second for first, second in pairwise(form)) for form in forms)


def _pick(names: Sequence[str], channels: Channels) -> list[int]:
    wanted = [str(channel).strip() for channel in channels]
    counters = _counters(names)
    by_name = [_find(names, counters, channel) for channel in wanted]
    by_place = [int(channel) if channel.isdecimal() and int(channel) < len(names) else None for channel in wanted]
    readings = [by_name, by_place] if any(isinstance(channel, str) for channel in channels) else [by_place, by_name]
    for reading in readings:
        found = [index for index in reading if index is not None]
        if wanted and len(found) == len(wanted):
            if len(set(found)) < len(found):
                raise InputError(f"The channels {listing(wanted)} name a frame twice; list each frame once.")
            return found
    unknown = [channel for channel, index in zip(wanted, by_name, strict=True) if index is None]
    raise InputError(
        f"No single channel matches {listing(unknown) or 'an empty list'}; "
        f"choose from {listing(names, 40)}, by name or by place from 0 to {len(names) - 1}."
    )


def _find(names: Sequence[str], counters: list[list[float]], channel: str) -> int | None:
    """The one name that is `channel`, is its file name, is counted by it, or holds it as a word."""
    stem = re.split(r"[/\\]", re.sub(r"(\.ome)?\.[a-z]+$", "", channel.casefold()))[-1]
    word = re.compile(rf"(?<![^\W_]){re.escape(channel)}(?![^\W_])", re.IGNORECASE)
    tests = [[name == channel for name in names], [name.casefold() in (channel.casefold(), stem) for name in names]]
    if re.fullmatch(r"[+-]?\d+(\.\d+)?", channel):
        tests += [[value == float(channel) for value in column] for column in counters]
    else:
        tests.append([bool(word.search(name)) for name in names])
    return next((matches.index(True) for matches in tests if sum(matches) == 1), None)
