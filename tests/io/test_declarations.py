"""What a file declares about its values and the size of its pixels is honoured, or refused by name."""

import struct
import zlib
from functools import partial

import file_samples as files
import imagecodecs
import numpy as np
import pytest
import tifffile

import stokesbtd as sb

pytestmark = pytest.mark.lowest

WORDS, BYTES = files.pixels(4, 32, 48), files.pixels(4, 32, 48, dtype=np.uint8)
GREY = BYTES[0]
RAMP = np.linspace(0, 1, 256)
SRGB = imagecodecs.cms_profile("srgb")
NAMES = ["0.png", "45.png", "90.png", "135.png"]


def power(exponent):
    return imagecodecs.cms_profile("gray", gamma=exponent)


def gama(inverse):
    return b"gAMA", struct.pack(">I", inverse)


def iccp(profile):
    return b"iCCP", b"name\0\0" + zlib.compress(profile)


def exif(code, value):
    return b"eXIf", struct.pack(">2sHIHHHIHxxI", b"MM", 42, 8, 1, code, 3, 1, value, 0)


def exif_with(code, kind, value):
    """One tag in the EXIF directory proper: a short, or a rational that follows the directory."""
    first = struct.pack("<2sHIHHHIII", b"II", 42, 8, 1, 34665, 4, 1, 26, 0)
    return b"eXIf", first + struct.pack("<HHHIII2I", 1, code, kind, 1, 44 if kind == 5 else value, 0, value, 10)


def transfer(curve):
    return [(301, "H", 256, np.rint(65535 * curve).astype(np.uint16), False)]


def bmp(path, space, gamma=0.0):
    header = struct.pack("<IiiHH40x4s36x3I", 108, 48, -32, 1, 24, space[::-1], *[round(gamma * 2**16)] * 3)
    data = np.repeat(GREY, 3).tobytes()
    path.write_bytes(struct.pack("<2sI4xI", b"BM", 122 + len(data), 122) + header + data)
    return path


@pytest.mark.parametrize(
    ("write", "gamma"),
    [
        (lambda p: files.png(p, GREY), None),
        (lambda p: files.png(p, GREY, [gama(45455)]), 2.2),
        (lambda p: files.png(p, GREY, [gama(100000)]), None),
        (lambda p: files.png(p, GREY, [gama(45455), (b"sRGB", b"\0")]), "srgb"),
        (lambda p: files.png(p, GREY, [gama(45455), iccp(power(1.8))]), 1.8),
        (lambda p: files.png(p, np.dstack([GREY] * 3), [iccp(SRGB)]), "srgb"),
        (lambda p: files.png(p, GREY, [(b"cICP", bytes([1, 13, 0, 1]))]), "srgb"),
        (lambda p: files.png(p, GREY, [gama(45455), (b"cICP", bytes([1, 8, 0, 1]))]), None),
        (lambda p: files.png(p, GREY, [exif_with(40961, 3, 1)]), "srgb"),
        (lambda p: files.png(p, GREY, [exif_with(42240, 5, 22)]), 2.2),
        (lambda p: files.png(p, GREY, [exif(274, 1)]), None),
        (lambda p: files.png(p, GREY, [(b"eXIf", b"MM nonsense")]), None),
        (lambda p: files.tiff(p, GREY, iccprofile=power(2.2)), 2.2),
        (lambda p: files.tiff(p, GREY, iccprofile=power(1.0)), None),
        (lambda p: files.tiff(p, np.dstack([GREY] * 3), photometric="rgb", iccprofile=SRGB), "srgb"),
        (lambda p: files.tiff(p, GREY, extratags=transfer(RAMP**2.4)), 2.4),
        (lambda p: files.tiff(p, GREY, extratags=transfer(RAMP)), None),
        (lambda p: files.bmp(p, GREY), None),
        (lambda p: bmp(p, b"sRGB"), "srgb"),
        (lambda p: bmp(p, bytes(4), 2.2), 2.2),
    ],
)
def test_a_declared_gamma_is_reported_and_the_pixels_stay(write, gamma, tmp_path):
    stack = sb.read(write(tmp_path / "a"))
    assert stack.origin.gamma == gamma
    np.testing.assert_array_equal(stack, GREY[None])


