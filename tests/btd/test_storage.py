import json
from dataclasses import fields

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stokesbtd as sb

SCENE = sb.simulate.regions((30, 34), 2)


@pytest.fixture(params=["auto", "paper"])
def fit(request):
    mask = np.arange(30 * 34).reshape(30, 34) > 5
    return sb.decompose(
        SCENE.intensities, SCENE.instrument, rank=[3, 2], objective=request.param, mask=mask, max_iter=9
    )


def test_a_saved_model_comes_back_whole(fit, tmp_path):
    fit.save(tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    loaded = sb.load(tmp_path / "model")
    derived = "states", "maps", "labels", "stokes", "ranks", "history", "residual", "residual_over_noise"
    for name in (*derived, *(field.name for field in fields(fit)[2:])):
        assert_array_equal(getattr(loaded, name), getattr(fit, name))


def write_version(path, version, **changes):
    facts = {"format": "stokesbtd-model", "version": version, "ranks": [1], "chosen": [], "noise": None}
    facts |= {"converged": True, "residual": 0.5, "residual_over_noise": None}
    facts |= {"objective": "paper", "solver": "hals", "scene": None, "images": []}
    arrays = {"A": [[1.0], [2.0]], "B": [[3.0], [4.0], [5.0]], "S": [[1], [0.5], [0]], "history": [2.0, 1.0]}
    np.savez(path, facts=json.dumps(facts), **arrays | changes)
    return path


def test_format_version_1_opens(tmp_path):
    loaded = sb.load(write_version(tmp_path / "old.npz", 1))
    assert_allclose(loaded.stokes[1], [[1.5, 2, 2.5], [3, 4, 5]])


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    with pytest.raises(sb.InputError, match=r"version 3.*upgrade"):
        sb.load(write_version(tmp_path / "new.npz", 3))


@pytest.mark.parametrize("changes", [{"A": [[-1.0]]}, {"S": [[1], [2], [0]]}, {"A": np.array([[None]])}, {"B": [1.0]}])
def test_unsound_or_pickled_contents_are_refused(tmp_path, changes):
    with pytest.raises(sb.InputError, match="Cannot read"):
        sb.load(write_version(tmp_path / "bad.npz", 1, **changes))


def test_a_damaged_file_is_an_error_or_the_same_model(fit, tmp_path):
    path = tmp_path / "model.npz"
    fit.save(path)
    whole, refused = path.read_bytes(), 0
    for place in range(0, len(whole), len(whole) // 150):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            try:
                loaded = sb.load(path)
            except sb.InputError:
                refused += 1
            else:
                assert_array_equal(loaded.maps, fit.maps)
                assert_array_equal(loaded.labels, fit.labels)
    assert refused > 200
