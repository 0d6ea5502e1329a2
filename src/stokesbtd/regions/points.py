"""A recovered image as points in the Poincare ball, where brightness plays no part."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stokesbtd.recovery.uncertainty import Estimate
from stokesbtd.runtime.threads import parallel_map, row_bands

_UNKNOWN = 1.0  # the variance of a point that could be anywhere


@dataclass(frozen=True, eq=False)
class Points:
    stokes: np.ndarray  # (K, H, W), physical; 0 where there is no data or no light
    points: np.ndarray  # (K - 1, H, W) float32: (s1, s2[, s3]) / s0
    variance: np.ndarray  # (H, W) float32: of a point, in each direction. Infinite where s0 is 0.
    noise: np.ndarray  # the same before denoising

    @property
    def shape(self) -> tuple[int, int]:
        return self.stokes.shape[1], self.stokes.shape[2]

    @classmethod
    def of(cls, stokes: np.ndarray, estimate: Estimate) -> Self:
        """`stokes` is the estimate's, or that over a blank, which turns and scales it but leaves its precision."""
        points, variances = np.zeros(stokes[1:].shape, np.float32), np.empty(stokes[:2].shape, np.float32)

        def fill(rows: slice) -> None:
            lit = stokes[0, rows] > 0
            np.divide(stokes[1:, rows], stokes[0, rows], out=points[:, rows], where=lit)
            with np.errstate(over="ignore", invalid="ignore"):  # next to no light gives errors beyond all bounds
                variances[:, rows] = np.where(lit, np.fmin(estimate.point_variances(rows), _UNKNOWN), np.inf)

        first, *others = row_bands(stokes.shape[1], stokes.shape[2], 2**14)
        fill(first)
        parallel_map(fill, others)
        return cls(stokes, points, *variances)
