"""Series and slides: memory, time, scaling over workers, the engine's cost, and tiled against untiled results."""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import common
import numpy as np
import psutil
import tifffile
import zarr

import stokesbtd as sb

QLIPP = sb.instruments.qlipp(swing=0.1, n_frames=4)
PARTS = ("planes", "slides", "workers", "engine", "tiling")


def scene(side, seed=0):
    return sb.simulate.regions((side, side), 4, snr=25, instrument=QLIPP, noise="shot", seed=seed)


def counts(frames):
    return np.round(2000 * frames).astype(np.uint16)


def write_series(path, n_planes, side):
    """One scene, shifted from plane to plane."""
    frames = counts(scene(side).intensities)
    pages = (np.roll(frame, 37 * time, axis=1) for time in range(n_planes) for frame in frames)
    shape = n_planes, *frames.shape
    tifffile.imwrite(path, pages, shape=shape, dtype=np.uint16, bigtiff=True, ome=True, metadata={"axes": "TCYX"})
    return path


def write_slide(path, side, repeat):
    """A tiled TIFF in which one scene repeats."""
    frames = counts(scene(repeat).intensities)
    starts = [start % repeat for start in range(0, side, 256)]
    tiles = (frame[top : top + 256, left : left + 256] for frame in frames for top in starts for left in starts)
    options = {"tile": (256, 256), "bigtiff": True, "ome": True, "metadata": {"axes": "CYX"}}
    tifffile.imwrite(path, tiles, shape=(4, side, side), dtype=np.uint16, **options)
    return path


def command(source, output, *options):
    program = "import sys; from stokesbtd.cli.main import main; sys.exit(main())"
    instrument = "--instrument", "qlipp", "--swing", "0.1"
    return [sys.executable, "-c", program, "run", source, *instrument, "-o", output, "--quiet", *map(str, options)]


def measure(source, *options):
    """Seconds, processor seconds, and the most MB that the command and its workers held together."""
    output, peak, busy = source.with_name("out.ome.zarr"), 0, {}
    start = time.perf_counter()
    with psutil.Popen(command(source, output, *options), stdout=subprocess.DEVNULL) as driver:
        while driver.poll() is None:
            with suppress(psutil.NoSuchProcess):
                processes = driver, *driver.children()
                peak = max(peak, sum(process.memory_info().rss for process in processes))
                busy |= {process.pid: sum(process.cpu_times()[:2]) for process in processes}
            time.sleep(0.05)
    seconds = time.perf_counter() - start
    assert driver.returncode == 0
    shutil.rmtree(output)
    return seconds, sum(busy.values()), peak / 1e6


def growth(inputs, *options):
    first = None
    for name, pixels, source in inputs:
        seconds, busy, peak = measure(source, "--workers", 1, *options)
        source.unlink()
        first = first or peak
        yield name, f"{seconds:.1f}", f"{busy:.1f}", busy / pixels * 1e6, round(peak), f"{peak / first - 1:+.1%}"


def plain_loop(source, output=None):
    """Each plane in turn, with the states and noise of the first. No survey, scheduler, pyramid or journal."""
    dataset, fixed = sb.open_dataset(source), {}
    codec = {"id": "zstd", "level": -1, "checksum": True}
    with sb.use_threads(1):
        for plane in dataset.planes():
            analysis = sb.analyze(dataset.read(plane), QLIPP, **fixed)
            fixed = {"states": analysis.fit.states, "scene": analysis.fit.scene, "noise": analysis.noise}
            results = {name: image.data for name, image in analysis.images().items()}
            for name, data in (results | {"labels": analysis.fit.labels[None]}).items() if output else ():
                zarr.create_array(
                    f"{output}/{name}{plane.time}", data=data, chunks=(1, 1024, 1024), compressors=codec, zarr_format=2
                )


def against_loop(source):
    engine = measure(source, "--workers", 1, "--no-report")[0]
    program = [sys.executable, "-c", "import sys, large; large.plain_loop(*sys.argv[1:])", source]
    for name, output in (("writes its results with Zarr", [source.with_name("loop")]), ("writes nothing", [])):
        loop, _ = common.timed(partial(subprocess.run, program + output, check=True, cwd=Path(__file__).parent))
        yield name, f"{loop:.1f}", f"{engine:.1f}", f"{engine / loop - 1:+.1%}"


def against_untiled(folder, side, tile):
    for seed, snr in enumerate((15, 25, 35)):
        truth = sb.simulate.regions((side, side + 100), 3 + seed, snr=snr, instrument=QLIPP, noise="shot", seed=seed)
        np.save(folder / "scene.npy", truth.intensities.astype(np.float32))
        whole = sb.analyze(sb.read(folder / "scene.npy"), QLIPP)
        store = sb.run_series(folder / "scene.npy", QLIPP, folder / "tiled.zarr", tile=tile, overwrite=True).path
        errors = [
            20 * np.log10(sb.metrics.relative_error(stokes, truth.stokes))
            for stokes in (whole.stokes, sb.read(store, channels=range(4)).intensities)
        ]
        same = sb.metrics.label_accuracy(sb.read(store / "labels/regions").intensities[0], whole.fit.labels)
        yield snr, 3 + seed, *(f"{error:.3f}" for error in errors), f"{1 - same:.3%}"


def main():
    options = common.parser(__doc__)
    options.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    options.add_argument("--planes", type=int, default=40, help="in the series that times workers and the engine")
    options.add_argument("--scratch", type=Path, help="a folder with 25 GB free (default: the temporary folder)")
    args = options.parse_args()
    side, tile, n_planes = (128, 256, 3) if args.quick else (1024, 2048, args.planes)
    header = "input", "seconds", "processor seconds", "processor seconds a megapixel", "peak MB", "growth of the peak"
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        folder = Path(scratch)
        measure(write_slide(folder / "warm.ome.tif", 512, 512), "--tile", 256)  # compiles
        if "planes" in args.only:
            lengths = (2, 6) if args.quick else (4, 40)
            inputs = (
                (f"{n} x {side} x {side}", n * side**2, write_series(folder / "a.ome.tif", n, side)) for n in lengths
            )
            common.print_table(header, growth(inputs))
        if "slides" in args.only:
            sides = (2 * tile, (3 if args.quick else 8) * tile)
            inputs = ((f"{n} x {n}", n * n, write_slide(folder / "a.ome.tif", n, tile)) for n in sides)
            common.print_table(header, growth(inputs, "--tile", tile))
        if "workers" in args.only:
            source = write_series(folder / "a.ome.tif", n_planes, side)
            one, two = (measure(source, "--workers", count)[0] for count in (1, 2))
            common.print_table(("one worker, s", "two workers, s", "speed-up"), [(one, two, one / two)])
        if "engine" in args.only:
            source = write_series(folder / "a.ome.tif", n_planes, side)
            common.print_table(("a plain loop that", "loop, s", "one worker, s", "added"), against_loop(source))
        if "tiling" in args.only:
            header = "SNR, dB", "states", "untiled error, dB", "tiled error, dB", "labels that differ"
            common.print_table(header, against_untiled(folder, side + 64, max(side // 4, 128)))


if __name__ == "__main__":
    main()
