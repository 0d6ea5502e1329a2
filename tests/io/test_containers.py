"""Every container gives the exact pixels, whole and by region, and an error once it is damaged."""

import logging
import pickle
import struct
import subprocess
import sys
import tracemalloc
import zlib
from functools import partial

import file_samples as files
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import stokesbtd as sb

pytestmark = pytest.mark.lowest

WORDS, BYTES = files.pixels(4, 37, 45), files.pixels(4, 37, 45, dtype=np.uint8)
LAST = np.moveaxis(WORDS, 0, -1)


def grey(frames, alpha=False):
    return np.stack([frames] * 3 + [np.full_like(frames, np.iinfo(frames.dtype).max)] * alpha, axis=-1)


def folder_of(write, suffix, frames):
    return lambda d: (
        files.one_file_a_frame(d / "f", frames, [f"a{a}{suffix}" for a in (0, 45, 90, 135)], write)[0].parent
    )


CONTAINERS = {
    "plain": lambda d: files.tiff(d / "a.tif", WORDS, metadata=None),
    "shaped": lambda d: files.tiff(d / "a.tif", WORDS),
    "big-endian": lambda d: files.tiff(d / "a.tif", WORDS, byteorder=">"),
    "bigtiff": lambda d: files.tiff(d / "a.tif", WORDS, bigtiff=True, metadata=None),
    "page by page": lambda d: files.tiff_by_page(d / "a.tif", WORDS),
    "bare pages": lambda d: files.tiff_by_page(d / "a.tif", WORDS, metadata=None),
    "lzw strips": lambda d: files.tiff(d / "a.tif", WORDS, compression="lzw", rowsperstrip=8, metadata=None),
    "8-bit lossless jpeg": lambda d: files.tiff(
        d / "a.tif", BYTES, compression="jpeg", compressionargs={"lossless": True}
    ),
    "packbits": lambda d: files.tiff(d / "a.tif", WORDS, compression="packbits"),
    "deflate tiles": lambda d: files.tiff(d / "a.tif", WORDS, compression="zlib", predictor=True, tile=(16, 32)),
    "bare tiles": lambda d: files.tiff(d / "a.tif", WORDS, tile=(16, 16), metadata=None),
    "planes tagged RGBA": lambda d: files.tiff(d / "a.tif", WORDS, photometric="rgb", planarconfig="separate"),
    "compressed RGBA planes": lambda d: files.tiff(
        d / "a.tif", WORDS, photometric="rgb", planarconfig="separate", compression="zstd", tile=(16, 16)
    ),
    "interleaved RGBA": lambda d: files.tiff(d / "a.tif", LAST, photometric="rgb", compression="lzw"),
    "grey pages as RGB": lambda d: files.tiff(d / "a.tif", grey(WORDS), photometric="rgb", metadata=None),
    "imagej channels": lambda d: files.tiff(d / "a.tif", WORDS, imagej=True, metadata={"axes": "CYX"}),
    "imagej slices": lambda d: files.tiff(d / "a.tif", WORDS, imagej=True, metadata={"axes": "ZYX"}),
    "imagej, one directory": lambda d: files.tiff(d / "a.tif", WORDS, imagej=True, truncate=True),
    "ome": lambda d: files.ome_tiff(d / "a.ome.tif", WORDS, "CYX"),
    "ome, compressed": lambda d: files.ome_tiff(d / "a.ome.tif", WORDS, "CYX", compression="zlib"),
    "ome, big-endian": lambda d: files.ome_tiff(d / "a.ome.tif", WORDS, "CYX", byteorder=">"),
    "micro-manager stack": lambda d: files.micromanager_stack(d / "m", WORDS[None, None, None], files.STATES),
    "micro-manager 1.4": lambda d: files.micromanager_folder(d / "m", WORDS[None, None, None], files.STATES, "1.4"),
    "micro-manager 2.0": lambda d: files.micromanager_folder(d / "m", WORDS[None, None, None], files.STATES, "2.0"),
    "micro-manager, never closed": lambda d: files.micromanager_stack(
        d / "m", WORDS[None, None, None], files.STATES, closed=False
    ),
    "ndtiff": lambda d: files.ndtiff(d / "n", [({"channel": n}, f) for n, f in zip(files.STATES, WORDS, strict=True)]),
    "white is zero": lambda d: files.tiff(d / "a.tif", ~WORDS, photometric="miniswhite"),
    "ome, white is zero": lambda d: files.ome_tiff(d / "a.ome.tif", ~WORDS, "CYX", photometric="miniswhite"),
    "8-bit files, white is zero": folder_of(
        partial(files.tiff, photometric="miniswhite", compression="lzw"), ".tif", ~BYTES
    ),
    "npy": lambda d: files.npy(d / "a.npy", WORDS),
    "npy, frames last": lambda d: files.npy(d / "a.npy", LAST.copy()),
    "npy, Fortran order": lambda d: files.npy(d / "a.npy", np.asfortranarray(WORDS)),
    "npy files": folder_of(files.npy, ".npy", WORDS),
    "tiff files": folder_of(files.tiff, ".TIF", WORDS),
    "png, 16 bits": folder_of(files.png, ".png", WORDS),
    "png, 16 bits as RGB": folder_of(files.png, ".png", grey(WORDS)),
    "png, frames as RGBA": lambda d: files.png(d / "a.png", LAST),
    "8-bit png as RGBA": folder_of(files.png, ".png", grey(BYTES, alpha=True)),
    "8-bit bmp": folder_of(files.bmp, ".bmp", BYTES),
    "8-bit bmp as RGB": folder_of(files.bmp, ".bmp", grey(BYTES)),
    "ome-zarr 0.4": lambda d: files.ome_zarr(d / "a.zarr", WORDS[None, :, None], version="0.4"),
    "ome-zarr, Blosc": lambda d: files.ome_zarr(  # noise that does not compress is stored as it is
        d / "a.zarr", WORDS[None, :, None], version="0.4", chunks=(1, 1, 1, 37, 45), compressors={"id": "blosc"}
    ),
    "ome-zarr 0.5": lambda d: files.ome_zarr(d / "a.zarr", WORDS[None, :, None], chunks=(1, 4, 1, 32, 32)),
    "ome-zarr, sharded": lambda d: files.ome_zarr(
        d / "a.zarr", WORDS[None, :, None], chunks=(1, 1, 1, 32, 32), shards=(1, 4, 1, 64, 64)
    ),
}


