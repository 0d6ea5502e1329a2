"""Redraw picture.png for the README, from simulated frames with the flaws of real ones."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

import stokesbtd as sb

SHAPE, PHOTONS, SHIFT = (240, 300), 400, 2.0

rng = np.random.default_rng(0)
scene = sb.simulate.regions(SHAPE, n_states=4, dop=1, seed=3)
texture = ndimage.gaussian_filter(rng.standard_normal(SHAPE), 2)
truth = scene.stokes * np.exp(0.3 * texture / texture.std())
truth[1:] *= np.array([0.15, 0.4, 0.6, 0.85])[scene.labels - 1]

light = np.tensordot(scene.instrument, truth, 1)
moved = np.array([ndimage.shift(frame, rng.uniform(-SHIFT, SHIFT, 2), mode="mirror") for frame in light]).clip(0)
counts = rng.poisson(PHOTONS * moved / moved.mean())
frames = np.rint(250 * (counts / counts.max()) ** (1 / 2.2)).astype(np.uint8)

analysis = sb.analyze(frames, scene.instrument)
degrees = {
    "DoP: pseudo-inverse": sb.recover(frames, scene.instrument, method="pinv"),
    "DoP: stokesbtd, no settings": analysis.stokes,
    "DoP: truth": truth,
}

figure = Figure((14, 2.5), dpi=100)
axes = figure.subplots(1, 5, gridspec_kw={"left": 0.005, "right": 0.995, "bottom": 0.02, "top": 0.89, "wspace": 0.04})
axes[0].imshow(frames[0], cmap="gray")
for ax, stokes in zip(axes[1:4], degrees.values(), strict=True):
    ax.imshow(sb.dop(stokes), vmin=0, vmax=1)
sb.plot.labels(axes[4], analysis.fit.labels, legend=False)
for ax, title in zip(axes, ("One of six frames", *degrees, "Regions found"), strict=True):
    ax.set_title(title, fontsize=10)
    ax.set_axis_off()

figure.savefig(Path(__file__).with_name("picture.png"), metadata={"Software": None}, pil_kwargs={"optimize": True})
