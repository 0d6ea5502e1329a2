import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import stokesbtd as sb
from stokesbtd.core.instrument import as_instrument
from stokesbtd.core.settings import resolve


def is_liquid_crystal(instrument):
    return as_instrument(np.asarray(instrument)).circular_light


def reorient(instrument, flip, offset, circular_light):
    return instrument.for_bands(
        1, (), resolve({"flip": flip, "offset": offset, "birefringence": circular_light})
    ).matrix


S = np.array([1000, 300, 400, -500.0])
SAMPLE = np.array([1000, 373.675226, -215.741492, 789.824306])
EIGHT = np.arange(8) * 22.5


def test_polarization_of_the_reference_vector():
    found = sb.dop(S), sb.dolp(S), sb.aolp(S), sb.ellipticity(S)
    assert_allclose(found, (0.707107, 0.5, 26.565051, -22.5), atol=1e-5)


@pytest.mark.parametrize(
    ("vector", "projected"),
    [((1, 3, 0, 4), (3, 1.8, 0, 2.4)), ((-1, 3, 0, 4), (2, 1.2, 0, 1.6)), ((-1, 0.5, 0, 0), (0, 0, 0, 0))],
)
def test_reference_projections(vector, projected):
    assert_allclose(sb.project_to_cone(vector), projected, atol=1e-5)


def test_angles_average_through_stokes_vectors():
    pair = 2 * sb.instruments.linear([1, 179, 90])[:2]
    assert sb.aolp(pair.mean(axis=0)) == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(
    ("matrix", "stokes", "intensities"),
    [
        (sb.instruments.six_state(), S, (650, 350, 700, 300, 250, 750)),
        (sb.instruments.linear([0, 45, 90, 135]), S[:3], (650, 700, 350, 300)),
        (sb.instruments.retarder(EIGHT), S, (650, 851.776695, 750, 651.776695, 650, 498.223305, 250, 298.223305)),
        (sb.instruments.qlipp(0.1, 4), SAMPLE, (210.175694, 580.659501, 141.377927, 361.018714)),
        (sb.instruments.qlipp(0.1, 5), SAMPLE, (210.175694, 580.659501, 234.209047, 141.377927, 487.828382)),
        (sb.instruments.polscope(0.1, 5), SAMPLE, (210.175694, 141.377927, 487.828382, 234.209047, 580.659501)),
        (sb.instruments.polscope(0.1, 4), SAMPLE, (210.175694, 141.377927, 487.828382, 234.209047)),
        (sb.instruments.stokes(), S, S),
    ],
)
def test_reference_intensities(matrix, stokes, intensities):
    assert_allclose(matrix @ stokes, intensities, atol=1e-5)


def test_polscope_read_as_qlipp():
    five, frames = sb.instruments.qlipp(0.1, 5), sb.instruments.polscope(0.1, 5) @ SAMPLE
    assert np.linalg.norm(frames - five @ np.linalg.pinv(five) @ frames) == pytest.approx(346, abs=0.5)
    wrong = sb.birefringence(np.linalg.solve(sb.instruments.qlipp(0.1, 4), frames[:4]), 532)
    assert_allclose(wrong[:2], (60.47, 112.5), atol=0.05)


def test_a_cell_read_one_column_late_turns_the_angle():
    def stokes(raw, camera):
        return sb.recover(raw, camera, method="pinv")[:, 2, 2]

    sony, raw = sb.instruments.mosaic(), np.tile([[350.0, 700], [300, 650]], (3, 4))
    assert_allclose(stokes(raw, sony), (1000, 300, 400), rtol=1e-5)
    assert_allclose(stokes(raw[:, 1:], sony), (1000, -400, -300), rtol=1e-5)
    assert_allclose(stokes(raw[:, 1:], sb.instruments.mosaic([[45, 90], [0, 135]])), (1000, 300, 400), rtol=1e-5)


def test_the_real_matrices(real_data):
    brain, smileys = (
        np.loadtxt(real_data / name / "instrument.csv", delimiter=",", skiprows=1) for name in ("brain", "smileys")
    )
    assert_allclose(sb.instruments.qlipp(0.05), brain, atol=1e-9)
    assert_allclose(2 * sb.instruments.retarder(EIGHT, np.degrees(1.26182)) * (1, 1, 1, -1), smileys, atol=1e-5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sb.instruments.retarder([0, 45, 90, 135]), "cannot see s2"),
        (lambda: sb.instruments.retarder(EIGHT, 1.57), "in degrees"),
        (lambda: sb.instruments.linear(np.radians([0, 45, 90, 135])), "radians"),
        (lambda: sb.instruments.linear([0, 90, 180]), "cannot see s2"),
        (lambda: sb.instruments.linear([0, 90]), "3 to"),
        (lambda: sb.instruments.linear("abc"), "list of numbers"),
        (lambda: sb.instruments.qlipp(5), "in waves"),
        (lambda: sb.instruments.polscope(0.03, 6), "4 or 5 frames"),
        (lambda: sb.instruments.mosaic([0, 45, 45, 90]), "once each"),
        (lambda: sb.instruments.stokes(6), "3 or 4 planes"),
    ],
)
def test_impossible_instruments_are_refused(build, message):
    with pytest.raises(sb.InputError, match=message):
        build()


def test_liquid_crystal_matrices_are_recognized():
    assert (
        is_liquid_crystal(sb.instruments.qlipp(0.03))
        and is_liquid_crystal(sb.instruments.qlipp(0.25))
        and is_liquid_crystal(sb.instruments.polscope(0.1) / 2)
    )
    others = np.eye(4), sb.instruments.six_state()[[0, 1, 2, 5]], sb.instruments.retarder([0, 30, 45, 60])
    assert not any(map(is_liquid_crystal, others))


def turn_between(a, b):
    return abs((a - b + 90) % 180 - 90)


@given(st.booleans(), st.floats(-360, 360))
def test_flip_and_offset_turn_the_reported_angle(flip, offset):
    sign = -1 if flip else 1
    six, microscope = sb.instruments.six_state(), sb.instruments.qlipp(0.1)
    turned = np.linalg.pinv(reorient(six, flip, offset, circular_light=False)) @ six @ S
    assert turn_between(sb.aolp(turned), offset + sign * 26.565051) < 1e-5
    assert sb.ellipticity(turned) == pytest.approx(-22.5 * sign)
    found = sb.birefringence(np.linalg.solve(reorient(microscope, flip, offset, True), microscope @ SAMPLE), 532)
    assert turn_between(found.slow_axis, offset + sign * 30) < 1e-5
    assert found.retardance == pytest.approx(42.335215)
