"""Series, plates and slides: one pipeline on many tiles, into an OME-Zarr that can be resumed."""
