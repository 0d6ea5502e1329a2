import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from moved_scenes import SHAPE, random_motion

from stokesbtd.core.motion import Motion
from stokesbtd.prepare.motion.resampling import resample
from stokesbtd.runtime.errors import InputError

examples = settings(max_examples=15)
seeds, turns = st.integers(0, 9999), st.sampled_from([0, 0.03])


def waves(rows, columns):
    return 3 + np.sin(1.3 * rows + 0.4 * columns) + np.cos(0.3 * rows - 1.2 * columns)


@examples
@given(seeds, turns)
def test_fine_waves_return_to_their_place(seed, turn):
    motion = random_motion(np.random.default_rng(seed), 3, 6, turn)
    grid = np.vstack([np.indices(SHAPE), np.ones((1, *SHAPE))])
    inverses = [np.linalg.inv(np.vstack([affine, [0, 0, 1]]))[:2] for affine in motion.maps]
    frames = np.array([waves(*np.tensordot(inverse, grid, 1)) for inverse in inverses])
    moved, valid, _ = resample(frames, None, None, motion)
    assert np.abs(moved - waves(*grid[:2]))[:, 20:-20, 20:-20].max() < 0.04
    places = np.tensordot(motion.maps, grid, 1)
    beyond = np.maximum(-places, places + 1 - np.reshape(SHAPE, (2, 1, 1))).max(axis=1)
    assert valid[beyond < 0].all() and not valid[beyond > 0.25].any() and not moved[~valid].any()


@pytest.mark.parametrize(("stored", "result"), [("u2", "f4"), ("f2", "f4"), (">f8", "f8")])
def test_whole_pixels_are_copied(stored, result):
    frames = np.random.default_rng(0).integers(0, 999, (2, 9, 12)).astype(stored)
    moved, valid, saturated = resample(frames, None, None, Motion.from_shifts([(0, 0), (2, -1)], (9, 12)))
    assert moved.dtype == result and saturated is None and valid[0].all()
    np.testing.assert_allclose(moved[0], frames[0], atol=1e-9)
    np.testing.assert_allclose(moved[1, :-2, 1:], frames[1, 2:, :-1], atol=1e-9)


@examples
@given(seeds, turns)
def test_gaps_neither_leak_nor_spread(seed, turn):
    rng = np.random.default_rng(seed)
    motion, valid = random_motion(rng, 3, 2, turn), rng.random((3, *SHAPE)) > 0.01
    valid[:, 40:70, 50:90] = False
    moved, known, _ = resample(np.where(valid, 100, np.nan), valid, None, motion)
    np.testing.assert_allclose(moved[known], 100, rtol=1e-6)
    assert not known[:, 48:62, 58:82].any()
    assert 0.007 < np.mean(~known[:, 80:-10, 10:-10]) < 0.045


def test_saturated_samples_stay_lower_bounds_and_do_not_ring():
    rows, columns = np.indices((60, 60))

    def bump(shift):
        return 100 + 900 * np.exp(-((rows - 30 - shift) ** 2 + (columns - 30) ** 2) / 120)

    frames = np.minimum([bump(0.4)], 700)
    frames[0, 6, 6] = 700
    saturated = frames == 700
    moved, valid, clipped = resample(frames, ~saturated, saturated, Motion.from_shifts([(0.4, 0)], (60, 60)))
    assert not (valid & clipped).any() and clipped[0, 6, 6]
    assert moved[0, 30, 30] == pytest.approx(700)
    assert (moved < 1.005 * bump(0))[0, 10:][clipped[0, 10:]].all()
    assert np.abs(moved / bump(0) - 1)[valid].max() < 0.01


def test_a_tile_gives_what_the_plane_gives():
    rng = np.random.default_rng(0)
    frames, motion = rng.random((3, *SHAPE)), random_motion(rng, 3, 2, 0.01)
    whole = resample(frames, None, None, motion)[0]
    tile = resample(frames[:, 30:100, 50:130], None, None, motion.window(30, 50, (70, 80)))[0]
    np.testing.assert_allclose(tile[:, 10:-10, 10:-10], whole[:, 40:90, 60:120], atol=1e-6)
    with pytest.raises(InputError, match="motion is for"):
        resample(frames[:, 30:100], None, None, motion)


@pytest.mark.parametrize("turn", [0, 0.006])
def test_the_noise_stays_nearly_white(turn):
    rng = np.random.default_rng(1)
    motion = random_motion(rng, 4, 2, turn, (300, 300))
    noise = resample(rng.standard_normal((4, 300, 300)), None, None, motion)[0][:, 15:-15, 15:-15]
    variances = noise.var(axis=(1, 2))
    assert 0.7 < variances.min() <= variances.max() < 1.03
    for lag in [(0, 1), (1, 0), (2, 0), (1, -1)]:
        assert (
            np.abs(np.mean(noise * np.roll(noise, lag, (1, 2)), axis=(1, 2)) / variances).max() < 0.2
        )  # 0.19 at half a pixel
