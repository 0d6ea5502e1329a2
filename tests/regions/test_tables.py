"""Statistics over the regions of states and over the user's own."""

import csv
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from ingredients import as_mosaic
from matplotlib.figure import Figure
from matplotlib.path import Path as Outline
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi, roiwrite
from scipy import stats

import stokesbtd as sb
from stokesbtd.cli.main import main
from stokesbtd.regions.runs import Regions
from stokesbtd.regions.tally import SHARES

LINEAR, STOKES = sb.instruments.linear(), sb.instruments.stokes(3)
ROWS, COLUMNS = np.indices((150, 200))
LABELS = (1 + (COLUMNS > 90) * 6) * (ROWS > 20)


def varied(seed=0):
    """AoLP lies around 0 degrees on the left and around 60 on the right."""
    rng = np.random.default_rng(seed)
    turn = np.radians(2 * (60 * (COLUMNS > 90) + 12 * rng.standard_normal(ROWS.shape)))
    degree = rng.beta(2, 5, ROWS.shape)
    return (500 + ROWS) * np.array([degree**0, degree * np.cos(turn), degree * np.sin(turn)])


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def box(top, left, bottom, right, kind=ROI_TYPE.RECT, name=""):
    return ImagejRoi(roitype=kind, top=top, left=left, bottom=bottom, right=right, name=name)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def analysis():
    return sb.analyze(varied(), STOKES, method="pinv", n_states=2, birefringence=True)


@pytest.mark.parametrize("width", [499, 500])
def test_a_large_region_has_its_exact_median_and_close_quantiles(width):
    stokes = np.tile(varied(), (1, 3, 3))[:, :401, :width] * np.linspace(1, 2, width)
    stokes[1:, :30] = 0  # no angle there
    large = sb.analyze(stokes, STOKES, method="pinv", segment=False)
    everything = np.ones(stokes.shape[1:], int)
    [row], dolp = large.table(everything), sb.dolp(large.stokes)
    assert row["pixel_median_dolp"] == pytest.approx(np.median(dolp), rel=1e-6)
    assert row["pixel_median_s0"] == pytest.approx(np.median(large.stokes[0]), rel=1e-6)
    [[tallied]] = large.tally(Regions.of_labels(everything))
    assert_allclose([np.mean(large.stokes[0] < level) for level in tallied["quantiles"][0]], SHARES, atol=0.01)


@pytest.mark.parametrize("own", [False, True])
def test_pixel_statistics_are_those_of_the_images(analysis, own):
    labels, rows = (LABELS, analysis.table(LABELS)) if own else (analysis.fit.labels, analysis.table())
    assert [row["label"] for row in rows] == ([1, 7] if own else [1, 2])
    for row in rows:
        pixels = analysis.stokes[:, labels == row["label"]]
        delay, angles = sb.birefringence(pixels).retardance, sb.aolp(pixels)
        assert row["area_px"] == pixels.shape[1]
        found = [row[f"pixel_{name}_retardance_deg"] for name in ("mean", "median", "sd")]
        assert_allclose(found, [delay.mean(), np.median(delay), delay.std()], 1e-5)
        assert row["mean_retardance_deg"] == pytest.approx(sb.birefringence(pixels.mean(axis=1)).retardance)
        mean = stats.circmean(angles, 180)
        median = (mean + np.median((angles - mean + 90) % 180 - 90)) % 180
        found = [row[f"pixel_{name}_aolp_deg"] for name in ("mean", "median", "sd")]
        assert_allclose(found, [mean, median, stats.circstd(angles, 180)], atol=1e-3)


def test_what_is_undefined_takes_no_part():
    stokes = np.zeros((3, 8, 12))
    stokes[0, :, 3:], stokes[1, :, 9:] = 2, 1
    result = sb.analyze(stokes, STOKES, method="pinv", segment=False)
    black, grey, mixed = result.table({name: np.indices((8, 12))[1] < int(name) for name in ("3", "9", "12")})
    assert (black["area_px"], grey["area_px"], mixed["area_px"]) == (0, 48, 72)
    assert np.isnan([black["pixel_median_s0"], black["mean_s0"], grey["pixel_mean_aolp_deg"]]).all()
    assert (mixed["pixel_median_aolp_deg"], mixed["pixel_sd_aolp_deg"], mixed["pixel_median_dolp"]) == (0, 0, 0)
    assert mixed["pixel_mean_dolp"] == pytest.approx(1 / 6)


