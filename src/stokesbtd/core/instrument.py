"""What took the frames: the matrix P of the measurement model (2), the sampling pattern and the illumination."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, Self, cast, runtime_checkable

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from stokesbtd.core.bands import band_names
from stokesbtd.core.matrix import check_matrix
from stokesbtd.core.quantity_table import Quantity, quantities
from stokesbtd.core.settings import OpticsSettings
from stokesbtd.runtime.errors import InputError

MOSAIC_ANGLES = (0, 45, 90, 135)  # of the rows of a mosaic's matrix

# Of the elliptical states that follow the extinction frame, by family and number of frames.
AZIMUTHS = {
    "qlipp": {4: (0, 60, 120), 5: (0, 45, 90, 135)},
    "polscope": {4: (90, 135, 45), 5: (90, 135, 45, 0)},
}


@dataclass(frozen=True, eq=False)
class Instrument(NDArrayOperatorsMixin):
    """An instrument from `sb.instruments`. In arithmetic, in indexing and as an array it is its matrix."""

    matrix: np.ndarray  # (M, K), one row a frame
    family: str = ""
    angles: tuple[float, ...] = ()  # of a part that turns, one a frame
    cell: tuple[int, ...] = ()  # of a mosaic: the angles of its top-left 2 x 2 pixels
    circular_light: bool = False  # so that the Stokes image gives the sample's birefringence
    wavelength: float | None = None  # nm
    dark: float = 0.0  # the level that a calibration states
    notes: tuple[str, ...] = ()  # for the user
    bayer: str = ""  # of a colour mosaic: the filters of its top-left 2 x 2 cells
    bands: tuple["Instrument", ...] = ()  # of each colour or wavelength; `matrix` is then that of the first
    name: str = ""  # of a band
    shrink: int = 1  # 2 if a mosaic gives one Stokes vector for each cell

    @property
    def each(self) -> tuple["Instrument", ...]:
        """The bands, or itself as the only one."""
        return self.bands or (self,)

    @property
    def band_names(self) -> tuple[str, ...]:
        return tuple(band.name for band in self.bands)

    @property
    def period(self) -> int:
        """After how many pixels the sampling pattern repeats."""
        return 4 if self.bayer else 2 if self.cell else 1

    @property
    def n_frames(self) -> int:
        """In one measurement."""
        return 1 if self.cell else len(self.matrix)

    @property
    def n_stokes(self) -> int:
        return self.matrix.shape[1]

    @property
    def takes_counts(self) -> bool:
        """False if the frames are Stokes parameters already."""
        return self.family != "stokes"

    @property
    def quantities(self) -> list[Quantity]:
        return quantities(self.n_stokes, self.circular_light, self.wavelength)

    @property
    def cell_text(self) -> str:
        return ",".join(map(str, self.cell))

    @property
    def crossed_corner(self) -> int:
        """That of a mosaic's cell whose polarizer is at right angles to the first."""
        return self.cell.index((self.cell[0] + 90) % 180)

    def result_size(self, size: tuple[int, ...]) -> tuple[int, int]:
        """For raw frames of this size."""
        return -(-size[-2] // self.shrink), -(-size[-1] // self.shrink)

    def describe_mosaic(self) -> str:
        kind = f"Colour mosaic ({self.bayer.upper()})" if self.bayer else "Mosaic"
        return f"{kind} with the cell {self.cell_text}" + " at half size" * (self.shrink > 1)

    def for_bands(self, count: int, names: Sequence[str], settings: OpticsSettings) -> "Instrument":
        """Set up for input with so many bands, of which 1 means none."""
        stated = np.atleast_1d(np.array(settings["wavelength"], object)).tolist()
        for given, what in ((len(self.each), "instruments"), (len(stated), "wavelengths")):
            if given not in (1, count):
                has = f"{count} bands" if count > 1 else "no bands"
                raise InputError(f"There are {given} {what} but the input has {has}; give one, or one for each band.")
        parts = self.each * (count // len(self.each))
        bands = [
            part._configured(settings, wavelength)
            for part, wavelength in zip(parts, stated * (count // len(stated)), strict=True)
        ]
        if count == 1:
            return bands[0]
        if len({(band.n_frames, band.n_stokes, band.circular_light, band.wavelength is None) for band in bands}) > 1:
            raise InputError(
                "The instruments of the bands differ in their frames, Stokes parameters or illumination, "
                "or only some state a wavelength; give instruments of one kind."
            )
        names = names or band_names(count, [band.wavelength for band in bands])
        named = (replace(band, name=name, bayer="") for band, name in zip(bands, names, strict=True))
        return replace(bands[0], bands=tuple(named))

    def _configured(self, settings: OpticsSettings, wavelength: float | None) -> Self:
        """With the user's illumination, and reporting an angle a as offset + a, or after a flip as offset - a.

        A flip is a mirror, which also changes the sign of s3. Under circular light the angle that counts is the slow
        axis, and s3 keeps its sign, as the retardance is read from it.
        """
        circular = self.circular_light if settings["birefringence"] is None else settings["birefringence"]
        if wavelength and settings["birefringence"] is None and not circular:
            raise InputError(
                "A wavelength serves only to give retardance in nm; "
                "leave it out, or add `birefringence=True` if the sample is under circular light."
            )
        turn = np.radians(2 * settings["offset"])
        change = np.eye(4)
        change[1:3, 1:3] = [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]
        if settings["flip"]:
            change *= (1, -1, 1, 1) if circular else (1, 1, -1, -1)
        matrix = self.matrix @ change[: self.n_stokes, : self.n_stokes].T
        return replace(self, matrix=matrix, circular_light=bool(circular), wavelength=wavelength or self.wavelength)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.matrix, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(target, Instrument) for target in options.get("out", ())):
            del options["out"]  # `instrument *= gains` gives a plain matrix
        arrays = (one.matrix if isinstance(one, Instrument) else one for one in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, index: Any) -> Any:
        return self.matrix[index]

    def __setitem__(self, index: Any, values: ArrayLike) -> None:
        self.matrix[index] = values

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or name == "matrix":
                raise AttributeError(name)
            return getattr(self.matrix, name)


@runtime_checkable
class Adaptable(Protocol):
    """An instrument that is known once the number of frames is, as from a calibration file."""

    def for_frames(self, n_frames: int | None) -> Instrument: ...


@dataclass(frozen=True)
class _ByBand:
    parts: tuple[Instrument | Adaptable, ...]

    def for_frames(self, n_frames: int | None) -> Instrument:
        bands = [part if isinstance(part, Instrument) else part.for_frames(n_frames) for part in self.parts]
        if any(band.cell or band.bands for band in bands):
            raise InputError("A mosaic has one instrument for all its colours; give that alone, with `bayer`.")
        return replace(bands[0], bands=tuple(bands))


InstrumentLike = Instrument | Adaptable | ArrayLike | Sequence[Instrument | Adaptable | ArrayLike]


def as_instrument(given: InstrumentLike) -> Instrument | Adaptable:
    """Check what a user passed. Only here is the kind of an instrument read off a bare matrix."""
    if isinstance(given, Instrument):
        return replace(given, matrix=check_matrix(given.matrix))
    if isinstance(given, Adaptable):
        return given
    if isinstance(given, list | tuple | np.ndarray) and _are_instruments(given):
        by_band = _ByBand(tuple(map(as_instrument, given)))
        return by_band.for_frames(None) if all(isinstance(part, Instrument) for part in by_band.parts) else by_band
    matrix = check_matrix(cast(ArrayLike, given))
    if np.array_equal(matrix, np.eye(matrix.shape[1])):
        return Instrument(matrix, "stokes")
    if not _is_liquid_crystal(matrix):
        return Instrument(matrix)
    directions = np.exp(1j * np.arctan2(matrix[1:, 2], matrix[1:, 1]))
    for family, azimuths in AZIMUTHS.items():
        if np.allclose(directions, np.exp(2j * np.radians(azimuths[len(matrix)])), atol=0.1):
            return Instrument(matrix, family, circular_light=True)
    return Instrument(matrix, circular_light=True)


def _are_instruments(given: Any) -> bool:
    """Whether a list holds one instrument for each band, and not the rows of a matrix."""
    try:
        return isinstance(given[0], Adaptable) or np.ndim(given[0][0]) == 1
    except (IndexError, TypeError, ValueError):
        return False


def _is_liquid_crystal(matrix: np.ndarray) -> bool:
    """Whether the rows are an extinction frame for s3 > 0 and ellipses around it."""
    if matrix.shape not in ((4, 4), (5, 4)) or not np.all(matrix[:, 0] > 0):
        return False
    circular = matrix[:, 3] / matrix[:, 0]
    extinction, *ellipses = np.sort(circular)
    # Past a small swing only the order, with extinction first, tells these from other polarimeters.
    is_typical = max(ellipses) < -0.01 or circular[0] < -0.99
    return bool(extinction < -0.99 and np.ptp(ellipses) < 0.1 and is_typical)
