"""Stokes-BTD: the constrained block-term decomposition of Barreto et al. (ICASSP 2024)."""
