"""Every setting, once: its type, default, check and help. Keywords, options and run.json all come from here.

This module does not load NumPy, so that the command line starts at once.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypedDict, TypeVar, cast, get_args, get_origin

from stokesbtd.runtime.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from stokesbtd.core.noise import Noise

Function = TypeVar("Function", bound=Callable)


class Rule(NamedTuple):
    accepts: Callable[[Any], bool]
    remedy: str
    kind: type = str  # what the command line makes of the text
    words: tuple[str | None, ...] = ()  # that are accepted too

    def check(self, name: str, value: Any) -> None:
        is_word = isinstance(value, str | None) and value in self.words
        if not is_word and not self.accepts(value):
            shown = repr(value) if isinstance(value, str | Real | None) else f"of type {type(value).__name__}"
            raise InputError(f"{name} is {shown}; {self.remedy}.")


class Setting(NamedTuple):
    default: Any
    help: str
    metavar: str = ""  # stands for the value on the command line
    rule: Rule | None = None


def number(remedy: str, low: float = -math.inf, high: float = math.inf, words: tuple[str | None, ...] = ()) -> Rule:
    def accepts(value: Any) -> bool:
        return isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high

    return Rule(accepts, f"give {remedy}", float, words)


def whole(low: int, high: float = math.inf) -> Rule:
    def accepts(value: Any) -> bool:
        return isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high

    span = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
    return Rule(accepts, f"give a whole number {span}", int)


def one_of(*words: str, accepts: Callable[[Any], bool] = lambda _: False) -> Rule:
    return Rule(accepts, f"choose from {', '.join(map(repr, words))}", str, words)


def by_band(rule: Rule) -> Rule:
    """One value for all bands, or one for each."""

    def accepts(value: Any) -> bool:
        is_list = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
        return len(value) > 0 and all(map(rule.accepts, value)) if is_list else rule.accepts(value)

    return rule._replace(accepts=accepts)


WAVELENGTH = number("it in nanometres, such as 532", 100, words=(None,))
SRGB = ("srgb", "srgb8", "srgb10", "srgb12", "srgb14", "srgb16")  # white is that of the type, or of so many bits
_LEVEL = number("a positive level, 'auto' or None", math.ulp(0), words=("auto", None))
_GAMMA = number("a number from 0.1 to 10, such as 2.2, or 'srgb'", 0.1, 10, ("auto", None, *SRGB))
_START = one_of("kmeans", "random", accepts=lambda value: hasattr(value, "factors"))


def _is_off_or_values(value: Any) -> bool:
    return value is None or value is False or not isinstance(value, str | Real)


_REGISTER = Rule(_is_off_or_values, "give 'auto', 'shift', 'affine', False or shifts", str, ("auto", "shift", "affine"))
_FLICKER = Rule(_is_off_or_values, "give 'auto', False or one gain a frame", str, ("auto",))
PER_PIXEL = ("pinv", "cone")  # methods
_AS_MEASURED = {"gamma": None, "register": False, "flicker": False}

Saturation = float | Literal["auto"] | None
Gamma = float | str  # an exponent, or one of SRGB
IMAGES = ("dark", "blank", "mask")  # the settings that may be images
INSIST = "or insist with `check_order=False`"  # how a refusal by that check ends


class FrameSettings(TypedDict, total=False):
    """How the frames are read. Images have the size of the raw frames, and levels are in their units."""

    mask: Annotated["ArrayLike | None", Setting(None, "an image that is 0 where samples are left out", "FILE")]
    saturation: Annotated[Saturation, Setting("auto", "the level at which samples clip, or none", "LEVEL", _LEVEL)]
    gamma: Annotated[
        Gamma | None, Setting("auto", "the encoding to undo: a number such as 2.2, or srgb; 1 is linear", "G", _GAMMA)
    ]
    dark: Annotated["ArrayLike | None", Setting(None, "the dark level, as a number or an image", "LEVEL|FILE")]
    register: Annotated[
        "Literal['auto', 'shift', 'affine', False] | ArrayLike",
        Setting("auto", "align the frames: shift, affine, off, or rows and columns for each frame", "HOW", _REGISTER),
    ]
    flicker: Annotated[
        "Literal['auto', False] | ArrayLike",
        Setting("auto", "even out the lamp: off, or its gain in each frame", "GAINS", _FLICKER),
    ]
    zeros: Annotated[
        Literal["auto", "dark"], Setting("auto", "dark takes borders and holes of zeros as measured, not as missing")
    ]
    noise: Annotated[
        "Noise | float | Sequence[Noise | float] | None",
        Setting(None, "a standard deviation, or variance = gain x signal + floor", "SD|GAIN,FLOOR"),
    ]
    half_size: Annotated[bool, Setting(False, "one Stokes vector for each 2 x 2 cell of a mosaic")]
    check_order: Annotated[
        bool, Setting(True, "refuse frames whose names, or in an analysis whose fit, show another order")
    ]


class OpticsSettings(TypedDict, total=False):
    """How the Stokes image is referred to the sample."""

    blank: Annotated["ArrayLike | None", Setting(None, "the same frames without the sample", "FILE")]
    flip: Annotated[bool, Setting(False, "mirror all angles")]
    offset: Annotated[
        float, Setting(0.0, "added to all angles, after a flip", "DEGREES", number("an angle in degrees"))
    ]
    wavelength: Annotated[
        float | Sequence[float] | None,
        Setting(None, "gives retardance in nm instead of degrees; one, or one a band", "NM", by_band(WAVELENGTH)),
    ]
    birefringence: Annotated[bool | None, Setting(None, "the light is circular: give retardance and slow axis")]


class ResultSettings(TypedDict, total=False):
    method: Annotated[
        Literal["patches", "pinv", "cone", "model"],
        Setting("patches", "patches denoises; pinv and cone treat each pixel alone; model is the low-rank image"),
    ]
    segment: Annotated[bool, Setting(True, "go on from the Stokes image to states and regions")]


class SizeSettings(TypedDict, total=False):
    n_states: Annotated[int | None, Setting(None, "the number of states")]
    rank: Annotated[int | Sequence[int] | None, Setting(None, "the rank of the maps, or one rank a state", "L")]


class FitSettings(TypedDict, total=False):
    """How the decomposition is fitted."""

    states: Annotated["ArrayLike | None", Setting(None, "(R, K) states to keep, in this order", "R|MODEL")]
    scene: Annotated[Literal["auto", "regions", "mixture"], Setting("auto", "whether a pixel has one state or several")]
    objective: Annotated[Literal["auto", "paper"], Setting("auto", "paper is cost (5) of the paper and nothing else")]
    solver: Annotated[
        Literal["hals", "admm", "bpg"], Setting("hals", "hals is the fastest; the others are the paper's")
    ]
    init: Annotated[Any, Setting("kmeans", "the start: kmeans, random or an earlier model", "START", _START)]
    max_iter: Annotated[int | None, Setting(None, "the most iterations", "N", whole(1))]
    tol: Annotated[
        float | None, Setting(None, "stop when the cost falls by less than this share", "SHARE", number("0 or more", 0))
    ]
    seed: Annotated[int, Setting(0, "of the random start", "N", whole(0))]


class DecomposeSettings(FrameSettings, FitSettings):
    pass


class ModelSettings(SizeSettings, FitSettings):
    pass


class Settings(FrameSettings, OpticsSettings, ResultSettings, ModelSettings):
    pass


def declared(owner: Any) -> dict[str, Setting]:
    """The settings of a group, or among the parameters of a function. A `Literal` type is its own rule."""
    found = {}
    for name, annotation in owner.__annotations__.items():
        if get_origin(annotation) is Annotated:
            kind, setting = get_args(annotation)
            found[name] = setting._replace(rule=one_of(*get_args(kind))) if get_origin(kind) is Literal else setting
    return found


_ALL = declared(Settings)


def resolve(given: Mapping[str, Any], group: Any = Settings, **fixed: Any) -> Settings:
    """All settings: checked where the user has given those of `group`, and else `fixed` or the defaults."""
    if unknown := sorted(given.keys() - group.__annotations__):
        raise InputError(f"There is no setting {unknown[0]!r}; choose from {', '.join(group.__annotations__)}.")
    settings = {name: setting.default for name, setting in _ALL.items()} | fixed | dict(given)
    if settings["method"] in PER_PIXEL or settings["objective"] == "paper":  # references guess only if asked
        settings |= {name: value for name, value in _AS_MEASURED.items() if name not in given}
    for name, value in settings.items():
        if (rule := _ALL[name].rule) and value is not _ALL[name].default:
            rule.check(f"`{name}`", value)
    return cast(Settings, settings)


def documents(group: Any) -> Callable[[Function], Function]:
    """Lists the keywords of a group at the end of a docstring."""

    def add(function: Function) -> Function:
        lines = (f"    {name}={setting.default!r}: {setting.help}\n" for name, setting in declared(group).items())
        function.__doc__ = f"{function.__doc__}\n    Keywords:\n\n{''.join(lines)}"
        return function

    return add