def truth(kind):
    return BYTES if kind.startswith("8-bit") else WORDS


@pytest.mark.parametrize("kind", CONTAINERS)
def test_exact_pixels_whole_and_by_region(kind, tmp_path):
    source = CONTAINERS[kind](tmp_path)
    for n_frames in (None, 4):
        stack = sb.read(source, n_frames=n_frames)
        np.testing.assert_array_equal(stack, truth(kind), strict=True)
    dataset = pickle.loads(pickle.dumps(sb.open_dataset(source, channels=[3, 0, 2], n_frames=3)))

    @given(st.integers(0, 36), st.integers(1, 37), st.integers(0, 44), st.integers(1, 45))
    def by_region(top, height, left, width):
        rows, columns = slice(top, top + height), slice(left, left + width)
        found = dataset.read(next(dataset.planes()), rows, columns)
        np.testing.assert_array_equal(found, truth(kind)[[3, 0, 2], rows, columns])

    by_region()


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_cut_file_gives_an_error_or_the_exact_pixels(kind, tmp_path, capfd):
    source = CONTAINERS[kind](tmp_path)
    victim = max([source] if source.is_file() else source.rglob("*"), key=lambda f: f.is_file() and f.stat().st_size)
    whole = victim.read_bytes()
    n_errors = 0
    for length in np.linspace(0, len(whole) - 1, 100).astype(int):
        victim.write_bytes(whole[:length])
        try:
            np.testing.assert_array_equal(sb.read(source), truth(kind), strict=True)
        except sb.InputError:
            n_errors += 1
    assert n_errors > 80
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", ["bare pages", "ome", "lzw strips"])
def test_damage_is_found_with_logging_turned_off(kind, tmp_path):
    path = CONTAINERS[kind](tmp_path)
    whole = path.read_bytes()
    logging.disable()
    try:
        for length in range(len(whole) // 2, len(whole) - 20, 97):
            path.write_bytes(whole[:length])
            with pytest.raises(sb.InputError, match="damaged"):
                sb.read(path)
    finally:
        logging.disable(logging.NOTSET)


@pytest.mark.parametrize("options", [{"version": "0.4"}, {"shards": (1, 4, 1, 64, 64)}])
def test_an_absent_zarr_chunk_is_the_fill_value(options, tmp_path):
    data = files.pixels(2, 4, 1, 70, 70)
    data[0, 3] = data[0, 1, :, 64:] = data[1] = 0
    store = files.ome_zarr(tmp_path / "a.zarr", data, **options)
    for time in range(2):
        np.testing.assert_array_equal(sb.read(store, time=time), data[time, :, 0])


@pytest.mark.parametrize("fault", [(2, struct.pack("<H", 99)), (8, struct.pack("<I", 2**31))], ids=["type", "offset"])
def test_an_invalid_private_tag_is_not_damage(fault, tmp_path):
    path = files.tiff(tmp_path / "a.tif", WORDS, extratags=[(65000, "s", 0, "a vendor's note", False)])
    with tifffile.TiffFile(path) as tiff:
        entries = [page.tags[65000].offset for page in tiff.pages]
    with path.open("r+b") as file:
        for entry in entries:
            file.seek(entry + fault[0])
            file.write(fault[1])
    code = "import sys, stokesbtd as sb; print(sb.read(sys.argv[1]).intensities.sum())"
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)  # without pytest's log
    assert (done.stdout.strip(), done.stderr) == (str(WORDS.sum()), "")


