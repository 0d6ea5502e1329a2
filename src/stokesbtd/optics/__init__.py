"""The physics: the Stokes cone, derived quantities and instruments."""
