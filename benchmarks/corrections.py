"""The automatic corrections: how often they touch ideal frames, and what they add to `recover`."""

import numpy as np
from common import parser, print_table, timed
from recovery_scenes import move
from registration import INSTRUMENTS, regions
from scipy import ndimage

import stokesbtd as sb

OFF = {"register": False, "gamma": 1, "flicker": False, "zeros": "dark"}
ALL = [*INSTRUMENTS.values(), sb.instruments.qlipp(0.05, 5), sb.instruments.linear(np.arange(0, 180, 10))]


def texture(rng, shape, width):
    field = ndimage.gaussian_filter(rng.standard_normal(shape), width)
    return field / field.std()


def linear_light(matrix, light, polarized):
    """Frames of s0 = `light` and (s1 + i s2) / s0 = `polarized`."""
    polarized = 0.95 * polarized / np.maximum(np.abs(polarized), 1)
    return np.tensordot(matrix[:, :3], light * np.array([polarized.real**0, polarized.real, polarized.imag]), 1)


def curved_regions(rng, matrix, shape):
    scene = sb.simulate.regions(shape, rng.integers(1, 6), rng.uniform(0.05, 1), np.inf, matrix, seed=rng.integers(999))
    return scene.intensities


def mixture(rng, matrix, shape):
    return sb.simulate.mixture(shape, rng.integers(2, 6), 5, np.inf, matrix, seed=rng.integers(999)).intensities


def continuous(rng, matrix, shape):
    light, *parts = (texture(rng, shape, width) for width in rng.uniform(1, 12, 3))
    return linear_light(matrix, np.exp(0.4 * light), rng.uniform(0.05, 0.5) * (parts[0] + 1j * parts[1]))


def slope_of_the_intensity(rng, matrix, shape):
    logarithm = 0.3 * texture(rng, shape, rng.uniform(1.5, 6))
    down, across = np.gradient(logarithm)
    return linear_light(matrix, np.exp(logarithm), rng.uniform(0.3, 3) * (across + 1j * down))


def sample_on_black(rng, matrix, shape):
    return curved_regions(rng, matrix, shape) * (texture(rng, shape, 15) > rng.uniform(0, 1.2))


def beads(rng, matrix, shape):
    light = ndimage.gaussian_filter(30.0 * (rng.random(shape) < 0.003), 1.2) + 0.05
    return linear_light(matrix, light, 0.8 * np.exp(2j * texture(rng, shape, 6)))


def turning_angle(rng, matrix, shape):
    phase = np.tensordot(rng.uniform(-0.3, 0.3, 2), np.indices(shape), 1)
    return linear_light(matrix, np.exp(0.1 * texture(rng, shape, 4)), 0.7 * np.exp(1j * phase))


def two_photon(rng, matrix, shape):
    return continuous(rng, matrix, shape) ** 2


KINDS = curved_regions, mixture, continuous, slope_of_the_intensity, sample_on_black, beads, turning_angle, two_photon


def false_corrections(kind, count, first_seed):
    found = np.zeros(5, int)
    for seed in range(first_seed, first_seed + count):
        rng = np.random.default_rng([seed, KINDS.index(kind)])
        instrument = ALL[seed % len(ALL)]
        clean = kind(rng, instrument.matrix, tuple(rng.integers(64, 400, 2)))
        photons = 10 ** rng.uniform(1.5, 3.7) * clean.clip(0) / clean.mean()
        counts = rng.poisson(photons) + rng.normal(0, rng.uniform(0.5, 3), clean.shape)
        frames = counts if seed % 3 == 0 else np.rint(counts).clip(0, 65535).astype(np.uint16)
        asked = dict.fromkeys(("register", "gamma", "flicker"), "auto")
        analysis = sb.analyze(frames, instrument, method="pinv", segment=False, check_order=False, **asked)
        done, correlation = analysis.corrections, analysis.noise.correlation
        found += [done.motion is not None, done.gamma != 1, done.gains is not None, done.border > 0, bool(correlation)]
    return kind.__name__.replace("_", " "), count, *found


def cost(name, shape, repeats):
    rng, instrument = np.random.default_rng(0), INSTRUMENTS[name]
    clean = regions(instrument, shape, 0)
    moved = move(clean, rng.uniform(-3, 3, (len(clean), 2)))
    still, moved = (rng.poisson(frames.clip(0)).astype(np.uint16) for frames in (clean, moved))
    calls = (
        lambda: sb.recover(still, instrument, **OFF),
        lambda: sb.recover(still, instrument),
        lambda: sb.recover(moved, instrument),
    )
    # Each runs several times in a row: a virtual machine's first touch of memory can take longer than a correction.
    plain, *others = np.min([[timed(call, 3)[0] for call in calls] for _ in range(repeats)], axis=0)
    return f"{name}, {shape[0]} x {shape[1]}", plain, *(f"{seconds / plain - 1:+.1%}" for seconds in others)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--seed", type=int, default=0)
    args = options.parse_args()
    header = "Ideal scenes", "Count", "Motion", "Gamma", "Flicker", "Zero borders", "Correlated noise"
    print_table(header, (false_corrections(kind, 1 if args.quick else 32, args.seed) for kind in KINDS))
    shapes = [(100, 100)] if args.quick else [(250, 250), (2048, 2448)]
    rows = (cost(name, shape, 1 if args.quick else 3) for shape in shapes for name in ("4 angles", "6 states"))
    print_table(("Frames", "`recover` without corrections, s", "Checks of ideal frames", "Correcting shifts"), rows)
