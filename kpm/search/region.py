"""Where a study may look in one round. Points are on the unit cube, with d columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from kpm.feedback.task import Task
from kpm.search.limits import Limits
from kpm.search.situation import Situation
from kpm.space.parameters import ROUNDING, Array
from kpm.space.space import Params, Space
from kpm.surrogates.fit import Fit
from kpm.surrogates.sobol import sobol

SAME, IDENTICAL = 0.02, 1e-9
"""Real settings this close count as the same query, and differ by rounding alone."""

ODDS = 0.4
"""The greatest odds of failure at which a setting is still asked for."""

SCALES = 0.005, 0.3
"""Settings near a good one lie from the finest worth asking for to a lengthscale away."""

SWAPS = 0.3
"""The share of them in which a discrete parameter changes."""


@dataclass(frozen=True)
class Region:
    """The settings in one context that meet the known constraints, are safe, and should not fail.

    Attributes:
        failed: `n x d`, where queries have failed, and `worked` where they have not.
        limits: The measured limits, under their global models.
        fine: Whether real parameters keep every digit, as a local search needs.
        answering: Whether it is for an answer, which keeps further from failures than a query does,
            and need not be safe to try.
    """

    task: Task
    context: Params
    failed: Array
    worked: Array
    limits: Limits
    fine: bool = False
    answering: bool = False

    @classmethod
    def of(cls, fit: Fit, situation: Situation, fine: bool, answering: bool = False) -> Region:
        task, data = fit.data.setup.task, fit.data
        failed = task.space.encode([p for record in situation.failed for p in record.points])
        limits = Limits(task, data.outputs)
        return cls(task, situation.context, failed, data.tried, limits, fine, answering)

    @property
    def space(self) -> Space:
        return self.task.space

    @property
    def needed(self) -> int:
        """The fewest settings that make a query."""
        return min(kind.points for kind in self.task.feedback)

    @property
    def guarded(self) -> bool:
        """Whether it is confined to the safe set."""
        return self.limits.guards and not self.answering

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Up to `count x d` points that fill it. A small finite space is listed whole."""
        return self.keep(self.spread(count, rng))

    def admit(self, x: Array) -> Array:
        """The distinct settings nearest to `n x d` points that meet the known constraints."""
        x = distinct(self.task.known.repair(x, self.context, self.fine))
        return x[self.task.known.allowed(x, self.context)]

    def keep(self, x: Array, resolution: float = SAME) -> Array:
        """The admitted points that are safe and should not fail, or else the likeliest."""
        if self.guarded and len(x):
            safe = self.limits.is_safe(x)
            x = x[safe] if safe.sum() >= self.needed else self._safest()
        if not len(self.failed) or not len(x):
            return x
        # Each past query votes with the inverse fourth power of its distance, and the hope of
        # success like a query at a quarter of the cube's diagonal.
        bad, good = (
            (1 / (cdist(x, past, "sqeuclidean") + resolution**2) ** 2).sum(1)
            for past in (self.failed, self.worked)
        )
        odds = bad / (good + (16 / self.space.width) ** 2)
        if self.answering and (clear := self.is_clear(x)).any():
            return x[clear & (odds <= max(ODDS, odds[clear].min()))]
        return x[odds <= max(ODDS, np.quantile(odds, 0.05), *np.sort(odds)[: self.needed])]

    def is_clear(self, x: Array) -> np.ndarray:
        """A mask of the points that are no nearer to any failure than some setting that worked."""
        decided = self.space.decided
        failed, worked, x = (each[:, decided] for each in (self.failed, self.worked, x))
        nearest = cdist(worked, failed).min(0, initial=np.inf)
        return np.all(cdist(x, failed) >= nearest - IDENTICAL, axis=1)

    def _safest(self) -> Array:
        """As many of the safe set as a query needs. Very short steps make up for any lack."""
        known = self._safe_set()
        known = known[np.argsort(-self.limits.margin(known), kind="stable")]
        if len(known) < self.needed:
            moves = np.random.default_rng(0).normal(size=(8 * self.needed, self.space.width))
            moves *= self.space.continuous
            moves *= SAME / np.linalg.norm(moves, axis=1, keepdims=True).clip(IDENTICAL)
            known = self.admit(np.vstack([known, known[0] + moves]))
        return known[: self.needed]

    def _safe_set(self) -> Array:
        """The safe settings that may be asked for in this context, or else the start."""
        if len(kept := self._unmoved(self.limits.safe_set)):
            return kept
        starts = [] if self.task.start is None else [self.task.start | self.context]
        if not len(start := self._unmoved(self.space.encode(starts))):
            raise ValueError(
                "no setting within the bounds and constraints is known to be within the safe "
                "limits: give start=, or add() one"
            )
        if name := self.limits.exceeded_at(start[0]):
            raise ValueError(
                f"the start is beyond the safe limit {name!r}: add() a result from a setting "
                "that is within it, or retract the reading if that was wrong"
            )
        return start

    def _unmoved(self, x: Array) -> Array:
        """`admit`, without those that it has to move to where nothing shows them to be safe."""
        moved = self.task.known.repair(x, self.context, self.fine)
        stayed = np.abs(self.space.moves(x, moved))[:, self.space.decided].max(1) <= ROUNDING
        stayed[~stayed] = self.limits.is_safe(moved[~stayed])
        return self.admit(moved[stayed])

    def spread(self, count: int, rng: np.random.Generator) -> Array:
        """Up to `count` admitted points that fill the space, or surround the safe set."""
        space = self.space
        if space.size <= count:
            x = self.admit(rng.permutation(space.listing()))
        else:
            tries = (_shifted_sobol(len(space.chosen), n, rng) for n in (count, 16 * count))
            x = next(filter(len, (self.admit(space.draw(each)) for each in tries)), self.worked[:0])
        if not len(x):
            raise ValueError(
                "no setting that meets the constraints was found: loosen them or the bounds"
            )
        if not self.guarded or space.size <= count:
            return x[:count]
        known = self._safe_set()
        near = self.around(known[rng.integers(len(known), size=count)], x, rng)
        return np.vstack([known[-count // 4 :], near])[:count]

    def around(self, centres: Array, others: Array, rng: np.random.Generator) -> Array:
        """An admitted point near each of `centres`. Some take a discrete value from `others`."""
        scales = np.exp(rng.uniform(np.log(SCALES[0]), np.log(SCALES[1]), (len(centres), 1)))
        x = centres + scales * rng.standard_normal(centres.shape)
        discrete = [name for name in self.space.chosen if self.space.axes[name].size < np.inf]
        for name in discrete:
            swap, at = rng.random(len(x)) < SWAPS / len(discrete), self.space.columns[name]
            x[swap, at] = others[rng.integers(len(others), size=swap.sum()), at]
        return self.admit(x)

    def same(self, a: Array, b: Array, within: float = SAME) -> np.ndarray:
        """`len(a) x len(b)`: which settings are all but the same."""
        stretch = np.where(self.space.continuous, 1, 1e6)
        return cdist(a * stretch, b * stretch) < within


def distinct(x: Array) -> Array:
    """The first of each set of equal rows, in order."""
    rows = np.ascontiguousarray(x + 0.0).view(f"V{8 * x.shape[1]}").ravel()
    return x[np.sort(np.unique(rows, return_index=True)[1])]


def _shifted_sobol(dimension: int, count: int, rng: np.random.Generator) -> Array:
    return (sobol(dimension, count) + rng.random(dimension)) % 1
