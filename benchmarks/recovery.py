"""Accuracy and time of `recover`, beside the pseudo-inverse, non-local means and BM3D.

The peers are told the true noise, get whitened and decorrelated channels, and are projected onto the cone.
Each is left out where it is not installed.
"""

from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from common import parser, print_table, timed
from recovery_scenes import photographed, scenes

import stokesbtd as sb
from stokesbtd.core.matrix import mix
from stokesbtd.metrics import error_db


def with_peer(denoiser, frames, instrument, sigma):
    basis = np.linalg.qr(instrument)[0]
    basis = basis @ np.linalg.eigh(np.cov(mix(basis.T, frames).reshape(basis.shape[1], -1)))[1][:, ::-1]
    unit = np.abs(frames).max()
    cleaned = denoiser(np.moveaxis(mix(basis.T / unit, frames), 0, -1), sigma / unit)
    return sb.project_to_cone(mix(np.linalg.pinv(instrument) @ basis * unit, np.moveaxis(cleaned, -1, 0)))


def non_local_means(channels, sigma):
    from skimage.restoration import denoise_nl_means

    return denoise_nl_means(channels, 5, 6, h=0.6 * sigma, sigma=sigma, channel_axis=-1, preserve_range=True)


def block_matching(channels, sigma):
    from bm3d import bm3d

    return bm3d(channels, sigma)


def methods(frames, instrument, sigma):
    yield "pseudo-inverse", partial(sb.recover, frames, instrument, method="pinv")
    for name, module, denoiser in (("non-local means", "skimage", non_local_means), ("BM3D", "bm3d", block_matching)):
        if find_spec(module):
            yield name, partial(with_peer, denoiser, frames, instrument, sigma)
    yield "recover", partial(sb.recover, frames, instrument)
    if len(instrument) == instrument.shape[1]:  # with no spare frame, a real scene's own grain counts as noise too
        yield "recover, told the noise", partial(sb.recover, frames, instrument, noise=sigma)


def errors(found, truth):
    """Of the Stokes image in dB, and the mean errors of DoP and AoLP, weighted by s0 and by its linear part."""
    dop = np.abs(np.nan_to_num(sb.dop(found)).clip(max=1) - np.nan_to_num(sb.dop(truth)))
    angle = np.nan_to_num(np.abs((sb.aolp(found) - sb.aolp(truth) + 90) % 180 - 90), nan=45)
    return (
        f"{error_db(found, truth):.2f}",
        np.average(dop, weights=truth[0]),
        np.average(angle, weights=np.hypot(*truth[1:3])),
    )


def accuracy_rows(name, truth, instrument, snrs):
    for _, run in methods(sb.simulate.measure(truth[:, :32, :32], instrument, 20), instrument, 0.1):
        run()  # compile and import
    for snr in snrs:
        sigma = np.sqrt(np.mean(mix(instrument, truth) ** 2) / 10 ** (snr / 10))
        for method, run in methods(sb.simulate.measure(truth, instrument, snr), instrument, sigma):
            seconds, found = timed(run)
            yield name, snr, method, *errors(found, truth), seconds


def speed_rows(truth, instrument, side):
    truth = np.pad(truth, ((0, 0), (0, side), (0, side)), "symmetric")[:, :side, :side]
    sigma = np.sqrt(np.mean(mix(instrument, truth) ** 2)) / 10
    frames = sb.simulate.measure(truth, instrument, 20)
    runs = dict(methods(frames, instrument, sigma))
    ours = timed(runs["recover"], 5)[0]
    runs["analyze, with uncertainty"] = lambda: sb.analyze(frames, instrument, segment=False).uncertainty
    for method, repeats in {"recover": 0, "analyze, with uncertainty": 5, "non-local means": 1, "BM3D": 1}.items():
        if method in runs:
            seconds = timed(runs[method], repeats)[0] if repeats else ours
            yield f"{len(truth)} x {side} x {side}", method, seconds, seconds / side**2 * 1e6, seconds / ours


def pixelwise_rows(shape):
    import polanalyser

    for instrument, dtype in (
        (sb.instruments.linear(), "uint8"),
        (sb.instruments.six_state(), "uint16"),
        (sb.instruments.six_state(), "float32"),
        (sb.instruments.six_state(), "float64"),
    ):
        scene = sb.simulate.regions((shape[0] // 4, shape[1] // 4), dop=0.9, instrument=instrument)
        frames = np.tile((60 * scene.intensities).clip(0, 250).astype(dtype), (1, 4, 4))
        peer = timed(partial(polanalyser.calcStokes, frames, instrument), 5)[0]
        ours = [timed(partial(sb.recover, frames, instrument, method=method), 5)[0] for method in ("pinv", "cone")]
        yield " x ".join(map(str, frames.shape)), dtype, peer, *ours, peer / ours[0], peer / ours[1]


def main():
    options = parser(__doc__)
    options.add_argument("--table", choices=["accuracy", "speed", "pixelwise"], help="print only this table")
    options.add_argument("--scenes", nargs="+", help="use only these scenes")
    options.add_argument("--folders", nargs="+", type=Path, help="other scenes: frames at 0, 45, 90 and 135 degrees")
    options.add_argument("--snr", nargs="+", type=int, default=[5, 15, 30, 45, 60], help="in dB")
    args = options.parse_args()
    chosen = {name: scene for name, scene in scenes(args.data, args.quick).items() if name in (args.scenes or [name])}
    if args.folders:
        chosen = {folder.name: photographed(folder) for folder in args.folders}
    if args.table in (None, "accuracy"):
        snrs = (20,) if args.quick else args.snr
        header = ["Scene", "SNR, dB", "Method", "Stokes error, dB", "DoP error", "AoLP error, degrees", "Seconds"]
        print_table(header, (row for name, scene in chosen.items() for row in accuracy_rows(name, *scene, snrs)))
    if args.table in (None, "speed"):
        rows = speed_rows(*list(chosen.values())[-1], 96 if args.quick else 600)
        print_table(["Stokes image", "Method", "Seconds", "Seconds a megapixel", "Times recover"], rows)
    if args.table in (None, "pixelwise") and find_spec("polanalyser"):
        header = ["Frames", "Type", "calcStokes, s", "pinv, s", "cone, s", "pinv speed-up", "cone speed-up"]
        print_table(header, pixelwise_rows((256, 256) if args.quick else (2048, 2448)))


if __name__ == "__main__":
    main()
