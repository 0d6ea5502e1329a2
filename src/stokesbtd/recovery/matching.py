"""Find, for each patch of a grid, the most similar patches around it."""

import numpy as np

from stokesbtd.runtime.compiled import inner, kernel
from stokesbtd.runtime.lanes import LANES, SIDE, below, count_bits, entry, load, lowest_bit, splat, store

MEMBERS = 20  # patches in a group
OUTSIDE = 1e9  # the distance that is added to a patch beyond the image; the image's values are of order 1


@kernel
def find_groups(
    guide: np.ndarray,
    corners: np.ndarray,
    reach: tuple[int, int],
    row_penalties: np.ndarray,
    column_penalties: np.ndarray,
    groups: np.ndarray,
) -> None:
    """Fill (N, MEMBERS) `groups` for the N patches at `corners` of a (C, H, W) guide. Each group has its own first.

    A patch is named by the flat position of its top-left pixel. The search goes `reach` rows and columns to each
    side, the columns being a multiple of 8, and must stay inside the guide.
    """
    width = guide.shape[2]
    n_rows, n_columns = 2 * reach[0] + 1, 2 * reach[1]
    lead = (SIDE - 1) * n_columns  # room for the sums of patches that start above the window
    distances = np.zeros(lead + n_rows * n_columns, np.float32)
    offsets = np.empty(len(distances), np.int64)
    for row in range(n_rows):
        for column in range(n_columns):
            offsets[lead + row * n_columns + column] = (row - reach[0]) * width + column - reach[1]
    limit = 1.0
    for n in range(len(corners)):
        corner = corners[n]
        top, left = corner // width - reach[0], corner % width - reach[1]
        for column in range(0, n_columns, LANES):
            for row in range(n_rows):
                penalty = load(column_penalties, left + column) + entry(row_penalties, top + row)
                store(distances, lead + row * n_columns + column, penalty)
            for c in range(len(guide)):
                plane = c * guide.shape[1] * width
                start = plane + top * width + left + column
                _add_distances(guide, plane + corner, start, n_rows, distances, column, n_columns)
        distances[lead + reach[0] * n_columns + reach[1]] = np.inf
        limit = _find_limit(distances, lead, limit)
        for member in range(MEMBERS):
            groups[n, member] = corner
        member = 1
        for start in range(lead, len(distances), LANES):
            bits = below(load(distances, start), limit)
            while bits and member < MEMBERS:
                groups[n, member] += offsets[start + lowest_bit(bits)]
                member += 1
                bits &= bits - 1


@inner
def _add_distances(
    guide: np.ndarray, corner: int, start: int, n_rows: int, distances: np.ndarray, column: int, n_columns: int
) -> None:
    """Squared distances in one channel, to 16 columns of patches. Each row is read once, for the 4 that hold it."""
    width = guide.shape[2]
    one_row = two_rows = three_rows = splat(0)
    for row in range(n_rows + SIDE - 1):
        position = row * n_columns + column
        whole, three_rows, two_rows, one_row = three_rows, two_rows, one_row, splat(0)
        for j in range(SIDE):
            values = load(guide, start + row * width + j)
            first = values - entry(guide, corner + j)
            second = values - entry(guide, corner + width + j)
            third = values - entry(guide, corner + 2 * width + j)
            fourth = values - entry(guide, corner + 3 * width + j)
            one_row += first * first
            two_rows += second * second
            three_rows += third * third
            whole += fourth * fourth
        store(distances, position, load(distances, position) + whole)


@inner
def _find_limit(distances: np.ndarray, lead: int, guess: float) -> float:
    """A limit with MEMBERS - 1 distances below it, or more if they tie. Bisection beats sorting here."""
    low, high, limit = 0.0, np.inf, guess
    while True:
        count = 0
        for start in range(lead, len(distances), LANES):
            count += count_bits(below(load(distances, start), limit))
        if count == MEMBERS - 1:
            return limit
        if count < MEMBERS - 1:
            low = limit
        else:
            high = limit
        if low > 0.9999 * high or high < 1e-20 or low > OUTSIDE:
            return min(high, 4 * OUTSIDE)
        limit = min((low + high) / 2, 2 * limit)
