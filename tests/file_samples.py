"""Small files in every layout that the readers accept, written without the package's own code."""

import json
import struct
import zlib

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
    metadata = {"axes": axes, "PhysicalSizeX": 325, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.325}
    return tiff(path, data, ome=True, metadata=metadata | ({"Channel": {"Name": names}} if names else {}), **options)


def png(path, image, before=(), after=()):
    """`before` and `after` are the names and contents of chunks around the pixels."""

    def packed(chunks):
        return b"".join(
            struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))
            for name, content in chunks
        )

    data = imagecodecs.png_encode(np.ascontiguousarray(image))
    path.write_bytes(data[:33] + packed(before) + data[33:-12] + packed(after) + data[-12:])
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


def _micromanager_page(here, image, is_last, more_tags=()):
    """The bytes of a page at the offset `here`, and the offset of its pixels. Its resolution is a placeholder."""
    height, width = image.shape
    data, note = image.astype("<u2").tobytes(), b'{"PixelSizeUm": 0}\0\0'
    start = here + 6 + 12 * (13 + len(more_tags))
    after = start + len(data)
    tags = [(256, 4, 1, width), (257, 4, 1, height), (258, 3, 1, 16), (259, 3, 1, 1), (262, 3, 1, 1)]
    tags += [(273, 4, 1, start), (277, 3, 1, 1), (278, 3, 1, height), (279, 4, 1, len(data)), *more_tags]
    tags += [(282, 5, 1, after), (283, 5, 1, after + 8), (296, 3, 1, 3), (51123, 2, len(note), after + 16)]
    directory = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in sorted(tags))
    following = struct.pack("<I", 0 if is_last else after + 16 + len(note))
    return directory + following + data + struct.pack("<4I", 10000, 1, 10000, 1) + note, start


def micromanager_stack(folder, data, names, prefix="acq_", closed=True, **stated):
    """One file a position, with the header and index map of Micro-Manager's image stack format.

    Until a file is closed, its descriptions are empty and its last page points to one that is not there.
    """
    folder.mkdir(exist_ok=True)
    summary = json.dumps(_summary(data.shape, names) | stated).encode().ljust(512)
    empty_tags = [] if closed else [(270, 2, 0, 0), (50838, 4, 0, 0), (50839, 1, 0, 0)]
    for position, planes in enumerate(data):
        places = list(np.ndindex(planes.shape[:3]))
        start = 48 + len(summary) + 20 * len(places)
        body, index = b"", struct.pack("<2I", 3453623, len(places))
        for time, z, channel in places:
            here, is_last = start + len(body), closed and (time, z, channel) == places[-1]
            body += _micromanager_page(here, planes[time, z, channel], is_last, [] if body else empty_tags)[0]
            index += struct.pack("<5I", channel, z, time, position, here)
        header = struct.pack("<2sHI", b"II", 42, start)
        header += struct.pack("<8I", 54773648, 40 + len(summary), 483765892, 0, 99384722, 0, 2355492, len(summary))
        (folder / f"{prefix}MMStack_Pos{position}.ome.tif").write_bytes(header + summary + index + body)
    return folder


def ndtiff(folder, images, each=100, **stated):
    """`images` are pairs of axes and pixels, of which a file holds `each`."""
    folder.mkdir(parents=True)
    summary, index = json.dumps(stated).encode().ljust(128), b""
    for number, first in enumerate(range(0, len(images), each)):
        name = f"acq_NDTiffStack_{number}.tif" if number else "acq_NDTiffStack.tif"
        content = struct.pack("<2sH6I", b"II", 42, 28 + len(summary), 483729, 3, 3, 2355492, len(summary)) + summary
        part = images[first : first + each]
        for count, (axes, image) in enumerate(part, 1):
            page, start = _micromanager_page(len(content), image, count == len(part))
            content += page
            for text in (json.dumps(axes), name):
                index += struct.pack("<I", len(text)) + text.encode()
            index += struct.pack("<8I", start, *image.shape[::-1], 1, 0, len(content) - 20, 18, 0)
        (folder / name).write_bytes(content)
    (folder / "NDTiff.index").write_bytes(index)
    return folder


def _group(path, attributes, version):
    import zarr

    if version == "0.5":
        return zarr.create_group(path, zarr_format=3, attributes={"ome": {"version": version, **attributes}})
    return zarr.create_group(path, zarr_format=2, attributes=attributes)


def ome_zarr(path, data, names=STATES, version="0.5", scale=(2, 1, 1.5, 0.325, 0.325), **options):
    """`data` has the axes TCZYX."""
    axes = [{"name": "t", "type": "time", "unit": "minute"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": list(scale)}]}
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
