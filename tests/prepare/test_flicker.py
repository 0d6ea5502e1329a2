import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from response_samples import (
    INSTRUMENTS,
    expose,
    inexact,
    instruments,
    lamp,
    scene,
    second_harmonic,
    seeds,
    texture,
)

import stokesbtd as sb
from stokesbtd.prepare.response.flicker import find_gains

SIX = INSTRUMENTS["six-state"]


def spread(found, true):
    return np.ptp(np.log(found / true.ravel()))


@pytest.mark.parametrize("dark", [0, 500])
@pytest.mark.parametrize("name", ["six-state", "linear 6", "retarder 8"])
def test_gains_are_found_with_or_without_a_dark_level(name, dark):
    matrix = INSTRUMENTS[name]
    gains = find_gains(expose(scene(matrix) * lamp(matrix) + dark), matrix)
    assert spread(gains, lamp(matrix)) < 0.005
    assert np.mean(1 / gains) == pytest.approx(1)


def test_fading_is_found_in_many_frames():
    matrix = sb.instruments.linear(np.arange(60) * 3)
    fading = np.linspace(1, 0.7, 60)[:, None, None]
    assert spread(find_gains(expose(scene(matrix) * fading), matrix), fading) < 0.01


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_and_invalid_samples_do_not_matter(unit):
    frames = expose(scene(SIX) * lamp(SIX)) * unit
    frames[np.random.default_rng(0).random(frames.shape) < 0.02] = np.nan
    assert spread(find_gains(frames, SIX, np.isfinite(frames)), lamp(SIX)) < 0.005


@given(instruments, seeds, st.sampled_from([0, 0.05, 0.8]), st.sampled_from([5, 100, 3000]), st.data())
def test_a_steady_lamp_gets_no_gains_whatever_else_is_wrong(matrix, seed, strength, light, data):
    rng = np.random.default_rng(seed)
    flaw = data.draw(st.sampled_from(["none", "matrix", "dark", "order"]))
    clean = scene(inexact(matrix, seed, 0.03 * (flaw == "matrix")), seed, strength, light)
    if flaw == "dark":
        clean += light * rng.random((len(matrix), 1, 1))
    if flaw == "order":
        clean = rng.permutation(clean)
    assert find_gains(expose(clean, seed), matrix) is None


@pytest.mark.parametrize("ratio", [1.2, 2.2])
def test_two_photon_signals_get_no_gains(ratio):
    assert find_gains(expose(second_harmonic(6, ratio)), INSTRUMENTS["linear 6"]) is None


def test_one_polarization_cannot_show_gains():
    light = 2000 * np.exp(0.3 * texture(np.random.default_rng(0), 8))
    clean = np.multiply.outer(SIX @ [1, 0.5, 0.3, 0], light)
    assert find_gains(expose(clean * lamp(SIX)), SIX) is None


def test_one_spare_frame_cannot_tell_gains_from_angles():
    matrix = INSTRUMENTS["linear 4"]
    assert find_gains(expose(scene(matrix) * lamp(matrix)), matrix) is None


def test_no_gains_beside_a_larger_error_of_the_matrix():
    assert find_gains(expose(scene(inexact(SIX, 0, 0.06)) * lamp(SIX)), SIX) is None


def test_clean_and_empty_frames_get_no_gains():
    assert find_gains(scene(SIX), SIX) is None
    assert find_gains(np.ones((6, 64, 64)), SIX) is None
    assert find_gains(np.zeros((6, 64, 64)), SIX) is None


def test_a_few_whole_counts_get_no_gains():
    frames = np.rint(scene(SIX, light=8) * lamp(SIX))
    assert find_gains(frames, SIX) is None
