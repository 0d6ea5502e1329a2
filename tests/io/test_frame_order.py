import file_samples as files
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stokesbtd as sb
from stokesbtd.io.layout.frame_names import choose_frames

FRAMES = files.pixels(4, 20, 30)
ANGLES = ["pol_0.tif", "pol_45.tif", "pol_90.tif", "pol_135.tif"]


@given(
    st.lists(st.integers(-180, 360), min_size=3, max_size=12, unique=True), st.sampled_from(["a_{}", "{}deg", "45_{}"])
)
def test_numbers_are_counted_in_a_folder_and_after_a_shell_sorted_them(numbers, form):
    numbers = [0, *set(numbers) - {0}]
    names = sorted(form.format(number) for number in numbers)
    for source in (None, "given"):
        order, _ = choose_frames(names, None, None, source)
        assert [names[index] for index in order] == [form.format(number) for number in sorted(numbers)]


@pytest.mark.parametrize(
    "names",
    [
        ["img-0", "img-45", "img-90", "img-135"],
        ["0", "22.5", "45", "112.5"],
        ["0", "22,5", "45", "112,5"],
        ["Cam2_001_0deg", "Cam2_002_45deg", "Cam2_003_90deg", "cam2_004_135DEG"],
        ["state0", "State1", "STATE2", "State3"],
    ],
)
def test_names_as_people_write_them(names):
    assert choose_frames(names[::-1], None, 4, None)[0] == [3, 2, 1, 0]


def test_a_typed_order_that_contradicts_the_names_needs_channels(tmp_path):
    paths = files.one_file_a_frame(tmp_path, FRAMES, ANGLES)
    typed = [paths[index] for index in (2, 1, 3, 0)]
    with pytest.raises(
        sb.InputError, match=r"pol_90, pol_45, pol_135, pol_0 .* pol_0, pol_45, pol_90, pol_135.*channels"
    ):
        sb.read(typed)
    for channels in ([90, 45, 135, 0], "90,45,135,0", [0, 1, 2, 3], [path.name for path in typed]):
        stack = sb.read(typed, channels=channels)
        np.testing.assert_array_equal(stack, FRAMES[[2, 1, 3, 0]])
        assert stack.order == "Frames as chosen: pol_90, pol_45, pol_135, pol_0."
    np.testing.assert_array_equal(sb.read(sorted(paths, key=str)), FRAMES)


@pytest.mark.parametrize("patterns", [["*.tif"], ["pol_[0-9]*"], ["pol_?.tif", "pol_??.tif", "pol_135.tif"]])
def test_patterns_that_no_shell_expanded(patterns, tmp_path):
    folder = tmp_path / "run [1]"
    files.one_file_a_frame(folder, FRAMES, ANGLES)
    (folder / "._pol_0.tif").write_bytes(b"resource fork")
    np.testing.assert_array_equal(sb.read([folder / pattern for pattern in patterns]), FRAMES)


def test_a_name_wins_over_a_pattern(tmp_path):
    files.tiff(tmp_path / "a1.tif", FRAMES[::-1])
    np.testing.assert_array_equal(sb.read(files.tiff(tmp_path / "a[1].tif", FRAMES)), FRAMES)
    with pytest.raises(sb.InputError, match=r"No file matches .*\*\.png"):
        sb.read(tmp_path / "*.png")


def test_names_without_numbers_are_taken_as_typed_and_never_from_a_folder(tmp_path):
    paths = files.one_file_a_frame(tmp_path, FRAMES, ["H.tif", "D.tif", "V.tif", "A.tif"])
    np.testing.assert_array_equal(sb.read(paths), FRAMES)
    np.testing.assert_array_equal(sb.read(tmp_path, channels=list("hdva")), FRAMES)
    with pytest.raises(sb.InputError, match="do not show the order"):
        sb.read(tmp_path)


def test_other_files_in_the_folder_are_left_out_and_named(tmp_path):
    files.one_file_a_frame(tmp_path, FRAMES, ANGLES)
    files.tiff(tmp_path / "dark.tif", FRAMES[0])
    files.png(tmp_path / "a preview.png", files.pixels(9, 9, 3, dtype=np.uint8))
    (tmp_path / "._pol_0.tif").write_bytes(b"resource fork")
    (tmp_path / "notes.txt").write_text("notes")
    stack = sb.read(tmp_path)
    np.testing.assert_array_equal(stack, FRAMES)
    assert "leaving out a preview" in stack.order
    assert stack.order.endswith("Left out: dark.")


def test_other_files_do_not_hide_that_the_instrument_has_another_number_of_frames(tmp_path):
    files.one_file_a_frame(tmp_path, FRAMES, ANGLES)
    files.tiff(tmp_path / "field of view.tif", FRAMES[0])
    with pytest.raises(sb.InputError, match=f"gives {len(FRAMES)} frames .* but the instrument has 3"):
        sb.read(tmp_path, n_frames=3)


def test_states_are_picked_from_among_other_channels(tmp_path):
    names = ["GFP", "State2", "State0", "BF", "State3", "State1 - Acquired Image"]
    data = files.pixels(6, 20, 30)
    for path in (
        files.ome_tiff(tmp_path / "a.ome.tif", data, "CYX", names),
        files.tiff(tmp_path / "b.tif", data, imagej=True, metadata={"axes": "CYX", "Labels": names}),
        files.ome_zarr(tmp_path / "c.zarr", data[None, :, None], names),
        files.micromanager_folder(tmp_path / "d", data[None, None, None], names, "1.4"),
    ):
        stack = sb.read(path, n_frames=4)
        np.testing.assert_array_equal(stack, data[[2, 5, 1, 4]])
        assert stack.channel_names == ("State0", "State1 - Acquired Image", "State2", "State3")
        np.testing.assert_array_equal(sb.read(path, channels=["state1", "gfp"]), data[[5, 0]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_frames": 5}, "4 frames .* instrument has 5.* add the frames"),
        ({"channels": ["State0", "DAPI"]}, "No single channel matches DAPI; choose from State0"),
        ({"channels": [0, 1, 1]}, "twice"),
        ({"channels": []}, "empty"),
    ],
)
def test_wrong_choices_name_both_sides(options, message, tmp_path):
    with pytest.raises(sb.InputError, match=message):
        sb.read(files.ome_tiff(tmp_path / "a.ome.tif", FRAMES, "CYX", files.STATES), **options)


def test_a_missing_state_is_not_closed_up():
    with pytest.raises(sb.InputError, match=r"skip a number.* matrix file"):
        choose_frames(["State0", "State1", "State3", "State4"], None, None, None)


def test_real_frames_that_sort_wrongly_as_text(real_data):
    angles = [int(name.removeprefix("45_")) for name in sb.read(real_data / "smileys").channel_names]
    assert angles == [0, 23, 45, 68, 90, 113, 135, 158]


def test_a_second_dash_is_a_sign():
    assert choose_frames(["p-0", "p--30", "p-60", "p--60"], None, 4, None)[0] == [3, 1, 0, 2]
