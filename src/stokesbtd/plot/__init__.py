"""Figures. Each function draws into the Matplotlib axes that it is given; `report` lays them out on one page."""

from stokesbtd.plot.directions import rose
from stokesbtd.plot.images import aolp, composite, dop, ellipticity, intensity, labels, orientation, retardance
from stokesbtd.plot.states import areas, convergence, ellipse, poincare, state_map

__all__ = [
    "aolp",
    "areas",
    "composite",
    "convergence",
    "dop",
    "ellipse",
    "ellipticity",
    "intensity",
    "labels",
    "orientation",
    "poincare",
    "retardance",
    "rose",
    "state_map",
]
