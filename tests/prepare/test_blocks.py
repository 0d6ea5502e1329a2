import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stokesbtd.prepare.blocks import Blocks

sides = st.integers(1, 40)


@given(sides, sides, st.integers(1, 9), st.integers(0, 10**6))
def test_moments_are_those_of_the_pixels_valid_in_every_frame(height, width, side, seed):
    rng = np.random.default_rng(seed)
    valid = rng.random((3, height, width)) > 0.1
    frames = np.where(valid, rng.random(valid.shape), np.nan)
    blocks = Blocks.choose(frames.shape, valid, side, 10)
    means, variances = blocks.moments(blocks.cut(frames))
    tall, wide = blocks.size
    for index, (row, column) in enumerate(zip(blocks.rows, blocks.columns, strict=True)):
        place = np.s_[:, row * tall : (row + 1) * tall, column * wide : (column + 1) * wide]
        pixels = frames[place][:, valid[place].all(axis=0)]
        assert np.allclose(means[:, index], pixels.mean(axis=1))
        assert np.isclose(variances[index], pixels.var(axis=1).mean())
    assert np.isnan(frames[~valid]).all()


def test_blocks_are_distinct_and_spread_over_the_image():
    blocks = Blocks.choose((4, 800, 800), None, 8, 200)
    assert len(set(zip(blocks.rows, blocks.columns, strict=True))) == 200
    assert np.ptp(blocks.rows) > 90 and np.ptp(blocks.columns) > 90


def test_mostly_invalid_blocks_are_dropped():
    valid = np.ones((2, 8, 16), bool)
    valid[1, :, :5] = False
    assert Blocks.choose(valid.shape, valid, 8, 10).columns.tolist() == [1]
