import json
from pathlib import Path

import pytest

import stokesbtd as sb
from stokesbtd.io.write.folder import staged


def write(folder, text, names=("stokes.tif", "maps.tif"), overwrite=False, inputs=()):
    with staged(folder, overwrite, inputs) as stage:
        for name in names:
            (stage / name).write_text(text)
        (stage / "run.json").write_text(json.dumps({"software": "stokesbtd", "files": [*names, "run.json"]}))


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in folder.rglob("*")}


def test_results_are_replaced_only_when_asked_and_other_files_stay(tmp_path):
    out = tmp_path / "deep" / "out"
    write(out, "first")
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    with pytest.raises(sb.InputError, match="overwrite=True"):
        write(out, "second")
    assert contents(out) == before
    write(out, "second", ["stokes.tif"], overwrite=True)
    assert contents(out).keys() == {"stokes.tif", "run.json", "notes.txt"}
    assert (out / "stokes.tif").read_text() == "second"


@pytest.mark.parametrize("name", ["stokes.tif", "run.json", "report.png"])
def test_a_file_that_is_not_ours_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(sb.InputError, match="not from an earlier run"):
        write(tmp_path, "new", overwrite=True)
    assert contents(tmp_path) == {name: "mine"}


def test_a_record_cannot_claim_other_files(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    for path in (tmp_path / "raw.tif", out / "raw.tif"):
        path.write_text("mine")
    (out / "run.json").write_text(json.dumps({"software": "stokesbtd", "files": ["../raw.tif", "raw.tif", "run.json"]}))
    write(out, "new", overwrite=True)
    assert (tmp_path / "raw.tif").read_text() == (out / "raw.tif").read_text() == "mine"


def test_inputs_are_never_replaced(tmp_path):
    write(tmp_path / "out", "first")
    (tmp_path / "link.tif").symlink_to(tmp_path / "out" / "maps.tif")
    for source in ("out/stokes.tif", "link.tif", "out"):
        with pytest.raises(sb.InputError, match="input"):
            write(tmp_path / "out", "second", overwrite=True, inputs=[tmp_path / source])


def test_a_failure_while_writing_leaves_nothing(tmp_path):
    with pytest.raises(OSError, match="full"), staged(tmp_path / "a" / "out", False) as stage:
        (stage / "stokes.tif").write_text("half")
        raise OSError("full")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("failing_move", range(6))
def test_an_interruption_while_replacing_keeps_the_old_results(tmp_path, monkeypatch, failing_move):
    write(tmp_path, "first")
    before, rename, moves = contents(tmp_path), Path.rename, iter(range(100))

    def interrupted(source, target):
        if next(moves) == failing_move:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, "second", overwrite=True)
    assert contents(tmp_path) == before


def test_the_slower_of_two_runs_does_not_replace_the_faster(tmp_path):
    with pytest.raises(sb.InputError, match="overwrite=True"), staged(tmp_path / "out", False):
        write(tmp_path / "out", "faster")
    assert (tmp_path / "out" / "stokes.tif").read_text() == "faster"
