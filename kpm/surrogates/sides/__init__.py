"""Models of other functions than the objective: the limits, and what was known beforehand."""
