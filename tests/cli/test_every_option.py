"""Every choice of every option goes through the whole command, with its report, to a right result."""

import json

import file_samples
import imagecodecs
import numpy as np
import pytest
import stand_ins
import tifffile
from ingredients import srgb

import stokesbtd as sb
from stokesbtd.cli.main import main
from stokesbtd.core.settings import SRGB, Settings, declared

CHOICES = [
    f"--{name} {word}"
    for name, setting in declared(Settings).items()
    if setting.rule
    for word in setting.rule.words
    if word not in (None, setting.default, *SRGB)
]
OTHERS = ["--saturation none", "--noise 4", "--noise 0.01,12", "--rank 6,7,8", "--keep-order", "--tol 0.1 --seed 3"]
OTHERS += ["--mask mask.png", "--birefringence --wavelength 532", "--birefringence"]


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("options")
    stand_ins.write_all(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield folder


@pytest.mark.parametrize(
    "line",
    [f"run {option} --max-iter 40" for option in CHOICES + OTHERS]
    + [f"recover --method {method}" for method in ("patches", "pinv", "cone")],
)
def test_a_choice(line, tmp_path):
    words = [*line.split(), "frames.tif", "--instrument", "six-state", "--dark", "100", "-o", str(tmp_path), "-q"]
    assert main(words) == 0
    inner = np.s_[:, 4:-4, 4:-4]
    found, truth = tifffile.imread(tmp_path / "stokes.tif")[inner], 600 * stand_ins.scene().stokes[inner]
    assert sb.metrics.relative_error(found, truth) < (0.25 if "model" in line else 0.02)
    assert imagecodecs.imread(tmp_path / "report.png").std() > 20


@pytest.mark.parametrize("options", ["--method pinv --zarr-version 0.5", "--method model --zarr-version 0.4"])
def test_a_choice_for_a_series(options, tmp_path):
    line = f"run series.ome.tif --instrument calibration_metadata.txt --workers 1 -q {options} -o"
    assert main([*line.split(), str(tmp_path / "a.zarr")]) == 0
    assert sb.metrics.relative_error(sb.read(tmp_path / "a.zarr", time=1), 600 * stand_ins.scene().stokes) < 0.3
    assert imagecodecs.imread(tmp_path / "a.zarr/report.png").std() > 20


@pytest.mark.parametrize("output", ["out", "out.zarr"])
@pytest.mark.parametrize(
    ("encode", "chunk"),
    [(lambda light: light ** (1 / 2.2), (b"gAMA", (45455).to_bytes(4))), (srgb, (b"sRGB", b"\0"))],
    ids=["gamma", "srgb"],
)
def test_a_declared_encoding_is_undone_unless_overruled(encode, chunk, output, tmp_path):
    (tmp_path / "in").mkdir()
    for angle, light in zip((0, 45, 90, 135), sb.instruments.linear() @ [0.5, 0.15, 0.2], strict=True):
        counts = np.full((20, 30), np.rint(65535 * encode(light)), np.uint16)
        file_samples.png(tmp_path / f"in/{angle}.png", counts, [chunk])
    line = ["recover", str(tmp_path / "in"), "--instrument=linear", "--angles=0:180:45", "--no-report", "--overwrite"]
    for options, degree in (([], 0.5), (["--gamma", "1"], 0.23)):
        assert main([*line, *options, "-o", str(tmp_path / output)]) == 0
        stokes = sb.read(tmp_path / (output if output.endswith("zarr") else "out/stokes.tif"))
        assert np.abs(sb.dolp(stokes) - degree).max() < (0.02 if options else 1e-3)
    assert np.abs(sb.dolp(sb.recover(sb.read(tmp_path / "in"), sb.instruments.linear())) - 0.5).max() < 1e-3


def test_a_lossy_mosaic_is_refused(tmp_path, capsys):
    tifffile.imwrite(tmp_path / "a.tif", (imagecodecs.imread("camera.png") // 8).astype(np.uint8), compression="jpeg")
    assert main(["recover", str(tmp_path / "a.tif"), "--instrument", "mosaic", "-o", str(tmp_path / "out")]) == 2
    assert "JPEG compression" in capsys.readouterr().err


def test_unequal_sides_of_a_pixel_reach_every_output(tmp_path):
    sides = {"axes": "CYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 2.0}
    tifffile.imwrite(tmp_path / "a.ome.tif", tifffile.imread("frames.tif"), metadata=sides)
    for output, image in (("out", "out/stokes.tif"), ("out.zarr", "out.zarr")):
        words = [
            "run",
            str(tmp_path / "a.ome.tif"),
            "--instrument=six-state",
            "--no-report",
            "-o",
            str(tmp_path / output),
        ]
        assert main(words) == 0
        origin = sb.read(tmp_path / image).origin
        assert (origin.pixel_width, origin.pixel_height) == (0.5, 2.0)
        rows = json.loads((tmp_path / output / "run.json").read_text())["fit"]["table"]
        assert [row["area_um2"] for row in rows] == [row["area_px"] for row in rows]


def test_settings_of_a_calibration_that_are_not_applied_are_named(tmp_path, capsys):
    summary = {"~ Swing (fraction)": 0.03, "~ Mirror": "Yes", "~ Azimuth Reference (degrees)": 30}
    (tmp_path / "metadata.txt").write_text(json.dumps({"Summary": summary}))
    words = ["recover", "polscope.tif", "--instrument", str(tmp_path / "metadata.txt"), "--no-report"]
    assert main([*words, "-o", str(tmp_path / "out")]) == 0
    assert "--flip --offset 150" in capsys.readouterr().out


def test_a_plane_of_a_store_that_was_never_written_is_refused(tmp_path, capsys):
    data = np.array([tifffile.imread("frames.tif")] * 2)[:, :, None]
    data[1] = 0
    words = ["recover", str(file_samples.ome_zarr(tmp_path / "a.zarr", data)), "--instrument=six-state", "--times=1"]
    assert main([*words, "-o", str(tmp_path / "out")]) == 2
    assert "never acquired" in capsys.readouterr().err
