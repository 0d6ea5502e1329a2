"""A run in a few sentences, for the report and the terminal."""

from typing import Any

import numpy as np

from stokesbtd.core.instrument import Instrument
from stokesbtd.core.noise import Noise
from stokesbtd.core.origin import Origin
from stokesbtd.pipeline.choices import Choices, DarkBound
from stokesbtd.prepare.order_search import OrderCheck

_INEXACT = 0.025  # a residual beyond the noise that well-calibrated instruments stay under


def describe_run(record: dict[str, Any], instrument: Instrument, choices: Choices, origin: Origin) -> list[str]:
    """One line each on the measurement, on doubts and on the fit, from the sections of run.json."""
    measurement = record["measurement"]
    frames = instrument.describe_mosaic() if instrument.cell else f"{instrument.n_frames} frames"
    if instrument.bands and not instrument.bayer:
        frames += f" in {len(instrument.bands)} bands"
    measured = [
        f"{record['input']['extent']}.",
        f"{frames}, condition number {measurement['condition_number']:.3g}.",
        f"Noise: {describe_noise(choices.noise, instrument)}.",
    ]
    doubts = [_describe_misfit(choices.order), describe_dark_bound(choices.dark_bound)]
    if count := measurement["saturated_pixels"]:
        share = percent(count / measurement["pixels"])
        doubts.append(f"{share} of the pixels are saturated (at {choices.saturation_level:g}) and are estimates.")
    corrections = _describe_corrections(record, choices, origin)
    lines = measured, [corrections], doubts, instrument.notes, _describe_fit(record["fit"])
    return [" ".join(filter(None, sentences)) for sentences in lines if any(sentences)]


def describe_noise(noise: Noise | tuple[Noise, ...], instrument: Instrument) -> str:
    """Of many bands, that of the first and of the last."""
    if isinstance(noise, Noise):
        return noise.describe()
    named = [f"{one.describe()} ({name})" for one, name in zip(noise, instrument.band_names, strict=True)]
    return "; ".join(named) if len(named) <= 3 else f"from {named[0]} to {named[-1]}"


def describe_gamma(gamma: float | str, setting: Any, origin: Origin) -> str:
    name = "sRGB" if isinstance(gamma, str) else f"gamma {gamma:.3g}"
    if setting not in ("auto", None):
        return name
    return name + (" (as the file declares)" if origin.gamma else " (found in the frames)")


def describe_planes(planes: list[dict[str, Any]]) -> list[str]:
    """The corrections that each plane has for itself, as the greatest over all planes."""
    words = []
    if motions := [plane["motion"] for plane in planes if "motion" in plane]:
        how = "shifted" if all(motion["kind"] == "shift" for motion in motions) else "shifted, turned and scaled"
        words.append(f"frames {how} by up to {max(motion['largest'] for motion in motions):.2f} pixels")
    if gains := [gain for plane in planes for gain in plane.get("gains", ())]:
        words.append(f"lamp evened out from {min(gains):.3f} to {max(gains):.3f}")
    if border := max((plane.get("zero_border", 0) for plane in planes), default=0):
        words.append(f"zero borders of up to {border} pixels left out")
    return words


def describe_dark_bound(bound: DarkBound | None) -> str:
    if bound is None:
        return ""
    return (
        f"The noise shows a dark level of at least {bound.level:.3g} that was left in. It lowers a typical DoP by "
        f"{percent(bound.lost)} or more; give it as `dark`."
    )


def percent(share: float) -> str:
    return f"{np.format_float_positional(100 * share, 2, fractional=False, trim='-')}%"


def _describe_corrections(record: dict[str, Any], choices: Choices, origin: Origin) -> str:
    settings, dark = record["settings"], record["settings"]["dark"]
    moved = f" (moved by up to {choices.blank_motion.largest:.2f} pixels)" if choices.blank_motion else ""
    applied = {
        describe_gamma(choices.gamma, settings["gamma"], origin): choices.gamma != 1,
        "dark image" if dark == "image" else f"dark level {dark:g}": dark,
        **dict.fromkeys(describe_planes(record["measurement"]["corrections"]), True),
        f"blank{moved}": settings["blank"],
        "mask": settings["mask"],
        "angles flipped": settings["flip"],
        f"angles offset by {settings['offset']:g} degrees": settings["offset"],
    }
    names = [name for name, is_used in applied.items() if is_used]
    return f"Corrections: {', '.join(names)}." if names else ""


def _describe_misfit(order: OrderCheck | None) -> str:
    if order is None:
        return ""
    cause = (
        "another order fits better"
        if order.better_order
        else "the matrix is inexact, or the scene changed between frames"
    )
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
    states = f"{fit['n_states']} state{'s' * (fit['n_states'] > 1)} ({count})"
    summary = "Polarization varies continuously, so the states are a summary." if fit["summary"] else ""
    residual = f"Residual {at_most}{percent(fit['residual'])}{against_noise}."
    if not fit["low_rank"]:
        how = "unmixed in each pixel" if fit["scene"] == "mixture" else "read as regions"
        return [f"{states}, {how} from the recovered image.", summary, residual]
    of_rank = f"of rank {at_most}{', '.join(map(str, ranks))} ({rank}){kind}."
    return [states, of_rank, summary, residual, f"{ending} after {at_most}{fit['n_iter']} iterations."]
