"""Floors that keep quotients, logarithms and the slopes of roots finite."""

TINY = 1e-300
"""For a variance, a gain or a length: near the least float64 whose reciprocal is finite."""

ROOT_TINY = 1e-150
"""For what will be squared, such as a standard deviation or a gap: its square is `TINY`."""
