import errno
import os
import shutil
from functools import partial

import numpy as np
import pytest
import series_samples as series
import tifffile
import zarr

import stokesbtd as sb
from stokesbtd.pipeline.tiled.writer import TileWriter


def stop_at(text):
    def show(step):
        if step.startswith(text):
            raise KeyboardInterrupt

    return show


def replace_in_disguise(path):
    """Another sample, in a file of the same name, size and time."""
    before = path.stat()
    pixels = tifffile.memmap(path)
    pixels += 1
    pixels.flush()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("undisturbed")
    source, _ = series.time_series(folder / "in", 3, (48, 200))
    return source, series.contents(run(source, folder / "a.zarr").path)


@pytest.fixture(scope="module")
def of_low_rank(undisturbed, tmp_path_factory, run):
    """Only such maps are blended."""
    source, run = undisturbed[0], partial(run, rank=6)
    return source, series.contents(run(source, tmp_path_factory.mktemp("low_rank") / "a.zarr").path), run


@pytest.mark.parametrize("moment", ["Surveying: 2", "Processing: 3", "Blending: 2", "Writing"])
def test_an_interrupted_run_resumes_to_the_same_bytes(moment, undisturbed, of_low_rank, run, tmp_path):
    source, expected, run = of_low_rank if moment.startswith("Blending") else (*undisturbed, run)
    with pytest.raises(KeyboardInterrupt):
        run(source, tmp_path / "a.zarr", progress=stop_at(moment))
    assert not (tmp_path / "a.zarr").exists()
    steps = []
    assert series.contents(run(source, tmp_path / "a.zarr", progress=steps.append).path) == expected
    assert steps[0].startswith("Checking" if moment.startswith("Surveying") else moment)
    assert [path.name for path in tmp_path.iterdir()] == ["a.zarr"]


def test_a_full_disk(undisturbed, run, tmp_path, monkeypatch):
    source, expected = undisturbed
    write_labels = TileWriter.labels

    def fill_up(writer, *rest):
        if writer.tile.number >= 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        write_labels(writer, *rest)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(TileWriter, "labels", fill_up)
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
    replace_in_disguise(source / "t2.tif")
    with pytest.raises(sb.InputError, match="input files that have changed"):
        run(source, output, segment=False)
    assert series.record(run(source, output, segment=False, overwrite=True).path)["complete"]


def test_finished_results_are_replaced_only_on_request_and_only_at_the_end(run, tmp_path):
    source, _ = series.time_series(tmp_path / "in", 2)
    output = run(source, source / "a.zarr", segment=False).path
    first, steps = series.contents(output), []
    run(source, output, segment=False, progress=steps.append)
    assert not steps
    with pytest.raises(sb.InputError, match="overwrite=True"):
        run(source, output, segment=False, dark=99)
    with pytest.raises(KeyboardInterrupt):
        run(source, output, segment=False, dark=99, overwrite=True, progress=stop_at("Writing"))
    assert series.contents(output) == first
    (output / "notes.txt").write_text("mine")
    with pytest.raises(sb.InputError, match=r"notes\.txt .* would be lost"):
        run(source, output, segment=False, dark=99, overwrite=True)
    (output / "notes.txt").unlink()
    assert series.record(run(source, output, segment=False, dark=99).path)["settings"]["dark"] == 99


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


