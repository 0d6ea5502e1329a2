import csv
import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from colour_scenes import LINEAR, expose, mosaic, regions
from numpy.testing import assert_allclose, assert_array_equal

import stokesbtd as sb
from stokesbtd.cli.main import main
from stokesbtd.metrics import error_db, label_accuracy

TRUTH, LABELS = regions((192, 288))
FRAMES = expose(TRUTH).clip(0).astype(np.uint16)
PHOTOGRAPHS = np.ascontiguousarray(np.moveaxis(FRAMES, 1, -1))
COLOURS, ANGLES = ("red", "green", "blue"), "--instrument linear --angles 0,45,90,135"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    assert main(line.split()) == 0


def write_photographs(folder, photographs, suffix="png"):
    Path(folder).mkdir()
    for index, photograph in enumerate(photographs):
        imagecodecs.imwrite(f"{folder}/pol_{45 * index}.{suffix}", np.ascontiguousarray(photograph))


@pytest.mark.parametrize("count", [3, 4])
@pytest.mark.parametrize(("suffix", "alpha"), [("png", False), ("png", True), ("tif", False)])
def test_photographs_are_frames_with_bands(count, suffix, alpha):
    opaque = np.pad(PHOTOGRAPHS, [(0, 0)] * 3 + [(0, alpha)], constant_values=65535)
    write_photographs("p", opaque[:count], suffix)
    for n_frames in (None, count):
        stack = sb.read("p", n_frames=n_frames)
        assert_array_equal(stack.intensities, FRAMES[:count])
        assert (stack.band_names, stack.channel_names[1]) == (COLOURS, "pol_45")


def test_three_photographs_name_the_other_reading():
    write_photographs("p", PHOTOGRAPHS[:3])
    assert "axes='TYXC'" in sb.read("p", n_frames=3).order
    assert_array_equal(sb.read("p", n_frames=3, axes="TYXC", time=1).intensities, FRAMES[1])
    tifffile.imwrite("three.tif", PHOTOGRAPHS[:3], photometric="rgb")
    with pytest.raises(sb.InputError, match=r"CYXB.*TYXC"):
        sb.read("three.tif", n_frames=3)
    assert_array_equal(sb.read("three.tif", n_frames=3, axes="CYXB").intensities, FRAMES[:3])


def test_planes_that_are_tagged_rgb_stay_frames():
    tifffile.imwrite("planes.tif", FRAMES[:3, 0], photometric="rgb", planarconfig="separate")
    imagecodecs.imwrite("packed.png", PHOTOGRAPHS[0])
    assert_array_equal(sb.read("planes.tif", n_frames=3).intensities, FRAMES[:3, 0])
    assert_array_equal(sb.read("packed.png", n_frames=3).intensities, FRAMES[0])


def test_stacks_with_an_axis_of_bands():
    by_band = FRAMES.swapaxes(0, 1)
    tifffile.imwrite("rgb.tif", PHOTOGRAPHS, photometric="rgb")
    tifffile.imwrite("lambda.tif", by_band, photometric="minisblack", metadata={"axes": "EQYX"})
    tifffile.imwrite("pages.tif", by_band.reshape(12, 192, 288))
    tifffile.imwrite("named.tif", FRAMES, imagej=True, metadata={"axes": "ZCYX", "Labels": ["DAPI", "GFP", "Cy5"] * 4})
    np.save("first.npy", FRAMES)
    np.save("last.npy", PHOTOGRAPHS)
    for index, band in enumerate(by_band):
        tifffile.imwrite(f"{450 + 100 * index}nm.tif", band, photometric="minisblack")
    stated = {"pages.tif": "BCYX", "named.tif": "CBYX", "first.npy": "CBYX", "*nm.tif": "BCYX"}
    for source, axes in (stated | dict.fromkeys(("rgb.tif", "lambda.tif", "last.npy"))).items():
        assert_array_equal(sb.read(source, n_frames=4, axes=axes).intensities, FRAMES, source)
    assert sb.read("named.tif", axes="CBYX").band_names == ("DAPI", "GFP", "Cy5")
    with pytest.raises(sb.InputError, match="axes='CBYX'"):
        sb.read("first.npy", n_frames=4)