def test_files_pages_and_positions_must_agree_on_their_gamma(tmp_path):
    paths = [files.png(tmp_path / name, frame, [gama(45455)]) for name, frame in zip(NAMES, BYTES, strict=True)]
    assert sb.read(paths).origin.gamma == 2.2
    files.png(paths[2], GREY)
    pages = files.tiff(files.tiff(tmp_path / "a.tif", GREY, iccprofile=power(2.2)), GREY, append=True)
    series = WORDS.reshape(2, 4, 16, 48)
    positions = [files.tiff(tmp_path / f"{gamma}.tif", series, iccprofile=power(gamma)) for gamma in (1.0, 2.2)]
    for read, source in ((sb.read, paths), (sb.read, pages), (partial(sb.open_dataset, axes="TCYX"), positions)):
        with pytest.raises(sb.InputError, match=r"no gamma.* gamma of 2\.2|gamma of 2\.2.* no gamma"):
            read(source)


def turned(orientation):
    return [(274, "H", 1, orientation, False)]


def table(curve):
    return np.tile(np.rint(65535 * curve).astype(np.uint16), (3, 1))


def turned_second_page(path):
    with tifffile.TiffWriter(path) as writer:
        for frame, orientation in zip(WORDS, (1, 3, 1, 1), strict=True):
            writer.write(frame, metadata=None, extratags=turned(orientation))
    return path


