"""JPEG, which cameras encode as sRGB, and OpenEXR, which is linear. Their libraries load only when one is opened."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stokesbtd.io.container import reading
from stokesbtd.io.formats import encoding
from stokesbtd.io.formats.bitmaps import Bitmap
from stokesbtd.runtime.errors import InputError

_ORIENTATION = 274  # the EXIF tag


class _Jpeg(Bitmap):
    def decode(self) -> np.ndarray:
        from PIL import JpegImagePlugin  # unlike imagecodecs, it refuses a file that was cut short

        with JpegImagePlugin.JpegImageFile(self.path) as image:
            return np.asarray(image)


def open_jpeg(path: Path) -> Bitmap:
    from PIL import JpegImagePlugin

    with reading(path), JpegImagePlugin.JpegImageFile(path) as image:
        if image.mode not in ("L", "RGB"):
            raise InputError(f"{path} holds {image.mode} colours, which are not intensities; save it as RGB or grey.")
        encoding.check_orientation(path, image.getexif().get(_ORIENTATION, 1))
        profile = image.info.get("icc_profile")
        return _Jpeg(
            path=path,
            axes="YXS",
            shape=(image.height, image.width, len(image.mode)),
            dtype=np.dtype(np.uint8),
            gamma=encoding.gamma_of_profile(path, profile) if profile else "srgb",
            lossy="JPEG",
        )


@dataclass(frozen=True, kw_only=True)
class _Exr(Bitmap):
    samples: tuple[str, ...]  # the names of its channels, in the order used

    def decode(self) -> np.ndarray:
        import OpenEXR

        with OpenEXR.File(str(self.path), separate_channels=True) as file:
            return np.dstack([file.channels()[name].pixels for name in self.samples])


def open_exr(path: Path) -> Bitmap:
    """Channels other than RGB or RGBA are frames, with their names."""
    import OpenEXR

    with reading(path), OpenEXR.File(str(path), header_only=True) as file:
        if len(file.parts) > 1:
            raise InputError(f"{path} has {len(file.parts)} parts; save each as a file.")
        header = file.header()
        width, height = (header["dataWindow"][1] - header["dataWindow"][0].astype(int) + 1).tolist()
        names = tuple(channel.name for channel in header["channels"])
        compression = header["compression"].name.removesuffix("_COMPRESSION")
    is_colour = set(names) in (set("RGB"), set("RGBA"))
    return _Exr(
        path=path,
        axes="YXS" if is_colour or len(names) == 1 else "YXC",
        shape=(height, width, len(names)),
        dtype=np.dtype(np.float32),
        samples=tuple("RGBA"[: len(names)]) if is_colour else names,
        channel_names=() if is_colour or len(names) == 1 else names,
        lossy=compression if compression.startswith(("B44", "DWA")) else "",
    )