@pytest.mark.parametrize("kind", ["patches", "cone", "mosaic", "blank"])
def test_intervals_hold_the_truth(kind):
    columns = np.indices((48, 64))[1]
    states, labels = np.array([[1, 0.3, 0], [1, -0.2, 0.25]]), 1 + (columns >= 32)
    truth, hits = 600 * states.T[:, labels - 1], []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        frames, instrument, options = rng.poisson(np.tensordot(LINEAR, truth, 1)), LINEAR, {}
        if kind == "mosaic":
            frames = as_mosaic(frames)
            instrument = sb.instruments.mosaic()
        if kind == "blank":
            options["blank"] = rng.poisson(300, frames.shape)
        options |= {"method": "cone" if kind == "cone" else "patches", "register": False, "check_order": False}
        row = sb.analyze(frames, instrument, segment=False, gamma=1, flicker=False, **options).table(labels)[1]
        right = {"s0": 1 if kind == "blank" else 600, "dolp": sb.dolp(states[1]), "aolp_deg": sb.aolp(states[1])}
        hits.append([abs(row[f"mean_{name}"] - value) < 1.96 * row[f"se_mean_{name}"] for name, value in right.items()])
    assert np.all((np.mean(hits, axis=0) >= 0.9) & (np.mean(hits, axis=0) <= 0.99)), np.mean(hits, axis=0)


def test_a_region_of_a_few_pixels_is_no_surer_than_they_are():
    scene = sb.simulate.regions((64, 64), 2, snr=20)
    found, speck = sb.analyze(scene.intensities, scene.instrument, segment=False), np.zeros((64, 64), bool)
    speck[30:32, 10:12] = True
    [row] = found.table(speck)
    assert row["se_mean_s0"] == pytest.approx(found.uncertainty[0, speck].mean(), rel=0.15)


@given(st.integers(0, 10**6), st.integers(3, 9))
def test_an_outline_holds_the_pixels_whose_centres_are_inside(seed, count):
    points = np.random.default_rng(seed).uniform(-5, 25, (count, 2))
    rows, columns = np.indices((18, 20))
    inside = Outline(points).contains_points(np.c_[columns.ravel(), rows.ravel()] + 0.5)
    assert_array_equal(Regions.of_outline("a", [points]).pixels(rows >= 0)[0], np.flatnonzero(inside))


@pytest.mark.lowest
def test_imagej_rois(analysis):
    ring = box(0, 0, 30, 30, name="ring")
    squares = [[0, a, a, 1, b, a, 1, b, b, 1, a, b, 4] for a, b in ((0, 30), (10, 20))]
    ring.multi_coordinates, ring.shape_roi_size = np.ravel(squares).astype("f4"), 26
    triangle = ImagejRoi.frompoints([[100, 100], [140, 100], [100, 120]], name="µ, two")
    rois = [box(10, 20, 30, 50, name="=1+1"), box(10, 20, 20, 30, ROI_TYPE.OVAL, "oval"), ring, triangle]
    roiwrite("RoiSet.zip", rois)
    with zipfile.ZipFile("RoiSet.zip", "a") as archive:
        archive.writestr("__MACOSX/._oval.roi", b"\0\5\26\7")
    rows = analysis.table("RoiSet.zip")
    assert [(row["name"], row["area_px"]) for row in rows] == [
        ("=1+1", 600),
        ("oval", 80),
        ("ring", 800),
        ("µ, two", 400),
    ]
    assert rows[0]["mean_s1"] == pytest.approx(analysis.stokes[1, 10:30, 20:50].mean())
    box(0, 190, 10, 300).tofile("edge.roi")
    assert "rois.csv" in analysis.save("out", report=False, regions=["RoiSet.zip", "edge.roi"])
    saved = read_rows("out/rois.csv")
    assert [row["name"] for row in saved] == ["'=1+1", "oval", "ring", "µ, two", "edge"]
    assert saved[-1]["area_px"] == "100"


