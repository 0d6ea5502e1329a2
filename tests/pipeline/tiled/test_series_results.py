import csv
import subprocess
import sys

import file_samples as files
import numpy as np
import pytest
import series_samples as series
import zarr
from ingredients import as_mosaic
from series_samples import QLIPP

import stokesbtd as sb
from stokesbtd.cli.main import main
from stokesbtd.pipeline.tiled import tiles


def stokes_in(path, level=0, size=4):
    found = series.channels(path, level)
    return np.array([found[f"s{k}"][0, 0] for k in range(size)])


def maps_in(path):
    return np.array([image[0, 0] for name, image in series.channels(path).items() if name.startswith("state")])


def decibels(estimate, truth):
    return 20 * np.log10(sb.metrics.relative_error(estimate, truth))


@pytest.fixture(scope="module")
def slide(tmp_path_factory, run):
    """Three tiles by three, of odd sizes, with a fourth state in one corner."""
    folder = tmp_path_factory.mktemp("slide")
    labels = series.stripes((301, 395), 3)
    labels[-30:, -30:] = 3
    path = files.ome_tiff(folder / "slide.ome.tif", series.measure(labels), "CYX", tile=(64, 64), compression="zlib")
    return path, labels, run(path, folder / "out.ome.zarr", method="patches", report=True)


def test_a_tiled_run_matches_an_untiled_one(slide):
    path, labels, result = slide
    whole = sb.analyze(sb.read(path), QLIPP, dark=100)
    truth = series.stokes_of(labels)
    assert len(result.states) == 4
    assert abs(decibels(stokes_in(result.path), truth) - decibels(whole.stokes, truth)) < 0.1
    assert sb.metrics.label_accuracy(series.regions(result.path)[0], whole.fit.labels) > 0.995
    assert sb.metrics.label_accuracy(series.regions(result.path)[0, -30:, -30:], labels[-30:, -30:]) > 0.97


def test_tiles_do_not_change_the_states_of_a_continuous_scene(run, tmp_path):
    rows, columns = np.indices((140, 300)) / 100
    stokes = 1000 * np.array([np.ones_like(rows), 0.6 * np.sin(rows * columns), 0.5 * np.cos(2 * columns), rows / 3])
    frames = sb.simulate.measure(stokes, QLIPP, snr=30) + 100
    result = run(files.npy(tmp_path / "a.npy", frames), tmp_path / "a.zarr")
    whole = sb.analyze(frames, QLIPP, dark=100, method="cone").fit
    assert sb.metrics.label_accuracy(series.regions(result.path)[0], whole.labels) > 0.995


def test_a_slide_that_is_surveyed_in_tiles_keeps_the_state_in_its_corner(slide, run, tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "_EXAMINED_WHOLE", 0)
    path, labels, _ = slide
    result = run(path, tmp_path / "a.zarr", rank=1)
    assert sb.metrics.state_error(result.states, series.STATES) < 0.02
    assert sb.metrics.label_accuracy(series.regions(result.path)[0], labels) > 0.99


def test_no_seam_shows_in_the_maps(slide, run, tmp_path):
    path, _, result = slide
    maps = maps_in(run(path, tmp_path / "a.zarr", states=result.states, rank=3).path)  # so low that tiles disagree
    for axis in (1, 2):
        steps = np.sqrt(np.mean(np.diff(maps, axis=axis) ** 2, axis=(0, 3 - axis)))
        for border in (128, 256):
            assert steps[border - 1] < 1.3 * max(steps[border - 6 : border - 1].max(), steps[border : border + 5].max())


def test_pyramids_average_the_stokes_vector_and_not_the_angles(slide):
    store = slide[2].path
    fine, coarse = stokes_in(store), stokes_in(store, 1)
    assert coarse.shape == (4, 151, 198)
    np.testing.assert_allclose(
        coarse[:, :150, :197], fine[:, :300, :394].reshape(4, 150, 2, 197, 2).mean((2, 4)), 1e-5, 1e-3
    )
    np.testing.assert_allclose(series.channels(store, 1)["AoLP (deg)"][0, 0], sb.aolp(coarse), atol=1e-3)
    np.testing.assert_array_equal(series.regions(store, 1), series.regions(store)[:, ::2, ::2])
    levels = series.metadata(store)["multiscales"][0]["datasets"]
    assert [level["coordinateTransformations"][0]["scale"][-1] for level in levels] == [0.325, 0.65]


def test_tables_and_record(slide):
    _, labels, result = slide
    areas = np.bincount(series.regions(result.path).ravel())[1:]
    assert [row["area_px"] for row in result.table] == areas.tolist()
    assert areas.sum() == labels.size
    record = series.record(result.path)
    assert record["complete"]
    assert {"states.csv", "regions.csv", "report.png"} <= {path.name for path in result.path.iterdir()}
    assert not (result.path / "progress").exists()


