"""The automatic choices beside k-means on the pseudo-inverse and the paper's objective, and what they cost in time."""

from functools import partial

import numpy as np
from common import brain, parser, print_table, timed
from scipy.cluster.vq import kmeans, vq

import stokesbtd as sb


def plain_kmeans(scene):
    """On (s1, s2, s3) / s0 of the projected pseudo-inverse, told the number of states."""
    stokes = sb.project_to_cone(sb.recover(scene.intensities, scene.instrument, method="pinv"))
    points = (stokes[1:] / stokes[0].clip(1e-9)).reshape(len(stokes) - 1, -1).T
    centres = kmeans(points[::7], len(scene.states), iter=5, seed=0)[0]
    return np.c_[np.ones(len(centres)), centres], vq(points, centres)[0]


def accuracy(snr, seeds):
    scores, counted = [], 0
    for seed in range(seeds):
        scene = sb.simulate.regions((200, 260), 2 + seed % 4, (0.4, 0.8, 0.95)[seed % 3], snr, seed=seed)
        auto = sb.decompose(scene.intensities, scene.instrument)
        paper = sb.decompose(scene.intensities, scene.instrument, len(scene.states), 30, objective="paper", tol=1e-4)
        counted += len(auto.states) == len(scene.states)
        scores += [
            [
                (sb.metrics.state_error(states, scene.states), sb.metrics.label_accuracy(labels, scene.labels))
                for states, labels in ((auto.states, auto.labels), plain_kmeans(scene), (paper.states, paper.labels))
            ]
        ]
    return snr, f"{counted} of {seeds}", *(f"{error:.3f}, {right:.2%}" for error, right in np.mean(scores, axis=0))


def price(name, frames, instrument):
    free, fit = timed(partial(sb.decompose, frames, instrument), 3)
    given, _ = timed(partial(sb.decompose, frames, instrument, len(fit.states), fit.ranks), 3)
    return name, f"{len(fit.states)}, {min(fit.ranks)}-{max(fit.ranks)}", free, given, free / given


def prices(args):
    for size in (64,) if args.quick else (250, 2048):
        for make in (sb.simulate.regions, sb.simulate.mixture):
            scene = make((size, size))
            yield price(f"{make.__name__}, {size} x {size}", scene.intensities, scene.instrument)
    if not args.quick and (measured := brain(args.data)):
        yield price("brain, 250 x 250", *measured)


if __name__ == "__main__":
    args = parser(__doc__).parse_args()
    print("Mean state error and share of right labels. Only the first method is not told R.")
    header = "SNR, dB", "Right R", "No settings", "k-means on the pseudo-inverse", "Paper's objective, L = 30"
    print_table(header, (accuracy(snr, 1 if args.quick else 12) for snr in ((20,) if args.quick else range(5, 31, 5))))
    print_table(("Scene", "Chosen R, L", "Seconds, no settings", "Given R and L", "Ratio"), prices(args))
