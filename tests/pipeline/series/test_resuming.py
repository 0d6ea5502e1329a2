import errno
import os
import shutil

import numpy as np
import pytest
import series_samples as series

import stokesbtd as sb
from stokesbtd.pipeline.series import store


def stop_at(text):
    def show(step):
        if step.startswith(text):
            raise KeyboardInterrupt

    return show


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("undisturbed")
    source, _ = series.time_series(folder / "in", 3, (48, 200))
    return source, series.contents(run(source, folder / "a.zarr").path)


@pytest.mark.parametrize("moment", ["Surveying: 2", "Processing: 3", "Blending: 2", "Writing"])
def test_an_interrupted_run_resumes_to_the_same_bytes(moment, undisturbed, run, tmp_path):
    source, expected = undisturbed
    with pytest.raises(KeyboardInterrupt):
        run(source, tmp_path / "a.zarr", progress=stop_at(moment))
    assert not (tmp_path / "a.zarr").exists()
    steps = []
    assert series.contents(run(source, tmp_path / "a.zarr", progress=steps.append).path) == expected
    assert steps[0].startswith("Checking" if moment.startswith("Surveying") else moment)
    assert [path.name for path in tmp_path.iterdir()] == ["a.zarr"]


def test_a_full_disk(undisturbed, run, tmp_path, monkeypatch):
    source, expected = undisturbed
    write_labels = store.write_labels

    def fill_up(job, tile, *rest):
        if tile.number >= 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        write_labels(job, tile, *rest)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(store, "write_labels", fill_up)
        run(source, tmp_path / "a.zarr")
    with (tmp_path / "a.zarr.unfinished/progress/tiles.jsonl").open("a") as log:
        log.write('["fit", 3, {"satu')
    with pytest.raises(sb.InputError, match="not finished"):
        sb.open_dataset(tmp_path / "a.zarr.unfinished")
    assert series.contents(run(source, tmp_path / "a.zarr").path) == expected


def test_other_settings_and_changed_input_are_refused(run, tmp_path):
    source, _ = series.time_series(tmp_path / "in", 3)
    output = tmp_path / "a.zarr"
    with pytest.raises(KeyboardInterrupt):
        run(source, output, segment=False, progress=stop_at("Processing: 1"))
    with pytest.raises(sb.InputError, match=r"other settings \(dark\)"):
        run(source, output, segment=False, dark=99)
    with pytest.raises(sb.InputError, match=r"other settings \(selection\)"):
        run(sb.open_dataset(source, times=[0, 1]), output, segment=False)
    with pytest.raises(sb.InputError, match="dark level"):
        run(source, output, segment=False, dark=60000, overwrite=True)
    os.utime(source / "t2.tif", (0, 0))
    with pytest.raises(sb.InputError, match="input files that have changed"):
        run(source, output, segment=False)
    assert series.record(run(source, output, segment=False, overwrite=True).path)["complete"]


def test_finished_results_are_replaced_only_on_request_and_only_at_the_end(run, tmp_path):
    source, _ = series.time_series(tmp_path / "in", 2)
    output = run(source, source / "a.zarr", segment=False).path
    first, steps = series.contents(output), []
    run(source, output, segment=False, progress=steps.append)
    assert not steps
    with pytest.raises(sb.InputError, match="--overwrite"):
        run(source, output, segment=False, dark=99)
    with pytest.raises(KeyboardInterrupt):
        run(source, output, segment=False, dark=99, overwrite=True, progress=stop_at("Writing"))
    assert series.contents(output) == first
    (output / "notes.txt").write_text("mine")
    with pytest.raises(sb.InputError, match=r"notes\.txt .* would be lost"):
        run(source, output, segment=False, dark=99, overwrite=True)
    (output / "notes.txt").unlink()
    assert series.record(run(source, output, segment=False, dark=99, overwrite=True).path)["settings"]["dark"] == 99


def test_what_is_not_ours_is_never_replaced(run, tmp_path):
    frames = series.measure(series.stripes((30, 30), 2))
    source = series.files.ome_zarr(tmp_path / "in.zarr", frames[None, :, None])
    other = shutil.copytree(source, tmp_path / "other.zarr")
    before = series.contents(tmp_path)
    for output, message in ((source, "holds an input"), (other, "would be lost"), (tmp_path / "plain", "ome.zarr")):
        with pytest.raises(sb.InputError, match=message):
            run(source, output, overwrite=True)
    assert series.contents(tmp_path) == before


def test_two_runs_cannot_share_an_output(run, tmp_path):
    source, _ = series.time_series(tmp_path / "in", 2)
    refusals = []

    def intrude(step):
        with pytest.raises(sb.InputError, match="Another run") as refusal:
            run(source, tmp_path / "a.zarr", segment=False)
        refusals.append(refusal)

    assert series.record(run(source, tmp_path / "a.zarr", segment=False, progress=intrude).path)["complete"]
    assert refusals


def test_an_unreadable_plane_is_named_and_can_be_repaired(run, tmp_path):
    source, labels = series.time_series(tmp_path / "in")
    whole = (source / "t0.tif").read_bytes()
    (source / "t0.tif").write_bytes(whole[:5000])
    with pytest.raises(sb.InputError, match=r"time 0, z 0 is unreadable: .*t0\.tif is truncated") as failure:
        run(source, tmp_path / "a.zarr")
    output = failure.value.result.path
    assert not series.record(output)["complete"]
    assert "incomplete" in series.metadata(output)["multiscales"][0]["name"]
    assert np.isnan(series.channels(output)["s0"][0]).all()
    assert sb.metrics.label_accuracy(np.hstack(series.regions(output)[1:]), np.hstack(labels[1:])) > 0.99
    (source / "t0.tif").write_bytes(whole)
    steps = []
    assert series.record(run(source, output, progress=steps.append).path)["complete"]
    assert steps[0] == "Processing: 3 of 4 tiles"
    assert sb.metrics.label_accuracy(np.hstack(series.regions(output)), np.hstack(labels)) > 0.99
