"""States, labels and maps, as they are read from the recovered image."""

import ingredients
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import stokesbtd as sb
from stokesbtd.regions.maps import unmix
from stokesbtd.regions.points import Points
from stokesbtd.regions.survey import merge_surveys, survey

LINEAR, SIX = sb.instruments.linear(), sb.instruments.six_state()
ROWS, COLUMNS = np.indices((160, 180))
LABELS = sb.simulate.regions((160, 180), 3).labels - 1


def linear_states(dop, degrees):
    angles = np.radians(2 * np.asarray(degrees, float))
    return np.array([1 + 0 * angles, dop * np.cos(angles), dop * np.sin(angles)])


def shoot(stokes, seed=0, read=2):
    rng, clean = np.random.default_rng(seed), np.tensordot(LINEAR.matrix, stokes, 1)
    return np.rint(rng.poisson(clean.clip(0)) + read * rng.standard_normal(clean.shape))


def texture(seed, width):
    return np.exp(0.6 * ingredients.texture(np.random.default_rng(seed), width, ROWS.shape))


@pytest.mark.parametrize("dtype", [float, np.uint16])
def test_a_small_sample_on_black_keeps_its_states_and_counts_alone(dtype):
    inside, states = np.hypot(ROWS - 70, COLUMNS - 90) < 15, linear_states(0.6, [10, 70, 130])
    frames = shoot(1000 * inside * states[:, (COLUMNS - 75) // 10 % 3], read=3)
    analysis = sb.analyze(frames.clip(0 if dtype is np.uint16 else None).astype(dtype), LINEAR)
    assert len(analysis.fit.states) == 3
    assert sb.metrics.state_error(analysis.fit.states, states.T) < 0.02
    assert np.mean(analysis.fit.labels[~inside] == 0) > 0.995
    assert sum(row["area_px"] for row in analysis.table()) == pytest.approx(inside.sum(), rel=0.1)


@pytest.mark.parametrize("left_in", [-1, 0, 0.5, 3])
def test_a_beam_keeps_its_states_however_well_the_dark_level_is_known(left_in):
    squares = (np.hypot(ROWS - 80, COLUMNS - 90) / 20) ** 2
    light = 3000 * squares * np.exp(-squares)
    stokes = light * linear_states(0.9, np.degrees(np.arctan2(ROWS - 80, COLUMNS - 90)))
    fit = sb.decompose(shoot(stokes, read=3) + left_in, LINEAR)
    assert len(np.unique(fit.labels[light > 300])) >= 5


def test_a_mixture_on_black_has_no_label_there():
    scene = sb.simulate.mixture(n_states=3, rank=3, snr=np.inf)
    frames = sb.simulate.measure(np.pad(scene.stokes, [(0, 0), (0, 0), (0, 40)]), SIX, 30)
    fit = sb.decompose(frames, SIX, 3, 3, scene="mixture")
    assert fit.labels[:, :100].all()
    assert np.mean(fit.labels[:, 100:] > 0) < 0.02


def test_a_flaw_of_five_pixels_a_side_has_a_state():
    flaw = np.zeros((700, 700), int)
    flaw[300:305, 411:416] = 1
    states = np.c_[linear_states(0.1, 20), linear_states(0.35, 100)]
    fit = sb.decompose(shoot(1000 * states[:, flaw]), LINEAR)
    assert_allclose(fit.states, states.T, atol=0.04)
    assert_array_equal(fit.labels, flaw + 1)


@pytest.mark.parametrize(
    ("dops", "angles", "light"),
    [(0.012, [0, 60, 120], 4000), ([0.7, 0.7, 0.65], [0, 60, 60], 2000), (0.6, [0, 60, 120], [50000, 500, 500])],
    ids=["weak", "weak beside strong", "dim beside bright"],
)
def test_whatever_the_image_shows_clearly_has_a_state(dops, angles, light):
    states = linear_states(np.array(dops), angles)
    stokes = (states * light)[:, LABELS]
    fit = sb.decompose(shoot(stokes), LINEAR)
    assert (len(fit.states), fit.summary) == (3, False)
    assert sb.metrics.label_accuracy(fit.labels, LABELS) > 0.95
    for label in range(3):
        assert fit.maps[:, label == LABELS].sum() == pytest.approx(stokes[0, label == LABELS].sum(), rel=0.01)


@pytest.mark.parametrize("width", [0.8, 3])
def test_a_blurred_edge_is_no_state(width):
    stokes = ndimage.gaussian_filter(20000 * linear_states(0.7, [0, 50, 110])[:, LABELS], (0, width, width))
    assert len(sb.decompose(shoot(stokes), LINEAR).states) == 3


@pytest.mark.parametrize("side", [40, 64])
def test_missing_samples_do_not_make_a_uniform_scene_a_mixture(side):
    frames = shoot(np.multiply.outer(1000 * linear_states(0.5, 27), np.ones((side, side))))
    frames[np.random.default_rng(1).random(frames.shape) < 0.05] = np.nan
    assert len(sb.decompose(frames, LINEAR).states) == 1


@pytest.mark.parametrize(
    "angles", [COLUMNS * 9.3 + ROWS / 7, np.degrees(np.arctan2(ROWS - 80, COLUMNS - 90))], ids=["ramp", "vortex"]
)
def test_a_turning_angle_gets_the_same_summary_for_any_noise(angles):
    stokes = 400 * linear_states(0.6, angles)
    one, other = (sb.analyze(shoot(stokes, seed), LINEAR) for seed in (0, 1))
    assert one.fit.summary
    assert "summary" in " ".join(one.record.as_json()["notes"])
    assert sb.metrics.label_accuracy(one.fit.labels, other.fit.labels) > 0.9
    assigned = np.moveaxis(one.fit.states[one.fit.labels - 1], 2, 0)
    assert np.sqrt(np.mean(np.sum((assigned - stokes / 400) ** 2, axis=0))) < 0.22
    for row in one.table():
        assert_allclose([row["s1"], row["s2"]], np.divide([row["mean_s1"], row["mean_s2"]], row["mean_s0"]), atol=0.04)


@pytest.mark.parametrize("scene", ["auto", "mixture"])
def test_glare_is_unmixed_from_what_lies_under_it(scene, tmp_path):
    states, maps = np.array([[1, 0, 0], linear_states(0.9, 30)]), 2000 * np.array([texture(0, 1.5), texture(1, 6)])
    analysis = sb.analyze(shoot(np.tensordot(states.T, maps, 1)), LINEAR, states=states, scene=scene)
    fit = analysis.fit
    assert sb.metrics.error_db(fit.maps, maps) < -28
    assert_allclose(fit.maps.sum(axis=0), analysis.stokes[0], rtol=1e-5)
    assert_array_equal(fit.maps.argmax(axis=0) + 1, fit.labels)
    fit.save(tmp_path / "model.npz")
    assert_array_equal(sb.load(tmp_path / "model.npz").maps, fit.maps)


def test_sharp_maps_have_every_attribute_and_come_back_whole(tmp_path):
    scene, steps = sb.simulate.regions((90, 100), 3), []
    fit = sb.decompose(scene.intensities, SIX, callback=steps.append, solver="admm", tol=1e-3, max_iter=5)
    assert (
        sb.metrics.error_db(fit.maps[np.argsort(sb.metrics.pair_states(fit.states, scene.states)[1])], scene.maps) < -27
    )
    assert_allclose(fit.maps.sum(axis=0), sb.recover(scene.intensities, SIX)[0], rtol=1e-6)
    assert (fit.n_iter, fit.converged, len(steps), steps[0].result()) == (1, True, 1, fit)
    assert fit.history[0] == pytest.approx(
        np.sum((np.tensordot(SIX.matrix, fit.stokes, 1) - scene.intensities) ** 2), rel=1e-3
    )
    assert sb.check_identifiability(fit).guaranteed
    fit.save(tmp_path / "model.npz")
    loaded = sb.load(tmp_path / "model.npz")
    for name in ("states", "maps", "labels", "stokes", "ranks", "history", "summary", "residual", "scene", "chosen"):
        assert_array_equal(getattr(loaded, name), getattr(fit, name))
    assert_array_equal(sb.decompose(scene.intensities, SIX, init=loaded).labels, fit.labels)
    low_rank = sb.decompose(scene.intensities, SIX, rank=fit.ranks, init=loaded)
    assert [
        np.linalg.matrix_rank(one, 1e-4) <= rank for one, rank in zip(low_rank.maps, low_rank.ranks, strict=True)
    ] == [True] * 3


def test_tiles_get_the_states_of_the_whole(tmp_path):
    rows, columns = np.indices((256, 384))
    frames = shoot(900 * linear_states(0.2 + rows / 600, columns / 3))
    np.save(tmp_path / "a.npy", frames)
    whole = sb.decompose(frames, LINEAR, scene="regions")
    options = {"axes": "CYX", "tile": 128, "workers": 1, "report": False, "scene": "regions"}
    result = sb.run_series(tmp_path / "a.npy", LINEAR, tmp_path / "a.zarr", **options)
    assert np.mean(zarr.open_array(result.path / "labels/regions/0", mode="r")[0, 0] != whole.labels) < 0.01


def random_points(rng, size, shape):
    points = rng.uniform(-0.57, 0.57, (size - 1, *shape)).astype(np.float32)
    variance = (10 ** rng.uniform(-7, 0, shape)).astype(np.float32)
    return Points(np.ones(shape), points, variance, variance)


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(3, 4), st.integers(1, 89), st.integers(1, 99))
def test_the_surveys_of_parts_add_up_to_that_of_the_whole(seed, size, row, column):
    image = random_points(np.random.default_rng(seed), size, (90, 100))
    cuts = [(slice(row), slice(None)), (slice(row, None), slice(column)), (slice(row, None), slice(column, None))]
    whole, merged = survey(image), merge_surveys(survey(image, *cut) for cut in cuts)
    assert whole.counts.sum() == 9000
    assert_array_equal(merged.levels, whole.levels)
    assert_allclose(merged.sums, whole.sums, atol=1e-9)


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(2, 4))
def test_unmixing_finds_the_nearest_mixture(seed, count):
    rng = np.random.default_rng(seed)
    image, states = random_points(rng, 4, (5, 7)), np.c_[np.ones(count), rng.uniform(-0.5, 0.5, (count, 3))]
    shares = unmix(image, states).shares
    assert shares.min() >= 0
    assert_allclose(shares.sum(axis=0), 1, atol=1e-6)
    nearest = np.tensordot(states[:, 1:].T, shares, 1)
    for state in states:  # no step toward a state comes closer
        assert np.sum((image.points - nearest) * (state[1:, None, None] - nearest), axis=0).max() < 1e-5
