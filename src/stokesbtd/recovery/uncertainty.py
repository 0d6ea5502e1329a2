"""A Stokes image with its errors.

The error of a pixel is a sum of independent parts, each one a Stokes vector times a standard normal number. That
form passes through any linear step, and gives the error of any quantity. It is large, so it is made band by band.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stokesbtd.core.measurement import Measurement
from stokesbtd.core.pooling import box_sums
from stokesbtd.core.quantity_errors import relative_errors
from stokesbtd.recovery.gap_errors import GapErrors
from stokesbtd.recovery.local_axes import Channels
from stokesbtd.recovery.refinement import fine_detail
from stokesbtd.runtime.threads import parallel_map, row_bands

# A mosaic cannot tell fine detail from polarization. These are the variances of the brightness and the polarization
# (rows) for a unit of squared detail in each (columns), as fitted on real scenes whose four angles are all known.
_LEAKS = {
    (2, 1): [[0.35, 2.0], [0.1, 3.0]],
    (4, 1): [[1.0, 5.0], [0.12, 3.5]],
    (2, 2): [[0.02, 0.1], [0.02, 0.3]],
    (4, 2): [[0.25, 1.2], [0.05, 1.0]],
}
_BAND_PIXELS = 2**16  # with fewer, threads spend their time waiting for the interpreter


def fill_by_rows(fill: Callable[[slice], None], height: int, width: int) -> None:
    """For a function of the errors of some rows."""
    fill(slice(0, 1))  # alone, as it forms what all rows share
    parallel_map(fill, row_bands(height, width, min(_BAND_PIXELS, height * width // 2 + width)))


@dataclass(frozen=True, eq=False)
class Estimate:
    """Of one band."""

    stokes: np.ndarray  # (K, H, W)
    channels: Channels
    variances: np.ndarray  # in local axes: (K, H, W), one for each period of a mosaic, or (K, 1, 1) for all pixels
    sampling: tuple[int, int] = (1, 1)  # the period of the pattern, and by how much the image is smaller
    flagged: Callable[[], Measurement] | None = None  # tells which samples of each pixel were valid, unless all were

    def errors(self, rows: slice) -> np.ndarray:
        """(parts, K, rows, W)."""
        return self._parts(rows, self._variances(rows))

    def point_variances(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Of (s1, s2[, s3]) / s0 in each direction: as it is, and about as it was before it was denoised."""
        variances = self._variances(rows)
        parts = relative_errors(self.stokes[:, rows], self._parts(rows, variances))[1]
        squares = np.einsum("nk...,nk...->n...", parts, parts) / parts.shape[1]
        return squares.sum(axis=0), squares[1 : len(variances)].sum(axis=0) / variances[1:].mean(axis=0)

    def _parts(self, rows: slice, variances: np.ndarray) -> np.ndarray:
        stokes = self.stokes[:, rows]
        size = len(stokes)
        steps = np.zeros((size, size, stokes[0].size), np.float32)
        steps[range(size), range(size)] = np.sqrt(variances).reshape(size, -1)
        parts = self._to_stokes @ self.channels.from_local(self.in_channels(stokes), steps)
        parts = parts.reshape(size, *stokes.shape)
        lost = self._gaps and self._gaps.errors(rows)
        return parts if lost is None else np.concatenate([parts, lost])

    @cached_property
    def _gaps(self) -> GapErrors | None:
        if self.flagged is None:
            return None
        noise = self.channels.noise.scaled(self.channels.unit)
        return GapErrors.of(self.stokes, self.flagged(), noise, self.variances[0].size > 1)

    @cached_property
    def _to_stokes(self) -> np.ndarray:
        return np.linalg.inv(self.channels.from_stokes).astype(self.stokes.dtype)

    def in_channels(self, stokes: np.ndarray) -> np.ndarray:
        return np.asarray(self.channels.from_stokes.astype(stokes.dtype) @ stokes.reshape(len(stokes), -1))

    def _variances(self, rows: slice) -> np.ndarray:
        variances, cell = self.variances, self.sampling[0] // self.sampling[1]
        if variances[0].size > 1 and cell > 1:
            variances = variances[:, np.arange(rows.start, rows.stop) // cell]
            variances = variances.repeat(cell, axis=2)[..., : self.stokes.shape[2]]
        elif variances[0].size > 1:
            variances = variances[:, rows]
        return variances + self._leaks(rows) if self.sampling in _LEAKS else variances

    def _leaks(self, rows: slice) -> np.ndarray:
        wide = slice(max(rows.start - 1, 0), min(rows.stop + 1, self.stokes.shape[1]))
        stokes = self.stokes[:, wide]
        detail = self.in_channels(fine_detail(self.stokes, wide))
        squares = self.channels.to_local(self.in_channels(stokes), detail[None])[0][0] ** 2
        energies = np.array([squares[0], squares[1:].mean(axis=0)]).reshape(2, *stokes.shape[1:])
        pooled = box_sums(energies, 3)[:, rows.start - wide.start : rows.stop - wide.start]
        return np.tensordot(np.array(_LEAKS[self.sampling], np.float32)[[0, 1, 1]] / 9, pooled, 1)
