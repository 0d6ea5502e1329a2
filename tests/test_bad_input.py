"""Bad input, through the command line and through Python: one clear sentence or a sound result, and no file harmed."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import stand_ins
import tifffile

import stokesbtd as sb
from stokesbtd.cli.arguments import in_options
from stokesbtd.cli.main import main
from stokesbtd.runtime import limits

SIX = sb.instruments.six_state()
FRAMES = stand_ins.counts(SIX)
make = sb.instruments

ARRAYS = {
    "zeros": np.zeros((6, 20, 30)),
    "constant": np.full((6, 20, 30), 7, np.uint8),
    "negative": -FRAMES[:, :20, :30].astype(np.int16),
    "one_pixel": FRAMES[:, :1, :1],
    "one_row": FRAMES[:, :1],
    "one_column": FRAMES[:, :, :1],
    "holes": np.where(np.random.default_rng(0).random(FRAMES.shape) < 0.1, np.nan, FRAMES),
    "infinities": np.where(np.random.default_rng(0).random(FRAMES.shape) < 0.01, np.inf, FRAMES),
    "lost_frame": np.where(np.arange(6)[:, None, None] == 2, np.nan, FRAMES),
    "tiny_units": FRAMES * 1e-28,
    "huge_units": FRAMES * 1e26,
    "half_floats": FRAMES.astype(np.float16),
    "big_endian": FRAMES.astype(">u2"),
    "pure_noise": np.random.default_rng(0).normal(size=(6, 40, 50)),
    "small": FRAMES[:, :20, :30],
    "odd_mosaic": FRAMES[0, :21, :31],
    "swapped": FRAMES[[0, 2, 1, 3, 4, 5]],
    "all_nan": np.full((6, 20, 30), np.nan),
    "all_saturated": np.full((6, 20, 30), 255, np.uint8),
    "too_bright": FRAMES * 1e35,
    "complex": FRAMES * 1j,
    "no_pixels": np.zeros((6, 0, 5)),
    "a_line": np.ones(6),
    "two_ways": np.ones((6, 20, 6)),
    "many_frames": np.ones((300, 8, 9), np.uint8),
    "nothing_valid": np.zeros(stand_ins.SHAPE, np.uint8),
    "unlit": np.zeros(FRAMES.shape, np.uint8),
}
TEXTS = {
    "empty.tif": "",
    "words.tif": "not an image",
    "blind.csv": "1,1,0,0\n1,-1,0,0\n1,0,0,1\n1,0,0,-1\n1,1,0,0\n1,0,0,1\n",
    "ragged.csv": "1,1,0,0\n1,-1,0\n1,0,1,0\n1,0,-1,0\n1,0,0,1\n1,0,0,-1\n",
    "words.csv": "no numbers here\n",
    "no_swing.txt": '{"Calibration": {"Swing (waves)": null}}',
    "cut.txt": '{"Calibration": {"Swing (wa',
    "words.npz": "not a model",
    "taken/stokes.tif": "the user's own file",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    stand_ins.write_all(folder)
    for name in ("taken", "nothing", "unequal"):
        (folder / name).mkdir()
    for name, array in ARRAYS.items():
        np.save(folder / f"{name}.npy", array)
    for name, text in TEXTS.items():
        (folder / name).write_text(text)
    for index, frame in enumerate(FRAMES):
        imagecodecs.imwrite(folder / f"unequal/{index}.png", frame[: 60 + index // 5].copy())
    for name in ("frames.tif", "camera.png"):
        (folder / f"cut_{name}").write_bytes((folder / name).read_bytes()[:3000])
    np.save(folder / "pickled.npy", np.array([{}]), allow_pickle=True)
    write_header(folder / "vast.npy", (6, 40000, 40000))
    sb.analyze(FRAMES, SIX, method="pinv", segment=False).save(folder / "earlier", report=False)
    return folder


def write_header(path, shape):
    """A file that is as long as it says, but takes no space."""
    np.lib.format.open_memmap(path, "w+", np.uint8, shape)


@pytest.fixture(autouse=True)
def untouched(files, monkeypatch):
    def snapshot():
        return {
            path: (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None
            for path in files.rglob("*")
        }

    monkeypatch.chdir(files)
    before = snapshot()
    yield
    assert snapshot() == before


def analyze(source="frames.tif", instrument=SIX, read=None, **settings):
    return sb.analyze(sb.read(source, **(read or {})), instrument, **settings)


def from_file(path, source="frames.tif"):
    return analyze(source, sb.read_instrument(path))


def six(source="frames.tif", options=""):
    return f"{source} --instrument six-state {options}"


def named(instrument, source="frames.tif"):
    return f"{source} --instrument {instrument}"


def bad_file(name, cause):
    return six(name), lambda: analyze(name, read={"n_frames": 6}), cause


def bad_setting(options, cause, **settings):
    return six(options=options), lambda: analyze(**settings), cause


def bad_image(option, name, cause):
    return six(options=f"--{option} {name}"), lambda: analyze(**{option: sb.read(name)}), cause


def bad_output(folder, cause, source="frames.tif", instrument="six-state", overwrite=True):
    line = f"{source} --instrument {instrument} -o {folder} {'--overwrite' * overwrite}"
    matrix = SIX if instrument == "six-state" else make.stokes()
    return line, lambda: analyze(source, matrix, segment=False, method="pinv").save(folder, overwrite), cause


# The arguments of `run`, the same in Python, and what the message must say.
REFUSED = {
    "missing file": bad_file("absent.tif", "absent.tif"),
    "empty file": bad_file("empty.tif", "empty.tif"),
    "text for an image": bad_file("words.tif", "words.tif"),
    "truncated TIFF": bad_file("cut_frames.tif", "cut_frames.tif"),
    "empty folder": bad_file("nothing", "nothing"),
    "unequal sizes": bad_file("unequal", "61.*60|60.*61"),
    "pickle": bad_file("pickled.npy", "pickled.npy"),
    "complex numbers": bad_file("complex.npy", "complex"),
    "no pixels": bad_file("no_pixels.npy", "no_pixels.npy"),
    "one axis": bad_file("a_line.npy", "a_line.npy"),
    "axes read two ways": bad_file("two_ways.npy", "--axes"),
    "only NaN": bad_file("all_nan.npy", "Every sample"),
    "only saturated": bad_file("all_saturated.npy", "Every sample"),
    "magnitude past the limit": bad_file("too_bright.npy", "rescale"),
    "pixels past the limit": bad_file("vast.npy", "40000 x 40000.*ome.zarr"),
    "too few frames": bad_file("tissue.tif", "4 frames.*6"),
    "wrong order": bad_file("swapped.npy", "order.*--keep-order"),
    "frames past the limit": (named("stokes", "many_frames.npy"), lambda: analyze("many_frames.npy"), "300"),
    "truncated PNG": (named("mosaic", "cut_camera.png"), lambda: sb.read("cut_camera.png"), "cut_camera.png"),
    "series to a folder": (
        named("qlipp --swing 0.05", "series.ome.tif"),
        lambda: sb.read("series.ome.tif"),
        "ome.zarr",
    ),
    "unknown channel": (six(options="--channels a,b"), lambda: sb.read("frames.tif", channels=["a", "b"]), "State0"),
    "wrong axes": (six(options="--axes TZCYXQ"), lambda: sb.read("frames.tif", axes="TZCYXQ"), "TZCYXQ"),
    "missing matrix": (named("absent.csv"), lambda: from_file("absent.csv"), "absent.csv"),
    "blind matrix": (named("blind.csv"), lambda: from_file("blind.csv"), "cannot see s2"),
    "ragged matrix": (named("ragged.csv"), lambda: from_file("ragged.csv"), "ragged.csv"),
    "words for a matrix": (named("words.csv"), lambda: from_file("words.csv"), "words.csv"),
    "image for a matrix": (named("camera.png"), lambda: from_file("camera.png"), "camera.png"),
    "calibration without swing": (named("no_swing.txt", "tissue.tif"), lambda: from_file("no_swing.txt"), "swing"),
    "truncated calibration": (named("cut.txt", "tissue.tif"), lambda: from_file("cut.txt"), "cut.txt"),
    "calibration of 4 for 5": (
        named("calibration_metadata.txt", "polscope.tif"),
        lambda: analyze("polscope.tif", sb.read_calibration("calibration_metadata.txt")),
        "4 frames.*5",
    ),
    "wrong family": (
        named("qlipp --swing 0.03", "polscope.tif"),
        lambda: analyze("polscope.tif", make.qlipp(0.03, 5)),
        "polscope",
    ),
    "six frames for qlipp": (named("qlipp --swing 0.05"), lambda: make.qlipp(0.05, 6), "4 or 5 frames, not 6"),
    "swing in degrees": (named("qlipp --swing 18", "tissue.tif"), lambda: make.qlipp(18), "in waves"),
    "radians": (named("linear --angles 0,0.8,1.6,2.4"), lambda: make.linear([0, 0.8, 1.6, 2.4]), "radians"),
    "blind wave plate": (named("retarder --angles 0:180:45"), lambda: make.retarder([0, 45, 90, 135]), "s2"),
    "repeated cell angle": (
        named("mosaic --cell 0,0,45,90", "camera.png"),
        lambda: make.mosaic([0, 0, 45, 90]),
        "once each",
    ),
    "stack for a mosaic": (named("mosaic"), lambda: analyze(instrument=make.mosaic()), "6 frames"),
    "blank of another size": bad_image("blank", "small.npy", "20 x 30.*64 x 80"),
    "blank of another instrument": bad_image("blank", "blank.tif", "blank.*4 frames.*6"),
    "blank without light": bad_image("blank", "unlit.npy", "no light"),
    "dark of another size": bad_image("dark", "small.npy", "20, 30.*64, 80"),
    "dark with NaN": bad_image("dark", "holes.npy", "NaN"),
    "mask of another size": bad_image("mask", "odd_mosaic.npy", "21, 31.*64, 80"),
    "mask over everything": bad_image("mask", "nothing_valid.npy", "Every sample"),
    "dark above the data": bad_setting("--dark 60000", "dark level", dark=60000),
    "gamma of zero": bad_setting("--gamma 0", "gamma", gamma=0),
    "offset of NaN": bad_setting("--offset nan", "offset", offset=np.nan),
    "wavelength in micrometres": bad_setting("--wavelength 0.5", "nanometres", wavelength=0.5),
    "wavelength without birefringence": bad_setting("--wavelength 532", "--birefringence", wavelength=532),
    "saturation below the dark": bad_setting("--dark 100 --saturation 50", "100.*50", dark=100, saturation=50),
    "negative saturation": bad_setting("--saturation -1", "saturation", saturation=-1),
    "negative noise": bad_setting("--noise -1", "noise", noise=-1),
    "no states": bad_setting("--states 0", "states", n_states=0),
    "half a state": bad_setting("--states 2.5", "states", n_states=2.5),
    "states past the limit": bad_setting("--states 33", str(limits.MAX_STATES), n_states=33),
    "rank above the image": bad_setting("--states 2 --rank 65", "65.*64", n_states=2, rank=65),
    "ranks for other states": bad_setting("--states 2 --rank 3,3,3", "rank", n_states=2, rank=[3, 3, 3]),
    "unknown solver": bad_setting("--solver newton", "hals", solver="newton"),
    "unknown method": bad_setting("--method bm3d", "patches", method="bm3d"),
    "unknown setting": bad_setting("--colour red", "colour", colour="red"),
    "negative iterations": bad_setting("--max-iter -1", "--max-iter", max_iter=-1),
    "negative seed": bad_setting("--seed -1", "seed", seed=-1),
    "text for a model": (six(options="--init words.npz"), lambda: sb.load("words.npz"), "words.npz"),
    "earlier results": bad_output("earlier", "--overwrite", overwrite=False),
    "output is a file": bad_output("frames.tif", "not a folder"),
    "output under a file": bad_output("frames.tif/out", "not a folder"),
    "output holds a foreign file": bad_output("taken", "not from an earlier run"),
    "output would replace the input": bad_output("earlier", "is an input", "earlier/stokes.tif", "stokes"),
}
ONLY_ON_THE_COMMAND_LINE = {
    named("qlipp", "tissue.tif"): "--swing",
    named("linear", "polarizer"): "--angles",
    named("qlip"): "qlipp",
    named("linear --angles 0:180:0"): "START:STOP:STEP",
    named("linear --angles 0:1e12:1"): "START:STOP:STEP",
    named("linear --angles 90,45,0,135", "polarizer"): "named for the angles 0,45,90,135",
    named("linear --angles 0,45,90,135 -o polarizer", "polarizer"): "is the input",
    six(options="--swing 0.1"): "does not apply",
    six(options="--gamma 2,2"): "decimal point",
    six(options="--noise 1,2,3"): "GAIN,FLOOR",
    "frames.tif": "--instrument",
}


def refusal(arguments, capsys):
    assert main(["run", "-o", "out", "-q", *arguments.split()]) == 2
    message = capsys.readouterr().err
    assert message.count("\n") == 1 and message.endswith(".\n")
    return message


@pytest.mark.parametrize("case", REFUSED)
def test_both_interfaces_refuse(case, capsys):
    arguments, call, cause = REFUSED[case]
    printed = refusal(arguments, capsys)
    assert re.search(cause, printed) and "`" not in printed
    with pytest.raises(sb.InputError) as raised:
        call()
    assert re.search(cause, in_options(str(raised.value))) and not re.search(r" --?[a-z]", str(raised.value))


@pytest.mark.parametrize("arguments", ONLY_ON_THE_COMMAND_LINE)
def test_the_command_line_refuses(arguments, capsys):
    assert ONLY_ON_THE_COMMAND_LINE[arguments] in refusal(arguments, capsys)


@pytest.mark.parametrize(
    ("name", "options", "settings"),
    [
        *((name, "", {}) for name in list(ARRAYS)[: list(ARRAYS).index("small")]),
        ("constant", "--states 5 --rank 20", {"n_states": 5, "rank": 20}),
        ("small", "--states 32 --rank 2", {"n_states": 32, "rank": 2}),
        ("odd_mosaic", "--instrument mosaic", {"instrument": make.mosaic()}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_both_interfaces_give_a_sound_result(name, options, settings, tmp_path):
    report = [] if name in ("zeros", "one_pixel", "huge_units") else ["--no-report"]
    assert main(["run", *shlex.split(six(f"{name}.npy", options)), *report, "-o", str(tmp_path / "out")]) == 0
    analysis = sb.analyze(ARRAYS[name], **{"instrument": SIX} | settings)
    written = tifffile.imread(tmp_path / "out/stokes.tif").reshape(analysis.stokes.shape)
    assert np.array_equal(written, analysis.stokes.astype(np.float32))
    assert sb.is_physical(written).all() and sb.is_physical(analysis.fit.states.T).all()
    assert np.isfinite(written).all() and np.isfinite(analysis.fit.maps).all() and analysis.fit.maps.min() >= 0


def test_an_image_that_cannot_fit_in_memory_is_sent_to_tiles(monkeypatch, capsys):
    monkeypatch.setattr("stokesbtd.prepare.memory._installed_memory", lambda: 4 * FRAMES.nbytes)
    assert "ome.zarr" in refusal(six(), capsys)
    with pytest.raises(sb.InputError, match="run_series"):
        analyze()


def test_names_stay_text(tmp_path, capsys):
    names = ["$a^$", "<b>&amp;", "=1+1", "two words", "偏光", "ω'\""]
    source, out = tmp_path / "$\\x{$ <i> =данные 偏光.tif", tmp_path / "=out $HOME <1>"
    tifffile.imwrite(source, FRAMES, imagej=True, metadata={"axes": "CYX", "Labels": names})
    assert main(["recover", str(source), "--instrument", "six-state", "-o", str(out)]) == 0
    assert ", ".join(names) in capsys.readouterr().out
    assert json.loads((out / "run.json").read_text())["input"]["channel_names"] == names
    with tifffile.TiffFile(out / "stokes.tif") as tiff:
        assert source.name in tiff.imagej_metadata["Info"]
        assert ", ".join(names) in tiff.imagej_metadata["Info"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on address space and file size")
@pytest.mark.parametrize(
    ("limit", "shape", "status", "cause"),
    [
        ("RLIMIT_AS", (6, 16384, 16385), 2, "-o NAME.ome.zarr"),
        ("RLIMIT_AS", (6, 8192, 8192), 1, "not enough memory"),
        ("RLIMIT_FSIZE", (6, 1024, 1024), 1, "free space"),
    ],
)
def test_a_small_machine_gets_a_sentence_and_no_partial_results(limit, shape, status, cause, tmp_path):
    import resource

    write_header(tmp_path / "large.npy", shape)
    cap = 3 * 2**29 if limit == "RLIMIT_AS" else 2**22
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "stokesbtd",
            "recover",
            *six("large.npy", "--method pinv -q --no-report -o out").split(),
        ],
        cwd=tmp_path,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(getattr(resource, limit), (cap, cap)),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr.count("\n")) == (status, 1) and cause in done.stderr
    assert list(tmp_path.iterdir()) == [Path(tmp_path, "large.npy")]
