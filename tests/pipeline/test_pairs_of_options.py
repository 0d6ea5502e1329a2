"""Every pair of options meets in some generated case, whose results are compared with the simulated truth."""

import csv
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from colour_scenes import mosaic
from moved_scenes import move, random_motion, texture
from scipy import ndimage

import stokesbtd as sb
from stokesbtd.cli.main import main

SEED, SHAPE = 0, (144, 192)
INSTRUMENTS = {
    "six": ("six-state", sb.instruments.six_state()),
    "linear": ("linear --angles 0:180:30", sb.instruments.linear(range(0, 180, 30))),
    "qlipp": ("qlipp --swing 0.15", sb.instruments.qlipp(0.15, 5)),
    "bands": ("retarder --angles 0:180:22.5", sb.instruments.retarder(np.arange(0, 180, 22.5))),
    "mono": ("mosaic", sb.instruments.mosaic()),
    "colour": ("mosaic --bayer GRBG", sb.instruments.mosaic(bayer="grbg")),
}
OPTIONS = {
    "instrument": list(INSTRUMENTS),
    "route": ["analyze", "saved", "command", "folders", "tiles", "resumed"],
    "method": ["patches", "cone"],
    "dark": ["", "level", "image"],
    "model": ["", "n_states", "rank"],
    **{name: ["", name] for name in ("gamma", "mask", "clipped", "blank", "moved", "flicker", "turned", "half")},
}


def is_possible(case):
    is_camera = case.get("instrument") in ("mono", "colour")
    of_frames = case.get("moved") or case.get("flicker")
    return not (of_frames and (is_camera or case.get("half"))) and not (
        case.get("half") and "instrument" in case and not is_camera
    )


def covering_cases(seed):
    """Greedily, of random cases the one that has the most pairs that are still open."""
    rng, cases = np.random.default_rng(seed), []
    values = [[(name, value) for value in own] for name, own in OPTIONS.items()]
    pairs = {pair for two in combinations(values, 2) for pair in product(*two) if is_possible(dict(pair))}
    while pairs:
        drawn = ([own[rng.integers(len(own))] for own in values] for _ in range(60))
        possible = [case for case in (dict(case) | dict(min(pairs)) for case in drawn) if is_possible(case)]
        cases.append(max(possible, key=lambda case: len(pairs & set(combinations(case.items(), 2)))))
        pairs -= set(combinations(cases[-1].items(), 2))
    return cases


class Experiment:
    """Three regions, seen twice through all that the case asks for. Images have an axis of bands."""

    def __init__(self, case, seed):
        self.case, self.rng = case, np.random.default_rng(seed)
        self.instrument = INSTRUMENTS[case["instrument"]][1]
        self.n_bands = {"bands": 2, "colour": 3}.get(case["instrument"], 1)
        self.labels = sb.simulate.regions(SHAPE, 3, seed=seed).labels
        states = np.array([[1, 0.6, 0.1, 0.5], [1, -0.3, 0.5, 0.6], [1, -0.2, -0.6, 0.4]]).T
        self.sample = self.in_bands(states[:, self.labels - 1]) * np.exp(0.08 * texture(self.rng, 3, shape=SHAPE))
        self.sample = ndimage.gaussian_filter(self.sample, (0, 0, 0.8, 0.8))
        self.light = 3000 * (np.linspace(0.7, 1.2, SHAPE[1]) if case["blank"] else 1)
        self.dark = {"": 0, "level": 200, "image": self.rng.uniform(150, 250, SHAPE)}[case["dark"]]
        count = len(self.instrument)
        self.motion = random_motion(self.rng, count, 2, shape=SHAPE) if case["moved"] else None
        self.gains = 1 + 0.1 * np.cos(2 * np.pi * np.arange(count) / count) * bool(case["flicker"])
        self.settings = {"method": case["method"]}
        self.series = np.array([self.shoot(self.sample, self.gains) for _ in range(2)])
        self.spoil()

    def in_bands(self, stokes):
        stokes = stokes[: self.instrument.shape[1], None].repeat(self.n_bands, axis=1)
        stokes[1:3] *= np.linspace(1, 0.8, self.n_bands)[:, None, None]
        return stokes * np.linspace(1, 0.7, self.n_bands)[:, None, None]

    def shoot(self, stokes, gains):
        frames = np.tensordot(self.instrument.matrix * gains[:, None], stokes, 1)
        if self.motion:
            frames = np.stack([move(band, self.motion) for band in frames.swapaxes(0, 1)], axis=1)
        frames = frames * self.light
        if self.instrument.cell:
            frames = mosaic(np.broadcast_to(frames, (4, 3, *SHAPE)), "grbg")[None, None]
        return self.encoded(self.rng.poisson(frames.clip(0)) + self.dark).squeeze(1 if frames.shape[1] == 1 else ())

    def encoded(self, counts):
        return np.float32(counts) ** (1 / 2.2 if self.case["gamma"] else 1)

    def spoil(self):
        case, settings = self.case, self.settings
        if case["dark"]:
            settings["dark"] = self.encoded(self.dark)
        if case["clipped"]:
            settings["saturation"] = level = float(np.quantile(self.series, 0.99))
            self.series = self.series.clip(max=level)
        if case["mask"]:
            settings["mask"] = self.rng.random(SHAPE) > 0.02
            self.series = np.where(settings["mask"], self.series, 3 * self.series.max())
        if case["blank"]:
            circular = np.multiply.outer([1.0, 0, 0, 1], np.ones(SHAPE))
            settings["blank"] = self.shoot(self.in_bands(circular), np.ones_like(self.gains))
            if case["clipped"]:
                settings["blank"] = settings["blank"].clip(max=settings["saturation"])
        given = {
            "gamma": {"gamma": 2.2},
            "moved": {"register": "auto"},
            "flicker": {"flicker": self.gains.tolist()},
            "turned": {"offset": 90},
            "half": {"half_size": True},
            "n_states": {"n_states": 3},
            "rank": {"rank": 12},
        }
        for value in case.values():
            settings |= given.get(value, {})

    def truth(self):
        stokes = self.sample / (np.linspace(1, 0.7, self.n_bands)[:, None, None] if self.case["blank"] else 1 / 3000)
        stokes[1:3] *= -1 if self.case["turned"] else 1
        if not self.case["half"]:
            return stokes, self.labels
        return sum(stokes[..., i::2, j::2] for i, j in np.ndindex(2, 2)) / 4, self.labels[::2, ::2]


