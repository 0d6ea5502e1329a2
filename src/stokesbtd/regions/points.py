"""A recovered image as points in the Poincare ball, where brightness plays no part.

The points of B bands are joined into one, and divided by the root of B, so that it still lies in a ball of radius 1.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stokesbtd.core.bands import each_band
from stokesbtd.core.cone import as_states
from stokesbtd.recovery.uncertainty import Estimate, fill_by_rows

_UNKNOWN = 1.0  # the variance of a point that could be anywhere
# A band tells nothing beyond this variance of its noise plus so many times that of the best.
_VAGUE, _VAGUER = 0.05, 4.0


@dataclass(frozen=True, eq=False)
class Points:
    light: np.ndarray  # (H, W): s0 over all bands; 0 where there is no data or no light
    points: np.ndarray  # (D, H, W) float32: (s1, s2[, s3]) / s0 of each band in turn
    variance: np.ndarray  # (H, W) float32: of a point, in each direction. Infinite where there is no light.
    noise: np.ndarray  # the same before denoising
    n_bands: int = 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.light.shape[0], self.light.shape[1]

    @classmethod
    def of(cls, stokes: np.ndarray, estimates: list[Estimate]) -> Self:
        """`stokes` is the estimates', or that over a blank, which turns and scales it but leaves its precision."""
        images, (height, width) = each_band(stokes), stokes.shape[-2:]
        points = np.zeros(images[:, 1:].shape, np.float32)
        variances = np.empty((2, height, width), np.float32)

        def fill(rows: slice) -> None:
            lit = images[:, :1, rows] > 0
            np.divide(images[:, 1:, rows], images[:, :1, rows], out=points[:, :, rows], where=lit)
            with np.errstate(over="ignore", invalid="ignore"):  # next to no light gives errors beyond all bounds
                own = np.fmin([estimate.point_variances(rows) for estimate in estimates], _UNKNOWN)
            joined = own[0] if len(own) == 1 else _join(points[:, :, rows], np.where(lit, own, _UNKNOWN))
            variances[:, rows] = np.where(lit.any(axis=0), joined, np.inf)

        fill_by_rows(fill, height, width)
        light = stokes[0] if len(images) == 1 else stokes[0].sum(axis=0)
        return cls(light, points.reshape(-1, height, width), variances[0], variances[1], len(images))


def _join(points: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Scale (B, K - 1, ...) points in place, and return their common variances from the (B, 2, ...) of each band.

    A band with next to no light, such as the blue of a red object, would bury the others in its noise. It takes
    their polarization, which is as doubtful as they differ.
    """
    noise = variances[:, 1:] + np.float32(1e-20)
    best = noise.min(axis=0)
    shares = best / noise
    shares /= shares.sum(axis=0)
    doubt = 1 - 1 / (1 + (noise / (_VAGUE + _VAGUER * best)) ** 2)
    offsets = np.sum(shares * points, axis=0) - points
    borrowed = variances.min(axis=0) + np.sum(shares * (1 - doubt) * offsets**2, axis=(0, 1))
    points += doubt * offsets
    points /= np.float32(len(points) ** 0.5)
    return np.asarray(np.mean(variances + doubt * (borrowed - variances), axis=0) / len(points) ** 0.5)


def points_of(states: np.ndarray) -> np.ndarray:
    """(R, D), from (R, K) or (R, K, B) states."""
    by_band = np.atleast_3d(states)[:, 1:].mT
    return np.asarray(by_band.reshape(len(states), -1) / by_band.shape[1] ** 0.5)


def states_at(points: np.ndarray, n_bands: int) -> np.ndarray:
    """The physical states that are nearest to what `points_of` would give."""
    states = as_states(points.reshape(len(points) * n_bands, -1) * n_bands**0.5)
    return states if n_bands == 1 else np.ascontiguousarray(states.reshape(len(points), n_bands, -1).mT)
