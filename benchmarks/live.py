"""From a raw 5-megapixel mosaic to the Stokes image, DoLP, AoLP and labels, beside polanalyser (no labels)."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import psutil
from common import parser, print_table, timed

import stokesbtd as sb

ANGLES = np.radians([0, 45, 90, 135])


def simulated(shape):
    small = sb.simulate.regions((256, 306), 5, instrument=sb.instruments.linear(), seed=7)
    rows, columns = np.indices(shape)
    frames = np.tensordot(small.instrument, small.stokes, 1)
    light = frames[np.array([[2, 1], [3, 0]])[rows % 2, columns % 2], rows // 8, columns // 8]
    return np.random.default_rng(0).poisson(3000 * light / light.max()).astype(np.uint16)


def tinted(raw):
    filters = np.tile(np.kron([[0.7, 1], [1, 0.5]], np.ones((2, 2))), np.array(raw.shape) // 4)
    return (raw * filters).astype(raw.dtype)


def ours(pipeline, raw):
    result = pipeline.apply(raw)
    return sb.dolp(result.stokes), sb.aolp(result.stokes), result.fit.labels


def theirs(raw, is_colour):
    import polanalyser as pa

    stokes = pa.calcStokes(pa.demosaicing(raw, pa.COLOR_PolarRGB if is_colour else pa.COLOR_PolarMono), ANGLES)
    return pa.cvtStokesToDoLP(stokes), pa.cvtStokesToAoLP(stokes)


def median_seconds(calls, repeats):
    """In turn, so that all meet the same state of the machine."""
    return np.median([[timed(call, 2)[0] for call in calls] for _ in range(repeats)], axis=0)


def time_rows(mosaics, repeats):
    for name, mono in mosaics.items():
        for bayer, raw in ((None, mono), ("rggb", tinted(mono))):
            camera = sb.instruments.mosaic(bayer=bayer)
            pipelines = (sb.Pipeline(camera, method="cone", half_size=half).fit(raw) for half in (False, True))
            calls = [partial(ours, pipeline, raw) for pipeline in pipelines]
            calls += [partial(theirs, raw, bool(bayer))] * bool(find_spec("polanalyser"))
            full, half, peer = [*1e3 * median_seconds(calls, repeats), np.nan][:3]
            yield f"{name}, {'colour' if bayer else 'mono'}", full, half, peer, peer / full, peer / half


def memory_row(raw, count):
    pipeline, sizes = sb.Pipeline(sb.instruments.mosaic(), method="cone").fit(raw), []
    for _ in range(count):
        ours(pipeline, raw)
        sizes.append(psutil.Process().memory_info().rss / 1e6)
    return [max(part) for part in np.array_split(sizes, 4)]


def main():
    args = parser(__doc__).parse_args()
    mosaics = {"simulated, 12 bits": simulated((256, 320) if args.quick else (2048, 2448))}
    for name in () if args.quick else ("fruits", "polarizers"):
        if (args.data / name).is_dir():
            mosaics[name] = np.asarray(sb.read(args.data / name, n_frames=1))[0]
    header = "Frame", "Full size, ms", "Half size, ms", "polanalyser, ms", "Times, full", "Times, half"
    print_table(header, time_rows(mosaics, 1 if args.quick else 5))
    count = 8 if args.quick else 1000
    quarters = [f"MB, up to call {count * part // 4}" for part in (1, 2, 3, 4)]
    print_table(quarters, [memory_row(mosaics["simulated, 12 bits"], count)])


if __name__ == "__main__":
    main()
