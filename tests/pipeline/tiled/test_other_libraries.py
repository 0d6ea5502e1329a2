"""Independent OME-Zarr libraries check what we write, and write what we read."""

from importlib import import_module

import file_samples as files
import numpy as np
import pytest
import series_samples as series
import zarr

import stokesbtd as sb

NAMES = [f"State{index}" for index in range(5)]
DATA = np.array([series.measure(series.stripes((40, 170), 2, seed), seed) for seed in range(2)])[:, :, None]

pytestmark = pytest.mark.parametrize("version", ["0.4", "0.5"], scope="module")


@pytest.fixture(scope="module")
def stores(version, run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    plate = files.plate(folder / "in.zarr", {"B/2/0": DATA[:1], "B/3/0": DATA[1:]})
    return (
        run(plate / "B/2/0", folder / "image.ome.zarr", zarr_version=version).path,
        run(plate, folder / "plate.ome.zarr", zarr_version=version).path,
    )


@pytest.mark.lowest
def test_zarr_reads_what_we_write(version, stores):
    s0 = zarr.open_array(stores[1] / "B/3/0/0", mode="r")[0, 0, 0]
    expected = sb.analyze(DATA[1, :, 0], series.QLIPP, dark=100, method="cone", segment=False).stokes[0]
    np.testing.assert_allclose(s0, expected, rtol=0.01)


def test_ome_zarr_models_validates_what_we_write(version, stores):
    models = import_module(f"ome_zarr_models.v{version.replace('.', '')}")
    image, plate = (zarr.open_group(store, mode="r") for store in stores)
    assert models.Image.from_zarr(image).labels is not None
    assert models.ImageLabel.from_zarr(image["labels/regions"])
    assert len(list(models.HCS.from_zarr(plate).well_groups)) == 2
    assert models.Image.from_zarr(plate["B/3/0"])


@pytest.mark.peers
def test_iohub_reads_what_we_write(version, stores):
    import iohub

    with iohub.open_ome_zarr(stores[1]) as plate:
        assert plate.channel_names[:5] == ["s0", "s1", "s2", "s3", "DoP"]
        assert [name for name, _ in plate.positions()] == ["B/2/0", "B/3/0"]
        assert plate["B/3/0"].scale[-1] == 0.325
        np.testing.assert_array_equal(plate["B/3/0"].data[:, 0], series.channels(stores[1] / "B/3/0")["s0"])


@pytest.mark.peers
def test_we_read_the_plates_of_iohub(version, tmp_path):
    from iohub import ngff

    options = {"layout": "hcs", "mode": "w", "channel_names": ["GFP", *NAMES], "version": version}
    with ngff.open_ome_zarr(tmp_path / "a.zarr", **options) as plate:
        for column, planes in enumerate((DATA, DATA[::-1])):
            scale = [ngff.TransformationMeta(type="scale", scale=[1, 1, 2, 0.5, 0.5])]
            plate.create_position("A", str(column), "0").create_image("0", planes[:, [0, *range(5)]], transform=scale)
    stack = sb.read(tmp_path / "a.zarr", position="A/1", time=0)
    np.testing.assert_array_equal(stack, DATA[1, :, 0])
    assert (list(stack.channel_names), stack.pixel_size) == (NAMES, 0.5)


@pytest.mark.peers
def test_ome_zarr_py_both_ways(version, stores, tmp_path):
    from ome_zarr import format, io, reader, writer

    image, *others = reader.Reader(io.parse_url(stores[0]))()
    np.testing.assert_array_equal(image.data[0][:, 0], series.channels(stores[0])["s0"])
    assert {"regions", "saturated"} <= {node.metadata.get("name") for node in others}
    form = getattr(format, f"FormatV{version.replace('.', '')}")()
    writer.write_image(
        DATA[0, :, 0], zarr.create_group(tmp_path / "a.zarr", zarr_format=form.zarr_format), fmt=form, axes="cyx"
    )
    np.testing.assert_array_equal(sb.read(tmp_path / "a.zarr"), DATA[0, :, 0])


@pytest.mark.peers
def test_tensorstore_reads_our_chunks(version, stores):
    import tensorstore

    driver = "zarr3" if version == "0.5" else "zarr"
    array = tensorstore.open({"driver": driver, "kvstore": (stores[0] / "0").as_uri()}).result()
    np.testing.assert_array_equal(array[:, 0].read().result(), series.channels(stores[0])["s0"])
