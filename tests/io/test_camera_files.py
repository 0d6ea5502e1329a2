from pathlib import Path

import imagecodecs
import numpy as np
import OpenEXR
import pytest
import tifffile
from colour_scenes import LINEAR, expose, regions
from hypothesis import given
from hypothesis import strategies as st
from ingredients import srgb
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import stokesbtd as sb
from stokesbtd.cli.main import main

COUNTS = np.random.default_rng(0).integers(0, 4096, (4, 6, 9), np.uint16)
SIZE = {"width": 9, "height": 6}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def packed(counts, pixel_format):
    if pixel_format == "Mono12p":  # one stream of bits, from the lowest
        return sum(int(count) << 12 * place for place, count in enumerate(counts.flat)).to_bytes(
            counts.size * 3 // 2, "little"
        )
    pairs = counts.reshape(-1, 2).tolist()
    return bytes(byte for a, b in pairs for byte in (a // 16, a % 16 + b % 16 * 16, b // 16))


@pytest.mark.parametrize(
    ("pixel_format", "pixels"),
    [
        ("Mono8", [0x21, 0x43, 0x65] * 2),
        ("mono16", [0x4321, 0x2165, 0x6543]),
        ("Mono12p", [0x321, 0x654] * 2),
        ("MONO12PACKED", [0x213, 0x654] * 2),
    ],
)
def test_the_bits_of_each_pixel_format(pixel_format, pixels):
    Path("a.raw").write_bytes(bytes.fromhex("214365" * 2))
    assert sb.read("a.raw", width=len(pixels), height=1, pixel_format=pixel_format).intensities.tolist() == [[pixels]]


@given(st.sampled_from(["Mono12p", "Mono12Packed"]), st.integers(0, 5), st.integers(0, 8))
def test_any_region_of_packed_frames(tmp_path_factory, pixel_format, top, left):
    path = tmp_path_factory.mktemp("packed") / "frames.bin"
    path.write_bytes(packed(COUNTS, pixel_format))
    stack = sb.read(path, pixel_format=pixel_format, region=np.s_[top:, left:], **SIZE)
    assert_array_equal(stack.intensities, COUNTS[:, top:, left:])


def test_a_folder_of_headerless_frames_with_a_dark_one():
    Path("in").mkdir()
    for name, frame in zip(("a_0", "a_45", "a_90", "a_135", "dark"), [*COUNTS, 0 * COUNTS[0] + 7], strict=True):
        Path(f"in/{name}.RAW").write_bytes(packed(frame, "Mono12p"))
    options = "--width 9 --height 6 --pixel-format Mono12p --dark in/dark.RAW --method pinv --no-report"
    assert main(f"recover in --instrument linear --angles 0:180:45 {options} -o out".split()) == 0
    assert_allclose(tifffile.imread("out/stokes.tif"), sb.recover(COUNTS - 7.0, LINEAR, method="pinv"), atol=1e-2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "no header.*`width`"),
        (SIZE, "all three"),
        (SIZE | {"pixel_format": "YUV"}, "Mono12Packed"),
        ({"width": 10, "height": 6, "pixel_format": "Mono16"}, "432 bytes but a frame"),
        ({"width": 9, "height": 3, "pixel_format": "Mono12p"}, "pairs"),
        ({"width": 2**40, "height": 1, "pixel_format": "Mono8"}, "whole number"),
    ],
)
def test_a_headerless_file_must_fit_what_is_said(options, cause):
    COUNTS.tofile("a.raw")
    with pytest.raises(sb.InputError, match=cause):
        sb.read("a.raw", **options)


