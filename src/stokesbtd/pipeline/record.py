"""What was done and how well it fits: as data for run.json, and in words for the report and the terminal."""

from dataclasses import asdict, fields, is_dataclass
from typing import Any

import numpy as np

from stokesbtd import __version__
from stokesbtd.measurement import Saturation
from stokesbtd.optics.order import OrderCheck
from stokesbtd.pipeline.analysis import Analysis
from stokesbtd.pipeline.settings import Blank, Settings
from stokesbtd.preview import thin
from stokesbtd.recovery.noise import Noise

FORMAT_VERSION = 1
CONVENTIONS = {
    "angles": "degrees, counter-clockwise from the horizontal as the image is displayed, in [0, 180)",
    "s3": "positive for the fifth frame of the six-state instrument, and for the light of a liquid-crystal microscope",
    "ellipticity": "degrees in [-45, 45], with the sign of s3",
    "slow_axis": "atan2(s1, -s2) / 2",
    "retardance": "atan2(hypot(s1, s2), s3), in nm when the wavelength is known and else in degrees",
    "labels": "1 to R; 0 where there is no data",
    "undefined": "NaN in images, an empty cell in tables",
}
_INEXACT = 0.025  # a residual beyond the noise that well-calibrated instruments stay under


def describe_settings(settings: Settings) -> dict[str, Any]:
    """The settings as plain data. Images and earlier results are named by their kind, not stored."""

    def describe(value: Any) -> Any:
        if isinstance(value, Noise):
            return asdict(value)
        if isinstance(value, Blank) or np.ndim(value) >= 2:
            return "image"
        return "given" if is_dataclass(value) else np.asarray(value).tolist()

    described = {field.name: describe(getattr(settings, field.name)) for field in fields(settings)}
    return described | {
        "instrument": np.asarray(settings.instrument, float).tolist(),
        "cell": settings.camera and list(settings.camera.cell),
        "states": None if settings.states is None else np.asarray(settings.states, float).tolist(),
        "birefringence": settings.circular_light,
    }


def run_record(analysis: Analysis, files: list[str]) -> dict[str, Any]:
    """The content of run.json."""
    origin, fit = analysis.origin, analysis.fit
    of_fit = (
        "ranks",
        "chosen",
        "scene",
        "objective",
        "solver",
        "n_iter",
        "converged",
        "residual",
        "residual_over_noise",
    )
    return {
        "software": "stokesbtd",
        "version": __version__,
        "format_version": FORMAT_VERSION,
        "files": files,
        "command": origin.command or None,
        "input": {
            "files": origin.files,
            "channel_names": origin.channel_names,
            "pixel_size_um": origin.pixel_size,
            "shape": analysis.stokes.shape[1:],
        },
        "settings": describe_settings(analysis.settings),
        "conventions": CONVENTIONS,
        "measurement": {
            "condition_number": np.linalg.cond(analysis.settings.matrix),
            "noise": asdict(analysis.noise),
            "saturation_level": analysis.saturation_level,
            "saturated_pixels": np.count_nonzero(analysis.saturated),
            "instrument_residual": analysis.order and analysis.order.residual,
        },
        "fit": fit
        and {"n_states": len(fit.states), "states": fit.states} | {name: getattr(fit, name) for name in of_fit},
    }


def notes(analysis: Analysis) -> list[str]:
    """A few sentences on the measurement and the fit."""
    height, width = analysis.stokes.shape[1:]
    measured = [f"{height} x {width} pixels.", describe_measurement(analysis.settings, analysis.noise)]
    cautions = [describe_misfit(analysis.order)]
    if count := np.count_nonzero(analysis.saturated):
        cautions.append(describe_saturation(count / analysis.saturated.size, analysis.saturation_level))
    lines = measured, cautions, [] if analysis.fit is None else _describe_fit(analysis.fit), _scores(analysis)
    return [" ".join(filter(None, sentences)) for sentences in lines if any(sentences)]


def describe_measurement(settings: Settings, noise: Noise) -> str:
    frames = f"{len(settings.matrix)} frames"
    if settings.camera:
        frames = f"Mosaic with the cell {settings.camera}"
    return (
        f"{frames}, condition number {np.linalg.cond(settings.matrix):.3g}. "
        f"Noise: {describe_noise(noise)}. {describe_corrections(settings)}"
    ).strip()


def describe_noise(noise: Noise) -> str:
    if noise.gain:
        return f"variance {noise.gain:.3g} x signal {'-' if noise.floor < 0 else '+'} {abs(noise.floor):.3g}"
    return f"standard deviation {noise.floor**0.5:.3g}" if noise.floor else "none"


def percent(share: float) -> str:
    return f"{np.format_float_positional(100 * share, 2, fractional=False, trim='-')}%"


def describe_corrections(settings: Settings) -> str:
    applied = {
        f"gamma {settings.gamma:g}": settings.gamma != 1,
        "dark image" if np.ndim(settings.dark) else f"dark level {settings.dark:g}": np.any(settings.dark),
        "blank": settings.blank is not None,
        "mask": settings.mask is not None,
        "angles flipped": settings.flip,
        f"angles offset by {settings.offset:g} degrees": settings.offset,
    }
    names = [name for name, used in applied.items() if used]
    return f"Corrections: {', '.join(names)}." if names else ""


def describe_saturation(share: float, level: Saturation) -> str:
    return f"{percent(share)} of the pixels are saturated (at {level:g}) and are estimates."


def describe_misfit(order: OrderCheck | None) -> str:
    if order is None:
        return ""
    cause = "another order fits better" if order.better_order else "the matrix, gamma or alignment is inexact"
    doubt = f": {cause}" if order.better_order or order.residual >= _INEXACT else ""
    return f"The frames depart from the instrument by {percent(round(order.residual, 4))} beyond the noise{doubt}."


def _describe_fit(fit: Any) -> list[str]:
    def source(name: str) -> str:
        return "chosen from the data" if name in fit.chosen else "given"

    ranks = fit.ranks[:1] if len(set(fit.ranks)) == 1 else fit.ranks
    kind = {"regions": ", fitted as regions", "mixture": ", fitted as a mixture"}.get(fit.scene, "")
    against_noise = "" if fit.residual_over_noise is None else f", {fit.residual_over_noise:.3g} times the noise"
    return [
        f"{len(fit.states)} state{'s' * (len(fit.states) > 1)} ({source('n_states')}) "
        f"of rank {', '.join(map(str, ranks))} ({source('rank')}){kind}.",
        f"Residual {percent(fit.residual)}{against_noise}.",
        f"{'Converged' if fit.converged else 'Stopped, not converged,'} after {fit.n_iter} iterations.",
    ]


def _scores(analysis: Analysis) -> list[str]:
    truth, fit = analysis.truth, analysis.fit
    if truth is None or fit is None:
        return []
    from stokesbtd import metrics  # imports SciPy's optimizers, which only a demo needs

    ours = metrics.relative_error(analysis.stokes, truth.stokes)
    plain = metrics.relative_error(analysis.baseline, thin(truth.stokes))
    return [
        f"Against the truth: the Stokes image is {percent(ours)} off (pseudo-inverse: {percent(plain)}),",
        f"the states are {metrics.state_error(fit.states, truth.states):.3f} off,",
        f"and {metrics.label_accuracy(fit.labels, truth.labels):.2%} of the labels are right.",
    ]
