"""Birefringence seen through a linear analyser, and glare."""

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import stokesbtd as sb
from stokesbtd.cli.main import main

SIX = sb.instruments.linear(range(0, 180, 30))


def retarded(stokes, delay, axis):
    """Through a linear retarder, by Rodrigues' rotation on the Poincare sphere. Angles are in degrees."""
    pivot, turn = np.array([np.cos(np.radians(2 * axis)), np.sin(np.radians(2 * axis)), 0]), np.radians(delay)
    point = np.array(stokes[1:], float)
    turned = point * np.cos(turn) + np.cross(pivot, point) * np.sin(turn) + pivot * (pivot @ point) * (1 - np.cos(turn))
    return np.r_[stokes[0], turned]


def test_the_vector_of_the_conventions():
    assert_allclose(sb.birefringence([1000, 415.194696, -239.712769]), [np.degrees(0.5), 30, 1000], 1e-6)
    assert sb.birefringence([1, 0.8, 0.8], 600).retardance == pytest.approx(150)
    assert np.isnan(sb.birefringence([0, 0, 0]).retardance)


@given(st.floats(1, 60), st.floats(1, 179), st.floats(0, 25), st.floats(0, 180))
def test_a_blank_undoes_the_background(delay, axis, stray, stray_axis):
    sample = 0.5 * retarded([1, 0, 0, 1], delay, axis)
    seen, blank = (800 * retarded(light, stray, stray_axis)[:3] for light in (sample, [1, 0, 0, 1]))
    assert_allclose(sb.birefringence(sb.correct_blank(seen, blank, circular=True)), [delay, axis, 0.5], 1e-5)


@pytest.mark.parametrize("with_blank", [False, True])
@pytest.mark.parametrize("flip", [False, True])
def test_one_command_gives_retardance_and_slow_axis(tmp_path, monkeypatch, with_blank, flip):
    monkeypatch.chdir(tmp_path)
    rng, stray = np.random.default_rng(0), 12 * with_blank
    for name, light in (("a", 0.8 * retarded([1, 0, 0, 1], 20, 30)), ("blank", [1, 0, 0, 1])):
        np.save(name, rng.poisson(np.multiply.outer(8000 * SIX @ retarded(light, stray, 70)[:3], np.ones((64, 64)))))
    words = ["--instrument", "linear", "--angles", "0:180:30", "--birefringence", "--wavelength", "540", "-o", "out"]
    assert main(["run", "a.npy", *words, *["--blank", "blank.npy"] * with_blank, *["--flip"] * flip]) == 0
    delay, axis, transmittance = tifffile.imread("out/birefringence.tif")
    assert np.quantile(np.abs(delay / 30 - 1), 0.9) < 0.01
    assert np.abs(axis - (150 if flip else 30)).max() < 0.5
    assert_allclose(transmittance, 0.8 if with_blank else 6400, 0.01)


def test_a_sample_that_is_its_own_blank_has_no_retardance():
    frames = np.multiply.outer(900 * SIX @ retarded([1, 0, 0, 1], 20, 30)[:3], np.ones((16, 16)))
    assert sb.dolp(sb.analyze(frames, SIX, blank=frames, birefringence=True, segment=False).stokes).max() < 1e-4


@pytest.mark.parametrize(("delay", "stray"), [(15, 0), (60, 0), (40, 20)])
def test_the_error_of_the_retardance_is_its_scatter(delay, stray):
    rng, options = np.random.default_rng(1), {"method": "pinv", "segment": False, "birefringence": True, "noise": 5}
    lights = (retarded(light, stray, 100)[:3] for light in (retarded([1, 0, 0, 1], delay, 30), [1, 0, 0, 1]))
    frames, blank = (rng.normal((1000 * SIX @ light)[:, None, None], 5, (6, 64, 64)) for light in lights)
    images = sb.analyze(frames, SIX, blank=blank if stray else None, **options).images()
    assert images["uncertainty"].data[3].mean() == pytest.approx(images["birefringence"].data[0].std(), rel=0.06)


@given(st.integers(0, 1000))
def test_glare_is_the_range_behind_a_turning_polarizer(seed):
    stokes = sb.project_to_cone(np.random.default_rng(seed).normal([2, 0, 0, 0], 0.8))
    seen = sb.instruments.linear(np.arange(0, 180, 0.75)) @ stokes[:3]
    assert_allclose([sb.least_intensity(stokes), sb.greatest_intensity(stokes)], [seen.min(), seen.max()], atol=1e-3)


def test_glare_is_written_to_folders_and_stores(tmp_path):
    np.save(tmp_path / "a.npy", np.multiply.outer(SIX @ [100, 30, 40], np.ones((16, 16))))
    [folder] = sb.run_folders(tmp_path / "a.npy", SIX, tmp_path / "out", report=False)
    store = sb.run_series(tmp_path / "a.npy", SIX, tmp_path / "out.zarr", workers=1, report=False).path
    for path in (folder / "glare.tif", store):
        found = sb.read(path, channels=["least intensity", "greatest intensity"])
        assert_allclose(np.asarray(found)[:, 3, 3], [25, 75], 1e-4)