def test_a_polygon_through_pixel_centres_has_the_area_that_imagej_measures():
    corners = np.array([[50, 300], [120, 310], [170, 390], [90, 350], [40, 400]])
    assert Regions.of_outline("a", [corners]).pixels(np.ones((480, 640), bool))[1] == [6030]


@pytest.mark.parametrize("name", ["a.png", "a.tif", "float.tif", "palette.png", "a.npy"])
def test_label_images_as_they_are_saved(analysis, name):
    picture = Image.fromarray(LABELS.astype("f4" if "float" in name else "u1"))
    if "palette" in name:
        picture.putpalette(np.random.default_rng(0).integers(256, size=768).tolist())
    np.save(name, LABELS) if name.endswith("npy") else picture.save(name)
    np.testing.assert_equal(analysis.table(name), analysis.table(LABELS))


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        (LABELS[:-1], r"shape \(149, 200\)"),
        (LABELS / 2, "whole number"),
        (-LABELS, "whole number"),
        (0 * LABELS, "no regions"),
        (box(0, 0, 5, 5, ROI_TYPE.LINE, "a"), "'a'.*no area"),
        (box(300, 0, 310, 5, name="far"), "'far' holds no pixel"),
        (ImagejRoi.frompoints(np.array([[0, 0], [9, 0], [5, 9]], "f4") + 0.5), "limit"),
        (b"Iout and no more", "damaged"),
        ("absent.roi", "does not exist"),
    ],
)
def test_bad_regions(analysis, regions, message):
    if message == "limit":
        regions.subpixel_coordinates[2, 1] = 1e30
    if isinstance(regions, ImagejRoi | bytes):
        Path("a.roi").write_bytes(regions if isinstance(regions, bytes) else regions.tobytes())
        regions = "a.roi"
    with pytest.raises(sb.InputError, match=message):
        analysis.table(regions)


def test_the_command_keeps_the_regions_that_it_was_given():
    np.save("a.npy", varied())
    words = ["run", "a.npy", "--instrument", "stokes", "--states", "2", "--no-report", "-o"]
    assert main([*words, "first"]) == 0
    assert main([*words, "second", "--regions", "first/labels.tif"]) == 0
    states, rois = read_rows("second/states.csv"), read_rows("second/rois.csv")
    assert [{name: row[name] for name in rois[0] if name != "name"} for row in states] == [
        {name: cell for name, cell in row.items() if name != "name"} for row in rois
    ]
    assert main([*words, "first", "--regions", "first/labels.tif", "--overwrite"]) == 2


@pytest.mark.parametrize("output", [["out.ome.zarr", "--tile", "128", "--workers", "1"], ["out", "--folders"]])
def test_a_series_in_tiles_has_the_statistics_of_its_planes(output):
    np.save("a.npy", [varied(0), varied(1)])
    tifffile.imwrite("labels.tif", LABELS.astype("u2"))
    options = ["--axes", "TCYX", "--instrument", "stokes", "--method", "pinv", "--noise", "5", "--no-report"]
    assert main(["recover", "a.npy", *options, "--regions", "labels.tif", "-o", *output]) == 0
    found = [row for file in sorted(Path(output[0]).rglob("rois.csv")) for row in read_rows(file)]
    whole = [sb.analyze(varied(seed), STOKES, method="pinv", segment=False, noise=5).table(LABELS) for seed in (0, 1)]
    for row, right in zip(found, whole[0] + whole[1], strict=True):
        for name in right.keys() - {"name"}:
            slack = 0.02 * right[name.replace("median", "sd")] if "median" in name else 1e-5
            assert float(row[name]) == pytest.approx(right[name], rel=0.01 if "se_" in name else 1e-5, abs=slack), name


def test_a_rose_points_along_the_region():
    axes = Figure().add_subplot()
    shares = sb.plot.rose(axes, varied(), LABELS, 7)
    assert shares.argmax() == 6 and shares[6] == pytest.approx(stats.norm.cdf(5 / 12) * 2 - 1, abs=0.02)
    longest = max(axes.patches[1:], key=lambda petal: petal.r)
    assert (longest.theta1, longest.theta2) == (55, 65)
    assert sb.plot.rose(axes, varied(), LABELS, 1, slow_axis=True).argmax() in (4, 5)
    assert not sb.plot.rose(axes, varied(), LABELS, 3).any()
