"""Frames that moved: finding the motion, and undoing it."""
