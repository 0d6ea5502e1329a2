"""Physically valid Stokes images, polarization states and regions from raw intensity frames.

Names load on first use, so that the command line starts without NumPy or Numba.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "instruments": "optics.instruments",
    "metrics": "metrics",
    "plot": "plot",
    "simulate": "simulate",
}
_NAMES = {
    "Decomposition": "btd.model",
    "check_identifiability": "btd.identifiability",
    "decompose": "btd.decompose",
    "identifiability": "btd.identifiability",
    "load": "btd.storage",
    "InputError": "errors",
    "Noise": "recovery.noise",
    "analyze": "pipeline.plane",
    "aolp": "optics.quantities",
    "birefringence": "optics.birefringence",
    "coherence_matrix": "optics.cone",
    "correct_blank": "optics.birefringence",
    "demosaic": "recovery.mosaic",
    "dolp": "optics.quantities",
    "dop": "optics.quantities",
    "ellipticity": "optics.quantities",
    "estimate_noise": "recovery.api",
    "is_physical": "optics.cone",
    "project_to_cone": "optics.cone",
    "recover": "recovery.api",
    "open_dataset": "io.dataset",
    "read": "io.stack",
    "read_calibration": "io.calibration",
    "read_instrument": "io.instrument_file",
    "run_series": "pipeline.series.api",
    "use_threads": "threads",
}
__all__ = sorted(_MODULES | _NAMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}")
    if name in _NAMES:
        return getattr(import_module(f"{__name__}.{_NAMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
