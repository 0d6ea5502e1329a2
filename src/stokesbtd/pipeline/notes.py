"""A run in a few sentences, for the report and the terminal."""

from typing import Any

import numpy as np

from stokesbtd.core.instrument import Instrument
from stokesbtd.core.noise import Noise
from stokesbtd.pipeline.choices import Choices
from stokesbtd.prepare.order_search import OrderCheck

_INEXACT = 0.025  # a residual beyond the noise that well-calibrated instruments stay under


def describe_run(record: dict[str, Any], instrument: Instrument, choices: Choices) -> list[str]:
    """One line each on the measurement, on doubts and on the fit, from the sections of run.json."""
    measurement = record["measurement"]
    frames = f"Mosaic with the cell {instrument.cell_text}" if instrument.cell else f"{instrument.n_frames} frames"
    measured = [
        f"{record['input']['extent']}.",
        f"{frames}, condition number {measurement['condition_number']:.3g}.",
        f"Noise: {describe_noise(choices.noise)}.",
        _describe_corrections(record["settings"], choices),
    ]
    doubts = [_describe_misfit(choices.order)]
    if count := measurement["saturated_pixels"]:
        share = percent(count / measurement["pixels"])
        doubts.append(f"{share} of the pixels are saturated (at {choices.saturation_level:g}) and are estimates.")
    lines = measured, doubts, instrument.notes, _describe_fit(record["fit"])
    return [" ".join(filter(None, sentences)) for sentences in lines if any(sentences)]


def describe_noise(noise: Noise) -> str:
    if noise.gain:
        return f"variance {noise.gain:.3g} x signal {'-' if noise.floor < 0 else '+'} {abs(noise.floor):.3g}"
    return f"standard deviation {noise.floor**0.5:.3g}" if noise.floor else "none"


def describe_gamma(gamma: float | str) -> str:
    return "sRGB" if isinstance(gamma, str) else f"gamma {gamma:.3g}"


def percent(share: float) -> str:
    return f"{np.format_float_positional(100 * share, 2, fractional=False, trim='-')}%"


def _describe_corrections(settings: dict[str, Any], choices: Choices) -> str:
    dark, source = settings["dark"], " (as the file declares)" if settings["gamma"] == "auto" else ""
    applied = {
        describe_gamma(choices.gamma) + source: choices.gamma != 1,
        "dark image" if dark == "image" else f"dark level {dark:g}": dark,
        "blank": settings["blank"],
        "mask": settings["mask"],
        "angles flipped": settings["flip"],
        f"angles offset by {settings['offset']:g} degrees": settings["offset"],
    }
    names = [name for name, is_used in applied.items() if is_used]
    return f"Corrections: {', '.join(names)}." if names else ""


def _describe_misfit(order: OrderCheck | None) -> str:
    if order is None:
        return ""
    cause = "another order fits better" if order.better_order else "the matrix, gamma or alignment is inexact"
    doubt = f": {cause}" if order.better_order or order.residual >= _INEXACT else ""
    return f"The frames depart from the instrument by {percent(round(order.residual, 4))} beyond the noise{doubt}."


def _describe_fit(fit: dict[str, Any] | None) -> list[str]:
    if not fit or not fit["n_tiles"]:
        return []
    count, rank = ("chosen from the data" if name in fit["chosen"] else "given" for name in ("n_states", "rank"))
    ranks = fit["ranks"][:1] if len(set(fit["ranks"])) == 1 else fit["ranks"]
    kind = {"regions": ", fitted as regions", "mixture": ", fitted as a mixture"}.get(fit["scene"], "")
    at_most = "at most " if fit["n_tiles"] > 1 else ""
    over_noise = fit["residual_over_noise"]
    against_noise = "" if over_noise is None else f", {over_noise:.3g} times the noise"
    ending = "Converged" if fit["converged"] else "Stopped, not converged,"
    return [
        f"{fit['n_states']} state{'s' * (fit['n_states'] > 1)} ({count})",
        f"of rank {at_most}{', '.join(map(str, ranks))} ({rank}){kind}.",
        f"Residual {at_most}{percent(fit['residual'])}{against_noise}.",
        f"{ending} after {at_most}{fit['n_iter']} iterations.",
    ]
