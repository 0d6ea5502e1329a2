import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stokesbtd as sb
from stokesbtd.pipeline.tiled.tiles import Tiling

SIDES, LENGTHS = st.integers(2, 128).map(lambda n: 64 * n), st.integers(1, 40000)


@given(SIDES, LENGTHS)
def test_cores_cover_each_pixel_once_and_weights_add_up_to_one(side, length):
    owners, weights = np.zeros((2, length))
    for span in Tiling(side).spans(length):
        owners[span.core] += 1
        weights[span.window] += span.weights()
        assert span.window.start % 2 == 0
    assert (owners == 1).all()
    np.testing.assert_allclose(weights, 1, atol=1e-6)


@given(SIDES, LENGTHS)
def test_no_chunk_of_any_level_is_shared_by_two_tiles(side, length):
    tiling = Tiling(side)
    chunks = tiling.chunks((length, 1), 1)
    assert len(chunks) > 1
    for level, chunk in enumerate(chunks):
        assert chunk <= 1024
        assert all(span.start % (chunk << level) == 0 for span in tiling.spans(length))


def test_a_camera_frame_is_one_tile():
    assert len(Tiling(2048).spans(2448)) == 1


@pytest.mark.parametrize("side", [0, 64, 1000, 2**20, 256.0, "256"])
def test_bad_tile_sizes(side):
    with pytest.raises(sb.InputError, match="multiple of 64"):
        Tiling(side)
