import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import stokesbtd as sb
from stokesbtd.core.matrix import mix

MICROSCOPE = sb.instruments.qlipp(0.1, 5)
SHAPE = (48, 80)
ROWS, COLUMNS = np.indices(SHAPE) / np.reshape(SHAPE, (2, 1, 1))


def retard(stokes, delay, axis):
    """Through a linear retarder: a turn by `delay` about its axis on the equator of the Poincare sphere."""
    turn, delay = np.broadcast_to(np.radians(2 * axis), SHAPE), np.broadcast_to(delay, SHAPE)
    pole = np.stack([np.cos(turn), np.sin(turn), 0 * turn], axis=-1)
    turned = Rotation.from_rotvec((pole * delay[..., None]).reshape(-1, 3)).apply(stokes[1:].reshape(3, -1).T)
    return np.concatenate([stokes[:1], turned.T.reshape(3, *SHAPE)])


def frames_of(delay, axis, transmittance):
    """Under a blank whose light, retardance and axis all slope across the field."""
    light = np.multiply.outer([1, 0, 0, 1], 1000 * (1 + ROWS + 0.5 * COLUMNS))
    return mix(MICROSCOPE, retard(retard(transmittance * light, delay, axis), 0.05 + 0.2 * COLUMNS, 20 + 90 * ROWS))


BLANK = frames_of(0, 0, 1)


@pytest.mark.parametrize("method", ["pinv", "cone", "patches"])
def test_a_sloping_blank_is_corrected_pixel_by_pixel(method):
    raw = frames_of(0.5, 30, 0.8) + 100
    analysis = sb.analyze(raw, MICROSCOPE, blank=BLANK + 100, dark=100, wavelength=532, method=method, segment=False)
    for channel, expected in zip(analysis.images()["birefringence"].data, (42.335215, 30, 0.8), strict=True):
        assert_allclose(channel, expected, rtol=1e-4)
    assert sb.is_physical(analysis.stokes).all()


@pytest.mark.parametrize("method", ["pinv", "patches"])
def test_a_noisy_blank_corrected_by_itself_has_no_retardance(method):
    noisy = np.random.default_rng(0).normal(BLANK, 5)
    sample = sb.birefringence(sb.analyze(noisy, MICROSCOPE, blank=noisy, method=method, segment=False).stokes)
    assert sample.retardance.max() < 1e-4
    assert_allclose(sample.transmittance, 1, rtol=1e-6)


def test_the_noise_of_the_blank_is_not_printed_on_the_sample():
    noisy = np.random.default_rng(0).normal(BLANK, 10)
    spread = {
        method: sb.birefringence(
            sb.analyze(frames_of(0.5, 30, 0.8), MICROSCOPE, blank=noisy, method=method, segment=False).stokes
        ).retardance.std()
        for method in ("pinv", "patches")
    }
    assert spread["patches"] < spread["pinv"] / 3


def test_states_are_those_of_the_corrected_sample():
    left = COLUMNS < 0.4
    raw = np.random.default_rng(0).normal(frames_of(np.where(left, 0.5, 1.0), np.where(left, 30, 120), 0.8), 3)
    analysis = sb.analyze(raw, MICROSCOPE, blank=BLANK, n_states=2, rank=3)
    rows = sorted(analysis.table(), key=lambda row: row["area_px"])
    assert [row["area_px"] for row in rows] == [left.sum(), (~left).sum()]
    assert_allclose([row["mean_slow_axis_deg"] for row in rows], (30, 120), atol=0.5)
    assert_allclose([row["retardance_deg"] for row in rows], np.degrees([0.5, 1.0]), atol=1)
    assert_allclose([row["mean_transmittance"] for row in rows], 0.8, atol=0.01)


def test_a_blank_that_is_not_circular_only_evens_the_light():
    six, light = sb.instruments.six_state(), 1 + COLUMNS
    sample, blank = (mix(six, np.multiply.outer(s, light)) for s in ([3, 1, 0, -2], [2, 0.1, 0, 0]))
    stokes = sb.analyze(sample, six, blank=blank, method="pinv", segment=False).stokes
    assert_allclose(stokes.T, np.broadcast_to([1.5, 0.5, 0, -1], stokes.T.shape), atol=1e-9)


def test_pixels_where_the_blank_is_dark_have_no_data():
    analysis = sb.analyze(frames_of(0.5, 30, 1), MICROSCOPE, blank=BLANK * (COLUMNS < 0.75), n_states=1, rank=2)
    assert not analysis.fit.labels[:, 64:].any() and analysis.fit.labels[:, :56].all()
    assert np.isnan(analysis.images()["birefringence"].data[0, :, 64:]).all()
