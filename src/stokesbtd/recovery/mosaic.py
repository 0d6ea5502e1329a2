"""Polarization cameras: one raw image whose 2 x 2 cells hold the four polarizer angles, in mono or in colour.

Interpolation makes noise correlated and spreads bad samples. So noise, gaps and denoising are all dealt with on the
raw samples, as four frames of each colour at a lower resolution, and interpolation comes last.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from stokesbtd.core.bands import each_band
from stokesbtd.core.cells import join_mosaic, split_mosaic
from stokesbtd.core.cone import project_in_place
from stokesbtd.core.instrument import MOSAIC_ANGLES
from stokesbtd.core.measurement import Measurement
from stokesbtd.core.noise import Noise
from stokesbtd.core.pooling import enlarged, shrunk
from stokesbtd.recovery.clipped_cells import mend_clipped
from stokesbtd.recovery.demosaicing import demosaic_samples
from stokesbtd.recovery.patches import Denoised, denoise
from stokesbtd.recovery.pixelwise import complete_frames, invert

# The corners of a cell from their mean, their differences across and down, and their twist.
CELL_CHANNELS = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]]) / 2
_WEIGHT = 0.5  # of s1 and s2 beside s0, in the misfit to four polarizers
_FINER = 1.8  # the variance of a pixel's error over that of its cell's


class Mosaic:
    """The steps from a raw image to frames at 0, 45, 90 and 135 degrees. Each is taken once."""

    def __init__(self, raw: Measurement) -> None:
        self.raw, self.instrument = raw, raw.instrument

    @cached_property
    def frames(self) -> np.ndarray:
        """From quick interpolation."""
        return demosaic_samples(self._quick_samples(), self.instrument, thorough=False)

    def stokes(self, in_cone: bool) -> np.ndarray:
        """Least squares on those frames, without forming them."""
        stokes = demosaic_samples(self._quick_samples(), self.instrument, False, mixing=np.linalg.pinv(self.raw.matrix))
        for band in each_band(stokes) if in_cone else ():
            project_in_place(band, _WEIGHT)
        return stokes

    @cached_property
    def samples(self) -> np.ndarray:
        """The raw image, with every gap filled."""
        if self.raw.valid is None:
            return self.raw.frames[0]
        return join_mosaic(complete_frames(self.raw.cells), self.instrument.bayer, self.raw.size)

    def _quick_samples(self) -> np.ndarray:
        raw, instrument = self.raw, self.instrument
        if raw.saturated is None or raw.present is not None:
            return self.samples
        return mend_clipped(raw.frames[0], raw.saturated[0], instrument.period, instrument.crossed_corner)

    def denoised_samples(self, noises: list[Noise]) -> Denoised:
        """The raw image, with the variances and the darkness of its cells.

        The channels are not one Stokes vector, since the pixels of a cell see four places.
        """
        cells = self.raw.cells.with_noises(noises + noises[1:2]).through(CELL_CHANNELS)
        denoised = denoise(invert(split_mosaic(self.samples[None], self.instrument.bayer), CELL_CHANNELS), cells)
        corners = invert(denoised.image, CELL_CHANNELS.T)
        return denoised._replace(image=join_mosaic(corners, self.instrument.bayer, self.raw.size))

    def denoised(self, noises: list[Noise]) -> Denoised:
        """The Stokes image, with variances for each period of the pattern."""
        vars(self).pop("frames", None)  # frees their memory
        samples, variances, dark = self.denoised_samples(noises)
        variances = self._colours(variances)
        polarization = variances[1:].mean(axis=0)
        variances = _FINER ** (2 - self.instrument.shrink) * np.array([variances[0], polarization, polarization])
        to_stokes = np.linalg.pinv(self.raw.matrix)
        stokes = demosaic_samples(samples, self.instrument, removed=self.samples - samples, mixing=to_stokes)
        return Denoised(stokes, variances, None if dark is None else self._spread(dark[None])[0])

    def measurement(self) -> Measurement:
        """The frames at full resolution."""
        return self.flagged().with_frames(self.frames)

    def flagged(self) -> Measurement:
        """The flags of four frames: those of each sample's period. A masked pixel has no data."""
        cells = self.raw.cells
        present = None if self.raw.present is None else shrunk(self.raw.present, self.instrument.shrink)
        corners = [self.instrument.cell.index(angle) for angle in MOSAIC_ANGLES]

        def spread(flags: np.ndarray | None) -> np.ndarray | None:
            if flags is None:
                return None
            return self._spread(flags[corners]) if present is None else self._spread(flags[corners]) & present

        bands = tuple(replace(band, cell=(), shrink=1) for band in self.instrument.bands)
        separate = replace(self.instrument, cell=(), bayer="", shrink=1, bands=bands)
        frames = np.broadcast_to(np.float32(0), (4, *[len(bands)] * bool(bands), *self.raw.result_size))
        valid, saturated = spread(cells.valid), spread(cells.saturated)
        return replace(self.raw, frames=frames, instrument=separate, valid=valid, saturated=saturated)

    def _colours(self, cells: np.ndarray) -> np.ndarray:
        """Without the second green."""
        return cells[:, :3] if self.instrument.bayer else cells

    def _spread(self, cells: np.ndarray) -> np.ndarray:
        return enlarged(self._colours(cells), self.instrument.period // self.instrument.shrink, self.raw.result_size)
