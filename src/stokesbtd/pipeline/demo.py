"""A simulated measurement, analysed with no settings."""

from dataclasses import replace

import numpy as np

from stokesbtd import metrics, simulate
from stokesbtd.core.origin import Origin
from stokesbtd.core.preview import thin
from stokesbtd.pipeline.analysis import Analysis
from stokesbtd.pipeline.notes import percent
from stokesbtd.pipeline.pipeline import Show, analyze

_SNR = 12  # dB


def analyze_demo(progress: Show | None = None) -> Analysis:
    """The analysis carries its truth, which its report and notes compare it with."""
    scene = simulate.regions((240, 320), n_states=4, dop=0.8, snr=_SNR, seed=3)
    analysis = analyze(scene.intensities.astype(np.float32), scene.instrument, progress=progress)
    fit = analysis.fit
    assert fit is not None
    ours = metrics.relative_error(analysis.stokes, scene.stokes)
    plain = metrics.relative_error(analysis.baseline.stokes(), thin(scene.stokes))
    scores = (
        f"Against the truth: the Stokes image is {percent(ours)} off (pseudo-inverse: {percent(plain)}), "
        f"the states are {metrics.state_error(fit.states, scene.states):.3f} off, "
        f"and {metrics.label_accuracy(fit.labels, scene.labels):.2%} of the labels are right."
    )
    origin = Origin(f"Demo: four simulated regions, six frames at a signal-to-noise ratio of {_SNR} dB")

    found, true = metrics.pair_states(fit.states, scene.states)
    names = np.full(len(scene.states), len(fit.states) + 1)
    names[true] = found + 1  # so that a region has one colour in both pictures
    truth = replace(scene, labels=names[scene.labels - 1])
    return replace(analysis, setup=replace(analysis.setup, origin=origin, remarks=[scores]), truth=truth)
