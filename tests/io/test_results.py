import csv
import json

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import stokesbtd as sb
from stokesbtd.io.write.files import Image, write_csv, write_json, write_tiff

NAMES = ("$a_{b$", "<x & y>", "k=v\nchannels=9", "偏光 ω")


@pytest.mark.parametrize("shape", [(4, 5, 7), (3, 6, 3), (1, 5, 4), (4, 1, 1), (2, 1, 9)])
def test_tiffs_are_imagej_channels_with_names_and_pixel_size(tmp_path, shape):
    data = np.random.default_rng(0).random(shape, np.float32)
    write_tiff(tmp_path / "a.tif", Image(data, NAMES[: len(data)]), (0.325, 0.325), info=NAMES[2])
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert tiff.imagej_metadata.get("channels", 1) == len(data) == len(tiff.pages)
        assert tiff.imagej_metadata["Info"] == NAMES[2]
        assert np.atleast_1d(tiff.imagej_metadata["Labels"]).tolist() == list(NAMES[: len(data)])
        assert tiff.pages[0].photometric == tifffile.PHOTOMETRIC.MINISBLACK
    stack = sb.read(tmp_path / "a.tif")
    assert_array_equal(stack.intensities, data)
    assert stack.pixel_size == pytest.approx(0.325)


def test_labels_keep_their_values_and_get_colours(tmp_path):
    labels = np.arange(6, dtype=np.uint8).reshape(1, 2, 3) % 2
    write_tiff(tmp_path / "a.tif", Image(labels, ("labels",)), colors=np.array([[0, 0, 0], [1, 0.2, 0]]))
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert_array_equal(tiff.asarray(), labels[0])
        assert_array_equal(tiff.pages[0].colormap[:, 1] >> 8, (255, 51, 0))


def test_csv_text_stays_text(tmp_path):
    write_csv(
        tmp_path / "a.csv", [{"name": name, "value": value} for name, value in [("=1+1", -2.5), ('偏,"', np.nan)]]
    )
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [["name", "value"], ["'=1+1", "-2.5"], ['偏,"', ""]]


def test_json_is_strict(tmp_path):
    write_json(tmp_path / "a.json", {"a": np.array([1.5, np.nan]), "b": (np.int64(3), NAMES[3])})
    assert json.loads((tmp_path / "a.json").read_text()) == {"a": [1.5, None], "b": [3, NAMES[3]]}
