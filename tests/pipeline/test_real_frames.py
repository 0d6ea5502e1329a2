"""Frames as they really come, through the public entry points."""

import json

import numpy as np
import pytest
import series_samples as series
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import stokesbtd as sb
from stokesbtd.cli.main import main

SIX = sb.instruments.six_state()
INNER = np.s_[..., 12:-12, 12:-12]


def tissue(shape=(160, 200), seed=0):
    stokes = sb.simulate.regions(shape, 4, dop=0.7, seed=seed).stokes
    return ndimage.gaussian_filter(2000 * stokes, (0, 0.8, 0.8))


def some_shifts(seed, reach=3.0):
    shifts = np.random.default_rng(seed).uniform(-reach, reach, (6, 2))
    return shifts - shifts.mean(axis=0)


def shoot(stokes, shifts=((0, 0),) * 6, gains=1.0, seed=0):
    clean = np.tensordot(SIX, stokes, 1)
    moved = np.array(
        [ndimage.shift(one, shift, order=5, mode="reflect") for one, shift in zip(clean, shifts, strict=True)]
    )
    return np.random.default_rng(seed).poisson((moved * np.reshape(gains, (-1, 1, 1))).clip(0)).astype(np.uint16)


def encoded(frames):
    return np.rint(250 * (frames / 5000) ** (1 / 2.2)).astype(np.uint8)


def error(found, truth):
    return sb.metrics.relative_error(found[INNER], truth[INNER])


TRUTH, SHIFTS = tissue(), some_shifts(0)
GAINS = np.array([1.04, 0.97, 1.0, 0.96, 1.02, 1.01])
IDEAL = shoot(TRUTH)


def test_ideal_frames_give_the_bytes_of_no_correction():
    off = {"register": False, "gamma": 1, "flicker": False, "zeros": "dark"}
    found, plain = sb.analyze(IDEAL, SIX), sb.analyze(IDEAL, SIX, **off)
    assert_array_equal(found.stokes, plain.stokes)
    assert_array_equal(found.fit.maps, plain.fit.maps)
    assert found.record.as_json()["measurement"]["corrections"] == []


def test_motion_flicker_and_gamma_at_once_are_undone_and_recorded():
    analysis = sb.analyze(encoded(shoot(TRUTH, SHIFTS, GAINS)), SIX)
    assert analysis.corrections.gamma == 2.2
    assert_allclose(analysis.corrections.motion.shifts, SHIFTS, atol=0.03)
    assert_allclose(analysis.corrections.gains, GAINS, atol=0.004)
    assert np.median(np.abs(sb.dop(analysis.stokes) - sb.dop(TRUTH))) < 0.01
    assert len(analysis.fit.states) == 4
    record = analysis.record.as_json()
    assert_allclose(record["measurement"]["corrections"][0]["motion"]["shifts"], SHIFTS, atol=0.03)
    assert all(words in record["notes"][1] for words in ("gamma 2.2 (found", "frames shifted by", "lamp evened out"))


def test_corrections_can_be_given():
    frames = shoot(TRUTH, SHIFTS, GAINS)
    assert error(sb.recover(frames, SIX, register=SHIFTS, flicker=GAINS), TRUTH) < 1.2 * error(
        sb.recover(IDEAL, SIX), TRUTH
    )
    assert error(sb.recover(frames, SIX, register=False), TRUTH) > 0.1
    for setting in ({"register": SHIFTS[:5]}, {"register": "rigid"}, {"flicker": -GAINS}, {"flicker": 2.0}):
        with pytest.raises(sb.InputError, match=f"`{next(iter(setting))}`"):
            sb.recover(frames, SIX, **setting)


