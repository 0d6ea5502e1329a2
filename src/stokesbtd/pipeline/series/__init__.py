"""Series, plates and slides: tiles on Dask, with one set of states, into an OME-Zarr that can be resumed."""
