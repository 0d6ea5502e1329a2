"""Physically valid Stokes images, polarization states and regions from raw intensity frames.

The public names are in __init__.pyi. They load on first use, so that the command line starts without NumPy or Numba.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