DAMAGES = {
    "emptied": lambda path: path.write_bytes(b""),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "half zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size // 2) + path.read_bytes()[-40:]),
    "cut": lambda path: os.truncate(path, path.stat().st_size * 3 // 4),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("seed", range(6))
def test_after_a_power_cut_only_verified_work_is_kept(seed, of_low_rank, tmp_path):
    source, expected, run = of_low_rank
    with pytest.raises(KeyboardInterrupt):
        run(source, tmp_path / "a.zarr", progress=stop_at(("Processing: 4", "Blending: 3", "Writing")[seed % 3]))
    rng = np.random.default_rng(seed)
    written = sorted(path for path in (tmp_path / "a.zarr.unfinished").rglob("*") if path.is_file())
    hit = rng.choice(written, (3, 30)[seed // 3], replace=False).tolist()
    for path in {*hit, *(path for path in written if path.suffix == ".jsonl" and seed % 2)}:
        DAMAGES[rng.choice(list(DAMAGES))](path)
    assert series.contents(run(source, tmp_path / "a.zarr").path) == expected


def test_one_damaged_chunk_costs_one_tile_and_overwrite_costs_all(undisturbed, run, tmp_path):
    source, expected = undisturbed
    for overwrite, first_step in ((False, "Processing: 5 of 6"), (True, "Checking")):
        output, steps = tmp_path / f"{overwrite}.zarr", []
        with pytest.raises(KeyboardInterrupt):
            run(source, output, progress=stop_at("Writing"))
        DAMAGES["zeroed"](tmp_path / f"{overwrite}.zarr.unfinished/0/1/2/0/0/1")
        assert series.contents(run(source, output, overwrite=overwrite, progress=steps.append).path) == expected
        assert steps[0].startswith(first_step)


def add_labels(store):
    zarr.create_array(store / "labels/my_cells/0", data=np.ones((2, 1, 1, 4, 4), np.uint8), zarr_format=2)


ADDITIONS = {
    "labels": add_labels,
    "labels under our name": lambda store: shutil.copytree(store / "labels/saturated", store / "labels/regions"),
    "a level": lambda store: shutil.copytree(store / "1", store / "2"),
    "a deep note": lambda store: (store / "0/0/0/notes.txt").write_text("mine"),
    "a hidden file": lambda store: (store / "labels/.notes").write_text("mine"),
    "a picture": lambda store: (store / "report.png").write_text("mine"),
    "attributes": lambda store: zarr.open_group(store).update_attributes({"patient": 7}),
    "a link": lambda store: (store / "0/9").symlink_to(store.parent / "in"),
}


@pytest.mark.parametrize("addition", ADDITIONS)
def test_what_was_added_to_a_store_is_never_deleted(addition, run, tmp_path):
    source, _ = series.time_series(tmp_path / "in", 2)
    store = run(source, tmp_path / "a.zarr", segment=False).path
    ADDITIONS[addition](store)
    before = series.contents(tmp_path)
    with pytest.raises(sb.InputError, match="would be lost"):
        run(source, store, segment=False, overwrite=True)
    assert series.contents(tmp_path) == before


def test_what_was_added_to_a_draft_or_left_by_a_file_browser_stays(run, tmp_path):
    source, _ = series.time_series(tmp_path / "in", 2)
    store = run(source, tmp_path / "a.zarr", segment=False).path
    (store / "labels/.DS_Store").write_text("view")
    with pytest.raises(KeyboardInterrupt):
        run(source, store, overwrite=True, progress=stop_at("Writing"))
    add_labels(tmp_path / "a.zarr.unfinished")
    run(source, store, segment=False, overwrite=True)
    assert sorted(path.name for path in (store / "labels").glob("[!.]*")) == ["my_cells", "saturated"]
    assert zarr.open_array(store / "labels/my_cells/0", mode="r")[:].all()
    assert (store / "labels/.DS_Store").read_text() == "view"


def test_a_finished_run_knows_its_input_by_content(run, tmp_path):
    source, _ = series.time_series(tmp_path / "in", 2)
    store = run(source, tmp_path / "a.zarr", segment=False).path
    os.utime(source / "t1.tif", (0, 0))
    run(source, store, segment=False)
    replace_in_disguise(source / "t1.tif")
    with pytest.raises(sb.InputError, match="already holds"):
        run(source, store, segment=False)


def test_a_finished_run_adds_its_missing_report(run, tmp_path):
    source, _ = series.time_series(tmp_path / "in", 2)
    run(source, tmp_path / "later.zarr")
    later, at_once = (run(source, tmp_path / name, report=True).path for name in ("later.zarr", "at_once.zarr"))
    assert (later / "report.png").is_file()
    assert series.contents(later) == series.contents(at_once)


@pytest.mark.parametrize("name", ["a.zarr", "folder"])
def test_results_are_on_the_disk_before_they_take_their_name(name, run, tmp_path, monkeypatch):
    source, _ = series.time_series(tmp_path / "in", 2)
    output, before, after = tmp_path / name, set(), set()
    monkeypatch.setattr(os, "fsync", lambda file: (after if output.exists() else before).add(os.fstat(file).st_ino))
    if name == "folder":
        sb.analyze(sb.read(source / "t0.tif"), series.QLIPP).save(output, report=False)
    else:
        run(source, output)
    assert {path.stat().st_ino for path in (output, *output.rglob("*"))} <= before
    assert tmp_path.stat().st_ino in after
