"""Writing the results of one tile, at every level of the pyramid."""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

import numpy as np

from stokesbtd.io.write.files import Image
from stokesbtd.pipeline.results import map_names, stokes_images
from stokesbtd.pipeline.tiled import store
from stokesbtd.pipeline.tiled.job import Job
from stokesbtd.pipeline.tiled.journal import Checksums
from stokesbtd.pipeline.tiled.tiles import Tile
from stokesbtd.runtime.files import write_whole


class TileWriter:
    def __init__(self, job: Job, tile: Tile) -> None:
        self.job, self.tile = job, tile
        self.pyramid = store.pyramid(job, tile.plane.position)
        self.image = PurePosixPath(store.image_names(job.dataset)[tile.plane.position])
        self.checksums: Checksums = {}

    def stokes(self, stokes: np.ndarray) -> None:
        """Each level derives its own quantities, as an angle can only be averaged by way of the Stokes vector."""

        def quantities(image: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
            for named in stokes_images(image, self.job.instrument).values():
                yield from zip(named.channel_names, named.data, strict=True)

        self._channels(map(quantities, _halves(stokes)))

    def maps(self, maps: np.ndarray) -> None:
        self._image(Image(maps.astype(np.float32, copy=False), map_names(len(maps))))

    def errors(self, errors: Image, core: tuple[slice, slice]) -> None:
        self._image(errors._replace(data=errors.data[..., *core]))

    def labels(self, name: str, labels: np.ndarray) -> None:
        plane = self.tile.plane
        for level in range(len(self.pyramid.chunks)):
            self._chunks(f"labels/{name}", level, (plane.time, plane.z), labels[:: 2**level, :: 2**level])

    def file(self, name: str, data: bytes) -> None:
        self.job.check_wanted()
        path = self.job.store / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(path) as file:
            file.write(data)
        self.checksums[name] = zlib.crc32(data)

    def _image(self, image: Image) -> None:
        self._channels(zip(image.channel_names, level, strict=True) for level in _halves(image.data))

    def _channels(self, levels: Iterable[Iterable[tuple[str, np.ndarray]]]) -> None:
        plane, names = self.tile.plane, store.channel_names(self.job)
        for level, channels in zip(range(len(self.pyramid.chunks)), levels, strict=False):
            for name, bands in channels:
                images = bands.reshape(-1, *bands.shape[-2:])
                for channel, image in enumerate(images, names.index(name) * len(images)):
                    self._chunks("", level, (plane.time, channel, plane.z), image)

    def _chunks(self, part: str, level: int, place: tuple[int, ...], image: np.ndarray) -> None:
        step = self.job.instrument.shrink << level
        corner = self.tile.rows.start // step, self.tile.columns.start // step
        for key, data in self.pyramid.encode(level, place, corner, image):
            self.file(str(self.image / part / key), data)


def _halves(image: np.ndarray) -> Iterator[np.ndarray]:
    """The image, then ever the mean of each 2 x 2 block. A last row or column without a partner stands alone."""
    while True:
        yield image
        if image.shape[-2] % 2 or image.shape[-1] % 2:
            image = np.pad(image, [*[(0, 0)] * (image.ndim - 2), *((0, side % 2) for side in image.shape[-2:])], "edge")
        rows = image[..., ::2, :] + image[..., 1::2, :]
        image = rows[..., ::2] + rows[..., 1::2]
        image *= 0.25
