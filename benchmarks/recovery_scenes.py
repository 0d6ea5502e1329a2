"""Nearly noise-free Stokes images, made by binning real measurements, to be measured again with known noise."""

import numpy as np
from common import brain
from scipy import fft, ndimage

import stokesbtd as sb

LINEAR = sb.instruments.linear()
CELL_OFFSETS = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) / 4  # of a mosaic's four frames, in cells


def move(frames, shifts):
    padded = np.pad(frames, ((0, 0), (16, 16), (16, 16)), "reflect")
    spectra = [ndimage.fourier_shift(fft.fft2(frame), shift) for frame, shift in zip(padded, shifts, strict=True)]
    return fft.ifft2(spectra).real[:, 16:-16, 16:-16]


def _binned(frames, instrument, factor):
    count, height, width = len(frames), frames.shape[1] // factor, frames.shape[2] // factor
    blocks = frames[:, : height * factor, : width * factor].reshape(count, height, factor, width, factor)
    return sb.project_to_cone(sb.recover(blocks.mean(axis=(2, 4)), instrument, method="pinv", saturation=None))


def _mosaic_frames(path, gamma=1):
    """The four angles, each moved to the centre of its cell."""
    raw = (np.asarray(sb.read(path))[0] / 255) ** gamma
    return move(np.array([raw[1::2, 1::2], raw[0::2, 1::2], raw[0::2, 0::2], raw[1::2, 0::2]]), CELL_OFFSETS)


def photographed(folder):
    """From frames at 0, 45, 90 and 135 degrees. Of colour ones, the green."""
    frames = np.asarray(sb.read(folder), float)
    return _binned(frames[:, 1] if frames.ndim == 4 else frames, LINEAR, 4), LINEAR


def scenes(data, quick):
    """Name -> (Stokes image, instrument). The simulated scene is always there."""
    found = {"regions": (sb.simulate.regions((64, 64) if quick else (256, 256)).stokes, sb.instruments.six_state())}
    tissue = None if quick else brain(data)
    if tissue is None:
        return found
    retarder = np.loadtxt(data / "smileys/instrument.csv", delimiter=",", skiprows=1)
    smileys = sb.read([data / f"smileys/45_{angle}.png" for angle in (0, 23, 45, 68, 90, 113, 135, 158)])
    filters = _mosaic_frames(data / "polarizers/polarizer_IMX250MZR.png", gamma=2.2)
    return found | {
        "brain": (_binned(*tissue, 2), sb.instruments.six_state()),
        "brain-qlipp": (_binned(*tissue, 2), tissue[1]),
        "fruits": (_binned(_mosaic_frames(data / "fruits/fruits_IMX250MZR.png"), LINEAR, 4), LINEAR),
        "polarizers": (_binned(filters, LINEAR, 4), LINEAR),
        "smileys": (_binned(np.asarray(smileys) - 38.0, retarder, 2), retarder),
    }
