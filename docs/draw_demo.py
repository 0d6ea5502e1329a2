"""Redraw demo.png, the README's picture, from the simulated scene of `stokesbtd demo`."""

from pathlib import Path

from matplotlib.figure import Figure

import stokesbtd as sb
from stokesbtd.pipeline.demo import analyze_demo

analysis = analyze_demo()
figure = Figure((12, 2.6), dpi=100)
axes = figure.subplots(1, 4, gridspec_kw={"left": 0.005, "right": 0.995, "bottom": 0.02, "top": 0.89, "wspace": 0.04})
sb.plot.aolp(axes[0], analysis.baseline.stokes(), legend=False)
sb.plot.aolp(axes[1], analysis.stokes, legend=False)
sb.plot.labels(axes[2], analysis.fit.labels, legend=False)
sb.plot.poincare(axes[3], analysis.fit.states, analysis.truth.states)
titles = "Angle of polarization: pseudo-inverse", "Recovered", "Regions", "Their states (+ truth)"
for ax, title in zip(axes, titles, strict=True):
    ax.title.set(text=title, fontsize=11)

figure.savefig(Path(__file__).with_name("demo.png"), metadata={"Software": None}, pil_kwargs={"optimize": True})
