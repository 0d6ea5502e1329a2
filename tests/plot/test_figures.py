import imagecodecs
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import stokesbtd as sb
from stokesbtd.core.preview import thin
from stokesbtd.plot.report import ReportData, report, save_png


@pytest.fixture
def ax():
    return Figure().subplots()


def uniform(state, shape=(40, 60)):
    return np.multiply.outer(np.array(state, float), np.ones(shape))


def displayed_angle(ax, start, end):
    """Counter-clockwise from the horizontal, on the page."""
    ax.apply_aspect()
    right, up = np.diff(ax.transData.transform([start, end]), axis=0)[0]
    return np.degrees(np.arctan2(up, right)) % 180


@pytest.mark.parametrize(("slow_axis", "angle"), [(False, 26.565), (True, 71.565)])
def test_sticks_point_along_the_angle_as_displayed(ax, slow_axis, angle):
    sb.plot.orientation(ax, uniform([1000, 300, 400, 500]), slow_axis)
    assert displayed_angle(ax, *ax.collections[0].get_segments()[0]) == pytest.approx(angle, abs=0.01)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_ellipse_has_the_angle_shape_and_hand_of_its_state(ax, sign):
    sb.plot.ellipse(ax, [1000, 300, 400, 500 * sign])
    curve = ax.lines[1].get_xydata()
    radius = np.hypot(*curve.T)
    assert displayed_angle(ax, (0, 0), curve[radius.argmax()]) == pytest.approx(26.565, abs=0.01)
    assert radius.min() / radius.max() == pytest.approx(np.tan(np.radians(22.5)))
    assert np.sign(np.linalg.det(curve[:2])) == sign


def test_the_wheel_shows_each_angle_in_its_own_direction(ax):
    image = sb.plot.aolp(ax, uniform([1, 0, 1]))
    wheel = ax.child_axes[-1].images[0].get_array()
    assert_allclose(wheel[25, 70], image.to_rgba(45), atol=0.03)  # up and to the right
    assert_allclose(image.to_rgba(0), image.to_rgba(179.9), atol=0.03)


def test_only_unphysical_pixels_are_red(ax):
    stokes = uniform([1, 0.3, 0, 0])
    stokes[1, 0, :3] = 0.99, 1.0, 1.2
    image = sb.plot.dop(ax, stokes)
    red = np.all(image.to_rgba(image.get_array()) == image.cmap.get_over(), axis=-1)
    assert np.argwhere(red).tolist() == [[0, 2]]


@pytest.mark.parametrize("shape", [(1, 1), (2048, 2448), (30, 50001), (9000, 130), (641, 641)])
def test_previews_are_small_and_stay_as_they_are(shape):
    small = thin(np.zeros(shape, np.uint8))
    assert max(small.shape) <= 640 and min(small.shape) >= min(*shape, 64)
    assert thin(small).shape == small.shape


@pytest.mark.parametrize(("count", "size", "shape", "light"), [(1, 3, (1, 1), 0), (13, 4, (3, 900), 1e-20)])
def test_a_report_draws_odd_results(tmp_path, count, size, shape, light):
    title = "$\\frac{a$ <b> =c 偏光 \udcff.tif"
    data = ReportData(
        uniform(light * np.eye(size)[0], shape),
        states=np.tile(np.eye(size)[0], (count, 1)),
        maps=np.zeros((count, *shape)),
        labels=np.full(shape, count),
        history=[0.0],
        birefringence=size == 4,
        pixel_size=0.3,
        title=title,
        notes=["$x^$"],
    )
    figure = report(data)
    save_png(figure, tmp_path / "a.png")
    assert sum(ax.get_title().startswith("State ") for ax in figure.axes) == count
    assert figure.texts[0].get_text() == title.replace("\udcff", "\ufffd") and not figure.texts[0].get_parse_math()
    assert imagecodecs.imread(tmp_path / "a.png").shape[1] == int(figure.bbox.width)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_the_intensity_scale_spans_the_lit_pixels(ax, unit):
    stokes = unit * uniform([1, 0, 0]) * np.linspace(0.5, 2, 60)
    stokes[:, :10] = 0
    assert_allclose(sb.plot.intensity(ax, stokes).get_clim(), (0.45 * unit, 2 * unit), rtol=0.02)


def test_areas_are_stacked_shares(ax):
    sb.plot.areas(ax, [[30, 10], [0, 0], [5, 15]])
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {0, 25, 75}


def test_the_sphere_turns_so_that_no_state_hides_another(ax):
    line_of_sight = 0.5 * np.array([0.723, 0.506, 0.469])  # of the first view
    sb.plot.poincare(ax, [[1, *line_of_sight], [1, *-line_of_sight]])
    assert np.linalg.norm(np.diff(ax.collections[0].get_offsets(), axis=0)) > 0.17
