"""Comparisons that are there to inform: of points to either side of the incumbent.

Such a pair reads the slope and cancels the curvature. So it may be much wider, and tell much more,
than a pair of which either could be the best.
"""

from __future__ import annotations

import numpy as np

from kpm.search.region import IDENTICAL, Region
from kpm.space.parameters import Array
from kpm.surrogates.fit import Member
from kpm.surrogates.kernels import knobs
from kpm.surrogates.newton import DRAWS

WIDEST = 0.16
"""The root mean square of a move along each knob is at most this, about a usual lengthscale."""

WIDTHS, NARROWER = (1.0, 1.0, 0.6), (0.7, 0.45, 0.3)
"""The moves take these shares of the widest in turn, and the narrower ones if rewards count."""


def moves(model: Member, contenders: Array, steps: Array, cumulative: bool) -> Array:
    """`n x d` along these `steps` from the first contender, or else toward the other contenders.

    If rewards count, none goes further along a knob than some contender does. There are none in a
    trust region, whose contenders already lie all about its peak.
    """
    if model.data.trust:
        return contenders[:0]
    free = knobs(model.data.setup.space)
    rivals = (contenders[1:] - contenders[0]) * free
    steps = steps if len(steps) else rivals
    steps = steps[steps.any(1)][:DRAWS]
    widest = WIDEST * np.sqrt(free.sum())
    lengths = np.linalg.norm(steps if model.metric is None else steps @ model.metric, axis=1)
    factors = widest / lengths * np.resize(NARROWER if cumulative else WIDTHS, len(steps))
    if cumulative:
        factors = np.minimum(factors, np.abs(rivals).max(initial=0) / np.abs(steps).max(1))
    return steps * factors[:, None]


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
