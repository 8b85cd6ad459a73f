"""kpm inside other tools: `scipy.minimize` for SciPy, and `gest.Generator` for Xopt."""