def test_a_late_state_has_its_label_and_labels_keep_their_meaning(run, tmp_path):
    source, labels = series.time_series(tmp_path / "in")
    result = run(source, tmp_path / "a.zarr", zarr_version="0.5")
    assert len(result.states) == 3
    assert sb.metrics.label_accuracy(np.hstack(series.regions(result.path)), np.hstack(labels)) > 0.99
    with (result.path / "regions.csv").open() as file:
        late = [int(row["area_px"]) for row in csv.DictReader(file) if row["label"] == "3"]
    assert max(late[:3]) < 10 < 1000 < late[3]


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_a_plate_keeps_its_wells_and_its_chunks_have_checksums(version, run, tmp_path):
    planes = np.array([series.measure(series.stripes((40, 60), 2, seed), seed) for seed in range(4)])
    data = planes.reshape(2, 2, 5, 1, 40, 60)
    source = files.plate(tmp_path / "in.zarr", {"B/2/0": data[0], "C/10/0": data[1]}, version)
    picks = {"times": [1], "region": np.s_[4:, :50], "dark": np.full((40, 60), 100)}
    store = run(source, tmp_path / "a.zarr", zarr_version=version, segment=False, **picks).path
    assert [well["path"] for well in series.metadata(store)["plate"]["wells"]] == ["B/2", "C/10"]
    found = sb.read(store, position="C/10")
    np.testing.assert_allclose(found, sb.recover(planes[3, :, 4:, :50] - 100.0, QLIPP, method="cone"), atol=0.01)
    assert found.pixel_size == 0.325
    chunk = next((store / "C/10/0/0").glob("**/0/0/0/0/0"))
    damaged = bytearray(chunk.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    chunk.write_bytes(damaged)
    with pytest.raises((ValueError, RuntimeError), match=r"checksum|orrupt"):
        zarr.open_array(store / "C/10/0/0", mode="r")[:]


def test_corrections_and_saturation_reach_each_tile_of_a_mosaic(run, tmp_path):
    shape, rng = (200, 300), np.random.default_rng(1)
    rows, columns = np.indices(shape)
    camera = sb.instruments.mosaic()
    frames = series.measure(series.stripes(shape, 3), instrument=np.asarray(camera))
    raw = as_mosaic(frames)
    raw[150:160, 250:260] = 4095
    raw[20, 20] = 1023  # the highest value of its tile, and a full scale, but not this camera's
    options = {
        "dark": 90 + columns / 20,
        "blank": 1200.0 + 2 * rows,
        "mask": rng.random(shape) > 0.01,
        "noise": 20,
        "method": "cone",
        "segment": False,
    }
    store = run(files.tiff(tmp_path / "a.tif", raw), tmp_path / "a.zarr", camera, **options).path
    whole = sb.analyze(raw, camera, **options)
    np.testing.assert_allclose(stokes_in(store, size=3), whole.stokes, rtol=0.01, atol=2e-3)
    np.testing.assert_array_equal(zarr.open_array(store / "labels/saturated/0", mode="r")[0, 0], whole.saturated)
    assert series.record(store)["measurement"]["saturation_level"] == 4095


def test_empty_canvas_has_no_label_and_the_model_is_the_blended_maps(run, tmp_path):
    frames = series.measure(series.stripes((100, 512), 2))
    frames[..., 300:] = 0
    result = run(files.npy(tmp_path / "a.npy", frames), tmp_path / "a.zarr", method="model", dark=0, check_order=False)
    assert series.regions(result.path)[0, :, :290].all()
    assert not series.regions(result.path)[0, :, 310:].any()
    np.testing.assert_allclose(
        stokes_in(result.path), np.tensordot(result.states.T, maps_in(result.path), 1), atol=0.01
    )


def test_a_wrong_order_stops_before_anything_is_written(run, tmp_path):
    source, _ = series.time_series(tmp_path / "in")
    with pytest.raises(sb.InputError, match="order"):
        run(sb.open_dataset(source, channels=[1, 0, 2, 3, 4]), tmp_path / "a.zarr")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": np.ones((80, 90))}, r"\(80, 90\).*70, 90"),
        ({"blank": np.full((5, 70, 91), 200)}, "70 x 91.*70 x 90"),
        ({"rank": 71}, "rank.* 71"),
        ({"solver": "newton"}, "newton"),
        ({"dark": 60000}, "dark level"),
        ({"workers": 2}, "`workers` or `scheduler`"),
        ({"zarr_version": "0.3"}, "0.3"),
        ({"colour": "red"}, "no setting 'colour'"),
    ],
)
def test_bad_settings(options, message, run, tmp_path):
    source, _ = series.time_series(tmp_path / "in", 2)
    with pytest.raises(sb.InputError, match=message):
        run(source, tmp_path / "a.zarr", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_the_command_line_uses_a_cluster_by_its_address(client, tmp_path, capsys):
    source, _ = series.time_series(tmp_path / "in", 3)
    (source / "t1.tif").write_bytes(b"")
    options = "--instrument=qlipp --swing=0.2 --dark=100 --method=pinv --times=1:3 --region=:64,10: --no-report"
    command = ["recover", str(source), "-o", str(tmp_path / "a.zarr"), "--scheduler", client.scheduler.address]
    assert main(command + options.split()) == 2
    assert "time 1, z 0 is unreadable" in capsys.readouterr().err
    assert np.isfinite(series.channels(tmp_path / "a.zarr")["s0"]).sum(axis=(1, 2, 3)).tolist() == [0, 64 * 80]


def test_without_the_extra_the_message_gives_the_install_command(tmp_path):
    source, _ = series.time_series(tmp_path / "in", 2)
    code = "import sys; sys.modules['zarr'] = sys.modules['distributed'] = None; from stokesbtd.cli.main import main; "
    arguments = ["run", source, "--instrument", "qlipp", "--swing", "0.2", "-o", tmp_path / "a.ome.zarr"]
    ended = subprocess.run(
        [sys.executable, "-c", code + "sys.exit(main())", *arguments], capture_output=True, text=True
    )
    assert ended.returncode == 2
    assert 'pip install ".[large]"' in ended.stderr


def test_a_true_mixture_gets_its_states(run, tmp_path):
    scene = sb.simulate.mixture((100, 250), n_states=3, rank=3, snr=35)
    result = run(files.npy(tmp_path / "a.npy", scene.intensities), tmp_path / "a.zarr", scene.instrument, dark=0)
    assert series.record(result.path)["fit"]["scene"] == "mixture"
    assert sb.metrics.state_error(result.states, scene.states) < 0.05


@pytest.mark.parametrize("size", [{"n_states": 3, "rank": 8}, {}])
def test_the_papers_objective_gives_the_states_of_one_plane(size, run, tmp_path):
    scene = sb.simulate.regions((64, 80), 3, dop=0.5)
    settings = {"objective": "paper", "max_iter": 50, "dark": 0} | size
    result = run(files.npy(tmp_path / "a.npy", scene.intensities), tmp_path / "a.zarr", scene.instrument, **settings)
    plane = sb.analyze(scene.intensities, scene.instrument, method="cone", **settings).fit
    np.testing.assert_allclose(result.states, plane.states, atol=1e-6)


def test_labels_have_the_axes_of_one_channel(run, tmp_path):
    planes = np.array([[series.measure(series.stripes((40, 110), 2, t + 2 * z)) for z in range(3)] for t in range(2)])
    store = run(files.ome_zarr(tmp_path / "in.zarr", planes.swapaxes(1, 2)), tmp_path / "a.zarr").path
    for name in ("regions", "saturated"):
        [image], [labels] = (series.metadata(path)["multiscales"] for path in (store, store / "labels" / name))
        assert labels["axes"] == [axis for axis in image["axes"] if axis["type"] != "channel"]
        assert zarr.open_array(store / "labels" / name / "0", mode="r").shape == (2, 3, 40, 110)
    found = sb.read(store / "labels/regions", time=1, z=2).intensities[0]
    assert sb.metrics.label_accuracy(found, series.stripes((40, 110), 2, 5)) > 0.99


@pytest.mark.parametrize("lost", [np.s_[1], np.s_[1, 3], np.s_[1, 0, 0, :32, 128:160]], ids=str)
def test_what_was_never_acquired_is_not_darkness(lost, run, tmp_path):
    data = np.array([series.measure(series.stripes((48, 200), 2), seed) for seed in range(3)])[:, :, None]
    data[lost] = 0
    with pytest.raises(sb.InputError, match=r"time 1, z 0 is unreadable: .*never acquired") as failure:
        run(files.ome_zarr(tmp_path / "in.zarr", data), tmp_path / "a.zarr")
    s0 = series.channels(failure.value.result.path)["s0"]
    assert np.isnan(s0[1, 0, :32, 128:160]).all() and np.isfinite(s0[[0, 2]]).all()


def test_a_cluster_can_be_given_as_an_object(client, run, tmp_path):
    source, _ = series.time_series(tmp_path / "in", 2)
    assert series.record(run(source, tmp_path / "a.zarr", scheduler=client.cluster).path)["complete"]
    assert client.status == client.cluster.status.name == "running"
