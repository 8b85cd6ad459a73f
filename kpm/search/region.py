"""Where a study may look in one round: feasible settings in a context, away from failures."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from kpm.search.situation import Situation
from kpm.space.parameters import ROUNDING, Array
from kpm.space.space import Params
from kpm.study.definition.definition import Definition
from kpm.surrogates.fit import Fit
from kpm.surrogates.sides.limits import Limits

SAME = 0.02
"""Real settings closer than this on the unit cube count as the same query."""

IDENTICAL = 1e-9
"""And closer than this, they differ by rounding alone."""

ODDS = 0.4
"""The greatest odds of failure at which a setting is still asked for."""

SCALES = 0.005, 0.3
"""Settings near a good one lie from the finest worth asking for to a lengthscale away."""

PROBABLE = 0.9
"""The least probability with which a recommendation is within the measured limits."""

SWAPS = 0.3
"""The share of them in which a discrete parameter changes."""


class Region:
    """Draws allowed unit points, given those at which queries `failed` and `worked`."""

    measured: Limits | None = None
    """The models of the study's limits, if it has any."""

    chance = 0.0
    """The least probability that a setting is within those. At 0, it need only be safe to ask."""

    def __init__(
        self, definition: Definition, context: Params, failed: Array, worked: Array
    ) -> None:
        self.space, self.limits, self.context = definition.space, definition.limits, context
        self.failed, self.worked, self.start = failed, worked, definition.start
        self.needed = min(kind.points for kind in definition.feedback)  # for any query at all

    @classmethod
    def of(cls, fit: Fit, situation: Situation, chance: float = 0.0) -> Region:
        definition = fit.spec.definition
        failed = definition.space.encode([p for record in situation.failed for p in record.points])
        region = cls(definition, situation.context, failed, fit.data.tried)
        region.measured, region.chance = fit.limits, chance
        return region

    def admit(self, unit_x: Array) -> Array:
        """The distinct allowed settings among those nearest to `unit_x`, in order. Maybe none."""
        unit_x = distinct(self.limits.repair(unit_x, self.context))
        return unit_x[self.limits.allowed(unit_x, self.context)]

    def safe(self, unit_x: Array, resolution: float = SAME) -> Array:
        """Those where a query will likely work, or if there are none, the likeliest.

        Each past query votes with the inverse fourth power of its distance, and the hope of success
        like a query at a quarter of the cube's diagonal.
        """
        unit_x = self.permitted(unit_x)
        if not len(self.failed) or not len(unit_x):
            return unit_x
        bad, good = (
            (1 / (cdist(unit_x, past, "sqeuclidean") + resolution**2) ** 2).sum(1)
            for past in (self.failed, self.worked)
        )
        odds = bad / (good + (16 / self.space.width) ** 2)
        return unit_x[odds <= max(ODDS, np.quantile(odds, 0.05), *np.sort(odds)[: self.needed])]

    def permitted(self, unit_x: Array) -> Array:
        """Those that the measured limits allow or, if there are too few, the likeliest."""
        if self.measured is None or not len(unit_x):
            return unit_x
        if self.chance:
            chance = self.measured.probability(unit_x)
            return unit_x[chance >= min(self.chance, chance.max())]
        mask = self.measured.is_safe(unit_x)
        if not self.measured.guards or np.count_nonzero(mask) >= self.needed:
            return unit_x[mask]
        return self.measured.safest(self._havens(self.measured))[: self.needed]

    def _havens(self, limits: Limits) -> Array:
        """Those that may be asked for in this context or, if there are none, the start."""
        if len(kept := self._unmoved(limits, limits.havens)):
            return kept
        if self.start is not None:
            start = self._unmoved(limits, self.space.encode([{**self.start, **self.context}]))
            if len(start) and (passed := limits.passed(start[0])):
                raise ValueError(
                    f"the start is beyond the safe limit {passed!r}: add() a result from a setting "
                    "that is within it, or retract the reading if that was wrong"
                )
            if len(start):
                return start
        raise ValueError(
            "no setting within the bounds and constraints is known to be within the safe limits: "
            "give start=, or add() one"
        )

    def _unmoved(self, limits: Limits, unit_x: Array) -> Array:
        """`admit`, without those that it has to move to where nothing shows them to be safe."""
        moved = self.limits.repair(unit_x, self.context)
        stayed = np.abs(self.space.moves(unit_x, moved))[:, self.space.decided].max(1) <= ROUNDING
        stayed[~stayed] = limits.is_safe(moved[~stayed])
        return self.admit(moved[stayed])

    def spread(self, count: int, rng: np.random.Generator) -> Array:
        """Up to `count` settings that fill the region. A small finite space is listed whole."""
        space, limits = self.space, self.measured
        tries: Iterable[Array]
        if space.size <= count:
            tries = [rng.permutation(space.listing())]
        else:
            tries = (
                space.draw(_shifted_sobol(len(space.chosen), n, rng)) for n in (count, 16 * count)
            )
        for drawn in tries:
            if len(unit_x := self.admit(drawn)):
                if limits is None or not limits.guards or space.size <= count or self.chance:
                    return unit_x[:count]
                havens = self._havens(limits)  # nothing far from those is safe yet
                near = self.around(havens[rng.integers(len(havens), size=count)], unit_x, rng)
                return np.vstack([havens[-count // 4 :], near])[:count]
        raise ValueError(
            "no setting that meets the constraints was found: loosen them or the bounds"
        )

    def around(
        self, centres: Array, others: Array, rng: np.random.Generator, metric: Array | None = None
    ) -> Array:
        """A setting near each of `centres`, at a random scale. Some take a value from `others`."""
        scales = np.exp(rng.uniform(np.log(SCALES[0]), np.log(SCALES[1]), (len(centres), 1)))
        moves = scales * rng.standard_normal(centres.shape)
        unit_x = centres + (moves if metric is None else np.linalg.solve(metric.T, moves.T).T)
        discrete = [name for name in self.space.chosen if self.space.axes[name].size < np.inf]
        for name in discrete:
            swap, at = rng.random(len(unit_x)) < SWAPS / len(discrete), self.space.columns[name]
            unit_x[swap, at] = others[rng.integers(len(others), size=swap.sum()), at]
        return self.admit(unit_x)

    def same(self, a: Array, b: Array, within: float = SAME) -> np.ndarray:
        """`len(a) x len(b)`: which settings are all but the same."""
        stretch = np.where(self.space.continuous, 1, 1e6)
        return cdist(a * stretch, b * stretch) < within


def distinct(unit_x: Array) -> Array:
    """The first of each set of equal rows, in order."""
    rows = np.ascontiguousarray(unit_x + 0.0).view(f"V{8 * unit_x.shape[1]}").ravel()
    return unit_x[np.sort(np.unique(rows, return_index=True)[1])]


def _shifted_sobol(dimension: int, count: int, rng: np.random.Generator) -> Array:
    return (_sobol(dimension, (count - 1).bit_length())[:count] + rng.random(dimension)) % 1


@lru_cache(8)
def _sobol(dimension: int, exponent: int) -> Array:
    return qmc.Sobol(dimension, seed=0).random_base2(exponent)
