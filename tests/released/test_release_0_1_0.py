"""What 0.1.0 stored opens whole.

That release wrote all of 0.1.0.zip from one small simulated series: three models, a results folder and a store in
each version of OME-Zarr. `expected.npz` and `expected.json` hold what it saw in them.
"""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stokesbtd as sb
from stokesbtd.cli.main import main

RUN = "run series.ome.tif --instrument qlipp --swing 0.1 --dark 100 --no-report -q"
CHANNELS = ("s0", "s1", "s2", "s3", "DoP", "DoLP", "AoLP (deg)", "ellipticity (deg)")
CHANNELS += ("retardance (nm)", "slow axis (deg)", "transmittance", "state 1", "state 2", "state 3")


@pytest.fixture(autouse=True)
def expected(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("0.1.0.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def digest(array):
    return hashlib.sha256(np.ascontiguousarray(array)).hexdigest()


@pytest.mark.parametrize("name", ["regions", "mixture", "paper"])
def test_a_model_opens_whole_and_survives_saving_again(name, expected):
    sb.load(f"{name}.npz").save("again.npz")
    facts = expected["models"][name]
    noise = facts.pop("noise")
    for fit in (sb.load(f"{name}.npz"), sb.load("again.npz")):
        with np.load("expected.npz") as arrays:
            for attribute in ("states", "labels", "history"):
                assert_array_equal(getattr(fit, attribute), arrays[f"{name}.{attribute}"])
            for attribute in ("maps", "stokes"):
                assert_allclose(getattr(fit, attribute), arrays[f"{name}.{attribute}"], rtol=1e-5, atol=1e-3)
        assert json.loads(json.dumps({fact: getattr(fit, fact) for fact in facts})) == facts
        assert fit.noise == (noise and sb.Noise(*noise))


def test_a_results_folder_opens_whole(expected):
    for name in ("stokes", "polarization", "birefringence", "maps", "labels", "saturated"):
        stack = sb.read(f"folder/{name}.tif")
        assert digest(stack.intensities) == expected["digests"][f"folder.{name}"]
        assert stack.pixel_size == 0.5
    assert_array_equal(sb.load("folder/model.npz").labels, sb.read("folder/labels.tif").intensities[0])


def test_a_results_folder_gives_its_states_and_can_be_replaced():
    states = sb.load("folder/model.npz").states
    assert main(f"{RUN} --times 1 --states folder/model.npz -o next".split()) == 0
    assert_allclose(sb.load("next/model.npz").states, states)
    assert main(f"{RUN} --times 1 --states 2 -o folder".split()) == 2
    assert main(f"{RUN} --times 1 --states 2 -o folder --overwrite".split()) == 0
    assert len(sb.load("folder/model.npz").states) == 2


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_a_store_opens_whole(version, expected):
    def planes(part, **picks):
        stacks = [sb.read(Path(f"store-{version}.ome.zarr", part), time=time, **picks) for time in range(2)]
        assert stacks[0].pixel_size == 0.5
        return np.array([stack.intensities for stack in stacks])

    assert digest(planes("", channels=CHANNELS)) == expected["digests"]["store"]
    for name in ("regions", "saturated"):
        assert digest(planes(f"labels/{name}")) == expected["digests"][f"store.{name}"]


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_a_store_is_replaced_only_on_request(version):
    command = f"{RUN} --states 2 --workers 1 -o store-{version}.ome.zarr".split()
    assert main(command) == 2
    assert main([*command, "--overwrite"]) == 0
    assert sb.read(f"store-{version}.ome.zarr/labels/regions", time=0).intensities.max() == 2
