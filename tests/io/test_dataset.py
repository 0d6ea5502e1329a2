import file_samples as files
import numpy as np
import pytest
import tifffile

import stokesbtd as sb

pytestmark = pytest.mark.lowest

DATA = files.pixels(2, 3, 2, 4, 18, 22)  # position, time, z, channel, y, x


def ome_positions(path):
    with tifffile.TiffWriter(path, ome=True) as writer:
        for planes in DATA:
            writer.write(planes.transpose(2, 0, 1, 3, 4), photometric="minisblack", metadata={"axes": "CTZYX"})
    return path


def hyperstacks(folder):
    return [
        files.tiff(folder / f"site{i}.tif", one, imagej=True, metadata={"axes": "TZCYX"}) for i, one in enumerate(DATA)
    ]


def fields():
    return {"B/2/0": DATA[0].swapaxes(1, 2), "C/10/0": DATA[1].swapaxes(1, 2)}


def ndtiff(folder):
    images = [
        ({"position": f"Pos{p}", "time": t, "z": -z, "channel": files.STATES[c]}, DATA[p, t, 1 - z, c])
        for t, p, c, z in np.ndindex(3, 2, 4, 2)
    ]
    return files.ndtiff(folder, images, each=20)


SERIES = {
    "ndtiff": lambda d: ndtiff(d / "n"),
    "one file of an ndtiff": lambda d: ndtiff(d / "n") / "acq_NDTiffStack_1.tif",
    "ndtiff pyramid": lambda d: ndtiff(d / "Full resolution").parent,
    "stack without a prefix": lambda d: files.micromanager_stack(d, DATA, files.STATES, prefix="", closed=False),
    "ome-tiff": lambda d: ome_positions(d / "a.ome.tif"),
    "hyperstacks": hyperstacks,
    "micro-manager 1.4": lambda d: files.micromanager_folder(d, DATA, files.STATES, "1.4"),
    "micro-manager 2.0": lambda d: files.micromanager_folder(d, DATA, files.STATES, "2.0"),
    "micro-manager stack": lambda d: files.micromanager_stack(d, DATA, files.STATES),
    "one file of a stack": lambda d: files.micromanager_stack(d, DATA, files.STATES) / "acq_MMStack_Pos1.ome.tif",
    "plate 0.4": lambda d: files.plate(d / "a.zarr", fields(), "0.4"),
    "plate 0.5": lambda d: files.plate(d / "a.zarr", fields(), "0.5"),
}


def everything(dataset):
    return np.array([dataset.read(plane) for plane in dataset.planes()])


@pytest.mark.parametrize("kind", SERIES)
def test_every_plane_is_found_and_none_is_taken_for_the_whole(kind, tmp_path):
    source = SERIES[kind](tmp_path)
    dataset = sb.open_dataset(source)
    assert dataset.describe() == "2 positions x 3 times x 2 z planes, each 4 frames of 18 x 22 pixels"
    np.testing.assert_array_equal(everything(dataset), DATA.reshape(-1, 4, 18, 22))
    with pytest.raises(sb.InputError, match=r"series of 2 positions.*run_series"):
        sb.read(source)
    picked = sb.read(source, position=1, time=2, z=0, region=np.s_[3:, 4:9])
    np.testing.assert_array_equal(picked, DATA[1, 2, 0, :, 3:, 4:9])


def test_ndtiff_names_and_an_acquisition_that_was_stopped(tmp_path):
    index = ndtiff(tmp_path / "n") / "NDTiff.index"
    whole = index.read_bytes()
    index.write_bytes(whole[: whole.rindex(b'{"position') - 4] + bytes(999))
    stack = sb.read(index.parent, position="Pos0", time=2, z=0)
    np.testing.assert_array_equal(stack, DATA[0, 2, 0])
    assert list(stack.channel_names) == files.STATES
    with pytest.raises(sb.InputError, match="not stored"):
        sb.read(index.parent, position="Pos1", time=2, z=0)
    index.write_bytes(whole[:-9])
    with pytest.raises(sb.InputError, match="index is truncated"):
        sb.open_dataset(index.parent)


def test_ndtiff_with_an_axis_of_the_users_own(tmp_path):
    images = [({"angle": 45 * c, "row": p, "channel": 0}, DATA[p, 0, 0, c]) for p in (1, 0) for c in (2, 0, 3, 1)]
    stack = sb.read(files.ndtiff(tmp_path / "n", images), position="row1")
    np.testing.assert_array_equal(stack, DATA[1, 0, 0])
    assert stack.channel_names == ("angle0", "angle45", "angle90", "angle135")


def test_times_and_z_of_a_single_channel(tmp_path):
    images = [({"time": t, "z": z}, DATA[0, t, z, 0]) for t, z in np.ndindex(3, 2)]
    np.testing.assert_array_equal(sb.read(files.ndtiff(tmp_path / "n", images), time=2, z=1), DATA[0, 2, 1, :1])


