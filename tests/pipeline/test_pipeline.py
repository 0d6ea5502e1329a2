import json
from collections import Counter

import numpy as np
import pytest
import stand_ins
from numpy.testing import assert_allclose, assert_array_equal

import stokesbtd as sb
from stokesbtd.core import instrument as instrument_module
from stokesbtd.prepare import door
from stokesbtd.prepare.noise import estimate
from stokesbtd.recovery import mosaic

SIX = sb.instruments.six_state()
SCENES = {
    "regions": (sb.simulate.regions((80, 96), 3), {}),
    "mixture": (sb.simulate.mixture((60, 70), 3, 3, snr=35), {}),
    "paper": (sb.simulate.regions((60, 70), 3), {"objective": "paper", "n_states": 3, "rank": 6}),
}


@pytest.mark.parametrize("name", SCENES)
def test_analyze_is_fit_and_then_apply(name):
    scene, settings = SCENES[name]
    once = sb.analyze(scene.intensities, SIX, **settings)
    twice = sb.Pipeline(SIX, **settings).fit(scene.intensities).apply(scene.intensities)
    assert_array_equal(twice.stokes, once.stokes)
    assert_allclose(twice.fit.states, once.fit.states, atol=1e-9)
    assert (twice.fit.ranks, twice.fit.scene, twice.noise) == (once.fit.ranks, once.fit.scene, once.noise)
    assert np.mean(twice.fit.labels == once.fit.labels) > 0.99
    assert sb.metrics.relative_error(twice.fit.maps, once.fit.maps) < 0.02


def test_apply_decides_nothing_and_labels_keep_their_meaning(monkeypatch):
    scene = SCENES["regions"][0]
    pipeline = sb.Pipeline(SIX).fit(scene.intensities)
    whole = pipeline.apply(scene.intensities).fit
    monkeypatch.delattr(estimate, "_estimate")
    monkeypatch.delattr("stokesbtd.btd.plan.choose_states")
    last = np.multiply.outer(whole.states[-1], np.ones((9, 12)))  # another size, and one state alone
    found = pipeline.apply(sb.simulate.measure(last, SIX, 25)).fit
    assert_array_equal(found.states, whole.states)
    assert (found.labels == len(whole.states)).all() and found.chosen == ("rank",)


def test_later_frames_may_saturate_though_the_sample_did_not():
    frames = stand_ins.counts(SIX)
    pipeline = sb.Pipeline(SIX, method="cone", segment=False).fit(frames)
    bright = np.minimum(6 * frames, 4095)
    assert_array_equal(pipeline.apply(bright).saturated, (bright == 4095).sum(axis=0))
    assert pipeline.apply(bright).saturated.any()


def test_apply_needs_fit_and_a_second_fit_starts_afresh():
    pipeline = sb.Pipeline(SIX)
    with pytest.raises(sb.InputError, match="not been fitted"):
        pipeline.apply(SCENES["regions"][0].intensities)
    pipeline.fit(SCENES["regions"][0].intensities).fit(sb.simulate.regions((80, 96), 2).intensities)
    assert len(pipeline.choices.states) == 2


@pytest.mark.parametrize("kind", ["matrix", "mosaic", "calibration"])
def test_every_entry_point_takes_every_kind_of_instrument(kind, tmp_path):
    stand_ins.write_all(tmp_path)
    name, instrument = {
        "matrix": ("frames.tif", np.asarray(SIX).tolist()),
        "mosaic": ("camera.png", sb.instruments.mosaic()),
        "calibration": ("tissue.tif", sb.read_calibration(tmp_path / "calibration_metadata.txt")),
    }[kind]
    frames = sb.read(tmp_path / name)
    analysis = sb.analyze(frames, instrument)
    assert_array_equal(sb.recover(frames, instrument), analysis.stokes)
    assert_array_equal(sb.decompose(frames, instrument).maps, analysis.fit.maps)
    assert sb.estimate_noise(frames, instrument) == analysis.noise


@pytest.mark.parametrize(("with_blank", "interpolations"), [(False, 1), (True, 3)])
def test_each_input_is_checked_once_and_each_raw_image_interpolated_once(with_blank, interpolations, monkeypatch):
    calls = Counter()

    def count(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args, **kwargs: (calls.update([name]), function(*args, **kwargs))[1])

    camera, rng = sb.instruments.mosaic(), np.random.default_rng(0)
    for module, name in ((door, "as_frames"), (instrument_module, "check_matrix"), (mosaic, "demosaic_samples")):
        count(module, name)
    raw, blank = rng.poisson(np.tile([[350, 700], [300, 650]], (40, 40))), rng.poisson(500, (80, 80))
    sb.analyze(raw, camera, blank=blank if with_blank else None, mask=rng.random(raw.shape) > 0.05)
    # The residual over a blank needs the raw samples interpolated too.
    assert calls == {"as_frames": 1 + with_blank, "check_matrix": 1, "demosaic_samples": interpolations}


def shape_of(value):
    """The keys of a record, without its values."""
    return {name: shape_of(item) for name, item in value.items()} if isinstance(value, dict) and value else None


def test_a_plane_and_a_series_have_one_record(tmp_path):
    stand_ins.write_all(tmp_path)
    source, calibration = tmp_path / "tissue.tif", sb.read_calibration(tmp_path / "calibration_metadata.txt")
    sb.analyze(sb.read(source), calibration).save(tmp_path / "plane", report=False)
    sb.run_series(source, calibration, tmp_path / "a.zarr", report=False, workers=1)
    plane, series = (json.loads((tmp_path / name / "run.json").read_text()) for name in ("plane", "a.zarr"))
    assert shape_of(plane) == shape_of(series) and plane["format_version"] == 2
    assert plane["measurement"] == series["measurement"]
    assert [list(record["fit"]["table"][0]) for record in (plane, series)] == [list(plane["fit"]["table"][0])] * 2
