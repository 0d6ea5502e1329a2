"""Error of the Stokes image from simulated mosaics, beside polanalyser's three methods where it is installed."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from common import parser, print_table, timed
from recovery_scenes import LINEAR, scenes

import stokesbtd as sb
from stokesbtd.metrics import error_db

CAMERA = sb.instruments.mosaic()
PEERS = {"bilinear": ("", np.uint16), "edge-aware": ("_EA", np.uint16), "VNG": ("_VNG", np.uint8)}  # VNG takes 8 bits


def capture(stokes, snr=np.inf):
    rows, columns = np.indices(stokes.shape[1:])
    frame = np.array(CAMERA.cell)[2 * (rows % 2) + columns % 2] // 45
    return sb.simulate.measure(stokes, LINEAR, snr)[frame, rows, columns]


def by_peer(raw, suffix, dtype):
    import polanalyser

    scale = np.iinfo(dtype).max / raw.max()
    code = getattr(polanalyser, f"COLOR_PolarMono{suffix}")
    frames = polanalyser.demosaicing((raw * scale).round().clip(0).astype(dtype), code)
    return sb.recover(np.array(frames) / scale, LINEAR, method="pinv", saturation=None)


def error_rows(truths, peers):
    for name, truth in truths.items():
        for snr in (np.inf, 20):
            raw = capture(truth, snr)
            theirs = [error_db(by_peer(raw, *peer), truth) for peer in peers.values()]
            demosaiced = sb.recover(sb.demosaic(raw, saturation=None), LINEAR, method="pinv", saturation=None)
            ours = [error_db(one, truth) for one in (demosaiced, sb.recover(raw, CAMERA, saturation=None))]
            gain = min(theirs, default=np.nan) - ours[0]
            yield name, "none" if snr == np.inf else f"{snr} dB", *theirs, *ours, gain


def time_rows(raw, peers):
    yield "demosaic", timed(partial(sb.demosaic, raw), 3)[0]
    yield "recover", timed(partial(sb.recover, raw, CAMERA), 2)[0]
    for name, (suffix, _) in peers.items():
        import polanalyser

        code = getattr(polanalyser, f"COLOR_PolarMono{suffix}")
        yield f"polanalyser, {name}", timed(partial(polanalyser.demosaicing, raw, code), 3)[0]


def main():
    args = parser(__doc__).parse_args()
    peers = PEERS if find_spec("polanalyser") else {}
    truths = {
        name: stokes[:3, : stokes.shape[1] // 2 * 2, : stokes.shape[2] // 2 * 2]
        for name, (stokes, _) in scenes(args.data, args.quick).items()
        if name != "brain-qlipp"
    }
    header = ["Scene", "Noise", *(f"{name}, dB" for name in peers), "demosaic, dB", "recover, dB", "demosaic's gain"]
    print_table(header, error_rows(truths, peers))
    real = args.data / "fruits/fruits_IMX250MZR.png"
    if "fruits" in truths:
        raw = np.asarray(sb.read(real))[0]
    else:
        raw = (60 * capture(truths["regions"], 25)).clip(0, 250).astype(np.uint8)
    print_table([f"{raw.shape[0]} x {raw.shape[1]} mosaic", "Seconds"], time_rows(raw, peers))


if __name__ == "__main__":
    main()
