"""A quick non-negative factorization of one image. The main loop finishes the job."""

import numpy as np

from stokesbtd.btd.problem import Block
from stokesbtd.btd.solvers.hals import Hals
from stokesbtd.runtime.compiled import kernel

_CANDIDATES = 3  # rows that are considered, for each one that is picked


def short_nmf(image: np.ndarray, rank: int, solver: Hals, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """(rank, H) and (rank, W) factors, from the image's most telling rows and one round of updates."""
    mass = np.cumsum(np.sqrt(image @ np.ones(image.shape[1], image.dtype), dtype=np.float64) + 1e-30)
    shares = (np.arange(_CANDIDATES * rank) + rng.random()) / (_CANDIDATES * rank)
    rows = image[np.searchsorted(mass, shares * mass[-1]).clip(max=len(image) - 1)]
    rows = rows[_most_telling((rows @ rows.T).astype(np.float64), rank)]
    rows += 1e-3 * (rows.max() or 1) * rng.random(rows.shape).astype(rows.dtype)  # so that no two rows are equal
    gram, right_side = rows @ rows.T, rows @ image.T
    left = solver.prepare(Block("A", gram))(right_side, right_side / gram.sum(axis=1, keepdims=True), 0)
    return left, solver.prepare(Block("B", left @ left.T))(left @ image, rows, 0)


@kernel
def _most_telling(products: np.ndarray, count: int) -> np.ndarray:
    """Pick in turn the row that explains most of what the earlier ones leave, from the rows' inner products."""
    size, picks, rounding = len(products), np.zeros(count, np.int64), 1e-30
    for i in range(size):
        rounding = max(rounding, 1e-5 * products[i, i])
    pivot = np.zeros(size)
    for step in range(count):
        most = -1.0
        for i in range(size):
            own, squares = pivot[i], 0.0
            for j in range(size):
                products[i, j] -= own * pivot[j]
                squares += products[i, j] ** 2
            if squares / (abs(products[i, i]) + rounding) > most:
                most, picks[step] = squares / (abs(products[i, i]) + rounding), i
        for j in range(size):
            pivot[j] = products[picks[step], j] / np.sqrt(abs(products[picks[step], picks[step]]) + rounding)
    return picks
