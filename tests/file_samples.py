"""Small files in every layout that the readers accept, written without the package's own code."""

import json
import struct

import imagecodecs
import numpy as np
import tifffile

STATES = ["State0", "State1", "State2", "State3"]


def pixels(*shape, dtype=np.uint16, seed=0):
    return np.random.default_rng(seed).integers(1, 250 if dtype == np.uint8 else 60000, shape).astype(dtype)


def tiff(path, data, **options):
    tifffile.imwrite(path, data, **{"photometric": "minisblack", **options})
    return path


def tiff_by_page(path, frames, **options):
    with tifffile.TiffWriter(path) as writer:
        for frame in frames:
            writer.write(frame, **options)
    return path


def ome_tiff(path, data, axes, names=None, **options):
    metadata = {"axes": axes, "PhysicalSizeX": 325, "PhysicalSizeXUnit": "nm"}
    return tiff(path, data, ome=True, metadata=metadata | ({"Channel": {"Name": names}} if names else {}), **options)


def png(path, image):
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(image)))
    return path


def bmp(path, image):
    path.write_bytes(imagecodecs.bmp_encode(np.ascontiguousarray(image)))
    return path


def npy(path, data):
    np.save(path, data)
    return path


def one_file_a_frame(folder, frames, names, write=tiff):
    folder.mkdir(exist_ok=True)
    return [write(folder / name, frame) for name, frame in zip(names, frames, strict=True)]


def _summary(shape, names):
    counts = dict(zip(("Positions", "Frames", "Slices", "Channels", "Height", "Width"), shape, strict=True))
    return {"MicroManagerVersion": "2.0.1", "Prefix": "acq", "ChNames": names, "PixelSize_um": 0.325, **counts}


def micromanager_folder(folder, data, names, version):
    """`data` has the axes position, time, z, channel, y, x."""
    for position, time, z, channel in np.ndindex(data.shape[:4]):
        inner = folder / f"Pos{position}"
        inner.mkdir(parents=True, exist_ok=True)
        (inner / "metadata.txt").write_text(json.dumps({"Summary": _summary(data.shape, names)})[:-1] + ",")
        name = {
            "1.4": f"img_{time:09}_{names[channel]}_{z:03}.tif",
            "2.0": f"img_channel{channel:03}_position{position:03}_time{time:09}_z{z:03}.tif",
        }[version]
        tiff(inner / name, data[position, time, z, channel], metadata=None)
    return folder


def micromanager_stack(folder, data, names):
    """One file a position, with the header and index map of Micro-Manager's image stack format."""
    folder.mkdir(exist_ok=True)
    summary = json.dumps(_summary(data.shape, names)).encode().ljust(512)
    height, width = data.shape[-2:]
    for position, planes in enumerate(data):
        start = 40 + len(summary)
        body, index = b"", []
        places = list(np.ndindex(planes.shape[:3]))
        for time, z, channel in places:
            image, note = planes[time, z, channel].astype("<u2").tobytes(), b'{"Camera": "cam"}\0'
            here = start + len(body)
            after = here + 162 + len(image)
            tags = [(256, 4, 1, width), (257, 4, 1, height), (258, 3, 1, 16), (259, 3, 1, 1), (262, 3, 1, 1)]
            tags += [(273, 4, 1, here + 162), (277, 3, 1, 1), (278, 3, 1, height), (279, 4, 1, len(image))]
            tags += [(282, 5, 1, after), (283, 5, 1, after + 8), (296, 3, 1, 3), (51123, 2, len(note), after + 16)]
            following = 0 if (time, z, channel) == places[-1] else after + 16 + len(note)
            body += struct.pack("<H", 13) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
            body += struct.pack("<I", following) + image + struct.pack("<4I", 1, 1, 1, 1) + note
            index.append(struct.pack("<5I", channel, z, time, position, here))
        header = struct.pack("<2sHI", b"II", 42, start)
        header += struct.pack("<8I", 54773648, start + len(body), 483765892, 0, 99384722, 0, 2355492, len(summary))
        index_map = struct.pack("<2I", 3453623, len(index)) + b"".join(index)
        (folder / f"acq_MMStack_Pos{position}.ome.tif").write_bytes(header + summary + body + index_map)
    return folder


def _group(path, attributes, version):
    import zarr

    if version == "0.5":
        return zarr.create_group(path, zarr_format=3, attributes={"ome": {"version": version, **attributes}})
    return zarr.create_group(path, zarr_format=2, attributes=attributes)


def ome_zarr(path, data, names=STATES, version="0.5", **options):
    """`data` has the axes TCZYX."""
    axes = [{"name": "t", "type": "time", "unit": "minute"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [2, 1, 1.5, 0.325, 0.325]}]}
    attributes = {
        "multiscales": [{"axes": axes, "datasets": [level]}],
        "omero": {"channels": [{"label": name} for name in names]},
    }
    _group(path, attributes, version).create_array("0", data=data, **{"chunks": (1, 1, 1, 64, 64), **options})
    return path


def plate(path, fields, version="0.5"):
    """`fields` maps row/column/field to TCZYX data."""
    wells = sorted({name.rpartition("/")[0] for name in fields})
    _group(path, {"plate": {"wells": [{"path": well} for well in wells]}}, version)
    for well in wells:
        images = [{"path": name.rpartition("/")[2]} for name in fields if name.startswith(f"{well}/")]
        _group(path / well, {"well": {"images": images}}, version)
    for name, data in fields.items():
        ome_zarr(path / name, data, version=version)
    return path