def test_waveorders_background_folder(tmp_path):
    files.plate(tmp_path / "bg_0/background.zarr", {"0/0/0": DATA[0, :1, :1].swapaxes(1, 2)})
    files.ome_zarr(tmp_path / "bg_0/reconstruction.zarr", DATA[1].swapaxes(1, 2))
    files.png(tmp_path / "bg_0/preview.png", DATA[1, 0, 0, 0])
    np.testing.assert_array_equal(sb.read(tmp_path / "bg_0"), DATA[0, 0, 0])
    folder = (tmp_path / "bg_0").rename(tmp_path / "monday")
    np.testing.assert_array_equal(sb.read(folder), DATA[1, 0, 0, :1])  # a sample, with its blank beside it
    (folder / "preview.png").unlink()
    np.testing.assert_array_equal(sb.read(folder), DATA[0, 0, 0])
    files.ome_zarr(folder / "sample.zarr", DATA[1].swapaxes(1, 2))
    with pytest.raises(sb.InputError, match=r"background\.zarr, sample\.zarr; name the one"):
        sb.read(folder)


def test_the_axes_that_are_advised_for_a_folder_work(tmp_path):
    data = files.pixels(2, 4, 30, 4)
    files.one_file_a_frame(tmp_path, data, ["t0.npy", "t1.npy"], files.npy)
    with pytest.raises(sb.InputError, match="axes='TCYX'` or `axes='TYXC'"):
        sb.open_dataset(tmp_path, n_frames=4)
    np.testing.assert_array_equal(everything(sb.open_dataset(tmp_path, axes="TYXC")), np.moveaxis(data, -1, 1))


def test_positions_by_name(tmp_path):
    store = files.plate(tmp_path / "a.zarr", fields())
    for name in ("C/10/0", "C/10", "C", "1"):
        dataset = sb.open_dataset(store, positions=[name], times=slice(1, None), z=[1])
        np.testing.assert_array_equal(everything(dataset), DATA[1, 1:, 1])
    assert dataset.plane_name(next(dataset.planes())) == "position C/10/0, time 1, z 1"
    assert (dataset.spacing.time, dataset.spacing.z) == (120, 1.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positions": "C/1"}, "no position C/1 .* B/2/0, C/10/0"),
        ({"times": 3}, "no time 3 .* 0 to 2"),
        ({"times": slice(0, 9)}, "no time 0:9"),
        ({"z": [0.5]}, "no z 0.5"),
        ({"region": np.s_[:19, :]}, "rows 0:19 of 18"),
        ({"region": (0, 0, 5, 5)}, "two slices"),
        ({"region": np.s_[:, 1:], "channels": [0], "n_frames": 1}, "inside a mosaic cell"),
    ],
)
def test_picks_outside_the_input(options, message, tmp_path):
    with pytest.raises(sb.InputError, match=message):
        sb.open_dataset(files.plate(tmp_path / "a.zarr", fields()), **options)


def test_a_folder_of_stacks_or_of_mosaics_is_a_time_series(tmp_path):
    stacks = DATA.reshape(-1, 4, 18, 22)
    names = [f"t{index}" for index in range(12)]
    for suffix, write, data, n_frames in (
        (".tif", files.tiff, stacks, 4),
        (".npy", files.npy, np.moveaxis(stacks, 1, -1), 4),
        (".png", files.png, stacks[:, 0], 1),
    ):
        paths = files.one_file_a_frame(tmp_path / suffix[1:], data, [name + suffix for name in names], write)
        for source in (paths[0].parent, sorted(paths, key=str)):
            np.testing.assert_array_equal(everything(sb.open_dataset(source, n_frames=n_frames)), stacks[:, :n_frames])


def test_one_file_a_frame_can_be_a_series(tmp_path):
    frames = DATA[0, :, 0].reshape(12, 18, 22)
    paths = sorted(files.one_file_a_frame(tmp_path, frames, [f"img{index}.tif" for index in range(12)]), key=str)
    for source in (tmp_path, paths):
        with pytest.raises(sb.InputError, match="axes='TCYX"):
            sb.open_dataset(source, n_frames=4)
        np.testing.assert_array_equal(everything(sb.open_dataset(source, n_frames=4, axes="TCYX")), DATA[0, :, 0])


def test_a_time_axis_holds_the_frames_only_if_it_fits_the_instrument(tmp_path):
    path = files.ome_tiff(tmp_path / "a.ome.tif", DATA[0, 0, 0], "TYX")
    with pytest.raises(sb.InputError, match=r"series of 4 times.*axes='CYX"):
        sb.read(path)
    for options in ({"n_frames": 4}, {"axes": "CYX"}):
        np.testing.assert_array_equal(sb.read(path, **options), DATA[0, 0, 0])


def test_a_stack_of_mosaics_is_a_series(tmp_path):
    path = files.tiff(tmp_path / "a.tif", DATA[0, 0, 0])
    assert sb.open_dataset(path, n_frames=1).n_planes == 4
    with pytest.raises(sb.InputError, match="series"):
        sb.read(path, n_frames=1)


