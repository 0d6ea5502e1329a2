"""Polarization cameras: one raw image whose 2 x 2 cells hold the four polarizer angles.

Interpolation makes noise correlated and spreads bad samples. So noise, gaps and denoising are all dealt with on the
raw samples, as four frames at half resolution, and interpolation comes last.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from stokesbtd.core.instrument import MOSAIC_ANGLES
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise
from stokesbtd.recovery.interpolation import interpolate
from stokesbtd.recovery.patches import denoise
from stokesbtd.recovery.pixelwise import complete_frames


class Mosaic:
    """The steps from a raw image to frames at 0, 45, 90 and 135 degrees. Each is taken once."""

    def __init__(self, raw: Measurement) -> None:
        self.raw = raw
        self.corners = [raw.instrument.cell.index(angle) for angle in MOSAIC_ANGLES]

    @cached_property
    def frames(self) -> np.ndarray:
        """(4, H, W), with every gap filled."""
        is_whole = self.raw.valid is None
        return self._interpolate(self.raw.frames[0] if is_whole else self._join(self._completed))

    def denoised_frames(self, noise: Noise) -> np.ndarray:
        """The mean over two ways of cutting the image into cells is better than either."""
        vars(self).pop("frames", None)  # frees their memory
        samples = self._denoised(noise)
        samples += self._shifted()._denoised(noise)[1:, 1:]
        samples /= 2
        return self._interpolate(samples)

    def measurement(self) -> Measurement:
        """The frames at full resolution. A sample is flagged if its cell's is, and a masked pixel has no data."""
        cells, present = self.raw.cells, self.raw.present

        def spread(flags: np.ndarray | None) -> np.ndarray | None:
            if flags is None:
                return None
            return np.array([self._join([flags[corner]] * 4) for corner in self.corners]) & present

        separate = replace(self.raw.instrument, cell=())
        flagged = replace(self.raw, instrument=separate, valid=spread(cells.valid), saturated=spread(cells.saturated))
        return flagged.with_frames(self.frames)

    @cached_property
    def _completed(self) -> np.ndarray:
        return complete_frames(self.raw.cells)

    def _denoised(self, noise: Noise) -> np.ndarray:
        """The channels are free, not one Stokes vector, since the pixels of a cell see four different places."""
        cleaned = denoise(self._completed, self.raw.cells.through(np.eye(4)), noise)
        del self._completed  # it has been overwritten
        return self._join(cleaned)

    def _shifted(self) -> "Mosaic":
        """With one more row and column at the top left."""
        grown = self.raw.sampled(lambda image: np.pad(image, [(0, 0), (1, 0), (1, 0)], "reflect"))
        return Mosaic(replace(grown, instrument=replace(grown.instrument, cell=grown.instrument.cell[::-1])))

    def _interpolate(self, samples: np.ndarray) -> np.ndarray:
        return interpolate(samples, [divmod(corner, 2) for corner in self.corners])

    def _join(self, planes: np.ndarray | list[np.ndarray]) -> np.ndarray:
        joined = np.empty(self.raw.size, planes[0].dtype)
        for index, corner in enumerate(planes):
            target = joined[index // 2 :: 2, index % 2 :: 2]
            target[:] = corner[: target.shape[0], : target.shape[1]]
        return joined
