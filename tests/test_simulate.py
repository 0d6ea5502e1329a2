from dataclasses import replace

import numpy as np
import pytest

import stokesbtd as sb


@pytest.mark.parametrize("noise", ["gaussian", "shot"])
@pytest.mark.parametrize("make", [sb.simulate.mixture, sb.simulate.regions])
def test_scenes_have_the_asked_snr_and_are_physical(make, noise):
    scene = make((90, 110), 3, snr=17, noise=noise)
    signal = np.sum(np.tensordot(scene.instrument, scene.stokes, 1) ** 2)
    assert 10 * np.log10(signal / scene.noise_energy) == pytest.approx(17, abs=0.1)
    assert sb.is_physical(scene.stokes).all()


def test_nmse_pairs_the_terms_and_counts_a_missing_one():
    scene = sb.simulate.mixture((20, 20), 4)
    order = [2, 0, 3, 1]
    assert sb.metrics.nmse(replace(scene, states=scene.states[order], maps=1.1 * scene.maps[order]), scene) == (
        pytest.approx(0.01)
    )
    assert sb.metrics.nmse(replace(scene, states=scene.states[:3], maps=scene.maps[:3]), scene) == pytest.approx(0.25)


def test_states_and_labels_are_paired():
    assert sb.metrics.state_error([[1, 0, 0.6], [1, 0.5, 0]], [[1, 0.5, 0], [1, 0, 0.4]]) == pytest.approx(0.1)
    assert sb.metrics.label_accuracy([2, 2, 1, 1, 3], [1, 1, 2, 2, 2]) == 0.8
    assert sb.metrics.error_db([1.1], [1.0]) == pytest.approx(-20)
