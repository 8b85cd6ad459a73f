"""Where the optimum may lie, given the doubt about the slope at a peak of the mean."""

from __future__ import annotations

import numpy as np

from kpm.acquisition.floors import ROOT_TINY
from kpm.models.priors import default_lengthscale
from kpm.space.parameters import Array
from kpm.surrogates.fit import Member
from kpm.surrogates.kernels import knobs

STENCIL = 0.03
"""The slope and the curvature are read this far to each side."""

DRAWS = 48
"""So many slopes are drawn."""

KNOBS = range(5, 65)
"""With fewer knobs, a round's contenders already lie in every direction. More would be slow."""


def draws(model: Member, peak: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """`Member.steps`: Newton steps under draws of the slope, each at most a usual lengthscale long.

    There are none beyond the range of `KNOBS`, or in a trust region, which has its own step.
    """
    free = knobs(model.data.setup.space)
    if model.data.trust or int(free.sum()) not in KNOBS:
        return np.zeros((0, len(peak))), 0.0
    axes, middle = np.eye(len(peak))[free], np.where(free, peak.clip(STENCIL, 1 - STENCIL), peak)
    belief = model.belief(middle + STENCIL * np.vstack([axes, -axes, 0 * peak]), {}).contenders
    mean, root = belief.mean.cpu().numpy(), belief.root().cpu().numpy()
    noise = np.vstack([0 * root[0], rng.standard_normal((DRAWS, root.shape[1]))])
    slopes = np.subtract(*np.split((mean + noise @ root.T)[:, :-1], 2, 1)) / (2 * STENCIL)
    curvatures = (2 * mean[-1] - np.add(*np.split(mean[:-1], 2))) / STENCIL**2
    low, high = -peak[free], 1 - peak[free]
    inward = np.where(slopes > 0, high, -low) > 0
    least = np.linalg.norm(slopes * inward, axis=1, keepdims=True) / default_lengthscale(len(axes))
    curvatures = np.maximum(curvatures, least + ROOT_TINY)
    steps = (slopes / curvatures).clip(low, high)
    gains = (steps * (slopes - curvatures * steps / 2)).sum(1)
    return steps[1:] @ axes, max(float(gains[1:].mean() - gains[0]), 0.0)
