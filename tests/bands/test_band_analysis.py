import numpy as np
import pytest
from colour_scenes import LINEAR, STATES, expose, regions
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import stokesbtd as sb
from stokesbtd.metrics import error_db, label_accuracy, pair_states, state_error

TRUTH, LABELS = regions()
FRAMES = expose(TRUTH)


def each_alone(frames, **options):
    return np.stack([sb.recover(band, LINEAR, **options) for band in frames.swapaxes(0, 1)], axis=1)


@pytest.mark.parametrize("method", ["pinv", "cone"])
def test_per_pixel_methods_treat_each_band_alone(method):
    assert_allclose(sb.recover(FRAMES, LINEAR, method=method), each_alone(FRAMES, method=method), atol=1e-9)


def test_bands_are_recovered_better_together():
    frames = expose(TRUTH, 40)
    found = sb.recover(frames, LINEAR)
    assert found.shape == TRUTH.shape and sb.is_physical(found).all()
    assert error_db(found, TRUTH) < error_db(each_alone(frames), TRUTH) - 1


@settings(max_examples=8)
@given(st.integers(2, 9), st.integers(1, 20), st.integers(5, 20), st.sampled_from([LINEAR, sb.instruments.six_state()]))
def test_any_number_of_bands_keeps_a_flat_scene(n_bands, height, width, instrument):
    states = np.random.default_rng(n_bands).uniform(-0.5, 0.5, (instrument.n_stokes, n_bands, 1, 1))
    states[0] = 1
    truth = states * np.arange(1, n_bands + 1)[:, None, None] * np.ones((height, width))
    assert_allclose(sb.recover(expose(truth, 0, instrument), instrument, noise=0.01), truth, atol=2e-3)


def test_each_band_has_its_own_noise():
    frames = expose(TRUTH, [5, 10, 30])
    noises = sb.estimate_noise(frames, LINEAR)
    assert_allclose([noise.variance(300) ** 0.5 for noise in noises], [5, 10, 30], rtol=0.1)
    assert_array_equal(sb.recover(frames, LINEAR, noise=noises), sb.recover(frames, LINEAR))


def test_one_label_image_comes_from_all_bands():
    analysis = sb.analyze(FRAMES, LINEAR)
    fit = analysis.fit
    assert (fit.states.shape, fit.maps.shape, fit.labels.shape) == ((4, 3, 3), (4, 3, 96, 128), (96, 128))
    assert label_accuracy(fit.labels, LABELS) > 0.995 and state_error(fit.states, STATES) < 0.01
    assert error_db(fit.stokes, TRUTH) < -30
    rows = analysis.table()
    assert [(row["label"], row["band"]) for row in rows] == [(r, b) for r in (1, 2, 3, 4) for b in analysis.band_names]
    for row in rows:
        band = analysis.stokes[:, analysis.band_names.index(row["band"]), fit.labels == row["label"]]
        assert row["mean_s2"] == pytest.approx(band[2].mean(), abs=1e-3)


def test_colour_alone_makes_no_state():
    truth = regions(states=STATES[:1])[0]
    truth[:, 2, :, 64:] *= 1e-3  # next to no blue
    assert len(sb.decompose(expose(truth), LINEAR).states) == 1


def test_errors_hold_the_truth():
    analysis = sb.analyze(expose(TRUTH, [10, 20, 40]), LINEAR, segment=False)
    held = np.mean(abs(analysis.stokes - TRUTH) < 1.96 * analysis.uncertainty, axis=(0, 2, 3))
    assert np.all((held > 0.9) & (held < 0.999))  # flat regions are easier than real scenes


@pytest.mark.parametrize("together", [True, False])
def test_frames_that_moved_are_aligned(together):
    frames = FRAMES.copy()
    moved = np.s_[2, : 3 if together else 1]
    frames[moved] = ndimage.shift(frames[moved], (0, 0, 2), mode="nearest")
    analysis = sb.analyze(frames, LINEAR, segment=False)
    shifts = analysis.corrections.motion.shifts.reshape(4, 3, 2)
    assert_allclose((shifts[2] - shifts[0])[:, 1], [2, 2 * together, 2 * together], atol=0.1)


def test_gamma_dark_and_flicker_are_undone_in_all_bands():
    six = sb.instruments.linear(range(0, 180, 30))
    gains = np.array([1, 1.1, 0.9, 1.05, 1, 0.95])[:, None, None, None]
    frames = expose(TRUTH, 2, six) * gains + 100
    assert error_db(sb.recover(frames, six, dark=100), TRUTH) < -35
    encoded = np.rint(65535 * (expose(TRUTH, 2).clip(0) / 2000) ** (1 / 2.2)).astype(np.uint16)
    assert error_db(sb.recover(encoded, LINEAR) * 2000 / 65535, TRUTH) < -35


def test_masks_and_saturation_hold_for_bands():
    mask = np.random.default_rng(0).random((96, 128)) > 0.03
    frames = np.where(mask, FRAMES.clip(max=700), 1e6)
    analysis = sb.analyze(frames, LINEAR, mask=mask, saturation=700)
    assert_array_equal(analysis.saturated, mask * (FRAMES >= 700).sum(axis=(0, 1)))
    assert error_db(analysis.stokes, TRUTH) < -25 and label_accuracy(analysis.fit.labels[mask], LABELS[mask]) > 0.99


