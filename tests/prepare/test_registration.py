import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from moved_scenes import INSTRUMENTS, SHAPE, distance, expose, linear_frames, move, random_motion, regions, texture
from scipy import ndimage

import stokesbtd as sb
from stokesbtd.core.motion import Motion
from stokesbtd.prepare.motion import alignment, window
from stokesbtd.prepare.motion.blank_motion import find_blank_motion
from stokesbtd.prepare.motion.registration import find_motion
from stokesbtd.runtime.errors import InputError
from stokesbtd.runtime.threads import use_threads

SIX = INSTRUMENTS["six states"]


def moved(matrix=SIX, shift=3, turn=0.0, seed=0, shape=SHAPE):
    rng = np.random.default_rng(seed)
    truth = random_motion(rng, len(matrix), shift, turn, shape)
    return expose(move(regions(matrix, seed, shape), truth), rng), truth


@pytest.mark.parametrize("name", INSTRUMENTS)
@pytest.mark.parametrize(("shift", "turn"), [(2, 0), (14, 0), (2, 0.02)])
def test_motion_is_found(name, shift, turn):
    frames, truth = moved(INSTRUMENTS[name], shift, turn)
    found = find_motion(frames, matrix=INSTRUMENTS[name])
    assert found.kind == truth.kind
    assert distance(found, truth) < (0.12 if turn else 0.04)
    np.testing.assert_allclose(found.maps.mean(axis=0), np.eye(2, 3), atol=1e-9)


def test_a_spare_frame_shows_a_fifth_of_a_pixel():
    frames, truth = moved(shift=0.2)
    assert distance(find_motion(frames, matrix=SIX), truth) < 0.03


