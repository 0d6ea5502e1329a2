import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import stand_ins
import tifffile
import zarr
from colour_scenes import LINEAR, STATES, expose, mosaic, regions
from hypothesis import given
from hypothesis import strategies as st
from ingredients import cells_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import stokesbtd as sb
from stokesbtd.cli.main import main
from stokesbtd.metrics import error_db, label_accuracy
from stokesbtd.prepare.noise import estimate
from stokesbtd.recovery import patches

CAMERA, COLOUR = sb.instruments.mosaic(), sb.instruments.mosaic(bayer="rggb")
TRUTH, LABELS = regions((192, 256))
GREY = TRUTH[:, 2]


def capture(stokes, noise=10.0, seed=1):
    return mosaic(expose(stokes[:, None], noise, seed=seed).repeat(3, axis=1))


RAW = capture(GREY)


@pytest.fixture(scope="module")
def live():
    return sb.Pipeline(CAMERA, method="cone").fit(RAW)


def test_apply_neither_estimates_nor_denoises(live, monkeypatch):
    monkeypatch.delattr(patches, "filter_patches")
    monkeypatch.delattr(estimate, "_estimate")
    result = live.apply(capture(GREY[:, ::-1], seed=2))
    assert label_accuracy(result.fit.labels, LABELS[::-1]) > 0.99
    assert_allclose(result.fit.maps.sum(axis=0), result.stokes[0], rtol=1e-6)
    assert not {"uncertainty", "saturated", "record"} & vars(result).keys()


@pytest.mark.parametrize("method", ["cone", "pinv"])
@pytest.mark.parametrize(("snr", "right"), [(5, 0.97), (15, 0.99), (40, 0.999)])
def test_quick_labels_are_right_in_noise(method, snr, right):
    scene = sb.simulate.regions((160, 200), 4, snr=snr)
    pipeline = sb.Pipeline(scene.instrument, method=method).fit(scene.intensities)
    fit = pipeline.apply(sb.simulate.measure(scene.stokes, scene.instrument, snr, seed=5)).fit
    assert label_accuracy(fit.labels, scene.labels) > right and fit.maps.min() >= 0


def test_quick_labels_keep_a_clear_line_and_leave_out_black():
    stokes = STATES[0, :, :1, None] * np.full((60, 70), 1000.0)
    stokes[:, 20], stokes[:, 40:] = 1000 * STATES[2, :, :1], 0
    frames = expose(stokes, 10).clip(0)
    labels = (
        sb.Pipeline(LINEAR, method="cone", states=STATES[[0, 2], :, 0], noise=10).fit(frames).apply(frames).fit.labels
    )
    assert (labels[:20] == 1).all() and (labels[20] == 2).all() and np.mean(labels[43:] == 0) > 0.97


def test_quick_labels_use_all_bands_and_a_blank():
    lamp = np.array([0.6, 1, 0.4])[:, None, None]
    raw, blank = mosaic(expose(TRUTH * lamp, 5)), mosaic(500 * lamp * np.ones((4, 3, 192, 256)))
    assert label_accuracy(sb.Pipeline(COLOUR, method="cone", blank=blank).fit(raw).apply(raw).fit.labels, LABELS) > 0.97


def test_a_result_outlives_the_cameras_buffer(live):
    buffer = RAW.copy()
    result, expected = live.apply(buffer), live.apply(RAW)
    buffer[:] = 0
    live.apply(buffer)
    for part in (lambda one: one.stokes, lambda one: one.uncertainty, lambda one: one.baseline.stokes()):
        assert_array_equal(part(result), part(expected))


