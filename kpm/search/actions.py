"""The queries that a kind could make at a round's contenders, as rows of their indices."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from kpm.feedback.schema import ResultSchema
from kpm.search.region import Region
from kpm.space.parameters import Array

ALL_PAIRS = 48
"""All pairs of this many contenders are weighed. The rest only meet the incumbent."""

SETS = 192
"""How many sets of more than two contenders are weighed at a time."""

EXCHANGES = 2
"""How often the best such sets are weighed again, against those that differ in one point."""


def listed(kind: ResultSchema, mean: Array, most: int, rng: np.random.Generator) -> np.ndarray:
    """`n x points` contenders, the best `mean` first in each. `most` limits single points."""
    k = len(mean)
    if kind.points == 1:
        return np.arange(min(k, most))[:, None]
    if kind.points == 2:
        a, b = np.triu_indices(k, 0 if kind.feedback.allow_self else 1)
        sets = np.column_stack([a, b])[(a == 0) | (b < ALL_PAIRS)]
    elif k >= kind.points:  # the contenders are in order of promise, so the first are favoured
        scores = np.log1p(np.arange(k)) - rng.gumbel(size=(SETS, k))
        sets = np.unique(np.sort(scores.argsort(1)[:, : kind.points]), axis=0)
    else:
        return np.zeros((0, kind.points), dtype=int)
    return _best_first(sets, mean)


def exchanged(leaders: np.ndarray, mean: Array, rng: np.random.Generator) -> np.ndarray:
    """These sets, and up to `SETS` others in which a contender takes the place of one point."""
    n, points = leaders.shape
    which, place, contender = np.indices((n, points, len(mean))).reshape(3, -1)
    sets = leaders[which]
    new = (sets != contender[:, None]).all(1)
    sets[np.arange(len(sets)), place] = contender
    return _best_first(np.vstack([leaders, rng.permutation(sets[new])[:SETS]]), mean)


def _best_first(sets: np.ndarray, mean: Array) -> np.ndarray:
    return np.take_along_axis(sets, np.argsort(-mean[sets], axis=1, kind="stable"), 1)


def has_twins(region: Region, sets: np.ndarray, contenders: Array, within: float) -> np.ndarray:
    """Which sets hold two points that are all but the same."""
    same, found = region.same(contenders, contenders, within), np.zeros(len(sets), dtype=bool)
    for a, b in combinations(sets.T, 2):
        found |= same[a, b]
    return found


def repeat(
    region: Region, sets: np.ndarray, contenders: Array, past: Array, within: float
) -> np.ndarray:
    """Which sets have the points of one of `n x points x d` past queries, in any order."""
    if not len(past):
        return np.zeros(len(sets), dtype=bool)
    same = region.same(contenders, past.reshape(-1, past.shape[-1]), within)
    matches = same.reshape(len(contenders), *past.shape[:2])[sets]  # sets x own x past x theirs
    return (matches.any(3).all(1) & matches.any(1).all(2)).any(1)