@pytest.mark.parametrize("kind", ["micro-manager 1.4", "micro-manager 2.0"])
def test_a_missing_file_spoils_only_its_plane(kind, tmp_path):
    SERIES[kind](tmp_path)
    max((tmp_path / "Pos1").glob("*.tif")).unlink()
    dataset = sb.open_dataset(tmp_path)
    *good, last = dataset.planes()
    assert len([dataset.read(plane) for plane in good]) == 11
    with pytest.raises(sb.InputError, match="Pos1 has no file for T = 2, Z = 1, C = 3"):
        dataset.read(last)


def test_a_damaged_stack_file_spoils_only_its_position(tmp_path):
    SERIES["micro-manager stack"](tmp_path)
    (tmp_path / "acq_MMStack_Pos0.ome.tif").write_bytes(b"II*")
    np.testing.assert_array_equal(sb.read(tmp_path, position="Pos1", time=2, z=1), DATA[1, 2, 1])
    with pytest.raises(sb.InputError, match="not stored"):
        sb.read(tmp_path, position=0, time=2, z=1)


def test_a_damaged_header_spoils_only_its_position(tmp_path):
    store, stacks = files.plate(tmp_path / "a.zarr", fields()), hyperstacks(tmp_path)
    (store / "B/2/0/0/zarr.json").write_text("{")
    stacks[0].write_bytes(stacks[0].read_bytes()[:300])
    for source in (store, stacks):
        np.testing.assert_array_equal(sb.read(source, position=1, time=2, z=1), DATA[1, 2, 1])
        with pytest.raises(sb.InputError, match="damaged"):
            sb.read(source, position=0, time=2, z=1)


def test_a_blank_beside_an_acquisition_is_not_part_of_it(tmp_path):
    files.micromanager_stack(tmp_path / "m", DATA, files.STATES)
    files.one_file_a_frame(tmp_path / "t", DATA[0, :, 0], ["t0.tif", "t1.tif", "t2.tif"])
    for folder, n_planes in ((tmp_path / "m", 12), (tmp_path / "t", 3)):
        files.tiff(folder / "Blank_1.tif", DATA[0, 0, 0])
        dataset = sb.open_dataset(folder)
        assert dataset.n_planes == n_planes
        assert "Left out: Blank_1" in dataset.order


def test_ome_tiff_over_several_files(tmp_path):
    planes = DATA[0, :2, 0]
    data = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="4"><UUID FileName="t{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(2)
    )
    for t in range(2):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{t}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" SizeX="22" SizeY="18" '
            f'SizeC="4" SizeZ="1" SizeT="2">{data}</Pixels></Image></OME>'
        )
        files.tiff(tmp_path / f"t{t}.ome.tif", planes[t], description=xml, metadata=None)
    for source in (tmp_path, tmp_path / "t1.ome.tif", sorted(tmp_path.iterdir())):
        np.testing.assert_array_equal(everything(sb.open_dataset(source)), planes)
    (tmp_path / "t1.ome.tif").unlink()
    np.testing.assert_array_equal(sb.read(tmp_path, time=0), planes[0])
    with pytest.raises(sb.InputError, match="not stored"):
        sb.read(tmp_path, time=1)


@pytest.mark.parametrize(
    ("shape", "n_frames", "axes", "to_planes"),
    [
        ((4, 30, 4), 4, "YXC", lambda a: np.moveaxis(a, -1, 0)[None]),
        ((4, 30, 4), None, "CYX", lambda a: a[None]),
        ((4, 4, 18, 22), 4, "CZYX", lambda a: a.swapaxes(0, 1)),
        ((3, 4, 18, 22), None, "TCYX", lambda a: a),
        ((8, 18, 22), 4, "TCYX", lambda a: a.reshape(2, 4, 18, 22)),
        ((8, 18, 22), 4, "CTYX", lambda a: a.reshape(4, 2, 18, 22).swapaxes(0, 1)),
    ],
)
def test_axes_that_could_be_read_two_ways_must_be_stated(shape, n_frames, axes, to_planes, tmp_path):
    data = files.pixels(*shape)
    path = files.npy(tmp_path / "a.npy", data)
    with pytest.raises(sb.InputError, match=f"axes.*{axes.replace('CZ', 'CT')}"):
        sb.open_dataset(path, n_frames=n_frames)
    np.testing.assert_array_equal(everything(sb.open_dataset(path, n_frames=n_frames, axes=axes)), to_planes(data))


@pytest.mark.parametrize("axes", ["XYC", "CCYX", "TZCYX", "YX", "hello"])
def test_axes_that_do_not_fit(axes, tmp_path):
    with pytest.raises(sb.InputError, match=axes.upper()):
        sb.read(files.npy(tmp_path / "a.npy", DATA[0, 0, 0]), axes=axes)


def test_a_slide_opens_but_is_not_read_whole(tmp_path):
    path = tmp_path / "slide.npy"
    np.lib.format.open_memmap(path, "w+", np.uint8, (4, 20000, 20000))
    with pytest.raises(sb.InputError, match=r"20000 x 20000.*run_series"):
        sb.read(path)
    assert sb.read(path, region=np.s_[19000:, :50]).shape == (4, 1000, 50)
    path.unlink()
