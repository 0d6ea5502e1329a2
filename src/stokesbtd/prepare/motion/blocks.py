"""Small blocks of the frames, as they would be after a motion is undone.

A warp is (M, 2, 3): each frame's displacement at the image's centre, and its change toward the last
row and column, in pixels of the full image. One Gaussian smooths and interpolates, so that the
noise is the same under every warp.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

PATCH = 20  # pixels read for a block, along each axis
_PITCH = 12  # from one block to the next
_OFFSETS = 1.5 * (np.arange(8) - 3.5)  # of a block's samples from its centre
_GRID = np.array(np.meshgrid(_OFFSETS, _OFFSETS, indexing="ij"), np.float32).reshape(2, -1)
_PLANE = np.vstack([np.ones(_GRID.shape[1]), _GRID]).T
INDEPENDENT = 24  # samples that a block of smoothed white noise is worth

_Filters = tuple[np.ndarray, np.ndarray]  # down and across


@dataclass(frozen=True)
class Level:
    """The frames binned by `factor`."""

    frames: np.ndarray  # (M, h, w); missing samples count as 0 in the means
    cover: np.ndarray | None  # the share of each sample that is valid
    factor: int
    centre: np.ndarray  # of the full image, in this level's pixels

    def halved(self) -> "Level":
        cover = None if self.cover is None else _halve(self.cover)
        return Level(_halve(self.frames), cover, 2 * self.factor, (self.centre - 0.5) / 2)


def _halve(images: np.ndarray) -> np.ndarray:
    height, width = images.shape[1] // 2 * 2, images.shape[2] // 2 * 2
    halved = np.empty((len(images), height // 2, width // 2), np.float32)
    for image, result in zip(images, halved, strict=True):
        rows = np.add(image[:height:2], image[1:height:2], dtype=np.float32)
        np.add(rows[:, :width:2], rows[:, 1:width:2], out=result)
        result /= 4
    return halved


class Blocks:
    """Up to `most` blocks that have data under all `warps`, where `interest` is highest."""

    def __init__(self, level: Level, warps: list[np.ndarray], interest: np.ndarray, most: int) -> None:
        self.level = level
        size = np.array(level.frames.shape[1:])
        moves = np.concatenate(warps) / level.factor
        spread = np.abs(moves[:, :, 1:]).sum(axis=2)
        first = np.ceil(np.max(spread - moves[:, :, 0], axis=0) - 0.5)
        last = size - PATCH - np.ceil(np.max(spread + moves[:, :, 0], axis=0) - 0.5)
        first += (last - first) % _PITCH // 2
        axes = [np.arange(first[axis], last[axis] + 1, _PITCH) for axis in (0, 1)]
        corners = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
        centres = corners + (PATCH - 1) / 2
        if len(centres) > most:
            rows, columns = (centres / size * interest.shape).astype(int).T
            centres = centres[np.sort(np.argsort(-interest[rows, columns], kind="stable")[:most])]
        self.centres = centres
        # Samples beside gaps count less, alike under each warp, so that warps can be compared.
        weights = np.ones((1, _GRID.shape[1]), np.float32)
        if level.cover is not None and len(centres):
            places = map(self._places, warps)
            covers = [_filtered(_patches(level.cover, corners), filters)[0] for corners, filters in places]
            weights = np.clip(np.min(covers, axis=(0, 2)) - 0.25, 0, 1) ** 5
            weights /= weights.max() + 1e-30
            kept = weights.sum(axis=1) > 8 * weights.max(axis=1) + 1e-3
            self.centres, weights = centres[kept], weights[kept]
        self.weights = weights[:, None]
        self.planes = np.linalg.qr(weights[:, :, None] * _PLANE)[0].astype(np.float32)

    def __len__(self) -> int:
        return len(self.centres)

    @property
    def terms(self) -> np.ndarray:
        """(B, 3): what multiplies the columns of a warp at each block."""
        return np.c_[np.ones(len(self)), self.centres / self.level.centre - 1]

    def moves(self, warp: np.ndarray) -> np.ndarray:
        """(B, M, 2) displacements, in pixels of the level."""
        return np.tensordot(self.terms, warp / self.level.factor, (1, 2))

    def sample(self, warp: np.ndarray) -> np.ndarray:
        """(B, 3, M, samples): values and their slopes down and across, less a plane in each block."""
        corners, filters = self._places(warp)
        patches = _patches(self.level.frames, corners)
        if self.level.cover is None:
            patches -= patches[:, :, PATCH // 2, PATCH // 2, None, None].copy()  # spares the digits
            values, down, across = _filtered(patches, filters)
        else:
            cover = _patches(self.level.cover, corners)
            mean = np.einsum("bmij->bm", patches) / (np.einsum("bmij->bm", cover) + 1e-9)
            patches -= mean[..., None, None] * cover
            sums, shares = _filtered(patches, filters), _filtered(cover, filters)
            share = np.maximum(shares[0], 0.1)
            values = sums[0] / share
            down, across = ((sums[axis] - values * shares[axis]) / share for axis in (1, 2))
            # Gaps pull the mean off its centre.
            values -= (down * shares[1] + across * shares[2]) / share
        if warp[:, :, 1:].any():  # the turn within a block, to first order
            linear = warp[:, :, 1:] / (self.level.factor * self.level.centre)
            inner = linear.astype(np.float32) @ _GRID
            values = values + down * inner[:, 0] + across * inner[:, 1]
        samples = np.concatenate([values, down, across], axis=1)
        if self.level.cover is not None:
            samples *= self.weights
        samples -= samples @ self.planes @ self.planes.mT
        return samples.reshape(len(self), 3, len(warp), -1)

    def _places(self, warp: np.ndarray) -> tuple[np.ndarray, _Filters]:
        """(B, M, 2) corners of the patches, and the filters that lead from those to the blocks' samples."""
        places = self.centres[:, None] + self.moves(warp)
        limit = np.array(self.level.frames.shape[1:]) - PATCH
        corners = np.floor(places - PATCH / 2 + 1).clip(0, limit).astype(np.intp)
        centres = (places - corners).clip(PATCH / 2 - 4, PATCH / 2 + 3).astype(np.float32)
        if (centres == centres[0]).all():
            centres = centres[:1]
        taps = (np.arange(PATCH) - _OFFSETS[:, None]).astype(np.float32) - centres[..., None, None]
        bell = np.exp(-0.5 * np.minimum(taps**2, 40)) * np.float32((2 * np.pi) ** -0.5)
        filters = np.concatenate([bell, bell * taps], axis=-2)
        return corners, (filters[:, :, 0], np.ascontiguousarray(filters[:, :, 1].mT))


def _patches(images: np.ndarray, corners: np.ndarray) -> np.ndarray:
    windows = sliding_window_view(images, (PATCH, PATCH), (1, 2))
    return windows[np.arange(len(images)), corners[..., 0], corners[..., 1]].astype(np.float32, copy=False)


def _filtered(patches: np.ndarray, filters: _Filters) -> list[np.ndarray]:
    """Smoothed values, and their slopes down and across, at the samples of each block."""
    both, n = filters[0] @ patches @ filters[1], len(_OFFSETS)
    parts = both[..., :n, :n], both[..., n:, :n], both[..., :n, n:]
    return [part.reshape(*patches.shape[:2], n * n) for part in parts]
