import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import stokesbtd as sb

delays, axes = st.floats(0.01, 3.1), st.floats(1, 179)


def through(delay, axis, light=1.0, polarized=1.0):
    turn = np.radians(2 * axis)
    direction = np.sin(delay) * np.sin(turn), -np.sin(delay) * np.cos(turn), np.cos(delay)
    return light * np.array([1, *np.multiply(polarized, direction)])


def test_reference_vectors():
    assert_allclose(through(0.5, 30, 1000, 0.9), (1000, 373.675226, -215.741492, 789.824306), atol=1e-5)
    assert_allclose(sb.birefringence(through(0.5, 30, 1000, 0.9), 532), (42.335215, 30, 1000), atol=1e-5)
    assert np.radians(sb.birefringence([1, 0.787475, -0.454649, -0.416147]).retardance) == pytest.approx(2, abs=1e-5)


def test_reference_blank():
    inverse = np.linalg.pinv(sb.instruments.qlipp(0.1, 5))
    blank = inverse @ (9.991669, 465.487780, 479.953352, 314.611104, 300.145531)
    sample = inverse @ (216.180743, 923.650487, 317.846144, 37.282921, 643.087264)
    assert_allclose(sb.birefringence(sb.correct_blank(sample, blank)), (np.degrees(0.5), 30, 0.8), atol=1e-5)
    uncorrected = sb.birefringence(sample)
    assert np.radians(uncorrected.retardance) == pytest.approx(0.525871, abs=1e-5)
    assert uncorrected.slow_axis == pytest.approx(34.93, abs=0.005)


@given(delays, axes, st.floats(0.05, 1))
def test_birefringence_inverts_the_model(delay, axis, polarized):
    stokes = through(delay, axis, 7, polarized)
    assert_allclose(sb.birefringence(stokes), (np.degrees(delay), axis, 7), atol=1e-7)
    assert sb.birefringence(stokes).slow_axis == pytest.approx((sb.aolp(stokes) + 45) % 180)


@given(delays, axes, delays, axes)
def test_a_blank_is_a_rotation_and_a_scale(delay, axis, blank_delay, blank_axis):
    sample, blank = through(delay, axis, 3, 0.9), through(blank_delay, blank_axis, 4, 0.8)
    assert_allclose(sb.correct_blank(blank, blank), (1, 0, 0, 0.8), atol=1e-9)
    assert_allclose(sb.correct_blank(sample, (2, 0, 0, 2)), sample / 2, atol=1e-12)
    assert sb.dop(sb.correct_blank(sample, blank)) == pytest.approx(0.9)
    on_the_axis = through(np.pi / 2, blank_axis + 45)  # an eigenstate of the blank's retarder
    assert_allclose(sb.correct_blank(on_the_axis, blank), on_the_axis / 4, atol=1e-9)


def test_undefined_values_are_nan():
    found = sb.birefringence(np.array([[0, 0, 0, 0], [1, 0, 0, 0], [1, 0, 0, 1.0]]).T)
    assert_allclose(found.retardance, (np.nan, np.nan, 0))
    assert np.isnan(found.slow_axis).all()
    assert not sb.correct_blank((1, 0, 0, 1), (0, 0, 0, 0)).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sb.birefringence([1, 0, 0, 1], 0.532), "nanometres"),
        (lambda: sb.correct_blank(np.ones((4, 2, 3)), np.ones((4, 3, 2))), r"\(4, 3, 2\).*\(4, 2, 3\)"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(sb.InputError, match=message):
        call()
