"""The nearest physical Stokes vector in a metric G: minimize (s - p)' G (s - p) over the cone.

With G = P'P and p the least-squares solution, that is cone-constrained least squares. In the axes that diagonalize
both G and diag(1, -1, -1, -1), the metric is Euclidean and the cone is x0^2 >= sum_i a_i x_i^2. The nearest point
on it has x_i = p_i / (1 + t a_i), where t is the root of one scalar equation.
"""

import numpy as np

from stokesbtd.runtime.compiled import inner, kernel

_BATCH = 256  # points whose roots are found side by side
_MAX_NEWTON_STEPS = 60
_RIDGE = 1e-14  # of the trace: lets a metric that is singular to rounding be factored

# For each metric: the matrix to its axes, the matrix back, and the weights a_i.
_Geometry = tuple[np.ndarray, np.ndarray, np.ndarray]


class MetricCone:
    """The cone seen in a positive definite (K, K) metric, or in an (N, K, K) stack with one metric a point."""

    def __init__(self, metric: np.ndarray) -> None:
        size = metric.shape[-1]
        metrics = np.asarray(metric, np.float64).reshape(-1, size, size)
        metrics = metrics / np.trace(metrics, axis1=1, axis2=2)[:, None, None]
        root = np.linalg.cholesky(metrics + _RIDGE * np.eye(size)).mT
        inverse = np.linalg.inv(root)
        signature = np.r_[-1.0, np.ones(size - 1)]
        widths, axes = np.linalg.eigh((inverse.mT * signature) @ inverse)  # the one negative value comes first
        axes *= np.where(np.sum(root[:, :, 0] * axes[:, :, 0], axis=1) < 0, -1, 1)[:, None, None]
        weights = np.ones((len(metrics), 3))
        weights[:, : size - 1] = np.abs(widths[:, 1:] / widths[:, :1])
        self._geometry = np.ascontiguousarray(axes.mT @ root), np.ascontiguousarray(inverse @ axes), weights

    def project(self, points: np.ndarray) -> np.ndarray:
        """The projections of the columns of a (K, N) array, or of one (K,) vector, as float64."""
        projected = np.array(points, np.float64, order="C")
        self.project_in_place(projected.reshape(len(projected), -1))
        return projected

    def project_in_place(self, points: np.ndarray) -> None:
        """Overwrite a C-ordered float64 (K, N) array with its projection."""
        _project(points, self._geometry)

    def descend(self, points: np.ndarray, coupling: np.ndarray, pulls: np.ndarray, sweeps: int) -> np.ndarray:
        """Sweep over (N, K) points, setting each to the projection of itself + its pull - (coupling @ points)."""
        points = np.array(points, np.float64, order="C")
        _descend(points, coupling, pulls, sweeps, self._geometry)
        return points


@kernel
def _project(points: np.ndarray, geometry: _Geometry) -> None:
    to_axes, from_axes, weights = geometry
    size, count = points.shape
    room = min(count, _BATCH) if len(weights) == 1 else 1  # a batch shares one metric
    outside, scratch = np.empty(room + 1, np.uint64), np.zeros((12, room))
    s, x, a, roots = scratch[:4], scratch[4:8], scratch[8:11], scratch[11]
    n = 0
    while n < count:
        found = 0
        while n < count and found < room:
            outside[found] = n
            found += _polarized(points, n) > points[0, n] * abs(points[0, n])
            n += 1
        which = min(n, len(weights)) - 1
        for k in range(size):
            for j in range(found):
                s[k, j] = points[k, outside[j]]
        _transform(to_axes[which], s, x, found)
        for i in range(3):
            weight, dual = weights[which, i], 1 / weights[which, i]
            for j in range(found):
                # Behind the apex, project -p onto the dual cone and subtract (Moreau): the same equation in 1/a.
                a[i, j] = weight if x[0, j] >= 0 else dual
        _find_roots(x, a, roots, found)
        for i in range(3):
            for j in range(found):
                step = roots[j] * a[i, j]
                x[i + 1, j] *= (1.0 if x[0, j] >= 0 else step) / (1 + step)
        first, second, third = weights[which, 0], weights[which, 1], weights[which, 2]
        for j in range(found):
            x[0, j] = np.sqrt(first * x[1, j] ** 2 + second * x[2, j] ** 2 + third * x[3, j] ** 2)
        _transform(from_axes[which], x, s, found)
        for j in range(found):
            s[0, j] = np.sqrt(_polarized(s, j))
        for k in range(size):
            for j in range(found):
                points[k, outside[j]] = s[k, j]


@inner
def _transform(matrix: np.ndarray, source: np.ndarray, target: np.ndarray, count: int) -> None:
    for i in range(len(matrix)):
        a, b, c, d = matrix[i, 0], matrix[i, 1], matrix[i, 2], matrix[i, 3] if len(matrix) == 4 else 0.0
        for j in range(count):
            target[i, j] = a * source[0, j] + b * source[1, j] + c * source[2, j] + d * source[3, j]


@kernel
def _descend(points: np.ndarray, coupling: np.ndarray, pulls: np.ndarray, sweeps: int, geometry: _Geometry) -> None:
    count, size = points.shape
    moved = np.empty((size, 1))
    for _ in range(sweeps):
        for n in range(count):
            for k in range(size):
                moved[k, 0] = points[n, k] + pulls[n, k]
                for other in range(count):
                    moved[k, 0] -= coupling[n, other] * points[other, k]
            _project(moved, geometry)
            for k in range(size):
                points[n, k] = moved[k, 0]


@inner
def _polarized(points: np.ndarray, n: int) -> float:
    return points[1, n] ** 2 + points[2, n] ** 2 + (points[3, n] ** 2 if len(points) == 4 else 0.0)


@inner
def _find_roots(x: np.ndarray, a: np.ndarray, roots: np.ndarray, count: int) -> None:
    """Solve 1 - t = |x0| / r(t), where r^2 = sum_i a_i x_i^2 / (1 + t a_i)^2; t is 0 where there is no root.

    1 / r is concave and nearly linear, so Newton's steps from 0 rise to the root and need no safeguard.
    """
    for j in range(count):
        roots[j] = 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        moving = 0
        for j in range(count):
            t = roots[j]
            squares, slope = 1e-300, 0.0
            for i in range(3):
                shrink = 1 / (1 + t * a[i, j])
                term = a[i, j] * (x[i + 1, j] * shrink) ** 2
                squares += term
                slope += term * a[i, j] * shrink
            height = abs(x[0, j])
            step = max(((1 - t) * np.sqrt(squares) - height) / (np.sqrt(squares) + height * slope / squares), 0.0)
            roots[j] = t + step
            moving += step > 1e-8 * t  # convergence is quadratic, so what is left is the square of this
        if moving == 0:
            break
