"""Errors, limits, threads, compiled kernels and files that are written whole."""
