"""The choices that the data makes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ingredients import cells_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import stokesbtd as sb

SIX = sb.instruments.six_state()
LINEAR = sb.instruments.linear([0, 45, 90, 135])
SCENE = sb.simulate.regions((140, 170), 3, dop=0.5, snr=18)
STATE, OTHER = np.array([1, 0.3, -0.2, 0.1]), np.array([1, -0.3, 0.4, 0])
LIGHT = SCENE.stokes[0]


def assert_finds(fit, scene):
    assert (fit.scene, len(fit.states)) == ("regions", len(scene.states))
    assert sb.metrics.state_error(fit.states, scene.states) < 0.02
    assert sb.metrics.label_accuracy(fit.labels, scene.labels) > 0.99


def decompose_image(stokes, snr=20, **options):
    return sb.decompose(sb.simulate.measure(stokes, SIX, snr), SIX, **options)


@settings(max_examples=16)
@given(
    count=st.integers(2, 5),
    dop=st.floats(0.4, 1),
    snr=st.sampled_from([15, 30, np.inf]),
    instrument=st.sampled_from([SIX, LINEAR]),
    noise=st.sampled_from(["gaussian", "shot"]),
    missing=st.sampled_from([0, 0.05]),
    seed=st.integers(0, 1000),
)
def test_regions_need_no_settings(count, dop, snr, instrument, noise, missing, seed):
    scene = sb.simulate.regions((170, 190), count, dop, snr, instrument, noise, seed)
    mask = np.random.default_rng(seed).random(scene.intensities.shape) >= missing
    fit = sb.decompose(scene.intensities, instrument, mask=mask)
    assert_finds(fit, scene)
    assert fit.chosen == ("n_states", "rank")
    assert sb.metrics.nmse(fit, scene) < 0.02
    assert_array_equal(fit.maps.argmax(axis=0) + 1, fit.labels)


def test_the_papers_objective_stays_unpenalized():
    fit = sb.decompose(SCENE.intensities, SIX, rank=10, objective="paper")
    assert (len(fit.states), fit.scene) == (3, None)
    assert fit.residual < sb.decompose(SCENE.intensities, SIX, rank=10).residual
    assert sb.dop(fit.states.T).mean() > 0.6


@pytest.mark.parametrize("units", [1e-6, 1e6])
def test_units_change_no_label(units):
    assert_array_equal(sb.decompose(SCENE.intensities * units, SIX).labels, sb.decompose(SCENE.intensities, SIX).labels)


@pytest.mark.parametrize("snr", [8, 30, np.inf])
def test_brightness_never_splits_a_region(snr):
    steps = np.repeat([1, 0.05, 3, 0, 0.4], 34)
    fit = decompose_image(STATE[:, None, None] * LIGHT * steps, snr)
    assert_allclose(fit.states, [STATE], atol=0.01)


def test_a_small_region_is_found():
    stokes = STATE[:, None, None] * LIGHT
    stokes[:, 51:61, 70:80] = OTHER[:, None, None]
    fit = decompose_image(stokes)
    assert_allclose(fit.states, [STATE, OTHER], atol=0.04)
    assert np.count_nonzero((fit.labels == 2) != (stokes[1] < 0)) <= 2


@pytest.mark.parametrize("snr", [15, 40])
@pytest.mark.parametrize("vortex", [True, False])
def test_a_continuous_scene_gets_a_few_states_that_its_pixels_show(snr, vortex):
    rows, columns = np.indices(LIGHT.shape)
    angle = 2 * np.arctan2(rows - 70, columns - 80) if vortex else (rows + columns) / 25  # the ramp is of low rank
    fit = decompose_image(
        (LIGHT if vortex else 1) * np.array([angle**0, 0.6 * np.cos(angle), 0.6 * np.sin(angle), 0 * angle]), snr
    )
    assert 4 <= len(fit.states) <= 8
    assert_allclose(sb.dop(fit.states.T), 0.57, atol=0.05)


@pytest.mark.parametrize(("count", "rank", "misses"), [(2, 3, 0), (5, 6, 1)])
def test_a_mixture_is_recognized_with_its_sizes(count, rank, misses):
    """With many states, the search's short fits now and then take one rank too many."""
    excess = []
    for seed in range(3):
        scene = sb.simulate.mixture(n_states=count, rank=rank, snr=28, seed=seed)
        fit = sb.decompose(scene.intensities, scene.instrument)
        assert (fit.scene, fit.ranks) == ("mixture", fit.ranks[:1] * count)
        assert sb.metrics.nmse(fit, scene) < 0.012
        assert fit.residual_over_noise == pytest.approx(0.97, abs=0.06)
        excess.append(fit.ranks[0] - rank)
    assert sorted(excess) in ([0, 0, 0], [0, 0, misses])


def test_a_smooth_mixture_keeps_its_partly_polarized_states():
    fields = ndimage.gaussian_filter1d(np.random.default_rng(0).standard_normal((2, 3, 2, 150)), 6)
    a, b = np.exp(0.6 * fields / fields.std())
    fit = decompose_image(np.tensordot(SCENE.states.T, a.mT @ b, 1), 35)
    assert fit.scene == "mixture"
    assert sb.metrics.state_error(fit.states, SCENE.states) < 0.03