@pytest.mark.parametrize("header", [b"P5\n9 6\n4095\n", b"P5 # by a camera 1 2\r\n#\n9\t6 4095 "])
def test_pgm_keeps_its_counts(header):
    Path("a.pgm").write_bytes(header + COUNTS[0].astype(">u2").tobytes())
    assert_array_equal(sb.read("a.pgm").intensities, COUNTS[:1])
    Path("a.pgm").write_bytes(Path("a.pgm").read_bytes()[:-1])
    with pytest.raises(sb.InputError, match="truncated"):
        sb.read("a.pgm")


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_exr_as_grey_as_photographs_and_as_named_frames(dtype):
    frames = (COUNTS / 64).astype(dtype)
    for index, frame in enumerate(frames):
        OpenEXR.File({}, {"Y": frame}).write(f"grey{index}.exr")
        OpenEXR.File({}, {"R": frame, "G": 2 * frame, "B": 4 * frame}).write(f"rgb{index}.exr")
    OpenEXR.File({}, {f"pol{45 * index}": frame for index, frame in enumerate(frames)}).write("all.exr")
    assert_array_equal(sb.read("grey*.exr").intensities, frames)
    assert_array_equal(sb.read("all.exr").intensities, frames)
    assert_array_equal(sb.read("rgb*.exr").intensities, frames[:, None] * np.array([1, 2, 4])[:, None, None])
    Path("all.exr").write_bytes(Path("all.exr").read_bytes()[:-40])
    with pytest.raises(sb.InputError, match="damaged"):
        sb.read("all.exr")


def test_jpeg_photographs_are_srgb_and_no_mosaic():
    light = np.tensordot(LINEAR, [1, 0.4, 0.2], 1)[:, None, None, None] * np.full((32, 32, 3), [0.9, 0.6, 0.3])
    for index, frame in enumerate(np.rint(255 * srgb(light)).astype(np.uint8)):
        Image.fromarray(frame).save(f"p{index}.JPG", quality=98)
    assert_allclose(sb.dolp(sb.recover(sb.read("."), LINEAR)), 0.2**0.5, atol=0.02)
    Image.fromarray(frame[..., 0]).save("raw.jpg")
    with pytest.raises(sb.InputError, match="JPEG compression"):
        sb.recover(sb.read("raw.jpg"), sb.instruments.mosaic())
    Path("raw.jpg").write_bytes(Path("raw.jpg").read_bytes()[:-8])
    with pytest.raises(sb.InputError, match="truncated"):
        sb.read("raw.jpg")


def test_a_snapshot_beside_the_frames_is_no_frame():
    for index, frame in enumerate(COUNTS):
        imagecodecs.imwrite(f"p{index}.png", frame)
        Image.new("RGB", (5, 5)).save(f"p{index}.jpg")
    assert_array_equal(sb.read(".").intensities, COUNTS)


@pytest.mark.parametrize("split", ["", "1x4"])
def test_views_are_cut_apart_and_aligned(split):
    truth = regions((140, 140))[0][:, 0]
    offsets = [(3, 6), (9, 6), (6, 2), (6, 10)]
    views = [frame[y : y + 128, x : x + 128] for frame, (y, x) in zip(expose(truth, 5), offsets, strict=True)]
    tifffile.imwrite("views.tif", np.block([views] if split else [views[:2], views[2:]]).astype(np.float32))
    assert main(f"recover views.tif --instrument linear --angles 0:180:45 -o out --split {split}".split()) == 0
    assert sb.metrics.error_db(tifffile.imread("out/stokes.tif")[:, 8:-8, 8:-8], truth[:, 14:126, 14:126]) < -30


def test_folders_go_on_past_a_damaged_frame_and_replace_nothing():
    Path("video").mkdir()
    for index in range(3):
        imagecodecs.imwrite(f"video/f{index}.png", np.tile([[350, 700], [300, 650]], (8, 8)).astype(np.uint16) + index)
    Path("video/f0.png").write_bytes(b"")
    options = {"method": "pinv", "report": False}
    with pytest.raises(sb.InputError, match=r"1 of 3 planes.*f0"):
        sb.run_folders("video", sb.instruments.mosaic(), "out", **options)
    assert_allclose([tifffile.imread(f"out/f{index}/stokes.tif")[0, 4, 4] for index in (1, 2)], [1002, 1004])
    for output, cause in (("out", "already holds"), ("video", "holds the input")):
        with pytest.raises(sb.InputError, match=cause):
            sb.run_folders("video", sb.instruments.mosaic(), output, **options)