def imagej(path, line, **options):
    return files.tiff(path, GREY, description=f"ImageJ=1.54f\n{line}\n", metadata=None, **options)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (lambda p: files.tiff(p, WORDS, extratags=turned(4)), "orientation 4"),
        (turned_second_page, "orientation 3"),
        (lambda p: files.png(p, GREY, [exif(274, 6)]), "orientation 6"),
        (lambda p: files.png(p, GREY, after=[exif(274, 2)]), "orientation 2"),
        (lambda p: files.tiff(p, WORDS.astype(np.float32), photometric="miniswhite"), "WhiteIsZero"),
        (lambda p: files.tiff(p, WORDS.astype(np.int16), photometric="miniswhite"), "WhiteIsZero"),
        (lambda p: imagej(p, "", photometric="miniswhite"), "WhiteIsZero"),
        (lambda p: imagej(p, "cf=0\nc0=-100\nc1=2"), "calibration function"),
        (lambda p: files.png(p, GREY, [(b"cICP", bytes([9, 16, 0, 1]))]), "transfer curve"),
        (lambda p: files.tiff(p, GREY, extratags=transfer(np.sin(RAMP * np.pi / 2))), "transfer curve"),
        (lambda p: files.tiff(p, GREY, iccprofile=b"not a profile"), "colour profile"),
        (lambda p: files.tiff(p, GREY, photometric="palette", colormap=table(RAMP[::-1])), "palette"),
        (lambda p: files.tiff(p, GREY, photometric="palette", colormap=table(RAMP**2)), "palette"),
        (lambda p: files.tiff(p, np.dstack(BYTES), photometric="separated"), "CMYK"),
        (lambda p: files.tiff(p, np.dstack(BYTES[:2]), extrasamples=["assocalpha"]), "alpha"),
        (lambda p: files.png(p, np.dstack(BYTES[[0, 0, 0, 1]])), "alpha"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(write, name, tmp_path):
    with pytest.raises(sb.InputError, match=f"a.img .*{name}"):
        sb.read(write(tmp_path / "a.img"))


def test_white_is_zero_counts_down_from_the_bits_in_use(tmp_path):
    path = files.tiff(tmp_path / "a.tif", np.full((2, 2), 0xFFFF, np.uint16), photometric="miniswhite", metadata=None)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        tiff.pages[0].tags["BitsPerSample"].overwrite(12)
    assert not sb.read(path).intensities.any()
    path = files.tiff(tmp_path / "b.tif", GREY > 99, photometric="miniswhite")
    np.testing.assert_array_equal(sb.read(path), GREY[None] <= 99)


def test_a_straight_palette_and_a_missing_photometric_tag_change_nothing(tmp_path):
    path = files.tiff(tmp_path / "a.tif", GREY, photometric="palette", colormap=table(RAMP * 255 / 256))
    np.testing.assert_array_equal(sb.read(path), GREY[None])
    content = files.tiff(path, GREY).read_bytes()
    path.write_bytes(content.replace(struct.pack("<HH", 262, 3), struct.pack("<HH", 263, 3), 1))
    np.testing.assert_array_equal(sb.read(path), GREY[None])


@pytest.mark.parametrize(
    ("compression", "options", "name"),
    [
        ("lzw", {}, ""),
        ("jpeg", {}, "JPEG"),
        ("jpeg", {"lossless": True}, ""),
        ("jpeg2000", {"level": 30, "reversible": False}, "JPEG 2000"),
        ("jpeg2000", {"reversible": True}, ""),
        ("webp", {"level": 50, "lossless": False}, "WebP"),
        ("webp", {"lossless": True}, ""),
        ("lerc", {"level": 4}, "LERC"),
        ("lerc", {}, ""),
        ("jpegxr", {"level": 0.5}, "JPEG XR"),
        ("jpegxl", {"level": 50}, "JPEG XL"),
    ],
)
def test_lossy_compression_is_named(compression, options, name, tmp_path):
    image, photometric = (np.dstack([GREY] * 3), "rgb") if compression == "webp" else (GREY, "minisblack")
    for file in ("0.tif", "1.tif"):
        files.tiff(tmp_path / file, image, photometric=photometric, compression=compression, compressionargs=options)
    assert np.array_equal(tifffile.imread(tmp_path / "0.tif"), image) == (not name)
    assert sb.open_dataset(tmp_path, n_frames=1).origin.lossy == name


def test_a_lossy_file_does_not_hide_in_a_series(tmp_path):
    paths = files.tiff(tmp_path / "0.tif", GREY), files.tiff(tmp_path / "1.tif", GREY, compression="jpeg")
    assert sb.read(paths[1]).origin.lossy == "JPEG"
    with pytest.raises(sb.InputError, match="lossy JPEG"):
        sb.read(paths, n_frames=1, time=1)


def per_centimetre(x, y=None):
    return lambda p: files.tiff(p, WORDS, resolution=(x, y or x), resolutionunit="centimeter")


def in_imagej(resolution, **metadata):
    return lambda p: files.tiff(p, WORDS, imagej=True, resolution=resolution, metadata=metadata)


def in_ome(**sizes):
    return lambda p: files.tiff(p, WORDS, ome=True, metadata={"axes": "CYX", **sizes})


def in_zarr(*scale):
    return lambda p: files.ome_zarr(p, WORDS[None, :, None], scale=(1, 1, *scale))


def in_ndtiff(**summary):
    return lambda p: files.ndtiff(p, [({}, WORDS[0])], **summary)


def in_stack(size):
    return lambda p: files.micromanager_stack(p, WORDS[None, None, None], files.STATES, PixelSize_um=size)


def ndtiff_without_its_index(path):
    (in_ndtiff()(path) / "NDTiff.index").unlink()
    return path


@pytest.mark.parametrize(
    ("write", "width", "height"),
    [
        (lambda p: files.ome_tiff(p, WORDS, "CYX"), 0.325, 0.325),
        (in_ome(PhysicalSizeX=0.5, PhysicalSizeY=2), 0.5, 2),
        (in_ome(PhysicalSizeX=0.5), 0.5, 0.5),
        (in_ome(PhysicalSizeX=352.78, PhysicalSizeY=352.78), None, None),
        (in_imagej((4, 2), unit="micron"), 0.25, 0.5),
        (in_imagej((4, 4), unit="\\u00B5m", yunit="nm"), 0.25, 0.00025),
        (in_imagej((1, 1)), None, None),
        (per_centimetre(2e4, 1e4), 0.5, 1),
        (per_centimetre(40), 250, 250),
        *((per_centimetre(default), None, None) for default in (1, 28, 28.35, 37.79, 118.11)),
        (lambda p: files.tiff(p, WORDS, resolution=(72, 72), resolutionunit="inch"), None, None),
        (in_zarr(1, 2, 0.5), 0.5, 2),
        (in_zarr(3, 1, 1), 1, 1),
        (in_zarr(1, 1, 1), None, None),
        (in_stack(0.325), 0.325, 0.325),
        (in_stack(0), None, None),
        (in_ndtiff(PixelSize_um=0.5), 0.5, 0.5),
        (in_ndtiff(), None, None),
        (ndtiff_without_its_index, None, None),
    ],
)
def test_pixel_size(write, width, height, tmp_path):
    stack = sb.read(write(tmp_path / "a.tif"))
    assert (stack.pixel_size, stack.origin.pixel_height) == (width, height)
