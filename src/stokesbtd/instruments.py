"""The families of instruments. Each gives one row a frame, with columns s0, s1, s2[, s3]. Angles are in degrees.

The command line takes its names and options from this module, which therefore loads NumPy only when it is used.
"""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Annotated, Any

from stokesbtd.core.settings import Function, Setting, one_of
from stokesbtd.runtime import limits
from stokesbtd.runtime.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from stokesbtd.core.instrument import Instrument

FAMILIES: dict[str, Callable[..., "Instrument"]] = {}
REQUIRED, FROM_INPUT = "required", "from the input"  # where the command line has no default
BAYER = one_of("rggb", "grbg", "gbrg", "bggr")

Angles = Annotated["ArrayLike", Setting(REQUIRED, "one angle a frame, as 0,45,90,135 or 0:180:22.5", "A,B,...")]
Retardance = Annotated[float, Setting(90, "that of the plate; 90 is a quarter wave", "DEGREES")]
Swing = Annotated[float, Setting(REQUIRED, "the swing in waves, such as 0.03", "WAVES")]
Cell = Annotated["ArrayLike", Setting("90,45,135,0", "the angles of the top-left 2 x 2 pixels", "A,B,C,D")]
Bayer = Annotated[str | None, Setting(None, "the colours of the top-left 2 x 2 cells, such as RGGB", "COLOURS", BAYER)]
FrameCount = Annotated[int, Setting(FROM_INPUT, "")]


def _family(build: Function) -> Function:
    FAMILIES[build.__name__.replace("_", "-")] = build
    return build


@_family
def six_state() -> "Instrument":
    """Ideal analysers in the order H, V, +45, -45, s3 > 0, s3 < 0."""
    axes = (1, 0, 0), (0, 1, 0), (0, 0, 1)
    return _instrument([(0.5, *(sign * part / 2 for part in axis)) for axis in axes for sign in (1, -1)], "six-state")


@_family
def linear(angles: Angles = (0, 45, 90, 135)) -> "Instrument":
    """A linear polarizer at each angle. It cannot see s3, so there are three columns."""
    degrees = _frame_angles(angles)
    rows = [(0.5, cos / 2, sin / 2) for cos, sin in map(_doubled, degrees)]
    return _instrument(rows, "linear", angles=degrees)


@_family
def retarder(angles: Angles, retardance: Retardance = 90) -> "Instrument":
    """A retarder with its fast axis at each angle, before a horizontal polarizer. 90 degrees is a quarter wave."""
    if not isinstance(retardance, Real) or not 2 * math.pi < abs(float(retardance)) < math.inf:
        raise InputError(f"The retardance is {retardance}; give it in degrees, not radians or waves (90 is a quarter).")
    degrees, delay = _frame_angles(angles), math.radians(retardance)
    kept, turned = math.cos(delay), math.sin(delay)
    rows = [
        (0.5, (cos**2 + sin**2 * kept) / 2, sin * cos * (1 - kept) / 2, -sin * turned / 2)
        for cos, sin in map(_doubled, degrees)
    ]
    return _instrument(rows, "retarder", angles=degrees)


@_family
def qlipp(swing: Swing, n_frames: FrameCount = 4) -> "Instrument":
    """A liquid-crystal microscope run by waveorder or recOrder, with its swing in waves.

    The frames are extinction, then ellipses at 0, 60, 120 degrees (4 frames) or 0, 45, 90, 135 (5 frames).
    """
    return _liquid_crystal("qlipp", swing, n_frames)


@_family
def polscope(swing: Swing, n_frames: FrameCount = 5) -> "Instrument":
    """A liquid-crystal microscope run by OpenPolScope or reconstruct-order, with its swing in waves.

    The frames are extinction, then ellipses at 90, 135, 45 degrees and, with 5 frames, 0.
    """
    return _liquid_crystal("polscope", swing, n_frames)


@_family
def mosaic(cell: Cell = (90, 45, 135, 0), bayer: Bayer = None) -> "Instrument":
    """A camera whose top-left 2 x 2 pixels have these angles, row by row. The default is the Sony IMX250MZR.

    Its matrix is that of its demosaiced frames, at 0, 45, 90 and 135 degrees. A colour camera, such as the IMX250MYR,
    needs `bayer`: the colours of its top-left 2 x 2 cells, as in "rggb".
    """
    bayer = bayer.lower() if isinstance(bayer, str) else bayer
    if bayer is not None:
        BAYER.check("`bayer`", bayer)
    angles = _numbers(cell).ravel() % 180
    frames = linear()
    if tuple(sorted(angles)) != frames.angles:
        raise InputError(
            f"The cell is {_listed(angles)}; give 0, 45, 90 and 135 once each, "
            "in the order of the top-left 2 x 2 pixels, row by row."
        )
    return _instrument(frames.matrix, "mosaic", cell=tuple(map(int, angles)), bayer=bayer or "")


@_family
def stokes(size: FrameCount = 4) -> "Instrument":
    """The identity, for an image whose planes are already s0, s1, s2[, s3]."""
    if size not in (3, 4):
        raise InputError(f"A Stokes image has 3 or 4 planes, not {size}; name the instrument that took these frames.")
    planes = range(int(size))
    return _instrument([[float(row == column) for column in planes] for row in planes], "stokes")


def _liquid_crystal(family: str, swing: float, n_frames: int) -> "Instrument":
    from stokesbtd.core.instrument import AZIMUTHS

    if n_frames not in (4, 5):
        aside = ", or, if some frames are not its states, list the states with `channels`" * (n_frames > 5)
        raise InputError(
            f"A {family} measurement has 4 or 5 frames, not {n_frames}; name the instrument that took them{aside}."
        )
    if not isinstance(swing, Real) or not 0 < float(swing) < 0.5:
        raise InputError(f"The swing is {swing}; give it in waves, between 0 and 0.5 (usually 0.03 to 0.1).")
    wide, tall = math.sin(2 * math.pi * swing), math.cos(2 * math.pi * swing)
    ellipses = [(1, wide * cos, wide * sin, -tall) for cos, sin in map(_doubled, AZIMUTHS[family][n_frames])]
    return _instrument([(1, 0, 0, -1), *ellipses], family, circular_light=True)


def _instrument(rows: Any, family: str, **known: Any) -> "Instrument":
    from stokesbtd.core.instrument import Instrument
    from stokesbtd.core.matrix import check_matrix

    return Instrument(check_matrix(rows) + 0.0, family, **known)  # without negative zeros


def _numbers(angles: "ArrayLike") -> Any:
    import numpy as np

    try:
        return np.asarray_chkfinite(angles, float)
    except (TypeError, ValueError):
        raise InputError(f"The angles are {angles!r}; give a list of numbers, in degrees.") from None


def _frame_angles(angles: "ArrayLike") -> tuple[float, ...]:
    degrees = _numbers(angles)
    if degrees.ndim != 1 or not 3 <= len(degrees) <= limits.MAX_FRAMES:
        raise InputError(f"Got {degrees.size} angles; give a flat list of 3 to {limits.MAX_FRAMES}, one a frame.")
    if abs(degrees).max() <= 2 * math.pi + 0.01:
        raise InputError(f"The angles {_listed(degrees)} look like radians; give them in degrees.")
    return tuple(degrees.tolist())


def _doubled(degrees: float) -> tuple[float, float]:
    """cos 2a and sin 2a, exactly 0 where they should be."""
    turn = 2 * math.radians(degrees % 180)
    return round(math.cos(turn), 15), round(math.sin(turn), 15)


def _listed(angles: Sequence[float]) -> str:
    return ", ".join(f"{angle:g}" for angle in angles)
