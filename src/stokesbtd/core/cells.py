"""The pattern of a polarization camera: cells of 2 x 2 polarizers and, in colour, a Bayer pattern of cells."""

import numpy as np


def whole_cells(plane: np.ndarray) -> np.ndarray:
    """An (H, W) image in which a last half cell is completed from the one before."""
    if plane.shape[0] % 2 or plane.shape[1] % 2:
        return np.pad(plane, [(0, size % 2) for size in plane.shape], "reflect")
    return plane


def split_cells(raw: np.ndarray) -> np.ndarray:
    """The four corners of the cells of a (1, H, W) image."""
    plane = whole_cells(raw[0])
    return np.array([plane[i::2, j::2] for i in (0, 1) for j in (0, 1)])


def join_cells(corners: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The (H, W) image that `split_cells` took apart."""
    joined = np.empty(size, corners[0].dtype)
    for index, corner in enumerate(corners):
        target = joined[index // 2 :: 2, index % 2 :: 2]
        target[:] = corner[: target.shape[0], : target.shape[1]]
    return joined


def colour_places(bayer: str) -> list[int]:
    """Where red, green, blue and the second green lie in a Bayer pattern."""
    return [bayer.index("r"), bayer.index("g"), bayer.index("b"), bayer.rindex("g")]


def split_mosaic(raw: np.ndarray, bayer: str) -> np.ndarray:
    """(4, H / 2, W / 2) corners or, in colour, (4, 4, H / 4, W / 4) with the bands of `colour_places`."""
    corners = split_cells(raw)
    return np.array([split_cells(corner[None])[colour_places(bayer)] for corner in corners]) if bayer else corners


def join_mosaic(corners: np.ndarray, bayer: str, size: tuple[int, int]) -> np.ndarray:
    """The (H, W) image that `split_mosaic` took apart."""
    if bayer:
        order, half = np.argsort(colour_places(bayer)), tuple(-(-side // 2) for side in size)
        corners = np.array([join_cells(corner[order], half) for corner in corners])
    return join_cells(corners, size)
