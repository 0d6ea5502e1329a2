import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from moved_scenes import random_motion

from stokesbtd.core.motion import Motion
from stokesbtd.runtime.errors import InputError


def test_shifts_and_their_size():
    motion = Motion.from_shifts([(3, -4), (-3, 4)], (10, 20))
    assert (motion.kind, motion.largest, motion.shifts.tolist()) == ("shift", 5, [[3, -4], [-3, 4]])
    assert motion.window(4, 7, (3, 3)) == Motion.from_shifts(motion.shifts, (3, 3)) != motion


def test_a_scale_moves_the_corners_and_not_the_centre():
    motion = Motion([[[1.01, 0, -3], [0, 1.01, -4]]], (601, 801))
    assert motion.kind == "affine"
    assert motion.largest == pytest.approx(5)
    np.testing.assert_allclose(motion.shifts, 0, atol=1e-12)


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(-500, 500), st.integers(-500, 500))
def test_windows_and_json_keep_the_motion(seed, top, left):
    motion = random_motion(np.random.default_rng(seed), 3, 5, 0.02)
    window = motion.window(top, left, (9, 9))
    np.testing.assert_allclose(window.displacements(2, 7), motion.displacements(top + 2, left + 7), atol=1e-9)
    assert Motion.from_dict(json.loads(json.dumps(window.to_dict()))) == window


@pytest.mark.parametrize("maps", [np.eye(2, 3), np.full((2, 2, 3), np.nan), np.zeros((2, 2, 3)), np.zeros((0, 2, 3))])
def test_bad_maps_are_refused(maps):
    with pytest.raises(InputError):
        Motion(maps, (5, 5))
