"""Which state each pixel is in, judged from the data and not from the low-rank maps, which ring at curved edges.

A pixel's evidence for a state is how well some brightness of that state explains it, over the local noise. Mean-field
steps of a Potts model then weigh that against the neighbours: clear pixels keep their own label, unclear ones follow.
"""

import numpy as np

from stokesbtd.btd.target import Gaps, Target
from stokesbtd.runtime.compiled import kernel
from stokesbtd.runtime.threads import parallel_map, row_bands

_ROUNDS = 5
_COUPLING = 12.0  # of a unanimous neighbourhood, as a log likelihood ratio
_MOST_EVIDENCE = 9.0  # keeps a line one pixel wide, but not a lone pixel
_FIRST_WEIGHT = 4.0
_REACH = 2 * (_ROUNDS + 3)  # each blur reaches 2 pixels


def label_pixels(target: Target, states: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """(H, W) labels 1..R; 0 deep inside an area that has no samples, or only zeros."""
    height, width = target.shape
    labels = np.empty((height, width), np.uint8)
    whitened = states @ target.root
    directions = (whitened / np.linalg.norm(whitened, axis=1, keepdims=True)).astype(np.float32)

    def label_band(rows: slice) -> None:
        wide = slice(max(rows.start - _REACH, 0), min(rows.stop + _REACH, height))
        planes = np.ascontiguousarray(target.planes[:, wide], np.float32)
        # Per pixel: the energy that each state explains, then the total, then the degrees of freedom of the rest.
        energies = np.empty((len(states) + 2, *planes.shape[1:]), np.float32)
        flat = energies.reshape(len(energies), -1)
        np.matmul(directions, planes.reshape(len(planes), -1), out=flat[:-2])
        np.square(flat[:-2].clip(0, out=flat[:-2]), out=flat[:-2])
        np.einsum("khw,khw->hw", planes, planes, out=energies[-2])
        if valid is None:
            energies[-1] = len(planes) - 1
        else:
            counts = valid[:, wide].sum(axis=0, dtype=np.int16)
            energies[-1] = counts.clip(1, len(planes)) - 1
            _explain_gaps(flat, directions, target.gaps.within(wide, width))
        labels[rows] = _mean_field(energies)[rows.start - wide.start : rows.stop - wide.start]

    parallel_map(label_band, row_bands(height, width, max(8 * _REACH * width, 2**17)))
    return labels


def _mean_field(energies: np.ndarray) -> np.ndarray:
    evidence, (total, freedom) = energies[:-2], energies[-2:]
    best = evidence.max(axis=0)
    local = np.array([np.maximum(total - best, 1e-6 * total), freedom])
    _blur(local)
    _blur(local)
    evidence -= best
    evidence *= local[1] / (2 * local[0] + np.float32(1e-30))
    np.maximum(evidence, -_MOST_EVIDENCE, out=evidence)
    beliefs = evidence.copy()
    for step in range(_ROUNDS + 1):
        _blur(beliefs)
        labels = _believe(evidence, min(step, 1), beliefs, _COUPLING if step else _FIRST_WEIGHT)
    labels[local[0] == 0] = 0
    return labels


@kernel
def _explain_gaps(energies: np.ndarray, directions: np.ndarray, gaps: Gaps) -> None:
    """Redo the pixels that lack samples, in the metric Q of the samples that they have."""
    pixels, values, patterns, seen = gaps
    count, size = directions.shape
    for n in range(len(pixels)):
        for r in range(count + 1):
            along, norm = 0.0, 1e-12
            for k in range(size):
                for other in range(size):
                    weight = seen[patterns[n], k, other] * (directions[r, k] if r < count else values[n, k])
                    along += weight * values[n, other]
                    norm += weight * directions[min(r, count - 1), other]
            energies[r, pixels[n]] = max(along, 0.0) ** 2 / norm if r < count else along


@kernel
def _blur(images: np.ndarray) -> None:
    """Filter (n, H, W) in place with (1, 2, 2, 2, 1) / 8 both ways, repeating the edges."""
    count, height, width = images.shape
    above = np.empty((3, width), np.float32)  # rows before they are overwritten
    line = np.empty(width + 4, np.float32)
    two, norm = np.float32(2), np.float32(1 / 64)
    for n in range(count):
        for slot in range(3):
            for j in range(width):
                above[slot, j] = images[n, 0, j]
        for i in range(height):
            here, up, far_up = i % 3, (i + 2) % 3, (i + 1) % 3
            down, far_down = min(i + 1, height - 1), min(i + 2, height - 1)
            for j in range(width):
                above[here, j] = images[n, i, j]
            for j in range(width):
                near = above[up, j] + above[here, j] + images[n, down, j]
                line[j + 2] = above[far_up, j] + two * near + images[n, far_down, j]
            line[0] = line[1] = line[2]
            line[width + 3] = line[width + 2] = line[width + 1]
            for j in range(width):
                images[n, i, j] = (line[j] + two * (line[j + 1] + line[j + 2] + line[j + 3]) + line[j + 4]) * norm


@kernel
def _believe(evidence: np.ndarray, own_weight: int, beliefs: np.ndarray, weight: float) -> np.ndarray:
    """Replace `beliefs` by the softmax of own_weight x evidence + weight x beliefs, and return the likeliest labels."""
    count, height, width = beliefs.shape
    labels = np.empty((height, width), np.uint8)
    best, total = np.empty(width, np.float32), np.empty(width, np.float32)
    own, others, zero, one = np.float32(own_weight / 8), np.float32(weight / 8), np.float32(0), np.float32(1)
    for i in range(height):
        for j in range(width):
            best[j], total[j] = -1e30, 0
        for r in range(count):
            for j in range(width):
                score = beliefs[r, i, j] = own * evidence[r, i, j] + others * beliefs[r, i, j]
                labels[i, j] = np.uint8(r + 1) if score > best[j] else labels[i, j]
                best[j] = max(best[j], score)
        for r in range(count):
            for j in range(width):
                odds = max(one + beliefs[r, i, j] - best[j], zero)  # (1 + x / 8)^8 for exp(x), as it vectorizes
                odds *= odds
                odds *= odds
                beliefs[r, i, j] = odds * odds
                total[j] += odds * odds
        for r in range(count):
            for j in range(width):
                beliefs[r, i, j] /= total[j]
    return labels
