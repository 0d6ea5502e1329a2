import pickle

import numpy as np
import pytest
import tifffile
import zarr
from ingredients import as_mosaic
from matplotlib.figure import Figure

import stokesbtd as sb

SIX, QLIPP = sb.instruments.six_state(), sb.instruments.qlipp(0.08, 5)


def shoot(stokes, instrument, seed=0):
    return np.random.default_rng(seed).poisson(np.tensordot(np.asarray(instrument), stokes, 1))


def flat(state, shape=(120, 130)):
    return np.multiply.outer(np.array(state, float), np.ones(shape))


def share_held(found, truth, error):
    return np.mean(np.abs(found - truth) < 1.96 * error)


@pytest.mark.parametrize("method", ["patches", "pinv", "cone", "model"])
def test_intervals_hold_the_truth(method):
    scene = sb.simulate.regions((128, 140), snr=20, noise="shot")
    analysis = sb.analyze(scene.intensities, SIX, method=method, segment=method == "model")
    assert analysis.uncertainty.shape == scene.stokes.shape
    assert 0.9 < share_held(analysis.stokes, scene.stokes, analysis.uncertainty) < 0.995


@pytest.mark.parametrize("method", ["patches", "pinv"])
def test_intervals_of_a_mosaic_include_the_interpolation(method):
    scene = sb.simulate.regions((128, 140), snr=35, instrument=sb.instruments.linear())
    raw = as_mosaic(scene.intensities)
    analysis = sb.analyze(raw, sb.instruments.mosaic(), method=method, segment=False)
    edges = np.s_[:, scene.labels != np.roll(scene.labels, 1, axis=1)]
    assert share_held(analysis.stokes, scene.stokes, analysis.uncertainty) > 0.88
    assert share_held(analysis.stokes[edges], scene.stokes[edges], analysis.uncertainty[edges]) > 0.7


@pytest.mark.parametrize("with_blank", [False, True])
def test_the_errors_of_quantities_are_their_scatter(with_blank):
    blank = shoot(flat([30000, 600, 0, 29000]), QLIPP, 1) if with_blank else None
    frames = shoot(flat([20000, 4000, -3000, 18000]), QLIPP)
    analysis = sb.analyze(frames, QLIPP, method="pinv", segment=False, blank=blank, wavelength=532, noise=sb.Noise(1))
    np.testing.assert_allclose(analysis.uncertainty.mean(axis=(1, 2)), analysis.stokes.std(axis=(1, 2)), rtol=0.04)
    images = analysis.images()
    values = {name: one for image in images.values() for one, name in zip(*image, strict=True)}
    names = ["DoP{}", "DoLP{}", "AoLP{} (deg)", "retardance{} (nm)", "slow axis{} (deg)"]
    assert list(images["uncertainty"].channel_names) == [name.format(" error") for name in names]
    for name in names:
        assert values[name.format(" error")].mean() == pytest.approx(values[name.format("")].std(), rel=0.04)


def test_a_missing_sample_raises_the_error_of_the_pseudo_inverse_as_much_as_it_should():
    frames = shoot(flat([2000, 500, 300, -400]), SIX).astype(float)
    frames[0, ::3, ::3] = np.nan
    analysis = sb.analyze(frames, SIX, method="pinv", segment=False, noise=sb.Noise(1))
    found, errors = analysis.stokes[:, ::3, ::3], analysis.uncertainty[:, ::3, ::3]
    np.testing.assert_allclose(errors.mean(axis=(1, 2)), found.std(axis=(1, 2)), rtol=0.06)


@pytest.mark.parametrize("method", ["patches", "cone"])
def test_errors_grow_in_holes_and_highlights(method):
    rows, columns = np.indices((128, 128))
    stokes = 500 * sb.simulate.regions((128, 128)).stokes
    stokes *= 1 + 12 * np.exp(-((rows - 90) ** 2 + (columns - 90) ** 2) / 150)
    frames, mask = shoot(stokes, SIX).clip(max=1023), np.ones((128, 128), bool)
    mask[20:40, 20:40] = mask[60, 5::9] = False
    analysis = sb.analyze(frames, SIX, method=method, segment=False, mask=mask)
    errors, clipped = analysis.uncertainty[0], analysis.saturated >= 4
    usual = np.median(errors)
    assert min(errors[20:40, 20:40].min(), np.median(errors[clipped])) > 5 * usual
    assert np.median(errors[60, 5::9]) > 1.2 * usual
    assert share_held(analysis.stokes[0, clipped], stokes[0, clipped], errors[clipped]) > 0.6


@pytest.mark.parametrize("scale", [2.0**-60, 2.0**60])
def test_units_do_not_matter(scale):
    frames = sb.simulate.regions((48, 48)).intensities.astype(np.float32)
    frames[2, 10:14, 10] = np.nan
    usual, scaled = (sb.analyze(frames * np.float32(by), SIX, segment=False) for by in (1, scale))
    np.testing.assert_allclose(scaled.uncertainty / scale, usual.uncertainty, rtol=0.02)
    np.testing.assert_allclose(scaled.images()["uncertainty"].data, usual.images()["uncertainty"].data, rtol=0.02)


def test_an_analysis_can_be_sent_to_another_process_before_its_errors_are_formed():
    analysis = sb.analyze(sb.simulate.regions((40, 40)).intensities, SIX)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(analysis)).uncertainty, analysis.uncertainty)


def test_a_folder_and_a_store_hold_the_same_errors(tmp_path):
    frames = shoot(800 * sb.simulate.regions((64, 80)).stokes, SIX).astype(np.uint16)
    tifffile.imwrite(tmp_path / "frames.tif", frames, photometric="minisblack")
    sb.analyze(frames, SIX).save(tmp_path / "folder", report=False)
    sb.run_series(tmp_path / "frames.tif", SIX, tmp_path / "store.ome.zarr", workers=1, report=False)
    stored = zarr.open_array(tmp_path / "store.ome.zarr/0", mode="r")[0, -5:-2, 0]
    np.testing.assert_allclose(stored, tifffile.imread(tmp_path / "folder/uncertainty.tif"), rtol=1e-3)


def test_figures_leave_out_angles_that_are_not_significant():
    stokes = flat([500, 0, 0, 0], (112, 112))
    stokes[1, :, 56:] = 150
    analysis = sb.analyze(shoot(stokes, SIX), SIX, segment=False)
    error = analysis.images()["uncertainty"].data[2]
    sticks, angles = Figure().subplots(2)
    sb.plot.orientation(sticks, analysis.stokes, error=error)
    places = np.array(sticks.collections[0].get_segments())[:, :, 0].mean(axis=1)
    assert np.sum(places > 56) == 28 * 14
    assert np.sum(places < 50) < 0.05 * 28 * 14
    sb.plot.aolp(angles, analysis.stokes, error=error)
    veil = angles.images[-1].get_array()[..., 3]
    assert veil[:, :50].mean() > 240
    assert veil[:, 60:].max() == 0
