import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stokesbtd as sb
from stokesbtd.core.metric_cone import MetricCone


def random_metric(size, condition, rng):
    axes = np.linalg.qr(rng.standard_normal((size, size)))[0]
    return axes * np.r_[1, condition, condition ** rng.random(size - 2)] @ axes.T


@given(st.integers(0, 10**6), st.sampled_from([3, 4]), st.sampled_from([1, 10, 1e4, 1e8]))
def test_projection_meets_the_optimality_conditions(seed, size, condition):
    rng = np.random.default_rng(seed)
    metric, points = random_metric(size, condition, rng) / condition, rng.standard_normal((size, 600))
    nearest = MetricCone(metric).project(points)
    gradient = metric @ (nearest - points)
    assert sb.is_physical(nearest, 1e-12).all()
    assert np.all(np.linalg.norm(gradient[1:], axis=0) <= gradient[0] + 1e-7)  # the cone is its own dual
    assert np.all(np.abs(np.sum(gradient * nearest, axis=0)) <= 1e-7 * (1 + np.sum(nearest**2, axis=0)))


@pytest.mark.parametrize("point", [(1, 3, 0, 4), (-1, 3, 0, 4), (-1, 0.5, 0, 0), (0, 1, 0, 0), (-1, 0, 0, 0), (0,) * 4])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_identity_metric_gives_the_closed_form(point, scale):
    point = scale * np.array(point, float)
    np.testing.assert_allclose(MetricCone(np.eye(4)).project(point), sb.project_to_cone(point), atol=1e-12 * scale)


def test_each_point_can_have_its_own_metric():
    rng = np.random.default_rng(0)
    metrics, points = np.array([random_metric(4, 100, rng) for _ in range(20)]), rng.standard_normal((4, 20))
    singly = [MetricCone(metric).project(point) for metric, point in zip(metrics, points.T, strict=True)]
    np.testing.assert_allclose(MetricCone(metrics).project(points).T, singly, atol=1e-10)
