"""The result of `decompose`."""

import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from stokesbtd.btd.factors import Factors
from stokesbtd.btd.residuals import Scores, Terms, joined_scores
from stokesbtd.core.bands import each_band, join_states, new_image, one_or_all
from stokesbtd.core.noise import Noise, noise_to_json
from stokesbtd.runtime.files import write_whole
from stokesbtd.runtime.threads import parallel_map, row_bands, serial_blas

FORMAT, VERSION = "stokesbtd-model", 2
SAVED_FACTS = ("converged", "objective", "solver", "scene", "summary")
_SAVED_IMAGES = ("region_labels", "empty")


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition:
    """A fitted Stokes-BTD model: the sum over r of maps[r] times states[r]. Images are formed on first use.

    With bands, each image has their axis before its rows, and the states have it last.
    """

    band_terms: tuple[Terms, ...]  # of one kind, and if of low rank then of the same ranks
    judge: Callable[[], Scores] = field(compare=False)
    converged: bool
    noise: Noise | tuple[Noise, ...] | None
    objective: str
    solver: str
    scene: str | None  # "regions" or "mixture"; None under the paper's objective
    chosen: tuple[str, ...]  # the settings that the data decided
    summary: bool = False  # polarization varies continuously, and the states only stand for it
    region_labels: np.ndarray | None = None  # None where the largest map gives the label
    empty: np.ndarray | None = None  # (H, W), true where a pixel has no sample

    @property
    def band_factors(self) -> list[Factors]:
        """A', B' and S' of equation (4) for each band; none if the maps are those of the recovered image."""
        return [terms for terms in self.band_terms if isinstance(terms, Factors)]

    @property
    def factors(self) -> Any:
        """None for sharp maps, and with bands a tuple."""
        return one_or_all(self.band_factors) or None

    @cached_property
    def states(self) -> np.ndarray:
        """(R, K) with s0 = 1: the one with the most light first, or in the order in which they were given."""
        return join_states([terms.s for terms in self.band_terms])

    @property
    def ranks(self) -> tuple[int, ...]:
        """Each map's L or, for a sharp map, the L that a low-rank one would need in the middle band."""
        return self.band_terms[len(self.band_terms) // 2].ranks

    @property
    def shape(self) -> tuple[int, int]:
        """(H, W)."""
        return self.band_terms[0].shape

    @cached_property
    def _scores(self) -> Scores:
        return self.judge()

    @property
    def history(self) -> np.ndarray:
        """The lowest cost so far, after each iteration."""
        return self._scores.history

    @property
    def residual(self) -> float:
        """|frames - model| / |frames| over the valid samples."""
        return self._scores.residual

    @property
    def residual_over_noise(self) -> float | None:
        """In root mean squares: near 1 when the model explains all but the noise."""
        return self._scores.residual_over_noise

    @property
    def n_iter(self) -> int:
        return len(self.history)

    @cached_property
    def maps(self) -> np.ndarray:
        """(R, H, W), not negative, in units of s0."""
        return self._image(mixed=False)

    @cached_property
    def stokes(self) -> np.ndarray:
        """(K, H, W), the sum of the terms."""
        return self._image(mixed=True)

    @cached_property
    def labels(self) -> np.ndarray:
        """(H, W), 1..R; 0 where there is no data or no light."""
        labels = self.region_labels
        if labels is None:
            maps = each_band(self.maps)

            def largest(rows: slice) -> np.ndarray:
                return np.asarray(maps[:, :, rows].sum(axis=0).argmax(axis=0).astype(np.uint8) + 1)

            labels = np.vstack(parallel_map(largest, row_bands(*self.shape)))
        return labels if self.empty is None else labels * ~self.empty

    def save(self, path: str | PathLike[str]) -> None:
        """Write a versioned .npz archive without pickle, whole or not at all. `stokesbtd.load` reads it."""
        with write_whole(Path(path), durable=True) as file:
            self.write(file)

    def write(self, file: IO[bytes]) -> None:
        images = {name: getattr(self, name) for name in _SAVED_IMAGES if getattr(self, name) is not None}
        facts = {
            name: getattr(self, name) for name in (*SAVED_FACTS, "residual", "residual_over_noise", "ranks", "chosen")
        }
        facts |= {"format": FORMAT, "version": VERSION, "noise": noise_to_json(self.noise)}
        by_band = list(map(_arrays, self.band_terms))
        terms = {name: one_or_all([arrays[name] for arrays in by_band]) for name in by_band[0]}
        facts |= {"images": list(images), "terms": list(terms)}  # a damaged index can hide a member
        arrays: dict[str, Any] = {"facts": json.dumps(facts), **terms, "history": self.history, **images}
        with zipfile.ZipFile(file, "w", compresslevel=1) as archive:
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

    def _image(self, mixed: bool) -> np.ndarray:
        image = new_image(self.states.shape[1 if mixed else 0], (*self.states.shape[2:], *self.shape), np.float32)

        def fill(rows: slice) -> None:
            for band, terms in zip(each_band(image), self.band_terms, strict=True):
                maps = terms.maps(rows)
                band[:, rows] = np.tensordot(terms.s.T.astype(maps.dtype), maps, 1) if mixed else maps

        with serial_blas():
            parallel_map(fill, row_bands(*self.shape))
        return image


def join_models(fits: list[Decomposition]) -> Decomposition:
    """One model from those of its bands."""
    first = fits[0]
    noises = tuple(fit.noise for fit in fits if isinstance(fit.noise, Noise))
    unlabelled = [fit.labels == 0 for fit in fits] if first.scene != "regions" else []
    return replace(
        first,
        band_terms=tuple(fit.band_terms[0] for fit in fits),
        judge=partial(joined_scores, [fit.judge for fit in fits]),
        converged=all(fit.converged for fit in fits),
        noise=noises if len(noises) == len(fits) else None,
        region_labels=None if unlabelled else first.region_labels,
        empty=np.logical_and.reduce(unlabelled) if unlabelled else first.empty,
    )


def _arrays(terms: Terms) -> dict[str, np.ndarray]:
    if isinstance(terms, Factors):
        return {"S": terms.s.T, "A": terms.a.T, "B": terms.b.T}
    return {"S": terms.s.T, "light": terms.light} | ({} if terms.shares is None else {"shares": terms.shares})