def test_the_references_guess_nothing_unless_asked():
    frames = encoded(shoot(TRUTH, SHIFTS, GAINS))
    assert_allclose(sb.recover(frames, SIX, method="pinv"), np.tensordot(np.linalg.pinv(SIX), frames, 1), atol=1e-3)
    for settings in ({"method": "cone", "segment": False}, {"objective": "paper", "n_states": 2, "rank": 2}):
        corrections = sb.analyze(frames, SIX, **settings).corrections
        assert (corrections.gamma, corrections.motion, corrections.gains) == (1, None, None)
    asked = sb.analyze(frames, SIX, method="cone", segment=False, register="shift", gamma="auto").corrections
    assert (asked.gamma, asked.motion.kind, asked.gains) == (2.2, "shift", None)


def test_the_dark_image_and_the_mask_stay_with_the_sensor():
    rng = np.random.default_rng(0)
    dark, mask = rng.integers(50, 400, TRUTH.shape[1:]), rng.random(TRUTH.shape[1:]) > 0.01
    frames = np.where(mask, shoot(TRUTH, SHIFTS) + dark, 60000)
    assert error(sb.recover(frames, SIX, dark=dark, mask=mask), TRUTH) < 1.5 * error(sb.recover(IDEAL, SIX), TRUTH)


def test_a_wrong_order_is_caught_in_moved_and_encoded_frames():
    with pytest.raises(sb.InputError, match="the order"):
        sb.analyze(encoded(shoot(TRUTH, SHIFTS))[[0, 2, 1, 3, 4, 5]], SIX, segment=False)


def dusty_blank():
    specks = ndimage.gaussian_filter(1.0 * (np.random.default_rng(1).random(TRUTH.shape[1:]) < 0.003), 1.5)
    return 1 - 0.6 * specks / specks.max()


def test_a_blank_follows_the_sample():
    dust = dusty_blank()
    blank = shoot(np.multiply.outer([20000, 0, 0, 0], dust), SHIFTS, seed=1)
    found = sb.analyze(shoot(TRUTH * dust, SHIFTS), SIX, blank=blank, segment=False).stokes
    assert error(20000 * found, TRUTH) < 0.02


@pytest.mark.parametrize("turned", [False, True])
def test_zero_borders_are_missing_samples(turned):
    frames, (rows, columns) = IDEAL.copy(), np.indices(IDEAL.shape[1:])
    frames[1, :20] = frames[2, :, -7:] = 0
    if turned:
        frames[4][rows < 0.1 * (columns - 100)] = 0
    analysis = sb.analyze(frames, SIX)
    assert analysis.corrections.border == 20 and len(analysis.fit.states) == 4
    assert sb.metrics.relative_error(analysis.stokes, TRUTH) < 1.3 * sb.metrics.relative_error(
        sb.recover(IDEAL, SIX), TRUTH
    )
    assert sb.metrics.relative_error(sb.recover(frames, SIX, zeros="dark"), TRUTH) > 0.1


def test_the_corner_where_two_zero_borders_meet_is_missing_too():
    frames = IDEAL.copy()
    frames[1, :9] = frames[1, :, :12] = 0
    assert sb.metrics.relative_error(sb.recover(frames, SIX)[:, :9, :12], TRUTH[:, :9, :12]) < 0.03


def test_a_dark_level_that_was_left_in_is_bounded_and_not_removed():
    light = TRUTH * np.linspace(0.02, 1, TRUTH.shape[2]) / 4
    analysis = sb.analyze(shoot(light) + 200, SIX, segment=False)
    record = analysis.record.as_json()
    assert 120 < record["measurement"]["dark_level_at_least"] < 205
    assert "lowers a typical DoP" in " ".join(record["notes"])
    assert np.median(analysis.stokes[0] - light[0]) == pytest.approx(400, abs=5)
    assert sb.analyze(shoot(light) + 200, SIX, dark=200, segment=False).record.choices.dark_bound is None


