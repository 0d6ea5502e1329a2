import numpy as np

from stokesbtd.runtime.memory import recycled

SHAPE = 1031, 1033  # of a size that no other test leaves behind


def test_memory_is_used_again_only_when_no_view_of_it_is_left():
    first = recycled(SHAPE, np.float32)
    first[...] = 1
    address, view = first.ctypes.data, first.T[5:, ::2]
    del first
    second = recycled(SHAPE, np.float32)
    second[...] = 2
    assert np.all(view == 1)
    del view
    assert recycled(SHAPE, np.float32).ctypes.data == address
