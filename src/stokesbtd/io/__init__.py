"""Files: images and series that are read lazily by region, instrument files, and results."""
