"""Agreement with other packages. Neither is a dependency, and waveorder, which needs PyTorch, is used if installed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import stokesbtd as sb
from stokesbtd.core.matrix import mix


def pinv(frames, instrument, **settings):
    return sb.analyze(frames, instrument, method="pinv", segment=False, saturation=None, **settings)


def turn_between(a, b):
    return np.abs((a - b + np.pi / 2) % np.pi - np.pi / 2)


@pytest.mark.peers
@pytest.mark.parametrize("retardance", [None, 90, 132])
def test_polanalyser_gives_the_same_stokes_image(retardance):
    import polanalyser as pa

    angles = np.arange(9) * 20.0
    if retardance is None:
        ours, theirs = sb.instruments.linear(angles), [pa.polarizer(a)[:3, :3] for a in np.radians(angles)]
    else:
        ours = sb.instruments.retarder(angles, retardance)
        theirs = [pa.polarizer(0) @ pa.retarder(np.radians(retardance), a) for a in np.radians(angles)]
    frames = sb.simulate.regions((30, 40), instrument=ours).intensities
    expected, stokes = pa.calcStokes(frames, theirs), pinv(frames, ours).stokes
    assert_allclose(stokes, np.moveaxis(expected, -1, 0), atol=1e-9)
    assert_allclose(sb.dolp(stokes), pa.cvtStokesToDoLP(expected), atol=1e-9)
    assert turn_between(np.radians(sb.aolp(stokes)), pa.cvtStokesToAoLP(expected)).max() < 1e-9


@pytest.mark.parametrize("n_frames", [4, 5])
@pytest.mark.parametrize("with_blank", [False, True])
def test_waveorder_gives_the_same_birefringence(n_frames, with_blank):
    theirs = pytest.importorskip("waveorder.stokes")
    torch = pytest.importorskip("torch")
    rng, matrix = np.random.default_rng(0), sb.instruments.qlipp(0.1, n_frames)

    def measure(largest_delay):  # below a quarter wave, where waveorder folds the retardance
        delay, axis, light = rng.uniform((0.05, 0, 500), (largest_delay, np.pi, 900), (20, 30, 3)).T
        sample = theirs.stokes_after_adr(*map(torch.tensor, (delay, axis, light)), 1.0)
        return mix(matrix, np.array([np.asarray(s) for s in sample]))

    frames, blank = measure(1.1), measure(0.2)
    inverse = theirs.calculate_intensity_to_stokes_matrix(0.1, f"{n_frames}-State").double()
    stokes = theirs.mmul(inverse, torch.tensor(frames))
    if with_blank:
        stokes = theirs.mmul(theirs.mueller_from_stokes(*theirs.mmul(inverse, torch.tensor(blank))).double(), stokes)
    delay, axis, light, _ = (values.numpy() for values in theirs.estimate_adr_from_stokes(*stokes))
    ours = sb.birefringence(pinv(frames, matrix, blank=blank if with_blank else None).stokes)
    assert_allclose(np.radians(ours.retardance), delay, atol=1e-5)
    assert turn_between(np.radians(ours.slow_axis), axis)[delay > 0.05].max() < 1e-5
    assert_allclose(ours.transmittance, light, rtol=1e-5)
