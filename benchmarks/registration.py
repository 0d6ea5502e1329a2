"""The error of registration, beside scikit-image and OpenCV."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import recovery_scenes
from common import parser, print_table
from recovery_scenes import move
from scipy import ndimage

import stokesbtd as sb
from stokesbtd.prepare.motion.registration import find_motion

INSTRUMENTS = {
    "4 angles": sb.instruments.linear(),
    "6 states": sb.instruments.six_state(),
    "6 angles": sb.instruments.linear(np.arange(0, 180, 30)),
    "wave plate": sb.instruments.retarder(np.arange(0, 180, 22.5)),
    "3 angles": sb.instruments.linear([0, 60, 120]),
    "QLIPP": sb.instruments.qlipp(0.07),
}


def regions(matrix, shape, seed):
    stokes = sb.simulate.regions(shape, 4, 0.6, instrument=matrix, seed=seed).stokes
    return ndimage.gaussian_filter(np.tensordot(matrix, 2000 * stokes, 1), (0, 0.8, 0.8))


def scenes(options):
    """Name, noise-free frames at a mean s0 of about 2000 photons, and the instrument."""
    for seed, (name, matrix) in enumerate(list(INSTRUMENTS.items())[: 2 if options.quick else None]):
        yield f"regions, {name}", regions(matrix, (250, 270), seed), matrix
    for name, (stokes, matrix) in recovery_scenes.scenes(options.data, options.quick).items():
        if name == "regions":
            continue
        clean = np.tensordot(matrix, stokes * 2000 / stokes[0].mean(), 1)
        yield name, ndimage.gaussian_filter(clean, (0, 0.6, 0.6)), matrix


def ours(frames, matrix):
    motion = find_motion(frames, matrix=matrix)
    return np.zeros((len(frames), 2)) if motion is None else motion.shifts


def correlation(frames, _, normalization):
    from skimage.registration import phase_cross_correlation

    find = partial(phase_cross_correlation, upsample_factor=200, normalization=normalization)
    return np.array([-find(frames[0], frame)[0] for frame in frames])


def ecc(frames, _):
    import cv2

    def shift(frame):
        stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-7
        try:
            _, warp = cv2.findTransformECC(frames[0], frame, np.eye(2, 3, dtype="f4"), cv2.MOTION_TRANSLATION, stop)
        except cv2.error:  # it gives up where the frames are anticorrelated
            return 0, 0
        return warp[::-1, 2]

    return np.array([shift(frame) for frame in frames])


def accuracy(options):
    methods = {"stokesbtd": ours}
    if find_spec("skimage"):
        methods["scikit-image, phase"] = partial(correlation, normalization="phase")
        methods["scikit-image, plain"] = partial(correlation, normalization=None)
    if find_spec("cv2"):
        methods["OpenCV ECC"] = ecc
    rng, names, errors = np.random.default_rng(0), [], []
    for name, clean, matrix in scenes(options):
        shifts = rng.uniform(-3, 3, (len(clean), 2))
        frames = rng.poisson(move(clean, shifts).clip(0)) + 2 * rng.standard_normal(clean.shape)
        frames = frames[:, 8:-8, 8:-8].astype(np.float32)
        misses = [method(frames, matrix) - shifts for method in methods.values()]
        names.append(name)
        errors.append([float(np.sqrt(np.var(miss, axis=0).sum())) for miss in misses])
    medians = np.median(errors, axis=0)
    rows = [[name, *row] for name, row in zip(names, errors, strict=True)]
    rows += [["median", *medians], ["stokesbtd's median over this", *medians[0] / medians]]
    print_table(["Error of shifts up to 3 pixels (rms, pixels)", *methods], rows)


if __name__ == "__main__":
    accuracy(parser(__doc__).parse_args())
