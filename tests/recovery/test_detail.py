"""What stands clear of the noise is kept, and nothing is invented."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ingredients import as_mosaic
from scipy import ndimage

import stokesbtd as sb
from stokesbtd.metrics import relative_error
from stokesbtd.recovery.local_axes import Channels

LINEAR = sb.instruments.linear()
INSTRUMENTS = [LINEAR, sb.instruments.six_state(), sb.instruments.retarder(np.arange(0, 180, 22.5))]
each_instrument = pytest.mark.parametrize("instrument", INSTRUMENTS, ids=["linear", "six states", "wave plate"])
SHAPE = 148, 152


def painted(instrument, places, added, background):
    stokes = np.multiply.outer(np.array(added, float)[: np.shape(instrument)[1]], places)
    stokes[0] += background
    return stokes


def shoot(stokes, instrument, read=0.0):
    rng, clean = np.random.default_rng(0), np.tensordot(np.asarray(instrument), stokes, 1)
    return np.rint(rng.poisson(clean.clip(0)) + read * rng.standard_normal(clean.shape))


def polarization_kept(found, truth):
    return np.vdot(found[1:], truth[1:]) / np.vdot(truth[1:], truth[1:])


@pytest.mark.parametrize(("flux", "background"), [(200, 200), (50, 20)])
@each_instrument
def test_point_sources_keep_their_light_and_polarization(instrument, flux, background):
    places = np.zeros(SHAPE, bool)
    places[::21, ::19] = True  # the rim too
    stokes = painted(instrument, flux * places, (1, 0.54, 0.72, 0), background)
    found = sb.recover(shoot(stokes, instrument), instrument)
    assert (found[0, places].mean() - background) / flux == pytest.approx(1, abs=0.1)
    assert polarization_kept(found, stokes) == pytest.approx(1, abs=0.1)
    assert found[1, 5:16, 5:14].std() < 0.1 * np.sqrt(background)


@pytest.mark.parametrize("added", [(50, 24, -32, 0), (0, -64, 48, 0)], ids=["fibres", "scratches"])
@each_instrument
def test_lines_one_pixel_wide_keep_their_polarization(instrument, added):
    places, along = np.zeros(SHAPE), np.linspace(10, 70, 200)
    for angle in np.radians(np.arange(5, 360, 50)):
        places[*np.rint(74 + np.outer([np.sin(angle), np.cos(angle)], along)).astype(int)] = 1
    stokes = painted(instrument, places, added, 200)
    assert 0.8 < polarization_kept(sb.recover(shoot(stokes, instrument), instrument), stokes) < 1.1


@pytest.mark.parametrize("cell", [(90, 45, 135, 0), (135, 0, 90, 45)])
def test_beads_on_a_mosaic_keep_their_polarization(cell):
    places = np.zeros(SHAPE)
    places[10::25, 9::27] = 1
    places = ndimage.gaussian_filter(places, 1.2)
    stokes = painted(LINEAR, 150 * places / places.max(), (1, 0.54, 0.72), 20)
    frames, camera = shoot(stokes, LINEAR, 2), sb.instruments.mosaic(cell)
    raw = as_mosaic(frames) if cell[0] == 90 else as_mosaic(frames[[1, 0, 3, 2]])
    found, plain = (sb.recover(raw, camera, method=method) for method in ("patches", "pinv"))
    beads = np.s_[:, places > 0.1 * places.max()]
    assert polarization_kept(found, stokes) > 0.75
    assert relative_error(found[beads], stokes[beads]) < relative_error(plain[beads], stokes[beads])


@pytest.mark.parametrize("kind", ["signed", "unsigned", "mosaic", "photons"])
def test_black_has_no_polarization_and_dim_light_stays(kind):
    light = np.zeros((200, 300))
    light[20:70, 20:70], light[100:, 150:] = 1000, 0.6 if kind == "photons" else 5
    stokes = painted(LINEAR, light, (1, 0.3, 0.4), 0)
    frames, instrument = shoot(stokes, LINEAR, 0 if kind == "photons" else 3), LINEAR
    if kind in ("unsigned", "photons"):
        frames = frames.clip(0).astype(np.uint16)
    if kind == "mosaic":
        frames, instrument = as_mosaic(frames), sb.instruments.mosaic()
    found = sb.recover(frames, instrument)
    undefined = np.isnan(sb.dop(found))
    assert not found[:, undefined].any()
    assert undefined[~ndimage.binary_dilation(light > 0, iterations=4)].mean() > 0.9
    assert undefined[ndimage.binary_erosion(light > 0)].mean() < 0.015
    assert found[0, 110:, 160:].mean() == pytest.approx(light[-1, -1], rel=0.25)


@each_instrument
def test_stuck_pixels_get_no_more_light_than_they_show(instrument):
    frames = shoot(painted(instrument, np.ones(SHAPE), (1000, 500, -300, 0), 0), instrument)
    frames[:, 7::30, 11::30] = 4095
    found, plain = sb.recover(frames, instrument), sb.recover(frames, instrument, method="pinv", saturation=None)
    np.testing.assert_allclose(found[0, 7::30, 11::30], plain[0, 7::30, 11::30], rtol=0.03)


def test_saturated_specks_in_bone_do_not_outshine_the_open_field(real_data):
    frames = sb.read(sorted((real_data / "osteon").glob("*.tif")))
    light = sb.recover(frames, sb.instruments.linear(np.arange(0, 180, 30)))[0]
    assert light.max() < 1.2 * np.median(light[:, 580:])


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 40), st.sampled_from([0, 0.5]))
def test_noise_is_white_in_local_axes_and_the_first_is_the_state(seed, count, gain):
    rng, matrix = np.random.default_rng(seed), np.asarray(INSTRUMENTS[seed % 3])
    stokes = np.vstack([np.ones(count), rng.uniform(-0.5, 0.5, (matrix.shape[1] - 1, count))]) * 1e4
    noise = sb.Noise(gain, 4)
    channels = Channels.of(matrix, noise, 1e4)
    pixels = channels.from_stokes @ stokes
    shakes = np.einsum("km,mn->mkn", channels.basis.T / channels.unit, noise.variance(matrix @ stokes) ** 0.5)
    local = channels.to_local(pixels, shakes)[0]
    np.testing.assert_allclose(np.einsum("mkn,mln->nkl", local, local), [np.eye(len(stokes))] * count, atol=1e-4)
    np.testing.assert_allclose(channels.from_local(pixels, local), shakes, atol=1e-7)
    own = channels.to_local(pixels, pixels[None])[0][0]
    assert np.all(np.linalg.norm(own[1:], axis=0) < 3.1)
