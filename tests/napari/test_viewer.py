"""A real viewer, driven as a user would."""

import json
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import stokesbtd as sb
from stokesbtd.cli.main import main

pytestmark = pytest.mark.napari

LINEAR = sb.instruments.linear()
FOUR = "--instrument", "linear", "--angles", "0,45,90,135"
ROWS, COLUMNS = np.indices((96, 128))


def frames(border=64, seed=0):
    """Left of the border DoLP is 0.5 at 30 degrees, and right of it 0.25 at 90."""
    left, right = np.array([[1, 0.25, 0.75**0.5 / 2], [1, -0.25, 0]])[..., None, None]
    light = np.tensordot(LINEAR, 2000 * np.where(border > COLUMNS, left, right), 1)
    return np.random.default_rng(seed).poisson(light).astype(np.uint16)


@pytest.fixture
def viewer(qtbot, tmp_path, monkeypatch):
    import napari

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NAPARI_CONFIG", "")  # leaves the developer's settings alone
    viewer = napari.Viewer()
    yield viewer
    viewer.close()


@pytest.fixture
def widget(viewer):
    widget = viewer.window.add_plugin_dock_widget("stokesbtd")[1]
    widget.form.instrument.setCurrentText("linear")
    widget.form.fields["angles"].setText("0, 45, 90, 135")
    return widget


def press(qtbot, widget, name):
    widget.buttons[name].click()
    qtbot.waitUntil(lambda: widget.cancelled is None, timeout=180_000)


def visible(viewer):
    return [layer.name for layer in viewer.layers if layer.visible]


def test_a_folder_opens_as_a_few_layers(viewer):
    analysis = sb.analyze(frames(), LINEAR)
    analysis.save("results", report=False)
    viewer.open("results", plugin="stokesbtd")
    assert visible(viewer) == ["intensity", "composite", "regions", "sticks"]
    assert_array_equal(viewer.layers["regions"].data, analysis.fit.labels)
    assert_array_equal(viewer.layers["least intensity"].data, sb.least_intensity(analysis.stokes))
    angles = viewer.layers["AoLP (deg)"]
    assert angles.contrast_limits == [0, 180]
    assert_allclose(*angles.colormap.map([0, 1]), atol=0.02)
    start, step = viewer.layers["sticks"].data[0]
    assert start[1] < 64 and np.degrees(np.arctan2(-step[0], step[1])) == pytest.approx(30, abs=2)
    assert len(np.unique(viewer.screenshot(flash=False).reshape(-1, 4), axis=0)) > 20


def test_labels_sticks_and_statistics_follow_the_slider(viewer, widget):
    np.save("series.npy", [frames(32), frames(96, 1)])
    sb.run_series("series.npy", LINEAR, "out.ome.zarr", axes="TCYX", workers=1, report=False, n_states=2)
    viewer.open("out.ome.zarr", plugin="stokesbtd")
    regions = viewer.layers["regions"]
    assert visible(viewer) == ["intensity", "composite", "regions", "sticks"]
    assert regions.data.shape == viewer.layers["intensity"].data.shape == (2, 1, 96, 128)
    assert np.asarray(viewer.layers["composite"].data[0]).shape == (2, 1, 96, 128, 3)
    assert set(viewer.layers["sticks"].data[:, 0, 0]) == {0, 1}
    left = int(regions.data[0][0, 0, 0, 0])
    regions.selected_label = 3
    regions.selected_label = left
    for time, width in enumerate((32, 96)):
        viewer.dims.set_current_step(0, time)
        assert widget.inspector.rows[0]["area_px"] == 96 * width
    viewer.add_shapes(ndim=2).add_rectangles([[10, 50], [30, 80]])
    assert widget.inspector.rows[0]["mean_aolp_deg"] == pytest.approx(30, abs=0.3)
    viewer.dims.set_current_step(0, 0)
    assert widget.inspector.rows[0]["mean_aolp_deg"] == pytest.approx(90, abs=0.5)


@pytest.mark.parametrize("name", ["folder", "store-0.4.ome.zarr", "store-0.5.ome.zarr"])
def test_results_of_the_release_open(viewer, name):
    zipfile.ZipFile(Path(__file__).parents[1] / "released" / "0.1.0.zip").extractall()
    viewer.open(name, plugin="stokesbtd")
    assert visible(viewer) == ["intensity", "composite", "regions", "sticks"]
    assert viewer.layers["regions"].data.shape == viewer.layers["slow axis (deg)"].data.shape


