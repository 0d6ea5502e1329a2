"""From what the camera saved to results: the `Pipeline`, its `Analysis` and their record."""
