"""The queries that each kind could make at a round's contenders, as rows of their indices."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from kpm.feedback.schema import ResultSchema
from kpm.search import candidates, mirrors
from kpm.search.region import IDENTICAL, Region
from kpm.space.parameters import Array
from kpm.surrogates.fit import Member, Occasion

ALL_PAIRS = 48
"""All pairs of this many contenders are weighed, or of fewer beside mirrored pairs. The rest only
meet the incumbent."""

SETS = 192
"""How many sets of more than two contenders are weighed at a time."""

ROWS, FEWEST = 1024, 12
"""A kind with one point is weighed on about so many rows in all, but at so many contenders."""

RECENT = 256
"""Where several work at once, none is sent to the very setting of one of so many results."""


class Menu:
    """The queries at `k x d` contenders that would not merely repeat another.

    Kinds that compare are also offered the first contender plus and minus each of `n x d` `moves`.
    Those points follow the others in `contenders`.
    """

    def __init__(
        self, model: Member, region: Region, occasion: Occasion, contenders: Array, moves: Array
    ) -> None:
        if len(contenders) < region.needed and region.guarded:  # read the limits there once more
            contenders = np.resize(contenders, (region.needed, contenders.shape[1]))
        self._kinds, self._plausible = region.task.kinds, len(contenders)
        ends, pairs = mirrors.pairs(region, contenders[0], moves, candidates.resolution(model))
        self._mirrored, contenders = pairs + len(contenders), np.vstack([contenders, ends])
        self.contenders, self._data, self._region = contenders, model.data, region
        self._pending, self._same = occasion.pending, candidates.resolution(model)
        self._mean = model.mean(contenders) if compares(region) else np.zeros(len(contenders))

    def sets(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """For each kind, `n x points` contenders. Repeats are only offered if there is no other."""
        every = {name: self._listed(kind, rng) for name, kind in self._kinds.items()}
        fresh = {name: self._fresh(name, sets) for name, sets in every.items()}
        for options in (fresh, every):
            if found := {name: sets for name, sets in options.items() if len(sets)}:
                return found
        raise too_few(len(self.contenders), self._region.needed)

    def exchanged(self, name: str, leaders: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The `leaders`, and other sets in which a contender replaces one of their points."""
        near = exchanged(leaders, self._mean, rng)
        return fresh if len(fresh := self._fresh(name, near)) else near

    def _listed(self, kind: ResultSchema, rng: np.random.Generator) -> np.ndarray:
        height = max(self._data.setup.height[kind.name], 1)
        balanced = _best_first(
            mirrors.sets(self._mirrored, kind.points, SETS // 2, rng), self._mean
        )
        most = max(ROWS // height, FEWEST) if kind.points == 1 else ALL_PAIRS - len(balanced) // 2
        return np.vstack([listed(kind, self._mean[: self._plausible], most, rng), balanced])

    def _fresh(self, name: str, sets: np.ndarray) -> np.ndarray:
        """If all are near pending queries, they need only differ from them."""
        kind, data, region, x = self._kinds[name], self._data, self._region, self.contenders
        past, exact = data.asked.get(name), data.exact or data.exact_here
        repeats = np.zeros(len(sets), dtype=bool)
        if past is not None and exact and all(kind.has_units) and not data.has_panel:
            repeats = repeat(region, sets, x, past, 1e-15 if region.fine else IDENTICAL)
        elif past is not None and self._pending and region.space.continuous.any():
            repeats = repeat(region, sets, x, past[-RECENT:], IDENTICAL)
        for same in (self._same, IDENTICAL) if self._pending else (self._same,):
            redundant = repeats.copy()
            if name in self._pending:
                redundant |= repeat(region, sets, x, self._pending[name], same)
            if kind.points > 1 and not kind.feedback.allow_self:
                twins = region.same(x, x, same)
                redundant |= np.any([twins[a, b] for a, b in combinations(sets.T, 2)], 0)
            if not redundant.all():
                break
        return sets[~redundant]


def too_few(count: int, needed: int) -> ValueError:
    allowed = "one setting is" if count == 1 else f"{count} settings are"
    return ValueError(f"only {allowed} allowed, and a query compares {needed}")


def compares(region: Region) -> bool:
    """Whether any kind has several points."""
    return any(kind.points > 1 for kind in region.task.feedback)


def listed(kind: ResultSchema, mean: Array, most: int, rng: np.random.Generator) -> np.ndarray:
    """`n x points` contenders, the best `mean` first in each.

    `most` limits single points, and the contenders of which all pairs are listed.
    """
    k = len(mean)
    if kind.points == 1:
        return np.arange(min(k, most))[:, None]
    if kind.points == 2:
        a, b = np.triu_indices(k, 0 if kind.feedback.allow_self else 1)
        sets = np.column_stack([a, b])[(a == 0) | (b < most)]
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


def repeat(
    region: Region, sets: np.ndarray, contenders: Array, past: Array, within: float
) -> np.ndarray:
    """Which sets have the points of one of `n x points x d` past queries, in any order."""
    if not len(past):
        return np.zeros(len(sets), dtype=bool)
    same = region.same(contenders, past.reshape(-1, past.shape[-1]), within)
    matches = same.reshape(len(contenders), *past.shape[:2])[sets]  # sets x own x past x theirs
    return (matches.any(3).all(1) & matches.any(1).all(2)).any(1)
