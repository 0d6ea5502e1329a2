"""A simulated measurement, analysed with no settings."""

from dataclasses import replace

import numpy as np

from stokesbtd import metrics, simulate
from stokesbtd.pipeline.analysis import Analysis, Origin
from stokesbtd.pipeline.plane import Show, analyze

_SNR = 12  # dB


def analyze_demo(progress: Show | None = None) -> Analysis:
    """The analysis carries its truth, which its report and notes compare it with."""
    scene = simulate.regions((240, 320), n_states=4, dop=0.8, snr=_SNR, seed=3)
    analysis = analyze(scene.intensities, scene.instrument, progress=progress)
    assert analysis.fit is not None
    found, true = metrics.pair_states(analysis.fit.states, scene.states)
    names = np.full(len(scene.states), len(analysis.fit.states) + 1)
    names[true] = found + 1  # so that a region has one colour in both pictures
    origin = Origin(f"Demo: four simulated regions, six frames at a signal-to-noise ratio of {_SNR} dB")
    return replace(analysis, origin=origin, truth=replace(scene, labels=names[scene.labels - 1]))
