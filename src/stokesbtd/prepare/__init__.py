"""From what a user passes to a checked and corrected `Measurement`."""
