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
from stokesbtd.regions.maps import SharpMaps
from stokesbtd.runtime.files import write_whole
from stokesbtd.runtime.threads import parallel_map, row_bands, serial_blas

FORMAT, VERSION = "stokesbtd-model", 2
SAVED_FACTS = ("converged", "residual", "residual_over_noise", "objective", "solver", "scene", "summary")
_SAVED_IMAGES = ("region_labels", "empty")


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition:
    """A fitted Stokes-BTD model: the sum over r of maps[r] times states[r]. Images are formed on first use."""

    terms: Factors | SharpMaps
    history: np.ndarray  # the lowest cost so far, after each iteration
    converged: bool
    residual: float  # |frames - model| / |frames| over the valid samples
    residual_over_noise: float | None  # root mean squares; near 1 when the model explains all but the noise
    noise: Noise | None
    objective: str
    solver: str
    scene: str | None  # "regions" or "mixture"; None under the paper's objective
    chosen: tuple[str, ...]  # the settings that the data decided
    summary: bool = False  # polarization varies continuously, and the states only stand for it
    region_labels: np.ndarray | None = None  # None where the largest map gives the label
    empty: np.ndarray | None = None  # (H, W), true where a pixel has no sample

    @property
    def factors(self) -> Factors | None:
        """A', B' and S' of equation (4), unless the maps are those of the recovered image."""
        return self.terms if isinstance(self.terms, Factors) else None

    @property
    def states(self) -> np.ndarray:
        """(R, K) with s0 = 1: the one with the most light first, or in the order in which they were given."""
        return self.terms.s

    @property
    def ranks(self) -> tuple[int, ...]:
        """Each map's L or, for a sharp map, the L that a low-rank one would need."""
        return self.terms.ranks

    @property
    def shape(self) -> tuple[int, int]:
        """(H, W)."""
        return self.terms.shape

    @property
    def n_iter(self) -> int:
        return len(self.history)

    @cached_property
    def maps(self) -> np.ndarray:
        """(R, H, W), not negative, in units of s0."""
        return self._image(None)

    @cached_property
    def stokes(self) -> np.ndarray:
        """(K, H, W), the sum of the terms."""
        return self._image(self.states.T)

    @cached_property
    def labels(self) -> np.ndarray:
        """(H, W), 1..R; 0 where there is no data or no light."""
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
        terms = {"S": self.states.T}
        if isinstance(self.terms, Factors):
            terms |= {"A": self.terms.a.T, "B": self.terms.b.T}
        else:
            terms |= {"light": self.terms.light} | ({} if self.terms.shares is None else {"shares": self.terms.shares})
        facts |= {"images": list(images), "terms": list(terms)}  # a damaged index can hide a member
        arrays: dict[str, Any] = {"facts": json.dumps(facts), **terms, "history": self.history, **images}
        with write_whole(Path(path), durable=True) as file, zipfile.ZipFile(file, "w", compresslevel=1) as archive:
            for name, array in arrays.items():
                archive.compression = zipfile.ZIP_DEFLATED if name in images else zipfile.ZIP_STORED
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)

    def __repr__(self) -> str:
        if self.factors is None:
            return f"Decomposition({len(self.states)} states, sharp maps, residual {self.residual:.3g})"
        return (
            f"Decomposition({len(self.ranks)} states, ranks {self.ranks}, residual {self.residual:.3g}, "
            f"{'converged' if self.converged else 'stopped'} after {self.n_iter} iterations)"
        )

    def _image(self, mixing: np.ndarray | None) -> np.ndarray:
        image = np.empty((len(self.states if mixing is None else mixing), *self.shape), np.float32)

        def fill(rows: slice) -> None:
            maps = self.terms.maps(rows)
            image[:, rows] = maps if mixing is None else np.tensordot(mixing.astype(maps.dtype), maps, 1)

        with serial_blas():
            parallel_map(fill, row_bands(*self.shape))
        return image
