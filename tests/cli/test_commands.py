import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import stand_ins
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import stokesbtd as sb
from stokesbtd.cli.main import main, parse
from stokesbtd.cli.report_process import report_process

DECOMPOSITION = {"maps.tif", "labels.tif", "states.csv", "model.npz"}
RECOVERY = {"glare.tif", "stokes.tif", "polarization.tif", "uncertainty.tif", "saturated.tif", "report.png", "run.json"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stand_ins.write_all(tmp_path)
    return tmp_path


def run(line):
    assert main(line.split()) == 0


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def test_run_writes_what_python_computes(folder, capsys):
    run("run tissue.tif --instrument calibration_metadata.txt --blank blank.tif --states 3 --rank 8 -o out")
    assert names_in(folder / "out") == RECOVERY | DECOMPOSITION | {"birefringence.tif"}
    printed = capsys.readouterr().out
    assert "State0, State1, State2, State3" in printed and "Retardance (nm)" in printed

    settings = {"dark": 100, "wavelength": 532, "blank": sb.read("blank.tif"), "n_states": 3, "rank": 8}
    analysis = sb.analyze(sb.read("tissue.tif"), sb.instruments.qlipp(0.05), **settings)
    for name, image in analysis.images().items():
        stack = sb.read(f"out/{name}.tif")
        assert_array_equal(stack.intensities, image.data)
        assert (stack.channel_names, stack.pixel_size) == (image.channel_names, stand_ins.PIXEL_SIZE)
    labels = tifffile.imread("out/labels.tif")
    assert sb.metrics.label_accuracy(labels, stand_ins.scene().labels) > 0.95
    assert_array_equal(sb.load("out/model.npz").labels, labels)

    with (folder / "out/states.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        region = labels == int(row["label"])
        assert (int(row["area_px"]), float(row["area_um2"])) == (region.sum(), region.sum() / 4)
        assert float(row["mean_dop"]) == pytest.approx(sb.dop(analysis.stokes[:, region].mean(axis=1)), abs=1e-5)
    record = json.loads((folder / "out/run.json").read_text())
    assert set(record["files"]) == names_in(folder / "out")
    assert (record["settings"]["dark"], record["fit"]["ranks"], len(rows)) == (100, [8, 8, 8], 3)


@pytest.mark.parametrize(
    ("arguments", "size"),
    [
        ("frames.tif --instrument SIX-STATE", 4),
        ("frames.tif --instrument instrument.csv --mask mask.png", 4),
        ("polarizer --instrument linear --angles 0 45 90 135", 3),
        ("polarizer --instrument linear --angles -180,-135,-90,-45", 3),
        ("polarizer --channels angle_90,angle_0,angle_45 --instrument linear --angles 90,0,45", 3),
        ("waveplate --instrument retarder --angles 0:180:22.5", 4),
        ("camera.png --instrument mosaic", 3),
        ("tissue.tif --instrument qlipp --swing 0.05", 4),
        ("polscope.tif --instrument polscope --swing 0.03", 4),
        ("series.ome.tif --instrument qlipp --swing 0.05 --times 1", 4),
    ],
)
def test_each_instrument_recovers_the_scene(arguments, size):
    run(f"recover {arguments} --dark dark.tif --no-report -o out")
    inner = np.s_[:, 4:-4, 4:-4]
    assert (
        sb.metrics.relative_error(tifffile.imread("out/stokes.tif")[inner], 600 * stand_ins.scene(size).stokes[inner])
        < 0.2
    )


def test_correction_images_are_cropped_with_the_region():
    common = "recover tissue.tif --instrument qlipp --swing 0.05 --dark dark.tif --blank blank.tif --method pinv"
    run(f"{common} --no-report -o whole")
    run(f"{common} --no-report --region 8:40,10:70 -o part")
    assert_allclose(tifffile.imread("part/stokes.tif"), tifffile.imread("whole/stokes.tif")[:, 8:40, 10:70])


def test_overwrite_removes_stale_results_and_an_earlier_model_fixes_the_states(folder):
    run("run frames.tif --instrument six-state --states 3 --rank 4,5,6 --method model --no-report -o first")
    first = sb.load("first/model.npz")
    assert_allclose(tifffile.imread("first/stokes.tif"), first.stokes)
    run("run frames.tif --instrument six-state --states first/model.npz --no-report -o second")
    assert_allclose(sb.load("second/model.npz").states, first.states, atol=1e-6)
    assert main(["recover", "frames.tif", "--instrument", "six-state", "-o", "first"]) == 2
    run("recover frames.tif --instrument six-state -o first --overwrite")
    assert names_in(folder / "first") == RECOVERY


def test_quiet_prints_only_the_order(capsys):
    run("recover polarizer --instrument linear --angles 0:180:45 --no-report -q -o out")
    out, err = capsys.readouterr()
    assert out.count("\n") == 1 and "angle_0, angle_45, angle_90, angle_135" in out and not err


def test_inspect_shows_how_things_are_understood(folder, capsys):
    frames = np.minimum(3 * stand_ins.counts(sb.instruments.qlipp(0.1, 5)) + np.uint16(1), 4095) * 16
    stand_ins.write_stack(folder / "high.tif", frames)
    before = names_in(folder)
    run("inspect high.tif")
    run("inspect high.tif --instrument polscope --swing 0.1")
    printed = capsys.readouterr().out
    for fact in ("CYX", "12 bits in use, stored 4 bits high", "at 65520", "condition number", "--instrument qlipp"):
        assert fact in printed
    assert names_in(folder) == before


def test_demo_beats_the_pseudo_inverse(folder, capsys):
    run("demo")
    assert names_in(folder / "demo-output") == RECOVERY | DECOMPOSITION
    scores = capsys.readouterr().out.split("the Stokes image is ")[1].split("%")
    assert float(scores[0]) < float(scores[1].split()[-1]) / 2


def test_the_program_draws_the_same_report_as_python(folder):
    line = "recover frames.tif --instrument six-state --method cone -o"
    subprocess.run([sys.executable, "-m", "stokesbtd", *line.split(), "program"], check=True)
    sb.analyze(sb.read("frames.tif"), sb.instruments.six_state(), method="cone", segment=False).save("python")
    assert (folder / "program/report.png").read_bytes() == (folder / "python/report.png").read_bytes()


def test_a_failure_of_the_drawing_process_is_passed_on(folder):
    with report_process() as write_report, pytest.raises(OSError, match="No such file"):
        write_report({"stokes": np.ones((3, 4, 4))}, folder / "absent/report.png")


def test_help_loads_neither_numpy_nor_numba():
    command = [sys.executable, "-X", "importtime", "-m", "stokesbtd", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--instrument" in done.stdout and "argparse" in done.stderr
    assert "numpy" not in done.stderr and "numba" not in done.stderr


def test_the_real_brain_has_a_circular_background_and_three_birefringent_regions(real_data, folder):
    brain = [str(real_data / "brain/brain.tif"), "--instrument", str(real_data / "brain/instrument.csv")]
    assert main(["run", *brain, "--states", "4", "--rank", "30", "--no-report", "-o", "out"]) == 0
    assert sb.is_physical(tifffile.imread("out/stokes.tif")).all()
    background, *tissue = np.sort(sb.birefringence(sb.load("out/model.npz").states.T).retardance)
    assert background < 8 and min(tissue) > 12


def test_the_real_smileys_are_put_in_order_after_a_shell_sorted_them(real_data, folder, capsys):
    files = sorted(map(str, (real_data / "smileys").glob("*.png")))
    options = ["--instrument", "retarder", "--angles", "0:180:22.5", "--retardance", "72.297", "--method", "pinv"]
    assert main(["recover", *files, *options, "--no-report", "-o", "out"]) == 0
    assert "45_0, 45_23, 45_45, 45_68, 45_90, 45_113" in capsys.readouterr().out
    published = sb.recover(sb.read(files), sb.read_instrument(real_data / "smileys/instrument.csv"), method="pinv")
    assert_allclose(tifffile.imread("out/stokes.tif").T, published.T * (2, 2, 2, -2), atol=0.01)


@pytest.mark.parametrize("name", ["fruits", "polarizers"])
def test_the_real_mosaics_fit_only_their_own_cell(real_data, name, capsys):
    assert main(["inspect", str(real_data / name), "--instrument", "mosaic"]) == 0
    assert "the frames fit the instrument" in capsys.readouterr().out
    assert main(["run", str(real_data / name), "--instrument", "mosaic", "--cell", "0,45,90,135", "-o", "out"]) == 2
    assert "the cell 90,45,135,0 leaves" in capsys.readouterr().err


def test_states_are_a_list_only_in_a_calibration():
    args = parse(["run", "--states", "3", "2024", "--instrument", "stokes", "-o", "out"])
    assert (args.states, list(map(str, args.inputs))) == ("3", ["2024"])
    assert parse(["calibrate", "a.tif", "--states", "-45", "0", "45", "-o", "m.csv"]).known == [-45, 0, 45]
