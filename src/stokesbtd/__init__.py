"""Physically valid Stokes images, polarization states and regions from raw intensity frames.

Names load on first use, so that the command line starts without NumPy or Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from stokesbtd import metrics as metrics
    from stokesbtd import plot as plot
    from stokesbtd import simulate as simulate
    from stokesbtd.btd.decompose import decompose as decompose
    from stokesbtd.btd.identifiability import check_identifiability as check_identifiability
    from stokesbtd.btd.identifiability import identifiability as identifiability
    from stokesbtd.btd.model import Decomposition as Decomposition
    from stokesbtd.btd.storage import load as load
    from stokesbtd.core import instruments as instruments
    from stokesbtd.core.birefringence import birefringence as birefringence
    from stokesbtd.core.birefringence import correct_blank as correct_blank
    from stokesbtd.core.cone import coherence_matrix as coherence_matrix
    from stokesbtd.core.cone import is_physical as is_physical
    from stokesbtd.core.cone import project_to_cone as project_to_cone
    from stokesbtd.core.instrument import Instrument as Instrument
    from stokesbtd.core.noise import Noise as Noise
    from stokesbtd.core.quantities import aolp as aolp
    from stokesbtd.core.quantities import dolp as dolp
    from stokesbtd.core.quantities import dop as dop
    from stokesbtd.core.quantities import ellipticity as ellipticity
    from stokesbtd.io.calibration import read_calibration as read_calibration
    from stokesbtd.io.dataset import open_dataset as open_dataset
    from stokesbtd.io.instrument_file import read_instrument as read_instrument
    from stokesbtd.io.stack import read as read
    from stokesbtd.pipeline.analysis import Analysis as Analysis
    from stokesbtd.pipeline.pipeline import Pipeline as Pipeline
    from stokesbtd.pipeline.pipeline import analyze as analyze
    from stokesbtd.pipeline.tiled.run import run_series as run_series
    from stokesbtd.recovery.recover import demosaic as demosaic
    from stokesbtd.recovery.recover import estimate_noise as estimate_noise
    from stokesbtd.recovery.recover import recover as recover
    from stokesbtd.runtime.errors import InputError as InputError
    from stokesbtd.runtime.threads import use_threads as use_threads
else:
    _MODULES = {"instruments": "core.instruments", "metrics": "metrics", "plot": "plot", "simulate": "simulate"}
    _NAMES = {
        "btd.decompose": ["decompose"],
        "btd.identifiability": ["check_identifiability", "identifiability"],
        "btd.model": ["Decomposition"],
        "btd.storage": ["load"],
        "core.birefringence": ["birefringence", "correct_blank"],
        "core.cone": ["coherence_matrix", "is_physical", "project_to_cone"],
        "core.instrument": ["Instrument"],
        "core.noise": ["Noise"],
        "core.quantities": ["aolp", "dolp", "dop", "ellipticity"],
        "io.calibration": ["read_calibration"],
        "io.dataset": ["open_dataset"],
        "io.instrument_file": ["read_instrument"],
        "io.stack": ["read"],
        "pipeline.analysis": ["Analysis"],
        "pipeline.pipeline": ["Pipeline", "analyze"],
        "pipeline.tiled.run": ["run_series"],
        "recovery.recover": ["demosaic", "estimate_noise", "recover"],
        "runtime.errors": ["InputError"],
        "runtime.threads": ["use_threads"],
    }
    _HOMES = {name: module for module, names in _NAMES.items() for name in names}
    __all__ = sorted(_MODULES | _HOMES)

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f"{__name__}.{_MODULES[name]}")
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
