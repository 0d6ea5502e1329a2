from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import stokesbtd as sb
from stokesbtd.cli.main import main

STATES = 2 * np.asarray(sb.instruments.six_state())
MATRIX = 900 * (np.asarray(sb.instruments.six_state())[:5] + np.random.default_rng(0).uniform(0, 0.05, (5, 4)))
MATRIX[:, 0] += 60


def captured(states=STATES, matrix=MATRIX, seed=0):
    return np.random.default_rng(seed).poisson(np.multiply.outer(states @ matrix.T, np.ones((24, 24)))) + 100


@given(st.integers(0, 1000), st.sampled_from([3, 4]))
def test_exact_frames_give_the_matrix(seed, size):
    rng = np.random.default_rng(seed)
    states, matrix = sb.project_to_cone(rng.normal(np.eye(size)[:, :1], 0.5, (size, 12))).T, MATRIX[:, :size]
    found = sb.calibrate(states @ matrix.T, states)
    assert_allclose(found, matrix, atol=1e-2)
    assert found.misfit < 1e-5 and found.condition_number == pytest.approx(np.linalg.cond(matrix), 1e-4)


def test_the_result_is_an_instrument(tmp_path):
    frames = captured().astype(float)
    frames[2, 1, 5, 5], frames[3, 0, 7, 7] = np.nan, 4095
    found = sb.calibrate(frames, STATES, dark=100, saturation=4095)
    assert_allclose(found, MATRIX, atol=3)
    sb.Pipeline(found, dark=100, segment=False).fit(frames[0]).save(tmp_path / "a.npz")
    assert_allclose(sb.Pipeline.load(tmp_path / "a.npz").apply(frames[4]).stokes[:, 9, 9], STATES[4], atol=0.02)


def test_the_misfit_shows_a_wrong_state():
    assert sb.calibrate(captured(), STATES, dark=100).misfit < 0.005
    assert sb.calibrate(captured(), STATES[[0, 2, 1, 3, 4, 5]], dark=100).misfit > 0.2
    assert np.isnan(sb.calibrate(captured()[[0, 1, 2, 4]], STATES[[0, 1, 2, 4]]).misfit)


@pytest.mark.parametrize(
    ("frames", "states", "message"),
    [
        (captured()[:5], STATES, "6 states but frames of 5"),
        (captured()[:4], STATES[:4], "add circular light"),
        (captured()[:3], [0, 90, 180], "three or more angles"),
        (captured(), STATES * [1, 2, 2, 2], "more than fully"),
        (captured(), "HVDARL", "not rows"),
        (captured()[:, 0], STATES, "demosaic"),
        (captured().clip(max=1023), STATES, "saturated"),
    ],
)
def test_bad_input(frames, states, message):
    with pytest.raises(sb.InputError, match=message):
        sb.calibrate(frames, states)


def test_the_command_writes_a_matrix_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = [f"{index}.npy" for index in range(6)]
    for file, frames in zip(files, captured(), strict=True):
        np.save(file, frames)
    np.savetxt("states.csv", STATES, delimiter=";", header="S0;S1;S2;S3", comments="Our states\n")
    words = ["calibrate", *files, "--states", "states.csv", "--dark", "100", "-o"]
    assert main([*words, "matrix.csv"]) == 0
    found = sb.calibrate(captured(), STATES, dark=100)
    assert_allclose(sb.read_instrument("matrix.csv"), found, 1e-7)
    assert found.describe() in capsys.readouterr().out and found.describe() in Path("matrix.csv").read_text()
    assert [main([*words, "matrix.csv", *more]) for more in ([], ["--overwrite"])] == [2, 0]
    assert main([*words, "states.csv", "--overwrite"]) == 2 and "Our states" in Path("states.csv").read_text()

    np.save("series.npy", captured(2 * np.asarray(sb.instruments.linear(range(0, 180, 30))), MATRIX[:, :3]) - 100)
    assert main(["calibrate", "series.npy", "--axes", "TCYX", "--states", "0:180:30", "-o", "linear.csv"]) == 0
    assert_allclose(sb.read_instrument("linear.csv"), MATRIX[:, :3], atol=3)
