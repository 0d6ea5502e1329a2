"""Redraw figures 3 to 5 of the paper with our solvers, into benchmarks/output, and print their numbers."""

import time
from functools import partial
from itertools import product

import numpy as np
from common import OUTPUT, brain, parser, print_table, timed
from matplotlib.figure import Figure

import stokesbtd as sb

COLORS = {"bpg": "C0", "admm": "C1", "hals": "C2"}
LINES = {"random": "--", "kmeans": "-"}


def trace(scene, solver, init, seed, marks):
    """Seconds, NMSE and cost over the noise's energy at each marked iteration. The clock stops while we score."""
    points, energy, start = [], scene.noise_energy, time.perf_counter()

    def record(progress):
        nonlocal start
        if progress.iteration in marks:
            seconds = time.perf_counter() - start
            points.append((seconds, sb.metrics.nmse(progress.result(), scene), progress.cost / energy))
            start = time.perf_counter() - seconds

    options = {"solver": solver, "init": init, "seed": seed, "max_iter": max(marks), "tol": 0, "callback": record}
    sb.decompose(scene.intensities, scene.instrument, 5, 6, objective="paper", **options)
    return points


def figure_3(runs, max_iter):
    scene = sb.simulate.mixture()
    marks = np.unique(np.geomspace(1, max_iter, 31).round().astype(int)).tolist()
    figure = Figure((9, 7), layout="constrained")
    axes = figure.subplots(2, 2, sharex="col", sharey="row")
    shown = [index for index, mark in enumerate(marks) if mark in (10, 100, max_iter)]
    rows = []
    for solver, init in product(COLORS, LINES):
        trace(scene, solver, init, 0, [2])
        seconds, nmse, cost = np.mean([trace(scene, solver, init, seed, marks) for seed in range(runs)], axis=0).T
        for (row, y), (column, x) in product(enumerate((nmse, cost)), enumerate((marks, seconds))):
            axes[row, column].loglog(x, y, LINES[init], color=COLORS[solver], label=f"{solver}, {init}")
        rows.append((solver, init, *nmse[shown], *(f"{value:.4f}" for value in cost[shown]), seconds[-1]))
    axes[0, 0].set(ylabel="NMSE of the terms")
    axes[1, 0].set(ylabel="Cost (5) over the noise's energy", xlabel="Iterations")
    axes[1, 1].set(xlabel="Seconds")
    axes[0, 0].legend()
    figure.suptitle(f"100 x 100 x 6, R = 5, L = 6, 25 dB: mean of {runs} runs")
    figure.savefig(OUTPUT / "figure-3.png", dpi=130)
    columns = [f"{what} at {marks[index]}" for what in ("NMSE", "Cost") for index in shown]
    print_table(("Solver", "Start", *columns, "Seconds"), rows)


def figure_4(fit_brain, ranks, runs):
    figure = Figure((9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    columns = []
    for solver in ("admm", "hals"):
        results = [
            [timed(partial(fit_brain, rank, solver=solver, seed=seed)) for seed in range(runs)] for rank in ranks
        ]
        errors, seconds = np.mean([[(fit.residual**2, time) for time, fit in row] for row in results], axis=1).T
        left.plot(ranks, errors, "o-", color=COLORS[solver], label=solver)
        right.plot(ranks, seconds, "o-", color=COLORS[solver])
        columns += [errors, seconds]
    left.set(xlabel="L", ylabel="Cost (5) over the frames' energy", ylim=0)
    right.set(xlabel="L", ylabel="Seconds")
    left.legend()
    figure.savefig(OUTPUT / "figure-4.png", dpi=130)
    print_table(("L", "admm: cost", "seconds", "hals: cost", "seconds"), zip(ranks, *columns, strict=True))


def figure_5(fit_brain):
    rows = []
    for objective in ("paper", "auto"):
        figure = Figure((12, 6), layout="constrained")
        fits = [fit_brain(rank, solver="admm", objective=objective) for rank in (10, 30)]
        pairs = sb.metrics.pair_states(fits[0].states, fits[1].states)
        for axes, fit, order in zip(figure.subplots(2, 4), fits, pairs, strict=True):
            for label, (ax, r) in enumerate(zip(axes, order, strict=True), start=1):
                sb.plot.state_map(ax, fit.maps[r], fit.states[r], label)
            axes[0].set_ylabel(f"L = {fit.ranks[0]}")
            rows.append((objective, fit.ranks[0], *(", ".join(f"{s:.2f}" for s in fit.states[r, 1:]) for r in order)))
        figure.savefig(OUTPUT / f"figure-5-{objective}.png", dpi=130)
        print(
            f"\nObjective {objective}: the states move by {sb.metrics.state_error(fits[0].states, fits[1].states):.3f}."
        )
    print_table(("Objective", "L", *(f"State {label}: s1, s2, s3" for label in range(1, 5))), rows)


if __name__ == "__main__":
    args = parser(__doc__).parse_args()
    OUTPUT.mkdir(exist_ok=True)
    figure_3(*((1, 10) if args.quick else (50, 1000)))
    if measured := brain(args.data):
        fit_brain = partial(sb.decompose, *measured, 4, objective="paper", tol=1e-4, max_iter=5 if args.quick else 1000)
        figure_4(fit_brain, (3, 10) if args.quick else (3, 5, 10, 20, 30, 50, 70, 100), 1 if args.quick else 3)
        figure_5(fit_brain)
