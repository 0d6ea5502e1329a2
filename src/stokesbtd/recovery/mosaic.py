"""Polarization cameras: one raw image whose 2 x 2 cells hold the four polarizer angles.

Interpolation makes noise correlated and spreads bad samples. So noise, gaps and denoising are all dealt with on the
raw samples, as four frames at half resolution, and interpolation comes last.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from stokesbtd.core.instrument import MOSAIC_ANGLES
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise
from stokesbtd.core.pooling import enlarged
from stokesbtd.recovery.interpolation import interpolate
from stokesbtd.recovery.patches import Denoised, denoise
from stokesbtd.recovery.pixelwise import complete_frames, invert

# The corners of a cell from their mean, their differences across and down, and their twist.
CELL_CHANNELS = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]]) / 2
_FINER = 1.8  # the variance of a pixel's error over that of its cell's


class Mosaic:
    """The steps from a raw image to frames at 0, 45, 90 and 135 degrees. Each is taken once."""

    def __init__(self, raw: Measurement) -> None:
        self.raw = raw
        self.corners = [raw.instrument.cell.index(angle) for angle in MOSAIC_ANGLES]

    @cached_property
    def frames(self) -> np.ndarray:
        """From the quick first stage of demosaicing."""
        return self.demosaiced(thorough=False)

    def demosaiced(self, thorough: bool) -> np.ndarray:
        """(4, H, W), with every gap filled."""
        is_whole = self.raw.valid is None
        return self._interpolate(self.raw.frames[0] if is_whole else self._join(self._completed), thorough)

    def denoised_samples(self, noise: Noise) -> Denoised:
        """The raw image. The mean over two ways of cutting it into cells is better than either."""
        vars(self).pop("frames", None)  # frees their memory
        samples, variances, dark = self._denoised(noise)
        samples += self._shifted()._denoised(noise).image[1:, 1:]
        samples /= 2
        return Denoised(samples, variances, dark)

    def denoised(self, noise: Noise) -> Denoised:
        """The Stokes image, with variances for each cell."""
        samples, variances, dark = self.denoised_samples(noise)
        polarization = variances[1:].mean(axis=0)
        variances = _FINER * np.array([variances[0], polarization, polarization])
        stokes = invert(self._interpolate(samples, thorough=True), self.raw.matrix)
        return Denoised(stokes, variances, None if dark is None else enlarged(dark, 2, self.raw.size))

    def measurement(self, pick: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Measurement:
        """The frames at full resolution, or some of their pixels."""
        return self.flagged().sampled(pick).with_frames(pick(self.frames))

    def flagged(self) -> Measurement:
        """The flags of four frames: those of each sample's cell. A masked pixel has no data."""
        cells, present = self.raw.cells, self.raw.present

        def spread(flags: np.ndarray | None) -> np.ndarray | None:
            if flags is None:
                return None
            planes = (np.broadcast_to(flags[corner], flags.shape) for corner in self.corners)
            return np.array([self._join(plane) for plane in planes]) & present

        separate = replace(self.raw.instrument, cell=())
        return replace(self.raw, instrument=separate, valid=spread(cells.valid), saturated=spread(cells.saturated))

    @cached_property
    def _completed(self) -> np.ndarray:
        return complete_frames(self.raw.cells)

    def _denoised(self, noise: Noise) -> Denoised:
        """Of the raw image. The channels are not one Stokes vector, since the pixels of a cell see four places."""
        channels = invert(self._completed, CELL_CHANNELS)
        del self._completed
        denoised = denoise(channels, self.raw.cells.through(CELL_CHANNELS), noise)
        return denoised._replace(image=self._join(invert(denoised.image, CELL_CHANNELS.T)))

    def _shifted(self) -> "Mosaic":
        """With one more row and column at the top left."""
        grown = self.raw.sampled(lambda image: np.pad(image, [(0, 0), (1, 0), (1, 0)], "reflect"))
        return Mosaic(replace(grown, instrument=replace(grown.instrument, cell=grown.instrument.cell[::-1])))

    def _interpolate(self, samples: np.ndarray, thorough: bool) -> np.ndarray:
        return interpolate(samples, [divmod(corner, 2) for corner in self.corners], thorough)

    def _join(self, planes: np.ndarray) -> np.ndarray:
        joined = np.empty(self.raw.size, planes[0].dtype)
        for index, corner in enumerate(planes):
            target = joined[index // 2 :: 2, index % 2 :: 2]
            target[:] = corner[: target.shape[0], : target.shape[1]]
        return joined
