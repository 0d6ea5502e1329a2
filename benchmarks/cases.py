"""Simulated inputs of any size, and commands that are run on them under caps."""

import json
import shutil
import subprocess
import sys
from functools import cached_property

import imagecodecs
import numpy as np
import tifffile

import stokesbtd as sb

MEGABYTE = 1e6

# Runs a command from a small parent, since a child's peak memory starts at that of its parent.
LAUNCHER = """
import json, resource, subprocess, sys, time
cap = int(sys.argv[1])
if cap:
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
start = time.perf_counter()
done = subprocess.run(sys.argv[3:], capture_output=True, text=True, timeout=float(sys.argv[2]))
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
peak *= 1 if sys.platform == "darwin" else 1024
print(json.dumps([seconds, peak, done.returncode, done.stdout, done.stderr]))
"""


class Case:
    """One simulated input. Its files and intermediate results are made when a feature first needs them."""

    def __init__(self, folder, shape, n_frames=6, dtype="uint16", contiguous=True):
        self.folder, self.shape, self.dtype, self.contiguous = folder, shape, dtype, contiguous
        self.angles = np.arange(n_frames) * 180 / n_frames
        self.matrix = sb.instruments.six_state() if n_frames == 6 else sb.instruments.retarder(self.angles, 132)

    def measure(self, matrix, dtype, seed=0):
        """A scene of at most 1024 pixels a side, mirrored out to the full size, under fresh noise."""
        small = tuple(min(size, 1024) for size in self.shape)
        stokes = sb.simulate.regions(small, instrument=np.eye(matrix.shape[1]), seed=5).stokes
        rng, scale = np.random.default_rng(seed), 60 if dtype == "uint8" else 1000
        padding = [(0, full - part) for full, part in zip(self.shape, small, strict=True)]
        frames = np.empty((len(matrix), *self.shape), dtype)
        for frame, row in zip(frames, matrix, strict=True):
            clean = np.pad((scale * np.tensordot(row, stokes, 1)).astype(np.float32), padding, "symmetric")
            frame[:] = (clean + 0.03 * scale * rng.standard_normal(self.shape, np.float32)).clip(0, 4.25 * scale)
        return frames

    @cached_property
    def frames(self):
        frames = self.measure(self.matrix, self.dtype)
        return frames if self.contiguous else np.moveaxis(np.moveaxis(frames, 0, -1).copy(), -1, 0)

    @cached_property
    def mosaic(self):
        frames = self.measure(sb.instruments.linear(), "uint8")
        return as_mosaic(frames)

    @cached_property
    def mask(self):
        return np.random.default_rng(1).integers(0, 20, self.frames.shape, np.uint8) > 0

    @cached_property
    def blank(self):
        return np.random.default_rng(2).integers(480, 520, self.frames.shape, np.uint16)

    @cached_property
    def moved(self):
        return np.array([np.roll(frame, (m % 3, -(m % 2)), (0, 1)) for m, frame in enumerate(self.frames)])

    @cached_property
    def bands(self):
        return np.stack([self.measure(self.matrix, self.dtype, seed) for seed in range(3)], axis=1)

    @cached_property
    def cells(self):
        """A label image of squares of 32 pixels."""
        rows, columns = (np.arange(side, dtype=np.int32) // 32 for side in self.shape)
        return 1 + rows[:, None] * len(columns) + columns

    @cached_property
    def known(self):
        """Frames of six known states, and those states."""
        states = 2 * sb.instruments.six_state().matrix
        return [self.blank + (900 * self.matrix @ state).astype(np.uint16)[:, None, None] for state in states], states

    @cached_property
    def camera(self):
        return sb.Pipeline(sb.instruments.mosaic(), method="cone").fit(self.mosaic)

    @cached_property
    def packed(self):
        np.resize(self.mosaic, self.mosaic.size * 3 // 2).tofile(self.folder / "frame.raw")
        return self.folder / "frame.raw"

    @cached_property
    def stokes(self):
        return sb.recover(self.frames, self.matrix, method="cone")

    @cached_property
    def analysis(self):
        return sb.analyze(self.frames, self.matrix)

    @cached_property
    def low_rank(self):
        return sb.decompose(self.frames, self.matrix, 4, 30)

    @cached_property
    def model(self):
        self.analysis.fit.save(self.folder / "model.npz")
        return self.folder / "model.npz"

    @cached_property
    def tiff(self):
        tifffile.imwrite(self.folder / "frames.tif", self.frames, photometric="minisblack", metadata={"axes": "CYX"})
        return self.folder / "frames.tif"

    @cached_property
    def series(self):
        planes = np.broadcast_to(self.frames, (2, *self.frames.shape))
        tifffile.imwrite(self.folder / "series.ome.tif", planes, photometric="minisblack", metadata={"axes": "TCYX"})
        return self.folder / "series.ome.tif"

    @cached_property
    def png(self):
        imagecodecs.imwrite(self.folder / "mosaic.png", self.mosaic, level=1)
        return self.folder / "mosaic.png"

    @cached_property
    def instrument(self):
        np.savetxt(self.folder / "instrument.csv", self.matrix, delimiter=",")
        return "--instrument", self.folder / "instrument.csv"

    def output(self, name="out"):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name


def as_mosaic(frames):
    """The raw image that the usual camera takes of frames at 0, 45, 90 and 135 degrees."""
    raw = np.empty_like(frames[0])
    for place, frame in enumerate((2, 1, 3, 0)):
        pixels = np.s_[place // 2 :: 2, place % 2 :: 2]
        raw[pixels] = frames[frame][pixels]
    return raw


def launch(words, memory=0, seconds=3600):
    """Seconds, peak bytes, exit status, output and error output."""
    line = [sys.executable, "-c", LAUNCHER, memory, seconds, sys.executable, "-m", "stokesbtd", *words]
    return json.loads(subprocess.run(list(map(str, line)), stdout=subprocess.PIPE, check=True).stdout)
