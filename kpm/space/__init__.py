"""Parameters, the space that they span, and the constraints that are known beforehand."""
