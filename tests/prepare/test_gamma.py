import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from response_samples import (
    INSTRUMENTS,
    encode,
    expose,
    inexact,
    instruments,
    lamp,
    scene,
    second_harmonic,
    seeds,
)

import stokesbtd as sb
from stokesbtd.prepare.response import gamma as gamma_module
from stokesbtd.prepare.response.gamma import find_gamma, linearize

SIX = INSTRUMENTS["six-state"]


@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize("gamma", [2.2, "srgb", 1])
def test_linearize_undoes_the_encoding(gamma, bits):
    light = np.linspace(0, 1, 200_000).reshape(2, 250, 400).T
    counts = encode(light, gamma, bits, white=1)
    full_scale = 2**bits - 1
    linear = linearize(counts, gamma, full_scale)
    assert linear.dtype == np.float32
    assert np.abs(linear - full_scale * light).max() < 1.2
    assert np.allclose(linear, linearize(counts.astype(float), gamma, full_scale), rtol=1e-5)


def test_linearize_takes_numbers_and_keeps_signs():
    assert linearize(-0.5, 2, 1) == -0.25
    assert linearize(128, "srgb", 255) == pytest.approx(55.04, abs=0.01)


@pytest.mark.parametrize(("gamma", "dtype", "white"), [("srgb12", "u2", 4095), ("srgb", "u2", 65535), (2.2, "f4", 1)])
def test_white_is_that_of_the_type_unless_the_encoding_names_it(gamma, dtype, white):
    assert gamma_module.full_scale(gamma, np.dtype(dtype)) == white


@pytest.mark.parametrize("name", INSTRUMENTS)
@pytest.mark.parametrize("bits", [8, 12])
@pytest.mark.parametrize("gamma", [2.2, "srgb"])
def test_the_encoding_is_found_under_flicker(gamma, bits, name):
    matrix = INSTRUMENTS[name]
    found = find_gamma(encode(expose(scene(matrix) * lamp(matrix)), gamma, bits), matrix)
    assert found == ("srgb12" if (gamma, bits) == ("srgb", 12) else gamma)


def test_the_encoding_is_found_with_an_inexact_matrix():
    assert find_gamma(encode(expose(scene(inexact(SIX, 0, 0.02))), 2.2), SIX) == 2.2


def test_saturated_samples_are_left_out():
    counts = encode(expose(scene(SIX)), 2.2, white=1800)
    assert find_gamma(counts, SIX, counts < 255) == 2.2
    assert find_gamma(counts, SIX) == 1


def test_dark_images_are_subtracted_after_decoding():
    glow = 500 + 150 * np.random.default_rng(2).random((6, 16, 16)).repeat(8, axis=1).repeat(8, axis=2)
    counts, dark = (encode(x, 2.2, 16, white=2e4) for x in (expose(scene(SIX) + glow), glow))
    assert find_gamma(counts, SIX, dark=dark) == 2.2


def test_a_bend_that_the_dark_images_explain_is_no_gamma():
    frames = expose(scene(SIX))
    counts = encode(frames, 2.2, 16)
    assert find_gamma(counts, SIX) == 2.2
    assert find_gamma(counts, SIX, dark=counts - 5.0 * frames) == 1


@given(instruments, seeds, st.sampled_from([0, 0.05, 0.8]), st.sampled_from([5, 100, 3000]), st.data())
def test_linear_frames_get_no_gamma_whatever_their_flaws(matrix, seed, strength, light, data):
    rng = np.random.default_rng(seed)
    flaws = data.draw(st.sets(st.sampled_from(["matrix", "lamp", "dark", "motion", "order"])))
    clean = scene(inexact(matrix, seed, 0.05 * ("matrix" in flaws)), seed, strength, light)
    if "lamp" in flaws:
        clean *= lamp(matrix, seed)
    if "dark" in flaws:
        clean += light / 3
    if "motion" in flaws:
        clean = np.array([np.roll(frame, rng.integers(-4, 5, 2), (0, 1)) for frame in clean])
    if "order" in flaws:
        clean = rng.permutation(clean)
    assert find_gamma(expose(clean, seed), matrix) == 1


@pytest.mark.parametrize("count", [4, 6, 18])
@pytest.mark.parametrize("ratio", [1.4, 2.0, 2.2, 2.6, 3.2])
def test_two_photon_signals_get_no_gamma(count, ratio):
    matrix = sb.instruments.linear(np.arange(count) * 180 / count)
    assert find_gamma(expose(second_harmonic(count, ratio)), matrix) == 1


def test_no_gamma_where_nothing_can_show_it():
    counts = encode(expose(scene(SIX)), 2.2)
    assert find_gamma(counts.astype(float), SIX) == 1
    assert find_gamma(counts[[0, 1, 2, 4]], SIX[[0, 1, 2, 4]]) == 1
    assert find_gamma(counts[:, :9, :9], SIX) == 1
    assert find_gamma(counts, SIX, np.zeros(counts.shape, bool)) == 1
    assert find_gamma(0 * counts, SIX) == 1
    assert find_gamma(np.broadcast_to(counts[:, :1, :1], counts.shape), SIX) == 1


@pytest.mark.parametrize("seed", range(8))
def test_the_encoding_is_found_in_the_planes_of_a_mosaic(seed):
    matrix = INSTRUMENTS["linear 4"]
    counts = encode(expose(scene(matrix, seed)), 2.2, 12)
    planes = np.array([frame[k // 2 :: 2, k % 2 :: 2] for k, frame in enumerate(counts)])
    assert find_gamma(planes, matrix) != 1
