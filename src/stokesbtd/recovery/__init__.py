"""From intensity frames to the best physical Stokes image."""
