"""Polarization cameras: one raw image whose 2 x 2 cells hold the four polarizer angles.

Interpolation makes noise correlated and spreads bad samples. So noise, gaps and denoising are all dealt with on the
raw samples, as four frames at half resolution, and interpolation comes last.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd import limits
from stokesbtd.errors import InputError
from stokesbtd.measurement import Measurement, Saturation, check_measurement
from stokesbtd.optics import instruments
from stokesbtd.recovery.interpolation import interpolate
from stokesbtd.recovery.noise import Noise, resolve_noise
from stokesbtd.recovery.patches import denoise
from stokesbtd.recovery.pixelwise import complete_frames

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
        frames = _split(self.samples)
        valid, saturated = (None if flags is None else _split(flags) for flags in (self.valid, self.saturated))
        rows = [_ANGLES.index(angle) for angle in self.cell]
        return Measurement(frames, self.instrument[rows], valid, saturated, _peak(frames))

    def noise(self, noise: Noise | float | None = None) -> Noise:
        """The noise of the raw samples, for what a user passed as `noise`."""
        return resolve_noise(self.cells(), noise)

    def frames(self, noise: Noise | None = None) -> np.ndarray:
        """(4, H, W) frames at 0, 45, 90, 135 degrees with every gap filled; denoised first if `noise` is given."""
        if noise is None:
            raw = self.samples if self.valid is None else _join(complete_frames(self.cells()), self.samples.shape)
        else:  # the mean over two ways of cutting the image into cells is better than either
            raw = self._denoised(noise)
            raw += self._shifted()._denoised(noise)[1:, 1:]
            raw /= 2
        return interpolate(raw, self._corners())

    def measurement(self) -> Measurement:
        """The frames at full resolution. A sample is flagged if its cell's is, and a masked pixel has no data."""
        frames = self.frames()
        if self.valid is None:
            return Measurement(frames, self.instrument, None, None, _peak(frames))
        present = self.valid if self.saturated is None else self.valid | self.saturated
        valid = self._by_cell(self.valid) & present
        saturated = None if self.saturated is None else self._by_cell(self.saturated) & present
        frames *= valid if saturated is None else valid | saturated
        return Measurement(frames, self.instrument, valid, saturated, _peak(frames))

    def _denoised(self, noise: Noise) -> np.ndarray:
        """The channels are free, not one Stokes vector, since the pixels of a cell see four different places."""
        cells = self.cells()
        return _join(denoise(complete_frames(cells), replace(cells, instrument=np.eye(4)), noise), self.samples.shape)

    def _shifted(self) -> "RawMosaic":
        """With one more row and column at the top left."""
        grow = partial(np.pad, pad_width=(1, 0), mode="reflect")
        valid, saturated = (None if flags is None else grow(flags) for flags in (self.valid, self.saturated))
        return RawMosaic(grow(self.samples), self.cell[::-1], self.instrument, valid, saturated)

    def _corners(self) -> list[tuple[int, int]]:
        return [divmod(self.cell.index(angle), 2) for angle in _ANGLES]

    def _by_cell(self, flags: np.ndarray) -> np.ndarray:
        planes = _split(flags)
        return np.array([_join([planes[self.cell.index(angle)]] * 4, flags.shape) for angle in _ANGLES])


def demosaic(
    raw: ArrayLike,
    cell: ArrayLike = (90, 45, 135, 0),
    *,
    mask: ArrayLike | None = None,
    saturation: Saturation = "auto",
) -> np.ndarray:
    """(4, H, W) frames at 0, 45, 90 and 135 degrees from a polarization camera's raw (H, W) image.

    `cell` gives the angles of the top-left 2 x 2 pixels, row by row. Valid samples keep their values; masked, NaN and
    saturated ones are estimated. To denoise, pass the raw image to `recover`, not these frames.
    """
    return check_mosaic(raw, instruments.mosaic(cell), mask, saturation).frames()


def check_mosaic(
    raw: ArrayLike, camera: instruments.Mosaic, mask: ArrayLike | None, saturation: Saturation
) -> RawMosaic:
    """Check a raw (H, W) or (1, H, W) image, as `check_measurement` checks frames."""
    plane = _as_plane(raw, "The mosaic")
    limits.check_size(4, plane.shape[0], plane.shape[1], "The mosaic")
    valid = ~np.ma.getmaskarray(plane) if np.ma.is_masked(plane) else None
    if mask is not None:
        given = _as_plane(mask, "The mask")
        if given.shape != plane.shape:
            raise InputError(f"The mask has shape {given.shape} but the mosaic has {plane.shape}; make them equal.")
        valid = given > 0 if valid is None else valid & (given > 0)
    cells = check_measurement(_split(plane), camera, None if valid is None else _split(valid), saturation)
    if cells.valid is None:
        return RawMosaic(np.asarray(plane), camera.cell, cells.instrument)
    saturated = None if cells.saturated is None else _join(cells.saturated, plane.shape)
    samples, valid = _join(cells.frames, plane.shape), _join(cells.valid, plane.shape)
    return RawMosaic(samples, camera.cell, cells.instrument, valid, saturated)


def _as_plane(image: ArrayLike, what: str) -> np.ndarray:
    try:
        plane = np.asanyarray(image)
    except ValueError:
        raise InputError(f"{what} has rows of unequal lengths; pass one (H, W) image.") from None
    plane = plane[0] if plane.ndim == 3 and len(plane) == 1 else plane
    if plane.ndim != 2 or min(plane.shape) < 2 or plane.dtype.kind not in "biuf":
        raise InputError(
            f"{what} has shape {plane.shape} and type {plane.dtype}; "
            "pass one (H, W) image of real numbers, of at least 2 x 2 pixels."
        )
    return plane


def _split(plane: np.ndarray) -> np.ndarray:
    """The four corners of the cells, row by row. A last half cell is completed from the one before."""
    if plane.shape[0] % 2 or plane.shape[1] % 2:
        plane = np.pad(plane, [(0, size % 2) for size in plane.shape], "reflect")
    return np.array([plane[i::2, j::2] for i in (0, 1) for j in (0, 1)])


def _join(planes: np.ndarray | list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    plane = np.empty(shape, planes[0].dtype)
    for index, corner in enumerate(planes):
        target = plane[index // 2 :: 2, index % 2 :: 2]
        target[:] = corner[: target.shape[0], : target.shape[1]]
    return plane


def _peak(frames: np.ndarray) -> float:
    return max(-float(frames.min()), float(frames.max()))
