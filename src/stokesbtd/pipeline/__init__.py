"""From what the camera saved to results: corrections, recovery, decomposition and their record."""
