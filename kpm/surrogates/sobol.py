"""Evenly spread points, by torch. Importing SciPy's would slow each command by a tenth."""

from functools import lru_cache

import torch
from torch.quasirandom import SobolEngine

from kpm.space.parameters import Array


@lru_cache(16)
def sobol(dimension: int, count: int) -> Array:
    """`count x dimension` on the unit cube, the same each time. They must not be changed."""
    engine = SobolEngine(dimension, scramble=True, seed=0)
    engine.fast_forward(count)  # the very first point is rounded to torch's default type
    return engine.draw(count, dtype=torch.float64).cpu().numpy()
