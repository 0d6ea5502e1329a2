"""The result of `decompose`."""

import json
import zipfile
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from stokesbtd.btd.factors import Factors
from stokesbtd.core.noise import Noise
from stokesbtd.runtime.files import write_whole
from stokesbtd.runtime.threads import parallel_map, row_bands, serial_blas

FORMAT, VERSION = "stokesbtd-model", 2
SAVED_FACTS = ("converged", "residual", "residual_over_noise", "objective", "solver", "scene")
_SAVED_IMAGES = ("region_labels", "empty")


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition:
    """A fitted Stokes-BTD model: the sum over r of maps[r] times states[r]. Images are formed on first use."""

    factors: Factors  # A', B' and S' of equation (4): maps[r] = a[blocks[r]].T @ b[blocks[r]]
    history: np.ndarray  # the lowest cost so far, after each iteration
    converged: bool
    residual: float  # |frames - model| / |frames| over the valid samples
    residual_over_noise: float | None  # root mean squares; near 1 when the model explains all but the noise
    noise: Noise | None
    objective: str
    solver: str
    scene: str | None  # "regions" or "mixture"; None under the paper's objective
    chosen: tuple[str, ...]  # the settings that the data decided
    region_labels: np.ndarray | None = None  # None where the largest map gives the label
    empty: np.ndarray | None = None  # (H, W), true where a pixel has no valid sample

    @property
    def states(self) -> np.ndarray:
        """(R, K) with s0 = 1: the one with the most light first, or in the order in which they were given."""
        return self.factors.s

    @property
    def ranks(self) -> tuple[int, ...]:
        return self.factors.ranks

    @property
    def shape(self) -> tuple[int, int]:
        """(H, W)."""
        return self.factors.a.shape[1], self.factors.b.shape[1]

    @property
    def n_iter(self) -> int:
        return len(self.history)

    @cached_property
    def maps(self) -> np.ndarray:
        """(R, H, W), not negative, in units of s0."""
        return self._image(None)

    @cached_property
    def stokes(self) -> np.ndarray:
        """(K, H, W), the model's low-rank Stokes image."""
        return self._image(self.states.T.astype(self.factors.a.dtype))

    @cached_property
    def labels(self) -> np.ndarray:
        """(H, W), 1..R; 0 where there is no data."""
        labels = self.region_labels
        if labels is None:
            maps, bands = self.maps, row_bands(*self.shape)
            labels = np.vstack(parallel_map(lambda rows: maps[:, rows].argmax(axis=0).astype(np.uint8) + 1, bands))
        return labels if self.empty is None else labels * ~self.empty

    def save(self, path: str | PathLike[str]) -> None:
        """Write a versioned .npz archive without pickle, whole or not at all. `stokesbtd.load` reads it."""
        images = {name: getattr(self, name) for name in _SAVED_IMAGES if getattr(self, name) is not None}
        facts = {name: getattr(self, name) for name in (*SAVED_FACTS, "ranks", "chosen")}
        facts |= {"format": FORMAT, "version": VERSION, "noise": self.noise and self.noise.to_dict()}
        facts["images"] = list(images)  # a damaged index can hide a member
        factors = {"A": self.factors.a.T, "B": self.factors.b.T, "S": self.states.T}
        arrays: dict[str, Any] = {"facts": json.dumps(facts), **factors, "history": self.history, **images}
        with write_whole(Path(path), durable=True) as file, zipfile.ZipFile(file, "w", compresslevel=1) as archive:
            for name, array in arrays.items():
                archive.compression = zipfile.ZIP_DEFLATED if name in images else zipfile.ZIP_STORED
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)

    def __repr__(self) -> str:
        return (
            f"Decomposition({len(self.ranks)} states, ranks {self.ranks}, residual {self.residual:.3g}, "
            f"{'converged' if self.converged else 'stopped'} after {self.n_iter} iterations)"
        )

    def _image(self, mixing: np.ndarray | None) -> np.ndarray:
        image = np.empty((len(self.ranks if mixing is None else mixing), *self.shape), np.float32)

        def fill(rows: slice) -> None:
            maps = self.factors.maps(rows)
            image[:, rows] = maps if mixing is None else np.tensordot(mixing, maps, 1)

        with serial_blas():
            parallel_map(fill, row_bands(*self.shape))
        return image