FLAWS = {
    "saturated": lambda frames, rng: (frames.clip(None, 1500), frames < 1500),
    "masked": lambda frames, rng: (np.where(valid := rng.random(frames.shape) > 0.1, frames, np.nan), valid),
    "masked in blots": lambda frames, rng: (frames, (rng.random((6, 30, 34)) > 0.05).repeat(5, 1).repeat(5, 2)),
    "gamma": lambda frames, rng: ((250 * (frames.clip(0) / frames.max()) ** 0.45).astype(np.uint8), None),
    "zero border": lambda frames, rng: (frames * (np.arange(SHAPE[1]) > 12), None),
    "hot pixels": lambda frames, rng: (frames + 5000 * (rng.random(SHAPE) < 5e-4), None),
    "tiny units": lambda frames, rng: ((frames * 1e-30).astype(np.float32), None),
    "huge units": lambda frames, rng: ((frames * 1e26).astype(np.float32), None),
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_flaws_neither_hide_nor_feign_motion(flaw):
    rng = np.random.default_rng(0)
    frames, truth = moved()
    assert distance(find_motion(*FLAWS[flaw](frames, rng), matrix=SIX), truth) < 0.08
    assert find_motion(*FLAWS[flaw](moved(shift=0)[0], rng), matrix=SIX) is None


@pytest.mark.parametrize("matrix", [None, np.asarray(SIX)[[0, 2, 1, 4, 3, 5]]])
def test_the_matrix_may_be_absent_or_in_the_wrong_order(matrix):
    frames, truth = moved()
    assert distance(find_motion(frames, matrix=matrix), truth) < 0.04


def test_a_small_sample_on_black():
    rng = np.random.default_rng(0)
    truth = random_motion(rng, 6, 10)
    disc = np.hypot(*(np.indices(SHAPE) - 55)) < 25
    assert distance(find_motion(expose(move(regions(SIX) * disc, truth), rng), matrix=SIX), truth) < 0.1


def test_clipped_samples_serve_when_few_pixels_are_whole():
    frames, truth = moved()
    saturated = frames > (level := np.quantile(frames, 0.6))
    found = find_motion(frames.clip(None, level), ~saturated, matrix=SIX, saturated=saturated)
    assert distance(found, truth) < 0.15


def test_a_masked_frame_stays_at_the_mean_position():
    frames, truth = moved()
    valid = np.broadcast_to(np.arange(6)[:, None, None] > 0, frames.shape)
    found = find_motion(frames, valid, matrix=SIX)
    others = truth.shifts[1:] - truth.shifts[1:].mean(axis=0)
    np.testing.assert_allclose(found.shifts, [(0, 0), *others], atol=0.04)


def test_blurred_and_noisy_frames():
    rng, shape = np.random.default_rng(0), (300, 300)
    truth = random_motion(rng, 6, 3, shape=shape)
    frames = ndimage.gaussian_filter(regions(SIX, shape=shape) / 8, (0, 7, 7))
    assert distance(find_motion(expose(move(frames, truth), rng), matrix=SIX), truth) < 0.3


def test_stokes_images_are_not_registered_unasked():
    frames, _ = moved(INSTRUMENTS["qlipp"])
    assert find_motion(frames, matrix=np.eye(4)) is None


def test_many_frames():
    matrix = sb.instruments.retarder(np.arange(30) * 6.0)
    frames, truth = moved(matrix, shape=(100, 110))
    assert distance(find_motion(frames, matrix=matrix), truth) < 0.08


def still_scene(kind, matrix, rng):
    light = 2000 * np.exp(0.25 * texture(rng, rng.uniform(1.5, 4)))
    rows, columns = np.indices(SHAPE)
    down, across = np.gradient(light)
    radial = (rows - 75 + 1j * (columns - 85)) / 65
    ball = 50 + 3000 * np.sqrt(np.clip(1 - abs(radial) ** 2, 0, 1))
    turning = np.exp(1j * (rng.uniform(0.2, 0.4) * rows + rng.uniform(0, 0.2) * columns))
    light, polarized = {
        "flat": (100 + 0 * light, 0j * light),
        "slope": (light, rng.uniform(0.3, 1.5) * (across + 1j * down)),
        "edges": (light, (across + 1j * down) ** 2 / np.hypot(down, across)),
        "sphere": (ball, 0.4 * ball * radial**2 * (abs(radial) < 1)),
        "stripes": (500 + 0 * light, 300 * turning),
        "textured stripes": (light + 8000, 0.6 * (light + 8000) * turning),
        "domains": (light, 0.8 * light * np.exp(2j * texture(rng, 5))),
    }[kind]
    return linear_frames(matrix, light, polarized)


@pytest.mark.parametrize("kind", ["flat", "slope", "edges", "sphere", "stripes", "textured stripes", "domains"])
@settings(max_examples=10)
@given(st.sampled_from(list(INSTRUMENTS)), st.integers(0, 9999), st.booleans())
def test_still_scenes_are_left_alone(kind, name, seed, noisy):
    rng = np.random.default_rng(seed)
    frames = still_scene(kind, INSTRUMENTS[name], rng)
    assert find_motion(expose(frames, rng) if noisy else frames, matrix=INSTRUMENTS[name]) is None


@pytest.mark.parametrize("kind", ["sphere", "stripes", "domains"])
def test_two_photon_signals_are_left_alone(kind):
    rng, matrix = np.random.default_rng(0), sb.instruments.linear(np.arange(0, 180, 30))
    assert find_motion(expose(still_scene(kind, matrix, rng) ** 2 / 500, rng), matrix=matrix) is None


def test_still_frames_are_let_off_without_a_fit(monkeypatch):
    monkeypatch.delattr(alignment, "refine")
    assert find_motion(moved(shift=0)[0], matrix=SIX) is None


@pytest.mark.parametrize("model", ["shift", "affine"])
def test_a_given_model_is_fitted_without_evidence(model):
    found = find_motion(moved(shift=0)[0], model=model)
    assert found.kind == model and found.largest < 0.1


@settings(max_examples=60)
@given(
    st.tuples(st.integers(1, 11), st.sampled_from([1, 31, 32, 50, 97]), st.sampled_from([2, 32, 45, 200])),
    st.sampled_from([0, 1, 255]),
    st.sampled_from([0, 0.02, 0.7, 1]),
    st.sampled_from(["auto", "shift", "affine"]),
)
def test_frames_with_nothing_to_see(shape, top, share, model):
    rng = np.random.default_rng(0)
    frames, valid = rng.integers(0, top + 1, shape).astype(np.uint8), rng.random(shape) < share
    found = find_motion(frames, valid, model)
    assert found is None or (model != "auto" and found.shape == shape[1:])


def test_an_unknown_model_is_refused():
    with pytest.raises(InputError, match="choose"):
        find_motion(np.zeros((3, 40, 40)), model="rigid")


def test_a_large_plane_is_read_in_part_where_it_has_detail(monkeypatch):
    class Slide:
        shape, largest = (6, 500, 600), 0

        def __getitem__(self, key):
            self.largest = max(self.largest, plane[key].size)
            return plane[key]

    monkeypatch.setattr(window, "_LARGEST_SIDE", 160)
    rng = np.random.default_rng(0)
    truth = random_motion(rng, 6, 2, 0.005, (500, 600))
    plane = expose(move(np.pad(regions(SIX), ((0, 0), (350, 0), (430, 0))), truth), rng)
    found = find_motion(slide := Slide(), matrix=SIX)
    assert slide.largest <= 6 * 160**2
    assert distance(found.window(350, 430, SHAPE), truth.window(350, 430, SHAPE)) < 0.15


def test_the_thread_count_does_not_matter():
    frames, _ = moved()
    with use_threads(1):
        alone = find_motion(frames)
    assert find_motion(frames) == alone


@pytest.mark.parametrize("case", ["featureless", "on the sensor", "wedge", "taken later", "moved on its own"])
def test_the_blank_goes_where_its_detail_is_in_the_sample(case):
    rng = np.random.default_rng(0)
    truth = expected = random_motion(rng, 6, 3)
    vignette = 1 - 0.4 * np.sum((np.indices(SHAPE).T / SHAPE - 0.5) ** 2, axis=-1).T
    light = np.tile(vignette * (1 + (case != "featureless") * 0.08 * texture(rng, 1.5)), (6, 1, 1))
    if case == "taken later":
        expected = Motion.from_shifts(truth.shifts + np.array([4.3, -6.6]), SHAPE)
    elif case == "moved on its own":
        expected = random_motion(rng, 6, 3)
    if case in ("featureless", "on the sensor"):
        frames, blank = move(regions(SIX), truth) * light, light
    else:
        frames, blank = move(regions(SIX) * light, truth), move(light, expected)
    found = find_blank_motion(expose(frames, rng), None, expose(2000 * blank, rng), None, truth, SIX)
    assert found is truth if expected is truth else distance(found, expected) < 0.15


def test_a_still_blank_of_a_still_sample_has_no_motion():
    rng = np.random.default_rng(0)
    light = np.tile(1 + 0.05 * texture(rng, 2), (6, 1, 1))
    assert find_blank_motion(expose(regions(SIX) * light, rng), None, expose(2000 * light, rng), None, None) is None
