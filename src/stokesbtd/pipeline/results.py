"""Results as named images, and as a folder of files."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stokesbtd import __version__
from stokesbtd.btd.model import Decomposition
from stokesbtd.core.bands import band_colours, each_band, new_image
from stokesbtd.core.instrument import Instrument
from stokesbtd.core.label_colors import LABEL_COLORS
from stokesbtd.core.pooling import shrunk
from stokesbtd.core.quantity_table import GLARE, STOKES, Quantity, by_image
from stokesbtd.io.write.files import Image, write_csv, write_json, write_tiff
from stokesbtd.io.write.folder import RECORD, RESULTS, staged
from stokesbtd.pipeline.record import CONVENTIONS, Record, TileFacts
from stokesbtd.regions.table import Rows
from stokesbtd.runtime.files import sync
from stokesbtd.runtime.threads import parallel_map, row_bands, thread_count, use_threads

_BAND_PIXELS = 2**17


def stokes_images(stokes: np.ndarray, instrument: Instrument) -> dict[str, Image]:
    """A Stokes image and what is read off it, as float32 channels by file name."""
    images = {}
    for name, group in by_image(instrument.quantities + GLARE).items():
        tables = [by_image(band.quantities + GLARE)[name] for band in instrument.each]
        data = stokes.astype(np.float32, copy=False) if name == STOKES else _derive(stokes, tables)
        images[name] = Image(data, tuple(quantity.channel for quantity in group))
    return images


def count_saturated(saturated: np.ndarray | None, size: tuple[int, ...], instrument: Instrument) -> np.ndarray:
    """For each pixel of the result, from the flags of raw frames of this size."""
    if saturated is None:
        return np.zeros(instrument.result_size(size), np.uint8)
    counts = saturated.reshape(-1, *size).sum(axis=0, dtype=np.uint16, keepdims=True)
    return np.asarray(shrunk(counts, instrument.shrink)[0].clip(0, 255).astype(np.uint8))


def map_names(n_states: int) -> tuple[str, ...]:
    return tuple(f"state {label}" for label in range(1, n_states + 1))


class Contents(NamedTuple):
    """What takes long is formed when its turn comes, while the report is drawn and files go to the disk."""

    images: Callable[[], dict[str, Image]]
    saturated: np.ndarray
    fit: Decomposition | None
    facts: Callable[[], Sequence[TileFacts]]
    drawing: Callable[[Path], None] | None
    rois: Rows | None


def save_folder(folder: Path, overwrite: bool, record: Record, contents: Contents) -> list[str]:
    """Write every result and return their names."""
    (images, saturated, fit, facts, drawing, rois), origin = contents, record.origin
    about = {"software": f"stokesbtd {__version__}", "source": origin.name, "frames": ", ".join(origin.channel_names)}
    info = "\n".join(f"{key} = {value}" for key, value in (about | CONVENTIONS).items() if value)
    pixel = origin.pixel_width, origin.pixel_height
    with staged(folder, overwrite, record.inputs) as stage, ThreadPoolExecutor() as beside:
        tasks = [beside.submit(drawing, stage / "report.png")] if drawing else []

        def write(name: str, image: Image) -> None:
            write_tiff(stage / f"{name}.tif", image, pixel, info, bands=shown_bands(record.instrument))
            tasks.append(beside.submit(sync, stage / f"{name}.tif"))

        named = images() | {"saturated": Image(saturated[None], ("saturated samples",))}
        with use_threads(max(thread_count() - bool(drawing), 1)):  # the report takes longest, so it keeps its core
            parallel_map(lambda item: write(*item), sorted(named.items(), key=lambda item: -item[1].data.nbytes))
        del named
        record = replace(record, tiles=facts())
        if fit is not None:
            write_tiff(stage / "labels.tif", Image(fit.labels[None], ("labels",)), pixel, info, LABEL_COLORS)
            write_csv(stage / "states.csv", record.table())
            fit.save(stage / "model.npz")
        if rois:
            write_csv(stage / "rois.csv", rois)
        for task in tasks:
            task.result()
        names = [name for name in RESULTS if name == RECORD or (stage / name).exists()]
        write_json(stage / RECORD, record.as_json(names))
    return names


def shown_bands(instrument: Instrument) -> dict[str, np.ndarray]:
    """The colour of each band, by its name."""
    names = instrument.band_names
    return dict(zip(names, band_colours(names, [band.wavelength for band in instrument.bands]), strict=True))


def _derive(stokes: np.ndarray, tables: list[list[Quantity]]) -> np.ndarray:
    """`tables` has the quantities of each band."""
    channels = new_image(len(tables[0]), stokes.shape[1:], np.float32)

    def fill(rows: slice) -> None:
        for target, band, quantities in zip(each_band(channels), each_band(stokes), tables, strict=True):
            for channel, quantity in zip(target, quantities, strict=True):
                channel[rows] = quantity.compute(band[:, rows])

    parallel_map(fill, row_bands(stokes.shape[-2], stokes.shape[-1], _BAND_PIXELS))
    return channels
