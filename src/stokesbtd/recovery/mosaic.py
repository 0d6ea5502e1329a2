"""Polarization cameras: one raw image whose 2 x 2 cells hold the four polarizer angles."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.errors import InputError
from stokesbtd.measurement import Measurement, Saturation
from stokesbtd.optics import instruments
from stokesbtd.recovery.noise import Noise, resolve_noise

_ANGLES = (0, 45, 90, 135)


@dataclass(frozen=True)
class RawMosaic:
    """A checked mosaic. Its fields mean what those of a `Measurement` do, as (H, W) arrays."""

    samples: np.ndarray
    cell: tuple[int, ...]
    instrument: np.ndarray  # (4, 3), for the angles 0, 45, 90, 135
    valid: np.ndarray | None = None
    saturated: np.ndarray | None = None

    def cells(self) -> Measurement:
        """Four frames at half resolution, in the order of the cell. Their noise is that of the camera."""
        frames, valid, saturated = (a if a is None else _split(a) for a in (self.samples, self.valid, self.saturated))
        rows = [_ANGLES.index(angle) for angle in self.cell]
        return Measurement(frames, self.instrument[rows], valid, saturated, float(np.abs(frames).max()))

    def noise(self, noise: Noise | float | None = None) -> Noise:
        return resolve_noise(self.cells(), noise)

    def measurement(self) -> Measurement:
        from scipy import ndimage

        raw = self.samples.astype(np.float32)
        tent = np.outer([1, 2, 1], [1, 2, 1]).astype(np.float32) / 4
        frames = np.zeros((4, *raw.shape), np.float32)
        for index, angle in enumerate(self.cell):
            frame = frames[_ANGLES.index(angle)]
            frame[index // 2 :: 2, index % 2 :: 2] = raw[index // 2 :: 2, index % 2 :: 2]
            frame[:] = ndimage.convolve(frame, tent, mode="mirror")
        return Measurement(frames, self.instrument, None, None, float(np.abs(frames).max()))


def check_mosaic(
    raw: ArrayLike, camera: instruments.Mosaic, mask: ArrayLike | None, saturation: Saturation
) -> RawMosaic:
    plane = np.asanyarray(raw)
    plane = plane[0] if plane.ndim == 3 and len(plane) == 1 else plane
    if plane.ndim != 2 or min(plane.shape) < 2:
        raise InputError(f"The mosaic has shape {plane.shape}; pass one raw (H, W) image of at least 2 x 2 pixels.")
    return RawMosaic(plane, camera.cell, np.asarray(camera))


def demosaic(
    raw: ArrayLike,
    cell: ArrayLike = (90, 45, 135, 0),
    *,
    mask: ArrayLike | None = None,
    saturation: Saturation = "auto",
) -> np.ndarray:
    return check_mosaic(raw, instruments.mosaic(cell), mask, saturation).measurement().frames


def _split(plane: np.ndarray) -> np.ndarray:
    plane = np.pad(plane, [(0, size % 2) for size in plane.shape], "reflect")
    return np.array([plane[i::2, j::2] for i in (0, 1) for j in (0, 1)])
