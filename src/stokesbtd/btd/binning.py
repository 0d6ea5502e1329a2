"""Coarse copies of an image."""

from dataclasses import replace

import numpy as np

from stokesbtd.btd.target import Gaps, Target
from stokesbtd.core.pooling import cell_sums


def binned(target: Target, cell: int) -> Target:
    """Means over whole squares of `cell` pixels. A square sees the mean of what its pixels see."""
    size, (down, across) = len(target.root), (side // cell for side in target.shape)
    planes = np.ascontiguousarray(cell_sums(target.planes[:, : down * cell, : across * cell], cell) / cell**2)
    rows, columns = (index // cell for index in np.divmod(target.gaps.pixels, target.shape[1]))
    inside = (rows < down) & (columns < across)
    squares, patterns = (rows * across + columns)[inside], target.gaps.patterns[inside]
    pixels = np.flatnonzero(np.bincount(squares) > cell**2 / 2)  # neighbours have filled in sparser gaps well enough
    unseen = (np.eye(size) - target.gaps.seen).reshape(-1, size**2)
    lost = np.transpose([np.bincount(squares, entry[patterns])[pixels] for entry in unseen.T]) / cell**2
    seen = np.ascontiguousarray(np.eye(size) - lost.reshape(-1, size, size), planes.dtype)
    gaps = Gaps(pixels, np.ascontiguousarray(planes.reshape(size, -1)[:, pixels].T), np.arange(len(pixels)), seen)
    return replace(target, planes=planes, gaps=gaps, energy=target.energy / cell**2)