def test_threads_share_a_pipeline(live):
    frames = [capture(GREY, seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(live.apply, frames))
    for result, raw in zip(together, frames, strict=True):
        assert_array_equal(result.stokes, live.apply(raw).stokes)
        assert_array_equal(result.fit.labels, live.apply(raw).fit.labels)


@sb.use_threads(1)  # each thread keeps a work space
def test_results_leave_nothing_for_the_garbage_collector(live):
    live.apply(RAW)
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(20):
            live.apply(RAW).uncertainty.sum()
        assert tracemalloc.get_traced_memory()[0] < 2 * GREY.nbytes
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.parametrize("bayer", [None, "gbrg"])
@pytest.mark.parametrize("method", ["patches", "pinv"])
def test_half_size_is_the_mean_of_each_cell(bayer, method):
    camera, raw = sb.instruments.mosaic(bayer=bayer), mosaic(expose(TRUTH), bayer) if bayer else RAW
    full, half = (sb.recover(raw, camera, method=method, half_size=flag) for flag in (False, True))
    assert error_db(half, full.reshape(*full.shape[:-2], 96, 2, 128, 2).mean(axis=(-3, -1))) < (
        -60 if bayer or method == "patches" else -30
    )


@pytest.mark.parametrize("blur", [0, 1])
def test_half_size_draws_little_polarization_at_edges(blur):
    rows, columns = np.indices((120, 140))
    raw = ndimage.gaussian_filter(100.0 + 400 * (np.hypot(rows - 60, columns - 70) < 41), blur)
    plain = sb.recover(cells_of(raw), LINEAR, method="pinv")
    found = sb.recover(raw, CAMERA, method="cone", half_size=True)
    assert sb.dolp(found).mean() < sb.dolp(plain).mean() / 5


@given(st.integers(4, 21), st.integers(4, 21), st.sampled_from([None, "bggr"]))
def test_half_size_takes_any_size_with_gaps_and_a_blank(height, width, bayer):
    raw = np.tile([[350.0, 700], [300, 650]], (11, 11))[:height, :width]
    options = {"method": "cone", "half_size": True, "saturation": 700, "blank": np.full_like(raw, 250)}
    result = sb.analyze(raw, sb.instruments.mosaic(bayer=bayer), **options)
    size = (height + 1) // 2, (width + 1) // 2
    assert result.fit.labels.shape == result.saturated.shape == result.uncertainty.shape[-2:] == size
    assert_allclose(result.stokes.reshape(3, -1).T, [[2, 0.6, 0.8]] * result.stokes[0].size, atol=1e-3)


@pytest.mark.parametrize("bayer", [None, "grbg"])
@pytest.mark.parametrize("top", [1.3, 1.9])
def test_highlights_keep_the_polarization_of_their_rim(bayer, top):
    light = 1 + (top - 1) * np.exp(-np.sum((np.indices((96, 96)) - 48) ** 2, axis=0) / 500)
    truth = 300 * np.array([1, 0.4, 0.2])[:, None, None] * light
    raw, camera = capture(truth, 0).clip(max=255), sb.instruments.mosaic(bayer=bayer)
    found = sb.recover(raw, camera, method="pinv", saturation=255)
    assert error_db(found, truth[:, None].repeat(3, axis=1) if bayer else truth) < -40


@pytest.mark.parametrize("kind", ["mosaic", "calibration", "mixture", "bands"])
def test_a_saved_pipeline_gives_the_same_results(kind, tmp_path):
    stand_ins.write_all(tmp_path)
    mixture, mask = sb.simulate.mixture((40, 50), 3, 3), np.ma.masked_equal(LABELS, 2)
    frames, instrument, settings = {
        "mosaic": (RAW, CAMERA, {"method": "cone", "half_size": True, "mask": mask, "dark": RAW / 50, "offset": 10}),
        "calibration": (
            sb.read(tmp_path / "tissue.tif"),
            sb.read_calibration(tmp_path / "calibration_metadata.txt"),
            {"blank": sb.read(tmp_path / "blank.tif"), "register": np.ones((4, 2)), "noise": sb.Noise(0.1, 16)},
        ),
        "mixture": (mixture.intensities, mixture.instrument, {"n_states": 3, "rank": 3, "objective": "paper"}),
        "bands": (expose(TRUTH), [LINEAR, 0.9 * LINEAR, LINEAR], {"states": STATES, "noise": [9, 10, sb.Noise(0, 99)]}),
    }[kind]
    pipeline = sb.Pipeline(instrument, **settings).fit(frames)
    pipeline.save(tmp_path / "pipeline.npz")
    first, second = (one.apply(frames) for one in (pipeline, sb.Pipeline.load(tmp_path / "pipeline.npz")))
    assert_array_equal(first.stokes, second.stokes)
    assert_array_equal(first.fit.maps, second.fit.maps)
    np.testing.assert_equal(first.table(), second.table())


def test_only_a_whole_fitted_pipeline_is_saved_and_loaded(live, tmp_path):
    with pytest.raises(sb.InputError, match="not been fitted"):
        sb.Pipeline(CAMERA).save(tmp_path / "a.npz")
    live.save(tmp_path / "a.npz")
    (tmp_path / "a.npz").write_bytes((tmp_path / "a.npz").read_bytes()[:-30])
    live.apply(RAW).fit.save(tmp_path / "model.npz")
    for name in ("a.npz", "model.npz", "absent.npz"):
        with pytest.raises(sb.InputError, match="saved pipeline"):
            sb.Pipeline.load(tmp_path / name)


def test_the_command_line_reuses_a_pipeline(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    video = np.array([RAW, capture(GREY[:, :96].repeat(2, axis=1))], np.float32)
    tifffile.imwrite("video.tif", video, imagej=True, resolution=(2, 2), metadata={"axes": "TYX", "unit": "um"})

    def status(line):
        return main(f"{line} --no-report".split())

    first = "run video.tif --times 0 --instrument mosaic --half-size --save-pipeline"
    assert status(f"{first} p.npz -o a") == 0
    for rest in ("--times 1 -o b", "--folders -o c", "--tile 128 --workers 1 -o d.zarr"):
        assert status(f"run video.tif --pipeline p.npz {rest}") == 0
    assert status("recover video.tif --times 1 --pipeline p.npz -o e") == 0
    assert main(["inspect", "video.tif", "--pipeline", "p.npz"]) == 0
    assert_array_equal(sb.load("a/model.npz").states, sb.load("b/model.npz").states)
    labels = tifffile.imread("b/labels.tif")
    assert_array_equal(tifffile.imread("c/time00001/labels.tif"), labels)
    assert np.mean(zarr.open_array("d.zarr/labels/regions/0", mode="r")[1, 0] == labels) > 0.995
    assert sb.read("d.zarr", time=1).pixel_size == sb.read("e/stokes.tif").pixel_size == 1
    assert error_db(sb.read("d.zarr", time=1), sb.read("e/stokes.tif")) < -45
    for line, cause in (
        ("run video.tif --times 0 --pipeline p.npz --dark 3 -o f", "leave out --dark"),
        (f"{first} p.npz -o f", "exists"),
        (f"{first} a/model.npz --overwrite -o f", "saved pipeline"),
        (f"{first} f/labels.tif -o f", "cannot be saved"),
    ):
        assert status(line) == 2 and cause in capsys.readouterr().err


def test_low_rank_maps_of_half_size_are_blended(tmp_path):
    np.save(tmp_path / "a.npy", RAW[:-1, :-1])
    options = {"half_size": True, "rank": 12, "method": "model", "blank": np.full((191, 255), 500), "report": False}
    result = sb.run_series(tmp_path / "a.npy", CAMERA, tmp_path / "a.zarr", tile=128, workers=1, **options)
    assert error_db(sb.read(result.path), GREY[:, ::2, ::2] / 1000) < -15


def test_pictures_have_the_colours_of_the_report():
    stokes = np.array([[1, 1, 1, 0], [1, -0.25, -0.5, 0], [0, 0.75**0.5 / 2, -(0.75**0.5), 0]])[:, None]
    assert_allclose(sb.display.angle(stokes)[0], [(255, 64, 64), (64, 255, 64), (64, 64, 255), (128,) * 3], atol=3)
    assert_allclose(sb.display.degree(stokes)[0], [(253, 231, 37), (33, 145, 140), (253, 231, 37), (128,) * 3], atol=2)
    assert_array_equal(sb.display.degree(stokes[:, None].repeat(2, axis=1), 0.5)[0, 1], (253, 231, 37))
    assert sb.display.labels([[0, 1]]).tolist() == [[[0, 0, 0], [0x1F, 0x77, 0xB4]]]
    for draw, bad in ((sb.display.labels, [[-1]]), (sb.display.angle, [1, 0, 0])):
        with pytest.raises(sb.InputError):
            draw(bad)


@pytest.mark.parametrize("quantity", [sb.dop, sb.dolp, sb.aolp, sb.ellipticity])
def test_a_large_image_gives_what_its_rows_do(quantity):
    stokes = np.random.default_rng(0).normal(0.5, 1, (4, 2, 300, 400)).astype(np.float32)
    assert_array_equal(quantity(stokes)[1], [quantity(row) for row in stokes[:, 1].swapaxes(0, 1)])