def test_each_band_has_its_own_instrument_wavelength_and_blank():
    wavelengths, delay = np.array([450, 550, 650]), 20
    microscopes = [sb.instruments.qlipp(0.1 * 550 / wavelength) for wavelength in wavelengths]
    lamp = np.array([500, 2000, 1000])[:, None, None] * np.linspace(0.7, 1, 64) * np.ones((48, 1))

    def frames(angles):
        vectors = [microscope @ [1, np.sin(a), 0, np.cos(a)] for microscope, a in zip(microscopes, angles, strict=True)]
        return np.transpose(vectors)[..., None, None] * lamp

    sample, blank = 0.5 * frames(2 * np.pi * delay / wavelengths), frames([0, 0, 0])
    analysis = sb.analyze(sample, microscopes, wavelength=wavelengths, blank=blank)
    assert analysis.band_names == ("450 nm", "550 nm", "650 nm")
    retardance, axis, transmittance = analysis.images()["birefringence"].data
    for image, right in ((retardance, delay), (axis, 45), (transmittance, 0.5)):
        assert_allclose(image, right, rtol=1e-3)
    assert_allclose([row["retardance_nm"] for row in analysis.table()], delay, rtol=1e-3)
    assert analysis.report().axes


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rank": 6},
        {"states": STATES},
        {"states": STATES, "rank": 6},
        {"n_states": 4, "rank": 8, "objective": "paper"},
    ],
    ids=lambda options: "+".join(options),
)
def test_a_model_is_fitted_saved_and_started_from(options, tmp_path):
    fit = sb.decompose(FRAMES, LINEAR, max_iter=40, **options)
    assert fit.maps.shape == (4, 3, 96, 128) and fit.maps.min() >= 0 and error_db(fit.stokes, TRUTH) < -11
    assert_allclose(fit.stokes, np.einsum("rkb,rbhw->kbhw", fit.states, fit.maps), atol=0.01)
    if "states" in options:
        assert_allclose(fit.states, STATES)
    fit.save(tmp_path / "model.npz")
    loaded = sb.load(tmp_path / "model.npz")
    for name in ("states", "maps", "labels", "ranks"):
        assert_array_equal(getattr(loaded, name), getattr(fit, name))
    assert loaded.noise == fit.noise
    again = sb.decompose(FRAMES, LINEAR, init=loaded, max_iter=2, **options)
    assert_array_equal(pair_states(again.states, fit.states)[1], range(4))


@pytest.mark.parametrize("states", [None, STATES[1:3]])
def test_the_terms_of_a_mixture_belong_together_in_all_bands(states, tmp_path):
    maps = sb.simulate.mixture((60, 70), 2, 3, seed=1).maps[:, None] * np.array([[1, 2, 3], [3, 2, 1]])[..., None, None]
    frames = expose(np.einsum("rkb,rbhw->kbhw", STATES[1:3], maps), 1e-3 * maps.mean())
    fit = sb.decompose(frames, LINEAR, 2, scene="mixture", states=states)
    alike = np.corrcoef(fit.maps.reshape(6, -1), maps[:, 0].reshape(2, -1))[:6, 6:].argmax(axis=1).reshape(2, 3)
    assert sorted(alike.tolist()) == [[0, 0, 0], [1, 1, 1]]
    fit.save(tmp_path / "model.npz")
    assert_array_equal(sb.load(tmp_path / "model.npz").labels, fit.labels)


def test_a_pipeline_keeps_its_states_for_new_frames():
    pipeline = sb.Pipeline(LINEAR).fit(FRAMES)
    assert np.mean(pipeline.apply(FRAMES[..., ::-1]).fit.labels[:, ::-1] == pipeline.apply(FRAMES).fit.labels) > 0.99
    with pytest.raises(sb.InputError, match="bands"):
        pipeline.apply(FRAMES[:, 0])


@pytest.mark.parametrize(
    ("frames", "instrument", "options", "cause"),
    [
        (np.moveaxis(FRAMES, 1, -1), LINEAR, {}, "colours last"),
        (FRAMES, [LINEAR, LINEAR], {}, "2 instruments but the input has 3 bands"),
        (FRAMES[:, 0], [LINEAR] * 3, {}, "has no bands"),
        (FRAMES, [LINEAR, LINEAR, sb.instruments.qlipp(0.1)], {}, "of one kind"),
        (FRAMES, sb.instruments.qlipp(0.1), {"wavelength": [450, 550]}, "2 wavelengths"),
        (FRAMES, LINEAR, {"noise": [1, 2]}, "lists 2"),
        (FRAMES, LINEAR, {"blank": FRAMES[:, 0]}, "blank has no bands"),
        (FRAMES, LINEAR, {"states": STATES[..., :2]}, "shape"),
        (FRAMES[:3], LINEAR[:3], {"dark": np.zeros((3, 96, 128))}, "each frame or one for each band"),
        (FRAMES[:1], sb.instruments.mosaic(), {}, "raw grey image"),
        (np.broadcast_to(1.0, (4, 65, 8, 8)), LINEAR, {}, "limit of 64"),
    ],
)
def test_what_does_not_fit_the_bands_is_refused(frames, instrument, options, cause):
    with pytest.raises(sb.InputError, match=cause):
        sb.analyze(frames, instrument, **options)
