"""Stop when the frames contradict the instrument, and name what would fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stokesbtd import instruments
from stokesbtd.core.instrument import Instrument
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.names import numbers_in
from stokesbtd.core.origin import Origin
from stokesbtd.core.settings import INSIST
from stokesbtd.prepare.order_search import OrderCheck, check_order
from stokesbtd.runtime.errors import InputError

# The order that makes five frames of the other family fit the named one.
_FROM_OTHER_FAMILY = {"qlipp": ("polscope", (0, 4, 3, 1, 2)), "polscope": ("qlipp", (0, 3, 4, 2, 1))}
_ROUNDED = 0.51  # degrees by which a name may differ from its angle


def examine_order(measurement: Measurement, origin: Origin, refuse: bool) -> OrderCheck | None:
    """How well the frames fit, with an objection if another order fits clearly better."""
    instrument, cells = measurement.instrument, measurement.telling_cells
    labels = origin.frame_labels(len(cells.frames))
    other_family, family_order = _FROM_OTHER_FAMILY.get(instrument.family, ("", ()))
    likely = [family_order, *_likely_orders(instrument, labels)] if family_order else _likely_orders(instrument, labels)
    check = check_order(cells.frames, cells.matrix, cells.valid, tuple(likely))
    if check is None or check.better_order is None:
        return check
    order = check.better_order
    if instrument.cell:
        cell = ",".join(str(instrument.cell[order.index(place)]) for place in range(4))
        given, better = f"The cell {instrument.cell_text}", f"the cell {cell}"
        remedy = "give your camera's own with `cell` (its mirror images fit too)"
    elif order == family_order:
        given, better = f"The {instrument.family} instrument", f"the order of {other_family}"
        remedy = f"use `sb.instruments.{other_family}`"
    else:
        given, better = "The given order of the frames", f"the order {','.join(labels[index] for index in order)}"
        remedy = "give the true order with `channels` (several may fit) or correct the instrument"
    objection = (
        f"{given} leaves a residual of {check.residual:.1%} beyond the noise, "
        f"but {better} leaves {check.better_residual:.1%}; {remedy}, {INSIST}."
    )
    if refuse:
        raise InputError(objection)
    return replace(check, objection=objection)


def check_named_angles(angles: Sequence[float], names: Sequence[str]) -> None:
    """Refuse frames whose names give the instrument's angles in another order."""
    if len(names) != len(angles):
        return
    columns = [np.array(column) for column in numbers_in(names)]
    if all("-" in name for name in names):  # perhaps a sign after all
        columns += [0 - column for column in columns]
    for named in columns:
        if _are_reordered(named, np.array(angles)):
            in_names, given = (",".join(f"{angle:g}" for angle in values) for values in (named, angles))
            raise InputError(
                f"The frames are named for the angles {in_names} but `angles` is {given}; "
                f"list the angles in the order of the frames, reorder the frames with `channels`, {INSIST}."
            )


def _are_reordered(named: np.ndarray, angles: np.ndarray) -> bool:
    def agree(first: np.ndarray, second: np.ndarray) -> bool:
        return np.allclose(first, second, atol=_ROUNDED)

    folded_names, folded_angles = ((values + _ROUNDED) % 180 for values in (named, angles))
    if agree(folded_names, folded_angles):
        return False
    if agree(np.sort(named), np.sort(angles)):
        return True
    # -45 in one list may be 135 in the other, unless the angles simply count the other way round.
    has_negative = min(named.min(), angles.min()) < 0
    return has_negative and not agree(named, -angles) and agree(np.sort(folded_names), np.sort(folded_angles))


def _likely_orders(instrument: Instrument, labels: Sequence[str]) -> list[tuple[int, ...]]:
    """The orders that undo the usual accidents: a cell that is the default after all, and numbers sorted as text."""
    if instrument.cell:
        return [tuple(instruments.mosaic().cell.index(angle) for angle in instrument.cell)]
    columns = np.array([range(len(labels)), *numbers_in(labels)[::-1]])
    as_text = np.argsort(np.argsort(labels, kind="stable"))
    return [tuple(np.lexsort(columns).tolist()), tuple(as_text.tolist())]
