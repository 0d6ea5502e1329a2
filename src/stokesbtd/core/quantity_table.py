"""The one table of what is read off a Stokes image.

It drives the TIFFs, the Zarr, the CSVs, the terminal and the report.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from stokesbtd.core.birefringence import retardance, slow_axis
from stokesbtd.core.quantities import aolp, dolp, dop, ellipticity, greatest_intensity, least_intensity
from stokesbtd.core.quantity_errors import angle_error, dolp_error, dop_error, retardance_error

UNCERTAINTY = "uncertainty"  # the image of standard errors
STOKES = "stokes"  # the image that the others are read from


class Panel(NamedTuple):
    """How the report shows a quantity."""

    title: str
    colors: str = "viridis"
    limits: tuple[float, float] | None = None  # from 0 to what the image needs


class Quantity(NamedTuple):
    name: str
    label: str
    image: str  # the file that holds it
    compute: Callable[[np.ndarray], np.ndarray]
    unit: str = ""
    style: str = ""  # its format in the terminal's table, if it is shown there
    panel: Panel | None = None
    of_states: bool = True  # false if it depends on the amount of light
    error: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None  # see `quantity_errors`
    is_cyclic: bool = False  # an angle that repeats every 180 degrees

    @property
    def column(self) -> str:
        return f"{self.name}_{self.unit}" if self.unit else self.name

    @property
    def channel(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label

    @property
    def error_channel(self) -> str:
        return self._replace(label=f"{self.label} error").channel

    @property
    def heading(self) -> str:
        text = self.label if self.unit == "deg" else self.channel
        return text if self.image == STOKES else text[0].upper() + text[1:]


GLARE = [
    Quantity("least_intensity", "least intensity", "glare", least_intensity, of_states=False),
    Quantity("greatest_intensity", "greatest intensity", "glare", greatest_intensity, of_states=False),
]


def quantities(n_stokes: int, circular_light: bool, wavelength: float | None = None) -> list[Quantity]:
    """Those that an instrument gives, in the order of the outputs. `GLARE` follows all else."""
    table = [Quantity(f"s{k}", f"s{k}", STOKES, itemgetter(k), style="z.3f" if k else "") for k in range(n_stokes)]
    angles = Panel("Angle of linear polarization")
    table += [
        Quantity("dop", "DoP", "polarization", dop, "", ".3f", Panel("Degree of polarization"), error=dop_error),
        Quantity("dolp", "DoLP", "polarization", dolp, error=dolp_error),
        Quantity("aolp", "AoLP", "polarization", aolp, "deg", ".1f", angles, error=angle_error, is_cyclic=True),
    ]
    if n_stokes == 4:
        panel = None if circular_light else Panel("Ellipticity", "RdBu_r", (-45, 45))
        table.append(Quantity("ellipticity", "ellipticity", "polarization", ellipticity, "deg", "z.1f", panel))
    if circular_light:
        delay, unit = partial(retardance, wavelength=wavelength), "nm" if wavelength else "deg"
        delay_error = partial(retardance_error, wavelength=wavelength)
        panel = Panel(f"Retardance ({'nm' if wavelength else 'degrees'})", "magma")
        table += [
            Quantity("retardance", "retardance", "birefringence", delay, unit, ".1f", panel, error=delay_error),
            Quantity(
                "slow_axis", "slow axis", "birefringence", slow_axis, "deg", ".1f", error=angle_error, is_cyclic=True
            ),
            Quantity("transmittance", "transmittance", "birefringence", itemgetter(0), of_states=False),
        ]
    return table


def with_errors(table: list[Quantity]) -> list[Quantity]:
    return [quantity for quantity in table if quantity.error]


def by_image(table: list[Quantity]) -> dict[str, list[Quantity]]:
    images: dict[str, list[Quantity]] = {}
    for quantity in table:
        images.setdefault(quantity.image, []).append(quantity)
    return images
