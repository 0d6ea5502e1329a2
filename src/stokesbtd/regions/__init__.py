"""States, labels and maps, read from a recovered image and its errors."""
