"""Where the scene lies in each frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from stokesbtd.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class Motion:
    """Frame m shows pixel (row, column) of the result at `maps[m] @ (row, column, 1)`."""

    maps: np.ndarray  # (M, 2, 3), read-only
    shape: tuple[int, int]  # of the plane

    def __post_init__(self) -> None:
        maps = np.array(self.maps, np.float64)
        if maps.shape[1:] != (2, 3) or not maps.size or not np.isfinite(maps).all():
            raise InputError("The motion is malformed; give one finite 2 x 3 map for each frame.")
        if np.abs(maps[:, :, :2] - np.eye(2)).max() > 0.4:
            raise InputError("The motion turns or scales by over 40%; align the frames roughly first.")
        maps.flags.writeable = False
        object.__setattr__(self, "maps", maps)

    @classmethod
    def from_shifts(cls, shifts: ArrayLike, shape: tuple[int, int]) -> "Motion":
        """From the (M, 2) rows and columns by which each frame's content lies off the result."""
        pairs = np.asarray(shifts, np.float64)
        if pairs.shape[1:] != (2,):
            raise InputError(f"The shifts have shape {pairs.shape}; give (rows, columns) for each frame.")
        return cls(np.eye(2, 3) + pairs[:, :, None] * [0, 0, 1], shape)

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "Motion":
        return cls(record["maps"], tuple(record["shape"]))

    def to_dict(self) -> dict[str, Any]:
        """Plain lists, for JSON."""
        return {"maps": self.maps.tolist(), "shape": [int(side) for side in self.shape]}

    @property
    def kind(self) -> Literal["shift", "affine"]:
        return "shift" if (self.maps[:, :, :2] == np.eye(2)).all() else "affine"

    @property
    def shifts(self) -> np.ndarray:
        """(M, 2) displacements at the centre of the plane."""
        return self.displacements((self.shape[0] - 1) / 2, (self.shape[1] - 1) / 2)

    @property
    def largest(self) -> float:
        """The longest displacement anywhere in the plane, in pixels."""
        rows, columns = (0, self.shape[0] - 1), (0, self.shape[1] - 1)
        corners = [self.displacements(row, column) for row in rows for column in columns]
        return float(np.linalg.norm(corners, axis=-1).max())

    def displacements(self, row: float, column: float) -> np.ndarray:
        """(M, 2): how far each frame's content lies from this pixel of the result."""
        return (self.maps - np.eye(2, 3)) @ np.array([row, column, 1])

    def window(self, top: int, left: int, shape: tuple[int, int]) -> "Motion":
        """The same motion in the coordinates of a window that starts at (top, left)."""
        maps = self.maps.copy()
        maps[:, :, 2] = self.displacements(top, left)
        return Motion(maps, shape)

    def of_band(self, index: int, n_bands: int) -> "Motion":
        return Motion(self.maps[index::n_bands], self.shape)

    @staticmethod
    def of_bands(motions: Sequence["Motion | None"]) -> "Motion | None":
        """One for frames with bands, taken frame by frame. None is a band that did not move."""
        if (some := next(filter(None, motions), None)) is None:
            return None
        still = np.broadcast_to(np.eye(2, 3), some.maps.shape)
        return Motion(np.stack([one.maps if one else still for one in motions], 1).reshape(-1, 2, 3), some.shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Motion) and self.to_dict() == other.to_dict()