@pytest.mark.parametrize("scene", [SCENE, sb.simulate.mixture(n_states=3, rank=3, snr=30)], ids=["regions", "mixture"])
def test_given_states_stay_as_given(scene):
    fit = sb.decompose(scene.intensities, SIX, states=2 * scene.states[::-1])
    assert_allclose(fit.states, scene.states[::-1], atol=1e-12)
    assert sb.metrics.relative_error(fit.maps, scene.maps[::-1]) < 0.2
    assert np.mean(fit.labels == 4 - scene.labels) > 0.98


@pytest.mark.parametrize("count", [2, 5])
def test_a_given_number_of_states_is_obeyed(count):
    fit = sb.decompose(SCENE.intensities, SIX, count)
    assert (len(fit.states), fit.chosen) == (count, ("rank",))


def test_a_warm_start_on_regions_pairs_its_maps_with_the_states():
    earlier = sb.decompose(SCENE.intensities, SIX, states=SCENE.states[[1, 2, 0]], rank=[12, 14, 16])
    warm = sb.decompose(SCENE.intensities, SIX, init=earlier, max_iter=1)
    assert_finds(warm, SCENE)
    assert warm.residual < 1.01 * earlier.residual


@pytest.mark.parametrize("options", [{}, {"n_states": 3, "rank": 8, "objective": "paper", "max_iter": 20}])
def test_what_lies_under_the_mask_changes_nothing(options):
    valid = np.random.default_rng(0).random(SCENE.intensities.shape) > 0.05
    valid[:, 20:50, 30:70] = False
    expected = sb.decompose(SCENE.intensities, SIX, mask=valid, **options)
    assert_array_equal(expected.labels == 0, ~valid.any(axis=0))
    for fit in (
        sb.decompose(np.where(valid, SCENE.intensities, 1e9), SIX, mask=valid, **options),
        sb.decompose(np.where(valid, SCENE.intensities, np.nan), SIX, **options),
        sb.decompose(np.ma.array(np.where(valid, SCENE.intensities, -5), mask=~valid), SIX, **options),
    ):
        assert_array_equal(fit.maps, expected.maps)
        assert_array_equal(fit.labels, expected.labels)


def test_saturated_samples_do_not_bias_the_states():
    frames = np.rint(SCENE.intensities * 300).clip(0, 255).astype(np.uint8)
    assert np.mean(frames == 255) > 0.05
    assert_finds(sb.decompose(frames, SIX), SCENE)


@pytest.mark.parametrize("scene", [SCENE, sb.simulate.mixture(n_states=3, rank=3, snr=30)], ids=["regions", "mixture"])
def test_hot_pixels_capture_no_state(scene):
    frames = scene.intensities.copy()
    frames[2, [3, 40, 41, 99], [0, 50, 50, 7]] = frames[:, 70, 70] = 900
    fit = sb.decompose(frames, SIX)
    assert len(fit.states) == 3 and fit.labels.min() == 1
    assert sb.metrics.state_error(fit.states, scene.states) < 0.02
    assert sb.decompose(frames, SIX, rank=3).maps.max() < 2 * scene.maps.max()


def test_an_ill_conditioned_instrument_draws_nothing_into_s0():
    qlipp = sb.instruments.qlipp(0.05, 4)
    states = np.array([[1, 0, 0, 0.97], [1, 0.4, -0.3, 0.83], [1, -0.4, -0.2, 0.86]])
    frames = sb.simulate.measure(np.moveaxis(states[SCENE.labels - 1], 2, 0), qlipp, 50)
    paper, auto = (sb.decompose(frames, qlipp, 3, 6, objective=objective) for objective in ("paper", "auto"))
    assert auto.stokes[0].std() < 0.06 < paper.stokes[0].std() / 2


def test_a_large_image_needs_few_iterations_after_its_coarse_start():
    scene = sb.simulate.regions((601, 703), 3, snr=20)
    fit = sb.decompose(scene.intensities, SIX, rank=24)
    assert_finds(fit, scene)
    assert fit.converged and fit.n_iter <= 12
    assert sb.metrics.nmse(fit, scene) < 0.05


def test_the_four_real_filters_are_four_states(real_data):
    raw = sb.read(real_data / "polarizers/polarizer_IMX250MZR.png").intensities[0]
    cells = cells_of(raw)
    fit = sb.decompose(cells, LINEAR, rank=4, max_iter=1)
    filters = fit.labels[550, [195, 490, 780, 1045]]
    assert len({*filters, fit.labels[780, 600]}) == 5
    assert sb.dolp(fit.states[filters - 1].T).min() > 0.35


@pytest.mark.parametrize("snr", [10, 15, 20])
def test_correlated_noise_does_not_split_a_uniform_scene(snr):
    raw = sb.simulate.measure(STATE[:3, None, None] * np.ones((300, 300)), LINEAR, snr)
    cell = np.tile([[2, 1], [3, 0]], (150, 150))
    analysis = sb.analyze(np.take_along_axis(raw, cell[None], 0), sb.instruments.mosaic(), method="pinv")
    assert_allclose(analysis.fit.states, [STATE[:3]], atol=0.01)
