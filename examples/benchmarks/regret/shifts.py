"""Test functions with their optimum moved at random, so that no start is favoured."""

import copy
import dataclasses

import numpy as np
import torch

from kpm.problems import Function

MARGIN = 0.05


def shifted(u: Function, seed: int) -> Function:
    """u translated so that its maximiser is uniform in the cube, but for a margin at the faces.

    The box slides over the source, so u's optimum must be global beyond its box too, as those of
    `FUNCTIONS` are. The unit of regret, the noise and the budgets stay those of u.
    """
    target = np.random.default_rng([seed, 2]).uniform(MARGIN, 1 - MARGIN, u.dim)
    source = copy.deepcopy(u.source)
    bounds = source.get_buffer("bounds")
    bounds += torch.from_numpy(u.argmax - target) * (bounds[1] - bounds[0])
    return dataclasses.replace(u, source=source)