def as_options(settings):
    words = []
    for name, value in settings.items():
        if np.ndim(value) >= 2:
            image = value.astype(np.float32)
            tifffile.imwrite(f"{name}.tif", image, photometric="minisblack", metadata={"axes": axes_of(image.ndim)})
            value = f"{name}.tif"
        value = ",".join(map(str, value)) if isinstance(value, list) else value
        words += [f"--{name.removeprefix('n_').replace('_', '-')}", *[str(value)] * (value is not True)]
    return words


def axes_of(count):
    return {2: "YX", 3: "CYX", 4: "CEYX"}[count]


def interrupt(message):
    if message.startswith("Processing: 1 of"):
        raise KeyboardInterrupt


def run(experiment, rois):
    """Where the results for the second plane are."""
    route, series, settings = experiment.case["route"], experiment.series, experiment.settings
    instrument = experiment.instrument
    axes = "T" + axes_of(series.ndim - 1)
    tifffile.imwrite("series.tif", series, photometric="minisblack", metadata={"axes": axes})
    if route == "analyze":
        sb.analyze(series[1], instrument, **settings).save("out", report=False, regions=rois)
    elif route == "saved":
        sb.Pipeline(instrument, **settings).fit(series[0]).save("pipeline.npz")
        sb.Pipeline.load("pipeline.npz").apply(series[1]).save("out", report=False, regions=rois)
    elif route == "resumed":
        options = {"tile": 128, "workers": 1, "report": False, "regions": rois, **settings}
        with pytest.raises(KeyboardInterrupt):
            sb.run_series("series.tif", instrument, "out.ome.zarr", progress=interrupt, **options)
        sb.run_series("series.tif", instrument, "out.ome.zarr", **options)
    else:
        output = {
            "command": "--times 1 -o out",
            "folders": "--folders --no-report -o out",
            "tiles": "--tile 128 --workers 1 -o out.ome.zarr",
        }
        named = INSTRUMENTS[experiment.case["instrument"]][0]
        command = f"run series.tif -q --instrument {named} {output[route]}".split()
        assert main([*command, *as_options(settings | {"regions": rois})]) == 0
    return Path({"folders": "out/time00001", "tiles": "out.ome.zarr", "resumed": "out.ome.zarr"}.get(route, "out"))


def read_results(path, shape):
    """The Stokes image, the error of DoLP and the labels."""
    if path.suffix != ".zarr":
        stokes, errors, labels = (tifffile.imread(path / f"{name}.tif") for name in ("stokes", "uncertainty", "labels"))
        return stokes.reshape(shape), errors[1].reshape(shape[1:]), labels
    store = zarr.open_group(path, mode="r")
    channels = store["0"][1, :, 0]
    is_error = [channel["label"].startswith("DoLP error") for channel in store.attrs["omero"]["channels"]]
    return channels.reshape(-1, *shape[1:])[: shape[0]], channels[is_error], store["labels/regions/0"][1, 0]


@pytest.mark.parametrize("case", covering_cases(SEED), ids=lambda case: "-".join(filter(None, case.values())))
def test_the_results_are_those_of_the_truth(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    experiment = Experiment(case, SEED)
    truth, true_labels = experiment.truth()
    interior = ndimage.maximum_filter(true_labels, 9) == ndimage.minimum_filter(true_labels, 9)
    path = run(experiment, true_labels * interior)
    stokes, errors, labels = read_results(path, truth.shape)

    assert sb.is_physical(stokes).all()
    assert sb.metrics.relative_error(stokes[..., interior], truth[..., interior]) < 0.05
    seen = interior & (labels > 0)
    assert seen.sum() > (0.97 if case["mask"] else 0.999) * interior.sum()
    assert sb.metrics.label_accuracy(labels[seen], true_labels[seen]) > 0.99
    is_held = abs(sb.dolp(stokes) - sb.dolp(truth)) < 1.96 * errors
    assert is_held[:, interior].mean() > 0.85

    with (path / "rois.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row.get("time", "1") == "1"]
    means = [sb.dolp(truth[..., interior & (true_labels == label)].mean(axis=-1)) for label in (1, 2, 3)]
    assert [float(row["mean_dolp"]) for row in rows] == pytest.approx(np.ravel(means), abs=0.015)
