import dask.array
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ingredients import as_mosaic, srgb
from reference import measured

import stokesbtd as sb
from stokesbtd.prepare.saturation import find_saturation

SIX = sb.instruments.six_state()
RAMP = np.random.default_rng(0).random((6, 60, 70))


@pytest.mark.parametrize(("ceiling", "step"), [(255, 1), (4095, 1), (65520, 16), (4000, 1), (0.37, 0.001)])
def test_clipping_is_found_at_any_level(ceiling, step):
    frames = (np.rint(RAMP * 1.2 * ceiling / step) * step).clip(max=ceiling)
    assert find_saturation(frames) == ceiling
    measurement = measured(frames, SIX)
    assert np.array_equal(measurement.saturated, frames == ceiling)
    assert np.array_equal(measurement.valid, frames < ceiling)
    assert measured(frames, SIX, saturation=None).valid is None


@pytest.mark.parametrize("frames", [RAMP, np.rint(RAMP * 200), np.rint(RAMP * 3), np.full((6, 9, 9), 3.0)])
def test_the_top_of_unclipped_data_is_not_saturation(frames):
    assert find_saturation(frames) is None


@pytest.mark.parametrize(
    ("instrument", "message"),
    [
        ([[1, 1, 0, 0], [1, 0, 0, -1], [1, 1, 0, 0], [1, 0, 0, 1]], "cannot see s2 "),
        ([[1, 1, 0], [1, -1, 0]], "cannot see s2 "),
        (np.tile([1, 0, 0, 1], (4, 1)) * [[1], [1], [1], [1]] + np.outer([0, 0, 0, 1], [0, 0, 0, -2]), "s1 or s2"),
        ([[1, 1, 1], [1, -1, -1], [1, 0, 0]], r"combination .0\.71 s1 .0\.71 s2"),
        (np.zeros((4, 4)), "s0 or s1 or s2"),
    ],
)
def test_a_blind_instrument_is_told_what_it_cannot_see(instrument, message):
    with pytest.raises(sb.InputError, match=message):
        measured(np.ones((len(instrument), 3, 3)), instrument)


def plateau(instrument, top=1.0):
    rim = np.clip((np.hypot(*(np.indices((128, 128)) - 64)) - 30) / 20, 0, 1)
    stokes = (1 - 0.7 * rim) * np.array([1 + 0 * rim, 0.5 * rim, 0 * rim])
    frames = np.tensordot(instrument, stokes, 1)
    return frames * top / frames.max()


@pytest.mark.parametrize("top", [1.0, 255.0, 3000.0])
@pytest.mark.parametrize("angles", [(0, 45, 90, 135), (0, 60, 120)])
def test_a_flat_top_is_not_saturation_but_clipping_it_in_noise_is(angles, top):
    instrument = sb.instruments.linear(angles)
    frames = plateau(instrument, top)
    assert measured(frames, instrument).saturated is None
    noisy = np.random.default_rng(0).normal(1.2 * frames, 0.01 * top).clip(max=top)
    assert measured(noisy, instrument).saturation_level == top


def test_a_flat_top_in_whole_counts_or_on_a_mosaic_is_not_saturation():
    frames = plateau(sb.instruments.linear(), 3000)
    assert measured(np.rint(frames).astype(np.uint16), sb.instruments.linear()).saturated is None
    assert measured(as_mosaic(frames), sb.instruments.mosaic()).saturated is None


@pytest.mark.parametrize("instrument", [np.eye(4), np.diag([1, 0.5, 0.5, 0.5])])
@pytest.mark.parametrize("unit", [1.0, 255.0])
def test_a_normalized_s0_is_not_saturation(instrument, unit):
    noisy = sb.simulate.regions((64, 64), dop=0.95, instrument=np.eye(4), snr=40).intensities
    stokes = unit * noisy / noisy[0]
    stokes[1:] = stokes[1:].clip(-0.99 * unit, 0.99 * unit)
    np.testing.assert_allclose(sb.recover(np.tensordot(instrument, stokes, 1), instrument, method="pinv"), stokes)


