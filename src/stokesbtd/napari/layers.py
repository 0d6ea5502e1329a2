"""Results as layers: a few that are worth a look, and the rest hidden beneath them."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import dask.array
import napari.layers
import numpy as np

from stokesbtd.core.bands import in_band
from stokesbtd.core.birefringence import retardance
from stokesbtd.core.label_colors import LABEL_COLORS
from stokesbtd.core.preview import thin
from stokesbtd.core.quantities import dolp
from stokesbtd.display import HUES
from stokesbtd.io.write.files import display_range
from stokesbtd.napari.results import Levels, Results, find_results, open_results
from stokesbtd.pipeline.results import map_names, shown_bands
from stokesbtd.pipeline.tiled.store import REGIONS
from stokesbtd.plot import colouring

Layer = tuple[Any, dict[str, Any], str]

KEY = "stokesbtd"  # of a layer's metadata, under which it has its `Results`
_STICKS = 48  # along the longer side
_PLANES_WITH_STICKS = 256  # napari holds all of them in memory
_ANGLE_ERROR = "AoLP error (deg)"


def get_reader(path: str | list[str]) -> Callable[[str], list[napari.layers.Layer]] | None:
    if isinstance(path, list) or find_results(Path(path)) is None:
        return None
    return lambda path: created(layers_of(open_results(Path(path))))


def created(described: list[Layer]) -> list[napari.layers.Layer]:
    """Regions are drawn as outlines, since a tint would falsify the hues of the angles."""
    layers = [napari.layers.Layer.create(*one) for one in described]
    for layer in layers:
        if layer.name == REGIONS:
            layer.contour = 1
    return layers


def layers_of(results: Results) -> list[Layer]:
    """From the bottom up."""
    others = [name for name in reversed(results.channels) if name != "s0"]
    layers = [layer for name in (*others, "s0") for layer in _images(results, name)]
    layers += [_composite(results), *_labels(results), *_sticks(results)]
    height, width = results.pixel
    scale = (*[1] * len(results.plane_shape), height or 1, width or 1)
    return [(data, {"scale": scale, "metadata": {KEY: results}} | options, kind) for data, options, kind in layers]


def _layer(levels: Levels, kind: str, **options: Any) -> Layer:
    return levels if len(levels) > 1 else levels[0], options | {"multiscale": len(levels) > 1}, kind


def _overview(results: Results, levels: Levels) -> np.ndarray:
    """(B, h, w) of the middle plane, for the ranges of colours."""
    return thin(np.asarray(levels[-1][:, *(side // 2 for side in results.plane_shape)]))


def _images(results: Results, name: str) -> Iterator[Layer]:
    levels, bands = results.channels[name], shown_bands(results.instrument)
    quantity = next((one for one in results.instrument.quantities if one.channel == name), None)
    maps = map_names(len(LABEL_COLORS) - 1)
    for index, (band, overview) in enumerate(zip(bands or [""], _overview(results, levels), strict=True)):
        options: dict[str, Any] = {"contrast_limits": display_range(overview), "visible": name == "s0"}
        if quantity and quantity.is_cyclic:
            options |= {"colormap": {"name": "angles", "colors": HUES}, "contrast_limits": (0, 180)}
        elif name == "s0" or name in maps:
            colour = bands[band] if band else np.ones(3) if name == "s0" else LABEL_COLORS[1 + maps.index(name)]
            options |= {"blending": "additive", "contrast_limits": (0, colouring.upper_limit(overview)), "gamma": 0.5}
            options["colormap"] = {"name": f"stokesbtd {band or name}", "colors": np.array([0 * colour, colour])}
        elif quantity and quantity.panel:
            options["colormap"] = quantity.panel.colors
            options["contrast_limits"] = quantity.panel.limits or options["contrast_limits"]
        title = in_band("intensity" if name == "s0" else name, band)
        yield _layer([level[index] for level in levels], "image", name=title, **options)


def _summed(results: Results, level: int) -> tuple[list[Any], Any]:
    """The Stokes parameters over all bands, and the least error of their angle. Format 1 has no errors."""
    stokes = [bands.sum(axis=0) for bands in results.stokes(level)]
    errors = results.channels.get(_ANGLE_ERROR)
    return stokes, np.zeros_like(stokes[0]) if errors is None else np.fmin(errors[level], 90).min(axis=0)


def _composite(results: Results) -> Layer:
    overview = np.array([_overview(results, results.channels[f"s{k}"]) for k in range(results.instrument.n_stokes)])
    overview, is_circular = overview.sum(axis=1), results.instrument.circular_light
    strongest = colouring.upper_limit(retardance(overview, None) if is_circular else dolp(overview))
    brightest = colouring.upper_limit(overview[0])

    def paint(error: np.ndarray, *stokes: np.ndarray) -> np.ndarray:
        if is_circular:
            return colouring.slow_axis(np.array(stokes), error, strongest)
        return colouring.composite(np.array(stokes), error, (0, strongest), brightest)

    levels = []
    for level in range(len(results.channels["s0"])):
        stokes, error = _summed(results, level)
        if isinstance(error, np.ndarray):
            levels.append(paint(error, *stokes))
        else:
            layout = {"chunks": (*error.chunks, (3,)), "new_axis": error.ndim, "meta": np.empty(0, np.uint8)}
            levels.append(dask.array.map_blocks(paint, error, *stokes, dtype=np.uint8, **layout))
    return _layer(levels, "image", name="composite", rgb=True, contrast_limits=(0, 255))


def _labels(results: Results) -> Iterator[Layer]:
    for name, levels in reversed(results.labels.items()):
        colours = dict(enumerate(LABEL_COLORS[1:], 1)) | {None: "red"} if name == REGIONS else {None: "red"}
        options = {"colormap": colours | {0: "transparent"}, "visible": name == REGIONS, "opacity": 0.6}
        yield _layer(levels, "labels", name=name, **options)


def _sticks(results: Results) -> Iterator[Layer]:
    level = sum(max(coarser.shape[-2:]) >= 4 * _STICKS for coarser in results.channels["s0"][1:])
    is_circular = results.instrument.circular_light
    stokes, error = _summed(results, level)
    found = []
    for plane in islice(np.ndindex(results.plane_shape), _PLANES_WITH_STICKS):
        image, errors = dask.compute([one[plane] for one in stokes], error[plane])
        centres, halves = colouring.sticks(np.array(image), errors, _STICKS, is_circular)
        starts, steps = (centres - halves + 0.5) * 2**level - 0.5, 2 * halves * 2**level
        places = np.tile(np.array(plane, float), (len(starts), 1))
        found.append(np.stack([np.c_[places, starts], np.c_[0 * places, steps]], axis=1))
    name = "sticks" + f" (first {len(found)} planes)" * (len(found) < math.prod(results.plane_shape))
    width = max(results.channels["s0"][0].shape[-2:]) / _STICKS / 10
    options = {"name": name, "edge_color": "white", "edge_width": width, "vector_style": "line", "opacity": 0.9}
    if sum(map(len, found)):
        yield np.concatenate(found), options, "vectors"