def test_each_plane_has_its_own_motion_and_its_tiles_share_it(tmp_path):
    truth = tissue((280, 300))
    shifts = [some_shifts(1), np.zeros((6, 2)), some_shifts(2, 20)]
    frames = np.array([encoded(shoot(truth, one, seed=time)) for time, one in enumerate(shifts)])
    np.save(tmp_path / "a.npy", frames)
    result = sb.run_series(tmp_path / "a.npy", SIX, tmp_path / "a.zarr", axes="TCYX", tile=128, workers=1, report=False)
    measured = series.record(result.path)["measurement"]
    assert measured["gamma"] == 2.2 and len(result.states) == 4
    assert [plane["plane"] for plane in measured["corrections"]] == [f"position 0, time {t}, z 0" for t in (0, 2)]
    for plane, time in zip(measured["corrections"], (0, 2), strict=True):
        assert_allclose(plane["motion"]["shifts"], shifts[time], atol=0.03)
        whole = sb.recover(frames[time], SIX, noise=sb.Noise(**measured["noise"]))
        tiled = zarr.open_array(result.path / "0", mode="r")[time, :4, 0]
        assert sb.metrics.relative_error(tiled[:, 30:-30, 30:-30], whole[:, 30:-30, 30:-30]) < 0.002


def test_a_series_whose_first_plane_is_still_reports_the_misfit_that_remains(tmp_path):
    frames = np.array([shoot(TRUTH, scale * SHIFTS, seed=time) for time, scale in enumerate((0, 1, -1))])
    np.save(tmp_path / "a.npy", frames)
    result = sb.run_series(tmp_path / "a.npy", SIX, tmp_path / "a.zarr", axes="TCYX", workers=1, report=False)
    notes = " ".join(series.record(result.path)["notes"])
    assert "frames shifted by" in notes and "inexact" not in notes


def test_a_series_moves_its_blank_and_leaves_out_zero_borders(tmp_path):
    dust = dusty_blank()
    frames = shoot(TRUTH * dust, SHIFTS)
    frames[3, :, :18] = 0
    np.save(tmp_path / "a.npy", [frames, frames])
    blank = shoot(np.multiply.outer([20000, 0, 0, 0], dust), SHIFTS, seed=1)
    options = {"axes": "TCYX", "tile": 128, "workers": 1, "report": False, "segment": False}
    store = sb.run_series(tmp_path / "a.npy", SIX, tmp_path / "a.zarr", blank=blank, **options).path
    assert error(20000 * sb.read(store, time=1).intensities, TRUTH) < 0.02
    assert series.record(store)["measurement"]["corrections"][1]["zero_border"] == 18


def test_the_command_line_prints_sets_and_turns_off_corrections(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", encoded(shoot(TRUTH, SHIFTS, GAINS)))
    common = ["a.npy", "--instrument", "six-state"]
    assert main(["inspect", *common]) == 0
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("gamma 2.2", "frames shifted by", "lamp evened", "fit the instrument to"))

    def corrections(*options):
        assert main(["recover", *common, *options, "-o", "out", "--overwrite", "--no-report"]) == 0
        with (tmp_path / "out/run.json").open() as file:
            return json.load(file)["measurement"]["corrections"]

    assert corrections("--register", "off", "--flicker", "off") == []
    [given] = corrections("--register", ",".join(map(str, SHIFTS.ravel())), "--flicker", *map(str, GAINS))
    assert_allclose(given["motion"]["shifts"], SHIFTS)
    assert_allclose(given["gains"], GAINS)


@pytest.mark.parametrize(
    ("name", "instrument", "gamma", "has_moved"),
    [
        ("osteon", sb.instruments.linear(range(0, 180, 30)), 1, True),
        ("polarizers", sb.instruments.mosaic(), 2.2, False),
        ("fruits", sb.instruments.mosaic(), 1, False),
    ],
)
def test_real_measurements_get_the_corrections_that_they_need(real_data, name, instrument, gamma, has_moved):
    frames = sb.read(real_data / name)
    done = sb.analyze(frames, instrument, method="pinv", gamma="auto", register="auto", segment=False).corrections
    assert (done.gamma, done.motion is not None, done.border) == (gamma, has_moved, 0)
