"""Simulated series, and ways to look into the stores that are made from them."""

import hashlib
import json

import file_samples as files
import numpy as np
import zarr

import stokesbtd as sb

QLIPP = sb.instruments.qlipp(swing=0.2, n_frames=5)
STATES = np.array([[1, 0, 0, 0.9], [1, 0.7, 0, 0.4], [1, -0.3, 0.7, 0.3], [1, -0.4, -0.7, 0.1]])


def stripes(shape, n_states, shift=0):
    """Labels from 0, in wavy bands."""
    rows, columns = np.indices(shape)
    return ((columns + 0.4 * rows + 12 * np.sin(rows / 17) + 23 * shift) // 48).astype(int) % n_states


def stokes_of(labels):
    rows, columns = np.indices(labels.shape)
    return np.moveaxis(STATES[labels], -1, 0) * 1000 * (1 + 0.3 * np.sin(rows / 40) * np.cos(columns / 55))


def measure(labels, seed=0, instrument=QLIPP):
    return np.round(sb.simulate.measure(stokes_of(labels), instrument, snr=28, seed=seed) + 100).astype(np.uint16)


def time_series(folder, n_times=4, shape=(70, 90)):
    """One file a time point. The third state appears only in the last."""
    labels = [stripes(shape, 3 if time == n_times - 1 else 2, time) for time in range(n_times)]
    frames = [measure(one, time) for time, one in enumerate(labels)]
    files.one_file_a_frame(folder, frames, [f"t{time}.tif" for time in range(n_times)])
    return folder, np.array(labels)


def metadata(path):
    attributes = zarr.open_group(path, mode="r").attrs.asdict()
    return attributes.get("ome", attributes)


def channels(path, level=0):
    """Name -> (T, Z, Y, X)."""
    names = [channel["label"] for channel in metadata(path)["omero"]["channels"]]
    return dict(zip(names, zarr.open_array(path / str(level), mode="r")[:].swapaxes(0, 1), strict=True))


def regions(path, level=0):
    return zarr.open_array(path / "labels/regions" / str(level), mode="r")[:, 0]


def record(path):
    return json.loads((path / "run.json").read_text())


def contents(path):
    """Every file of a store and its digest."""
    found = (file for file in path.rglob("*") if file.is_file())
    return {str(file.relative_to(path)): hashlib.sha256(file.read_bytes()).hexdigest() for file in found}