@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize("kind", ["imagej channels", "imagej slices", "shaped", "ome"])
def test_pages_that_keep_the_description_of_their_stack(kind, compression, tmp_path):
    description = tifffile.tiffcomment(CONTAINERS[kind](tmp_path))
    write = partial(files.tiff, description=description, metadata=None, compression=compression)
    np.testing.assert_array_equal(sb.read(folder_of(write, ".tif", WORDS)(tmp_path)), WORDS)


def test_a_stack_with_one_directory_is_not_taken_for_a_split_page(tmp_path):
    path = CONTAINERS["imagej, one directory"](tmp_path)
    tifffile.tiffcomment(path, tifffile.tiffcomment(path) + "note=moved to the end\n" * 20)
    np.testing.assert_array_equal(sb.read(path), WORDS)


def huge_png(path):
    data = bytearray(files.png(path, BYTES[0]).read_bytes())
    data[16:24] = struct.pack(">II", 60000, 60000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)


def huge_tiff(path):
    with tifffile.TiffFile(files.tiff(path, WORDS[0], compression="zlib", metadata=None), mode="r+b") as tiff:
        for name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages[0].tags[name].overwrite(60000)


def huge_npy(path):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (4, 60000, 60000)})


def endless_ome(path):
    files.ome_tiff(path, WORDS, "CYX")
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('SizeT="1"', 'SizeT="900000000"').encode())


@pytest.mark.parametrize("write", [huge_png, huge_tiff, huge_npy, endless_ome])
def test_a_huge_header_is_refused_before_memory_is_allocated(write, tmp_path):
    write(tmp_path / "huge")
    tracemalloc.start()
    try:
        with pytest.raises(sb.InputError, match="above the limit"):
            sb.read(tmp_path / "huge")
        assert tracemalloc.get_traced_memory()[1] < 2e7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"s0,s1\n", "not an image"), (b"\xff\xd8\xff\xe0", "damaged"), (b"II*\0\0\0\0\0", "damaged")],
)
def test_other_files_are_named(content, message, tmp_path):
    (tmp_path / "a.tif").write_bytes(content)
    with pytest.raises(sb.InputError, match=f"a.tif.*{message}"):
        sb.read(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (WORDS.astype(complex), "complex"),
        (WORDS.astype(object), "object"),
        (WORDS[:0], "empty"),
        (WORDS[0, 0], "shape"),
    ],
)
def test_arrays_that_are_not_frames(array, message, tmp_path):
    with pytest.raises(sb.InputError, match=message):
        sb.read(files.npy(tmp_path / "a.npy", array))


def test_unequal_files_and_pages_name_both_sizes(tmp_path):
    frames = [*WORDS[:3], WORDS[3, :20]]
    for source in (
        files.one_file_a_frame(tmp_path, frames, ["0.tif", "1.tif", "2.tif", "3.tif"]),
        files.tiff_by_page(tmp_path / "pages.tif", frames, metadata=None),
    ):
        with pytest.raises(sb.InputError, match=r"20.*37|37.*20"):
            sb.read(source)


def test_colour_is_not_taken_for_grey(tmp_path):
    colour = files.pixels(4, 20, 30, 3, dtype=np.uint8)
    paths = files.one_file_a_frame(tmp_path, colour, ["0.png", "1.png", "2.png", "3.png"], files.png)
    with pytest.raises(sb.InputError, match="raw grey image"):
        sb.recover(sb.read(paths[0], n_frames=1), sb.instruments.mosaic())
    files.png(paths[0], colour[0, ..., 0])
    with pytest.raises(sb.InputError, match="colour image"):
        sb.read(paths)


def test_reading_a_tiff_imports_neither_zarr_nor_dask(tmp_path):
    code = "import sys, stokesbtd as sb; sb.read(sys.argv[1]); assert not {'zarr', 'dask', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code, files.tiff(tmp_path / "a.tif", WORDS)], check=True)