WRAPPERS = {
    "list": list,
    "tuple of lists": lambda frames: tuple(map(list, frames)),
    "dask": lambda frames: dask.array.from_array(frames, (2, 30, 70), asarray=False),
    "list of dask": lambda frames: [dask.array.from_array(frame, asarray=False) for frame in frames],
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_masks_survive_in_lists_and_dask_arrays(wrapper):
    hidden = RAMP < 0.1
    measurement = measured(WRAPPERS[wrapper](np.ma.array(np.where(hidden, 1e4, RAMP), mask=hidden)), SIX)
    assert np.array_equal(measurement.valid, ~hidden)
    assert np.array_equal(measurement.frames, RAMP * ~hidden)


@pytest.mark.parametrize("gamma", [2.2, "srgb"])
def test_a_frame_that_is_extinguished_is_accepted_under_a_known_gamma(gamma):
    light = np.multiply.outer(SIX @ [1, 0, 0, 1], np.full((40, 50), 0.8))
    encoded = light ** (1 / 2.2) if gamma == 2.2 else srgb(light)
    stokes = sb.recover(encoded, SIX, gamma=gamma, saturation=None)
    assert np.allclose(stokes[:, 9, 9], [0.8, 0, 0, 0.8], atol=1e-5)


INSTRUMENTS = [SIX, sb.instruments.linear(), sb.instruments.linear([0, 60, 120]), sb.instruments.qlipp(0.1)]


@given(st.sampled_from(INSTRUMENTS), st.integers(0, 99), st.sampled_from([np.s_[:], np.s_[32:64, 16:48]]))
def test_a_frame_or_a_chunk_that_was_never_acquired_is_refused(instrument, seed, part):
    frames = np.rint(sb.simulate.regions((70, 90), 3, instrument=instrument, snr=40, seed=seed).intensities * 800 + 50)
    measured(frames, instrument)
    frames[seed % len(frames)][part] = 0
    with pytest.raises(sb.InputError, match=f"of frame {seed % len(frames)} .* never acquired"):
        measured(frames, instrument)


def test_a_frame_of_another_fill_value_or_of_nan_that_is_needed_is_refused():
    microscope = sb.instruments.qlipp(0.1)
    frames = sb.simulate.regions((70, 90), instrument=microscope, snr=40).intensities
    for fill, message in ((9.0, "9 in all of frame 2"), (np.nan, "only NaN in frame 2")):
        frames[2] = fill
        with pytest.raises(sb.InputError, match=message):
            measured(frames, microscope)


@pytest.mark.parametrize(
    "encode", [np.asarray, lambda light: np.rint(255 * (light / 2400) ** (1 / 2.2)).astype(np.uint8)]
)
def test_a_frame_that_extinguishes_the_light_is_dark_by_right(encode):
    instrument, rng = sb.instruments.linear(), np.random.default_rng(0)
    degree = np.linspace(0.9, 1.1, 160).clip(max=1) * np.ones((48, 1))
    light = rng.poisson(np.tensordot(instrument, 1900 * np.array([degree**0, degree, 0 * degree]), 1))
    assert not light[2, :, 96:].any()
    assert measured(encode(light), instrument).valid is None
    blank = rng.poisson(np.multiply.outer(sb.instruments.qlipp(0.1) @ [900, 0, 0, 900], np.ones((40, 40))))
    assert measured(blank, sb.instruments.qlipp(0.1)).valid is None


def test_four_frames_of_a_mosaic_are_its_angles_but_four_raw_images_are_not():
    camera = sb.instruments.mosaic()
    frames = sb.simulate.regions((40, 40), 1, instrument=camera).intensities
    assert np.array_equal(sb.recover(frames, camera), sb.recover(frames, sb.instruments.linear()))
    with pytest.raises(sb.InputError, match="one raw image"):
        sb.recover([as_mosaic(frames)] * 4, camera)
