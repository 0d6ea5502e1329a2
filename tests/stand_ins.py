"""Small simulated files under the names that the examples in the docs use."""

import json
from functools import cache

import colour_scenes
import imagecodecs
import numpy as np
import tifffile
from ingredients import as_mosaic

import stokesbtd as sb
from stokesbtd.core.matrix import mix

SHAPE = (64, 80)
DARK = 100
PIXEL_SIZE = 0.5


@cache
def scene(size=4):
    return sb.simulate.regions(SHAPE, 3, instrument=np.eye(size), seed=2)


def counts(instrument, stokes=None, seed=0):
    """12-bit frames of the scene, with a dark level and a little noise."""
    matrix = np.asarray(instrument)
    clean = mix(matrix, scene(matrix.shape[1]).stokes if stokes is None else stokes)
    return np.random.default_rng(seed).normal(600 * clean + DARK, 4).round().astype(np.uint16)


def write_stack(path, frames, axes="CYX", **options):
    names = [f"State{index}" for index in range(frames.shape[-3])]
    size = {"PhysicalSizeX": PIXEL_SIZE, "PhysicalSizeY": PIXEL_SIZE}
    metadata = {"axes": axes, "Channel": {"Name": names}} | size
    tifffile.imwrite(path, frames, ome=True, photometric="minisblack", metadata=metadata, **options)


def write_folder(folder, angles, frames):
    folder.mkdir()
    for angle, frame in zip(angles, frames, strict=True):
        imagecodecs.imwrite(folder / f"angle_{angle:g}.png", frame)


def write_all(folder):
    six, microscope, eight = sb.instruments.six_state(), sb.instruments.qlipp(0.05), np.arange(8) * 22.5
    write_stack(folder / "frames.tif", counts(six))
    np.savetxt(folder / "instrument.csv", six, delimiter=",", header="s0,s1,s2,s3", comments="")
    tifffile.imwrite(folder / "stokes_image.tif", scene().stokes.astype(np.float32), photometric="minisblack")
    tifffile.imwrite(folder / "dark.tif", np.full(SHAPE, DARK, np.uint16))
    imagecodecs.imwrite(folder / "mask.png", np.pad(np.full((56, 72), 255, np.uint8), 4))

    linear = counts(sb.instruments.linear())
    write_folder(folder / "polarizer", (0, 45, 90, 135), linear)
    write_folder(folder / "waveplate", eight, counts(sb.instruments.retarder(eight)))
    imagecodecs.imwrite(folder / "camera.png", as_mosaic(linear))
    tinted = (linear[:, None] * np.array([0.7, 1, 0.5])[:, None, None]).astype(np.uint16)
    write_folder(folder / "photographs", (0, 45, 90, 135), np.moveaxis(tinted, 1, -1).copy())
    imagecodecs.imwrite(folder / "colour_camera.png", colour_scenes.mosaic(tinted))

    write_stack(folder / "tissue.tif", counts(microscope))
    write_stack(folder / "blank.tif", counts(microscope, np.multiply.outer([1, 0, 0, 1], np.ones(SHAPE)), seed=1))
    write_stack(folder / "polscope.tif", counts(sb.instruments.polscope(0.03, 5)))
    stated = {"Calibration scheme": "4-State", "Swing (waves)": 0.05, "Wavelength (nm)": 532, "Black level": DARK}
    (folder / "calibration_metadata.txt").write_text(json.dumps({"Calibration": stated}))
    write_stack(folder / "series.ome.tif", np.array([counts(microscope, seed=time) for time in range(3)]), "TCYX")
    write_stack(folder / "slide.tif", np.tile(counts(microscope), (1, 2, 2)), tile=(32, 32))
