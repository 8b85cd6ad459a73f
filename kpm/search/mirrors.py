"""Comparisons that are there to inform: of points to either side of the incumbent.

Such a pair reads the slope and cancels the curvature. So it may be much wider, and tell much more,
than a pair of which either could be the best.
"""

from __future__ import annotations

import numpy as np

from kpm.acquisition.floors import ROOT_TINY
from kpm.models.priors import default_lengthscale
from kpm.search.region import IDENTICAL, Region
from kpm.space.parameters import Array
from kpm.surrogates.fit import Member, gaussian_samples
from kpm.surrogates.kernels import knobs

WIDE, NARROW = (0.16, 0.16, 0.1), (0.11, 0.07, 0.05)
"""The root mean square of a move along each knob is each of these in turn: up to about a
lengthscale, or less if rewards count."""

MOVES = 48
"""So many pairs are offered."""

KNOBS = range(5, 65)
"""With fewer knobs, a round's contenders already lie in every direction. More would be slow."""

STENCIL = 0.03
"""The slope and the curvature are read this far to each side."""


def moves(
    model: Member, contenders: Array, cumulative: bool, rng: np.random.Generator
) -> tuple[Array, float]:
    """`n x d` from the first contender toward where the optimum may lie, and what knowing the way
    would gain, of which the contenders show little among many knobs.

    There are none in a trust region, whose contenders already lie all about its peak.
    """
    if model.data.trust:
        return contenders[:0], 0.0
    free, peak = knobs(model.data.setup.space), contenders[0]
    steps, regret = (contenders[1:] - peak) * free, 0.0
    if int(free.sum()) in KNOBS:
        steps, regret = newton_steps(model, peak, rng)
    steps = steps[steps.any(1)][:MOVES]
    lengths = np.linalg.norm(steps if model.metric is None else steps @ model.metric, axis=1)
    widths = np.resize(NARROW if cumulative else WIDE, len(steps)) * np.sqrt(free.sum())
    return steps * (widths / lengths)[:, None], regret


def newton_steps(model: Member, peak: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """From a `peak` of the mean under draws of its slope, each at most a usual lengthscale long,
    and how much more they gain than the step under its mean."""
    free = knobs(model.data.setup.space)
    axes, middle = np.eye(len(peak))[free], np.where(free, peak.clip(STENCIL, 1 - STENCIL), peak)
    mean, covariance = model.joint(middle + STENCIL * np.vstack([axes, -axes, 0 * peak]))
    values = np.vstack([mean, gaussian_samples(mean, covariance, 2 * MOVES, rng)[:MOVES]])
    slopes = np.subtract(*np.split(values[:, :-1], 2, 1)) / (2 * STENCIL)
    curvatures = (2 * mean[-1] - np.add(*np.split(mean[:-1], 2))) / STENCIL**2
    low, high = -peak[free], 1 - peak[free]
    inward = np.where(slopes > 0, high, -low) > 0
    least = np.linalg.norm(slopes * inward, axis=1, keepdims=True) / default_lengthscale(len(axes))
    curvatures = np.maximum(curvatures, least + ROOT_TINY)
    steps = (slopes / curvatures).clip(low, high)
    gains = (steps * (slopes - curvatures * steps / 2)).sum(1)
    return steps[1:] @ axes, max(float(gains[1:].mean() - gains[0]), 0.0)


def pairs(
    region: Region, centre: Array, moves: Array, resolution: float
) -> tuple[Array, np.ndarray]:
    """The points `centre` ± `moves` that the region keeps, and `n x 2` indices of opposites."""
    none = moves[:0], np.zeros((0, 2), dtype=int)
    if not len(moves):
        return none
    ends = region.task.known.repair(
        centre + np.vstack([moves, -moves]), region.context, region.fine
    )
    if not len(kept := region.keep(region.admit(ends), resolution)):
        return none
    same = region.same(ends, kept, IDENTICAL)
    found = same.argmax(1).reshape(2, -1).T[same.any(1).reshape(2, -1).all(0)]
    used, found = np.unique(found[found[:, 0] != found[:, 1]], return_inverse=True)
    return kept[used], found.reshape(-1, 2)


def sets(pairs: np.ndarray, points: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `count x points` indices: of whole `pairs`, and of the incumbent if a place is left."""
    if points == 1 or len(pairs) < points // 2:
        return np.zeros((0, points), dtype=int)
    if points > 3:
        pairs = pairs[rng.random((count, len(pairs))).argsort(1)[:, : points // 2]]
    whole = np.c_[pairs.reshape(len(pairs), -1), np.zeros((len(pairs), points % 2), dtype=int)]
    return whole[np.diff(np.sort(whole)).all(1)][:count]