@pytest.mark.parametrize("output", ["colour", "colour.ome.zarr"])
def test_colour_opens_in_colour(viewer, widget, output):
    np.save("a.npy", np.stack([frames(seed=band) // (band + 1) for band in range(3)], axis=1))
    assert main(["run", "a.npy", "--axes", "CBYX", *FOUR, "-o", output, "--no-report"]) == 0
    viewer.open(output, plugin="stokesbtd")
    assert visible(viewer)[:3] == ["intensity red", "intensity green", "intensity blue"]
    viewer.add_shapes(ndim=2).add_ellipses([[40, 30], [20, 10]])
    assert [row["mean_s0"] for row in widget.inspector.rows] == pytest.approx([2000, 1000, 666], abs=5)
    assert widget.inspector.rows[0]["area_px"] == pytest.approx(np.pi * 200, rel=0.02)


def test_preview_run_draw_and_save(viewer, widget, qtbot):
    viewer.add_image(frames(), name="renamed below").name = "raw"
    widget.form.fields["dark"].setText("10")
    press(qtbot, widget, "Preview")
    assert_array_equal(viewer.layers["intensity"].data, sb.recover(frames(), LINEAR, method="cone", dark=10)[0])
    assert not widget.buttons["Save"].isEnabled()
    press(qtbot, widget, "Run")
    assert visible(viewer) == ["raw", "intensity", "composite", "regions", "sticks"]

    viewer.add_shapes(ndim=2, name="=cells").add_rectangles([[9.5, 19.5], [29.5, 49.5]])
    [row] = widget.inspector.rows
    assert row["area_px"] == 600 and 0 < row["se_mean_dolp"] < 0.002
    assert row["mean_s0"] == pytest.approx(widget.analysis.stokes[0, 10:30, 20:50].mean())
    assert widget.inspector.canvas.figure.axes[0].collections[0].get_offsets()[0].tolist() == pytest.approx(
        [0.25, 0.433], abs=0.01
    )
    viewer.layers["regions"].selected_label = 2
    assert widget.inspector.rows == widget.analysis.table()[1:]

    widget.save(Path("saved"))
    qtbot.waitUntil(lambda: widget.cancelled is None, timeout=60_000)
    np.save("raw.npy", frames())
    assert main(["run", "raw.npy", *FOUR, "--dark", "10", "-o", "command"]) == 0
    files = json.loads(Path("command/run.json").read_text())["files"]
    assert {file.name for file in Path("saved").iterdir()} == {*files, "rois.csv"}
    assert_array_equal(tifffile.imread("saved/stokes.tif"), tifffile.imread("command/stokes.tif"))
    assert Path("saved/states.csv").read_text() == Path("command/states.csv").read_text()
    assert "1,'=cells 1,600," in Path("saved/rois.csv").read_text()
    widget.save(Path("saved"))
    qtbot.waitUntil(lambda: "already holds results" in widget.status.text())


def test_cancel_frees_the_window_and_stops_the_work(viewer, widget, qtbot, monkeypatch):
    started, go_on, steps = threading.Event(), threading.Event(), []
    examine = sb.Pipeline.examine

    def slowly(*arguments):
        started.set()
        go_on.wait(60)
        return examine(*arguments)

    monkeypatch.setattr(sb.Pipeline, "examine", slowly)
    monkeypatch.setattr(sb.Pipeline, "_choose_model", lambda *_: steps.append("decomposed"))
    tifffile.imwrite("raw.tif", frames(), photometric="minisblack")
    widget.form.file.setText("raw.tif")
    widget.buttons["Run"].click()
    qtbot.waitUntil(lambda: started.is_set() and widget.status.text() == "Checking the frames")
    assert widget.progress.isVisible() and not widget.buttons["Run"].isEnabled()
    widget.buttons["Cancel"].click()
    assert widget.buttons["Run"].isEnabled()
    go_on.set()
    qtbot.waitUntil(lambda: all(one.name != "stokesbtd-napari" for one in threading.enumerate()), timeout=60_000)
    qtbot.wait(50)
    assert (widget.status.text(), len(viewer.layers), steps) == ("Cancelled.", 0, [])


def test_errors_show_as_their_sentence(viewer, widget, qtbot):
    press(qtbot, widget, "Run")
    assert widget.status.text() == "There are no frames; choose a layer or a file."
    viewer.add_image(frames()[:3], name="<b>three</b>")
    widget.form.instrument.setCurrentText("six-state")
    press(qtbot, widget, "Run")
    assert "<b>three</b>" in widget.status.text() and "6" in widget.status.text()
    widget.form.fields["offset"].setText("1,5")
    press(qtbot, widget, "Preview")
    assert "'1,5' is not a number" in widget.status.text()
