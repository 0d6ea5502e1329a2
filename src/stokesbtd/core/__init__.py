"""What the others are made of: instruments, measurements, settings, the cone and its quantities."""
