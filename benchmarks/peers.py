"""Time to equal cost against pyBBTD, where it can be imported, and against equations (6)-(8) written naively."""

import contextlib
import importlib.util
import io
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from common import brain, parser, peak_memory, print_table, timed
from threadpoolctl import threadpool_limits

import stokesbtd as sb

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import reference

FIRST_CALL = """
import time; start = time.perf_counter()
import numpy as np, stokesbtd as sb
sb.decompose(np.random.default_rng(0).random((6, 100, 100)), sb.instruments.six_state(), {})
print(time.perf_counter() - start)
"""


def naive(frames, instrument, n_states, rank, max_iter, rel_tol):
    """AO-ADMM on explicit Khatri-Rao products, in float64, from a random start. Returns the image and iterations."""
    rng, ranks = np.random.default_rng(0), [rank] * n_states
    y = np.moveaxis(frames, 0, 2)
    whitener = np.linalg.pinv(instrument).T
    a, b = (rng.random((size, n_states * rank)) for size in y.shape[:2])
    s = sb.simulate.mixture((1, 1), n_states).states.T
    duals, last = {}, np.inf

    def admm(name, design, data, values, project):
        gram, right_side = design.T @ design, design.T @ data
        rho = np.trace(gram) / len(gram)
        inverse, dual = np.linalg.inv(gram + rho * np.eye(len(gram))), duals.get(name, 0)
        for _ in range(10):
            free = (inverse @ (right_side + rho * (values + dual).T)).T
            values = project(free - dual)
            dual = dual + values - free
        duals[name] = dual
        return values

    for iteration in range(1, max_iter + 1):  # noqa: B007
        a = admm("a", *reference.system_a(y, instrument, b, s, ranks), a, partial(np.maximum, 0))
        b = admm("b", *reference.system_b(y, instrument, a, s, ranks), b, partial(np.maximum, 0))
        s = admm(
            "s", *reference.system_s(y @ whitener, a, b, ranks), s, partial(np.apply_along_axis, reference.project, 0)
        )
        design, data = reference.system_s(y, a, b, ranks)
        cost = np.sum((data - design @ (instrument @ s).T) ** 2)
        if abs(last - cost) < rel_tol * cost:
            break
        last = cost
    return np.moveaxis(reference.model(a, b, s, ranks), 2, 0), iteration


def pybbtd(frames, instrument, n_states, rank, **options):
    """It takes only Stokes images, so it gets the pseudo-inverse with a mean s0 of 1."""
    from pybbtd.stokes import Stokes

    stokes = sb.recover(frames, instrument, method="pinv")
    unit = stokes[0].mean()
    np.random.seed(0)  # noqa: NPY002  (it draws from the global generator)
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        model = Stokes(stokes.shape[1:], n_states, rank)
        model.fit(np.ascontiguousarray(np.moveaxis(stokes, 0, 2)) / unit, **options)
    return np.moveaxis(model.tensor, 2, 0) * unit, len(model.fit_error) - 1


def compare(title, frames, instrument, n_states, rank, max_admm, rel_tol, energy, quick):
    def cost(stokes):
        return np.sum((frames - np.tensordot(instrument, stokes, 1)) ** 2)

    def ours(**options):
        fit = sb.decompose(frames, instrument, n_states, rank, objective="paper", **options)
        return fit.stokes, fit

    max_iter = 5 if quick else 1000
    peers = {"Equations (6)-(8), naive": partial(naive, frames, instrument, n_states, rank, rel_tol=rel_tol)}
    if importlib.util.find_spec("pybbtd"):
        call = partial(pybbtd, frames, instrument, n_states, rank, rel_tol=rel_tol)
        call(max_iter=5)
        peers["pyBBTD, defaults"] = call
        for init in ("random", "kmeans"):
            peers[f"pyBBTD, rho=100, max_admm={max_admm}, {init}"] = partial(
                call, rho=100, max_admm=max_admm, init=init
            )
    else:
        print("Skipped pyBBTD: it cannot be imported.")
    history = ours(max_iter=max_iter)[1].history

    def rows():
        for name, peer in peers.items():
            seconds, (stokes, iterations) = timed(partial(peer, max_iter=max_iter))
            needed = partial(ours, max_iter=int(np.count_nonzero(history > cost(stokes))) + 1)
            our_seconds, (our_stokes, _) = timed(needed, 5)
            memory = f"{peak_memory(partial(peer, max_iter=5)) / 1e6:.1f} / {peak_memory(needed) / 1e6:.1f}"
            errors = f"{cost(stokes) / energy:.4g} / {cost(our_stokes) / energy:.4g}"
            yield (
                name,
                seconds,
                1e3 * seconds / iterations,
                1e3 * our_seconds,
                round(seconds / our_seconds),
                errors,
                memory,
            )

    print(f"\n{title}")
    header = (
        "Peer",
        "Its seconds",
        "Its ms an iteration",
        "Our ms to its cost",
        "Ratio",
        "Cost: its / ours",
        "MB: its / ours",
    )
    print_table(header, rows())

    def solver_rows():
        for solver in ("hals", "admm", "bpg"):
            seconds, (stokes, fit) = timed(partial(ours, solver=solver, max_iter=max_iter, tol=max(rel_tol, 1e-5)), 2)
            yield solver, seconds, 1e3 * seconds / fit.n_iter, f"{cost(stokes) / energy:.4g}"

    print_table(("Our solver", "Seconds to converge", "ms an iteration", "Final cost"), solver_rows())


def first_calls():
    for name, settings in (("Paper's objective", "5, 6, objective='paper'"), ("No settings", "")):
        with tempfile.TemporaryDirectory() as cache:
            command, environment = [sys.executable, "-c", FIRST_CALL.format(settings)], {"NUMBA_CACHE_DIR": cache}
            yield name, *(float(subprocess.check_output(command, env=os.environ | environment)) for _ in range(2))


if __name__ == "__main__":
    args = parser(__doc__).parse_args()
    with threadpool_limits(1), sb.use_threads(1):
        scene = sb.simulate.mixture()
        title = "The paper's case, R = 5, L = 6. Cost is over the noise's energy."
        compare(title, scene.intensities, scene.instrument, 5, 6, 10, 1e-10, scene.noise_energy, args.quick)
        if measured := brain(args.data):
            stokes = np.tensordot(np.linalg.pinv(measured[1]), measured[0], 1)
            title = "The brain as a Stokes image, R = 4, L = 30. Cost is over the image's energy."
            compare(title, stokes, np.eye(4), 4, 30, 20, 1e-4, np.sum(stokes**2), args.quick)
    if not args.quick:
        print_table(("Import and one call", "First ever, seconds", "Later, seconds"), first_calls())