def test_run_writes_hyperstacks_and_a_row_for_each_band():
    write_photographs("p", PHOTOGRAPHS + 50)
    imagecodecs.imwrite("dark.png", np.full_like(PHOTOGRAPHS[0], [48, 50, 52]))
    run(f"run p {ANGLES} --dark dark.png -o out")
    analysis = sb.analyze(FRAMES + np.array([2, 0, -2], np.float32)[:, None, None], LINEAR)
    for name, image in analysis.images().items():
        with tifffile.TiffFile(f"out/{name}.tif") as tiff:
            assert_allclose(tiff.asarray(), image.data, rtol=1e-3, atol=0.05)
            described = tiff.imagej_metadata
        assert (described["channels"], described["slices"], described["mode"]) == (3, len(image.data), "composite")
        assert described["Labels"][1] == f"{image.channel_names[0]} green"
    assert label_accuracy(tifffile.imread("out/labels.tif"), LABELS) > 0.99
    rows = list(csv.DictReader(Path("out/states.csv").read_text().splitlines()))
    assert [row["band"] for row in rows] == [*COLOURS] * 4
    assert json.loads(Path("out/run.json").read_text())["measurement"]["bands"] == [*COLOURS]
    assert_array_equal(sb.read("out/stokes.tif").intensities, tifffile.imread("out/stokes.tif"))
    run("run out/stokes.tif --instrument stokes --states out/model.npz --no-report -o again")
    assert np.mean(tifffile.imread("again/labels.tif") == tifffile.imread("out/labels.tif")) > 0.99
    run(f"inspect p {ANGLES}")


def test_the_command_line_takes_an_instrument_for_each_band():
    swings, vector = (0.05, 0.1), np.array([1000, 100, 0, 990])
    microscopes = [sb.instruments.qlipp(swing) for swing in swings]
    np.save("a.npy", np.transpose([one @ vector for one in microscopes])[..., None, None] * np.ones((20, 30)))
    for name, microscope in zip("ab", microscopes, strict=True):
        np.savetxt(f"{name}.csv", microscope)
    for instrument in ("qlipp --swing 0.05,0.1", "a.csv,b.csv"):
        run(f"run a.npy --axes CBYX --instrument {instrument} --wavelength 450,650 --overwrite -o out")
        assert_allclose(tifffile.imread("out/stokes.tif")[..., 5, 5].T, [vector] * 2, atol=0.01)


@pytest.mark.parametrize("options", ["", "--rank 6 --max-iter 5 --method model"])
def test_a_series_of_photographs_in_tiles(options):
    np.save("a.npy", [FRAMES, FRAMES[..., ::-1]])
    run(f"run a.npy --axes TCBYX {ANGLES} --tile 128 --workers 1 {options} -o out.zarr")
    assert sb.read("out.zarr", time=1).band_names == COLOURS
    assert error_db(sb.read("out.zarr", time=0), TRUTH) < (-12 if options else -33)
    labels = zarr.open_array("out.zarr/labels/regions/0", mode="r")[:, 0]
    assert label_accuracy(labels, [LABELS, LABELS[:, ::-1]]) > 0.99
    assert len(Path("out.zarr/regions.csv").read_text().splitlines()) == 1 + 2 * 4 * 3


def test_a_colour_video_in_tiles_and_in_folders(capsys):
    Path("video").mkdir()
    raws = [mosaic(frames, "gbrg") for frames in (FRAMES[..., :96, :].repeat(2, axis=2), FRAMES)]
    for index, raw in enumerate(raws):
        raw.astype("<u2").tofile(f"video/frame{9 + index}.raw")
    camera = "video --width 288 --height 192 --pixel-format mono16 --instrument mosaic"
    for output in ("out.zarr", "out --folders"):
        assert main(f"run {camera} -o {output}".split()) == 2 and "--bayer" in capsys.readouterr().err
    assert main(f"run {camera} --bayer GBRG --times 0 --region 2:100,2:100 -o out".split()) == 2
    run(f"run {camera} --bayer GBRG --tile 128 --workers 1 -o out.zarr")
    run(f"run {camera} --bayer GBRG --folders --no-report -o out")
    assert sorted(path.name for path in Path("out").iterdir()) == ["frame10", "frame9"]
    assert_array_equal(*(sb.load(f"out/frame{number}/model.npz").states for number in (9, 10)))
    assert label_accuracy(tifffile.imread("out/frame10/labels.tif"), LABELS) > 0.96
    assert error_db(sb.read("out.zarr", time=1), sb.read("out/frame10/stokes.tif")) < -40
