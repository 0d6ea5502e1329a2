from contextlib import nullcontext

import numpy as np
import pytest

import stokesbtd as sb
from stokesbtd.prepare.order_check import check_named_angles


def notes(analysis):
    return analysis.record.as_json()["notes"]


def pinv(frames, instrument, **settings):
    return sb.analyze(frames, instrument, method="pinv", segment=False, **settings)


def frames_of(instrument):
    return sb.simulate.regions((64, 64), snr=35, instrument=instrument).intensities


@pytest.mark.parametrize(("taken", "named"), [("qlipp", "polscope"), ("polscope", "qlipp")])
def test_the_other_family_is_named(taken, named):
    frames = frames_of(getattr(sb.instruments, taken)(0.1, 5))
    with pytest.raises(sb.InputError, match=f"The {named} instrument.*sb.instruments.{taken}.*check_order=False"):
        pinv(frames, getattr(sb.instruments, named)(0.1, 5))


def test_a_wrong_order_is_named_and_can_be_insisted_on():
    matrix = sb.instruments.linear()
    frames = frames_of(matrix)[[0, 2, 1, 3]]
    with pytest.raises(sb.InputError, match="the order 0,2,1,3 leaves"):
        pinv(frames, matrix)
    assert "another order fits better" in " ".join(notes(pinv(frames, matrix, check_order=False)))


def test_numbers_that_were_sorted_as_text_are_named():
    matrix = sb.instruments.linear(np.arange(36) * 5)
    as_text = sorted(range(36), key=str)
    with pytest.raises(sb.InputError, match=",".join(map(str, np.argsort(as_text)))):
        pinv(frames_of(matrix)[as_text], matrix)


def test_a_wrong_cell_is_named_by_one_that_runs():
    frames, raw = frames_of(sb.instruments.linear()), np.empty((128, 128))
    for place, frame in enumerate(frames):  # the cell 0, 45, 90, 135
        raw[place // 2 :: 2, place % 2 :: 2] = frame
    with pytest.raises(sb.InputError, match="The cell 90,45,135,0 leaves") as caught:
        pinv(raw, sb.instruments.mosaic())
    named = str(caught.value).split("but the cell ")[1].split()[0].split(",")
    assert pinv(raw, sb.instruments.mosaic(named)).record.choices.order.residual < 0.01


def test_an_inexact_matrix_runs_and_is_reported():
    angles = np.arange(8) * 22.5
    frames = frames_of(sb.instruments.retarder(angles + np.random.default_rng(0).normal(0, 5, 8)))
    assert "is inexact" in " ".join(notes(pinv(frames, sb.instruments.retarder(angles))))
    assert "is inexact" not in " ".join(notes(pinv(frames_of(sb.instruments.linear()), sb.instruments.linear())))


def test_angles_must_follow_the_names_of_the_frames():
    names = ["45_0", "45_23", "45_45", "45_68"]
    check_named_angles([0, 22.5, 45, 67.5], names)
    check_named_angles([10, 20, 30, 40], names)
    with pytest.raises(sb.InputError, match=r"named for the angles 0,23,45,68 but `angles` is 45,22\.5,0,67\.5"):
        check_named_angles([45, 22.5, 0, 67.5], names)


@pytest.mark.parametrize(
    ("names", "angles", "is_refused"),
    [
        ("p_-45 p_0 p_45 p_90", [0, 45, 90, -45], True),
        ("p_-45 p_0 p_45 p_90", [0, 45, 90, 135], True),
        ("p_-45 p_0 p_45 p_90", [-45, 0, 45, 90], False),
        ("p_-45 p_0 p_45 p_90", [135, 0, 45, 90], False),
        ("p--60 p-0 p-60", [0, 60, -60], True),
        ("p-0 p-60 p-120", [0, 60, 120], False),
        ("p-0 p-60 p-120", [120, 0, 60], True),
        ("p_-120 p_-80 p_-40", [-40, -80, -120], True),
        ("p_0 p_45 p_90 p_135", [0, -45, -90, -135], False),
        ("p_0 p_45 p_90 p_135", [90, 135, 180, 225], False),
    ],
)
def test_negative_angles_in_names(names, angles, is_refused):
    with pytest.raises(sb.InputError, match="named for") if is_refused else nullcontext():
        check_named_angles(angles, names.split())


@pytest.mark.parametrize("entry", [sb.recover, sb.decompose, sb.estimate_noise, sb.analyze, sb.run_series])
def test_every_entry_point_holds_angles_against_names(entry, tmp_path):
    for angle, frame in zip((0, 60, 120), frames_of(sb.instruments.linear([0, 60, 120])), strict=True):
        np.save(tmp_path / f"pol_{angle}.npy", frame)
    source, output = (tmp_path, [tmp_path / "a.zarr"]) if entry is sb.run_series else (sb.read(tmp_path), [])
    with pytest.raises(sb.InputError, match="named for the angles 0,60,120"):
        entry(source, sb.instruments.linear([120, 0, 60]), *output)
