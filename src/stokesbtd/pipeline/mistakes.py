"""Stop when the frames contradict the instrument, and name what would fit."""

import re
from collections.abc import Sequence

import numpy as np

from stokesbtd.errors import InputError
from stokesbtd.optics import instruments
from stokesbtd.optics.order import OrderCheck, check_order
from stokesbtd.pipeline.corrections import Source
from stokesbtd.pipeline.settings import Settings
from stokesbtd.recovery.mosaic import RawMosaic

# The order that makes five frames of the other family fit the named one.
_FROM_OTHER_FAMILY = {"qlipp": ("polscope", (0, 4, 3, 1, 2)), "polscope": ("qlipp", (0, 3, 4, 2, 1))}


def examine_order(source: Source, settings: Settings, names: Sequence[str] = ()) -> tuple[OrderCheck | None, str]:
    """How well the frames fit and, if another order fits clearly better, a sentence that names it."""
    measurement = source.cells() if isinstance(source, RawMosaic) else source
    labels = [name.removeprefix("frame ") for name in names] or [str(index) for index in range(len(settings.matrix))]
    other_family, family_order = _FROM_OTHER_FAMILY.get(_family(settings), ("", None))
    likely = [order for order in (family_order, *_likely_orders(settings, labels)) if order]
    check = check_order(measurement.frames, measurement.instrument, measurement.valid, tuple(likely))
    if check is None or check.better_order is None:
        return check, ""
    order = check.better_order
    if settings.camera:
        cell = ",".join(str(settings.camera.cell[order.index(place)]) for place in range(4))
        given, better = f"The cell {settings.camera}", f"the cell {cell}"
        remedy = "give your camera's cell with --cell (its mirror images fit too)"
    elif order == family_order:
        given, better = f"The {_family(settings)} instrument", f"the order of {other_family}"
        remedy = f"use --instrument {other_family}"
    else:
        listed = ",".join(labels[index] for index in order)
        given, better = "The given order of the frames", f"the order {listed}"
        remedy = "give the true order with --channels (several may fit) or correct the instrument"
    return check, (
        f"{given} leaves a residual of {check.residual:.1%} beyond the noise, but {better} leaves "
        f"{check.better_residual:.1%}; {remedy}, or insist with --keep-order (check_order=False)."
    )


def check_named_angles(angles: Sequence[float], names: Sequence[str]) -> None:
    """Refuse frames whose names give the instrument's angles, perhaps rounded, in another order."""
    if len(names) != len(angles):
        return
    for named in zip(*map(_numbers_in, names), strict=False):
        if np.allclose(sorted(named), sorted(angles), atol=0.51) and not np.allclose(named, angles, atol=0.51):
            in_names, given = (",".join(f"{angle:g}" for angle in values) for values in (named, angles))
            raise InputError(
                f"The frames are named for the angles {in_names} but --angles is {given}; "
                "list the angles in the order of the frames, or reorder the frames with --channels."
            )


def _family(settings: Settings) -> str:
    matrix = np.asarray(settings.instrument, float)
    if len(matrix) == 5 and instruments.is_liquid_crystal(matrix):
        for family in _FROM_OTHER_FAMILY:
            if np.allclose(_azimuths(matrix), _azimuths(getattr(instruments, family)(0.1, 5)), atol=0.1):
                return family
    return ""


def _azimuths(matrix: np.ndarray) -> np.ndarray:
    return np.exp(1j * np.arctan2(matrix[1:, 2], matrix[1:, 1]))


def _likely_orders(settings: Settings, labels: Sequence[str]) -> list[tuple[int, ...]]:
    """The orders that undo the usual accidents: a cell that is the default after all, and numbers sorted as text."""
    if settings.camera:
        return [tuple(instruments.mosaic().cell.index(angle) for angle in settings.camera.cell)]
    as_numbers = sorted(range(len(labels)), key=lambda index: _numbers_in(labels[index]))
    return [tuple(as_numbers), tuple(np.argsort(np.argsort(labels, kind="stable")).tolist())]


def _numbers_in(name: str) -> list[float]:
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", name)]
