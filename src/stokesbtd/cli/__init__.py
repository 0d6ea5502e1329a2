"""The command line: arguments, progress and messages. NumPy and Numba load only when a command runs."""
