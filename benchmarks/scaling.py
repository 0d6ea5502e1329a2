"""An iteration's time and a fit's memory against image size, threads and this machine's matrix-product rate."""

import time

import numpy as np
from common import parser, peak_memory, print_table, timed

import stokesbtd as sb

STATES, RANK = 4, 30


def product_rate(size):
    """float32 flops a second, on all cores."""
    matrix = np.ones((size, size), np.float32)
    return 2 * size**3 / timed(lambda: matrix @ matrix, 4)[0]


def iteration_seconds(frames, instrument, threads, count):
    stamps = []
    with sb.use_threads(threads):
        fit(frames, instrument, max_iter=3 * count + 1, callback=lambda _: stamps.append(time.perf_counter()))
    return float(np.mean(np.diff(stamps)))


def fit(frames, instrument, **options):
    return sb.decompose(frames, instrument, STATES, RANK, **{"objective": "paper", "tol": 0} | options)


def rows(sizes, rate):
    small = sb.simulate.regions((256, 256), STATES)
    for height, width in sizes:
        area, (down, across) = height * width, (np.arange(side) * 256 // side for side in (height, width))
        frames = sb.simulate.measure(small.stokes[:, down[:, None], across], small.instrument, 20).astype(np.float32)
        count = int(np.clip(1e7 / area, 4, 20))  # of three iterations, one of which moves the states
        runs = [[iteration_seconds(frames, small.instrument, threads, count) for threads in (1, 2)] for _ in range(3)]
        one, two = np.min(runs, axis=0)
        memory = (
            peak_memory(lambda: fit(frames, small.instrument, max_iter=3, objective=objective).stokes) / (16 * area)  # noqa: B023
            for objective in ("paper", "auto")
        )
        floor = 4 * area * STATES * RANK / rate
        yield f"{height} x {width}", 1e3 * one, 1e3 * two, one / two, 1e9 * two / area, two / floor, *memory


if __name__ == "__main__":
    quick = parser(__doc__).parse_args().quick
    rate = product_rate(256 if quick else 3000)
    time.sleep(0.3)  # BLAS's own threads spin for a while
    print(f"R = {STATES}, L = {RANK}. float32 matrix products run at {rate / 1e9:.0f} GFLOP/s.")
    header = "Image", "ms, 1 thread", "ms, 2 threads", "Speed-up", "ns a pixel", "Over 4HWRL flops"
    sizes = [(64, 128)] if quick else [(256, 256), (1024, 1024), (700, 5000), (1900, 2100), (2048, 2048), (4096, 4096)]
    print_table((*header, "Memory over Stokes image: paper", "auto"), rows(sizes, rate))
