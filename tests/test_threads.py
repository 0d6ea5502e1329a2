import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

import stokesbtd as sb
from stokesbtd.runtime.threads import parallel_map, row_bands, serial_blas


def test_nested_and_concurrent_maps_keep_their_order():
    def table(size):
        return parallel_map(lambda i: parallel_map(lambda j: i * j, range(size)), range(size))

    with ThreadPoolExecutor(4) as callers:
        for size, result in enumerate(callers.map(table, range(12))):
            assert result == [[i * j for j in range(size)] for i in range(size)]


def test_an_error_in_any_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda i: 1 / (i - 7), range(20))


def test_one_thread_means_the_callers():
    with sb.use_threads(1):
        assert set(parallel_map(lambda _: threading.get_ident(), range(50))) == {threading.get_ident()}


def blas_threads():
    return [library["num_threads"] for library in serial_blas().blas.info()]


def test_blas_threads_are_given_back():
    before = blas_threads()
    with serial_blas():
        with serial_blas():
            pass
        assert blas_threads() == [1] * len(before)
    assert blas_threads() == before


def test_any_thread_can_hold_blas_and_another_can_give_it_back():
    before = blas_threads()
    with serial_blas():
        pass
    with ThreadPoolExecutor(1) as other:
        other.submit(serial_blas().__enter__).result()
        held = blas_threads()
        serial_blas().__exit__()
        assert (held, blas_threads()) == ([1] * len(before), before)


def test_calls_from_threads_give_the_same_bytes():
    scene = sb.simulate.regions((96, 96))

    def results(_=None):
        fit = sb.decompose(scene.intensities, scene.instrument, 4, 24)
        return fit.maps.tobytes(), sb.recover(scene.intensities, scene.instrument).tobytes()

    alone = results()
    with ThreadPoolExecutor(4) as callers:
        assert set(callers.map(results, range(8))) == {alone}


@given(st.integers(1, 500), st.integers(1, 500), st.integers(1, 10**5))
def test_bands_cover_each_row_once(height, width, pixels):
    assert [row for band in row_bands(height, width, pixels) for row in range(band.start, band.stop)] == [
        *range(height)
    ]
