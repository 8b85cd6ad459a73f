"""Keeping a query within `max_step` of where the machine stands."""

from __future__ import annotations

import numpy as np

from kpm.search.region import SAME, Region
from kpm.space.parameters import ROUNDING, Array
from kpm.space.space import Params

LINE = 65
"""Settings tried on the way to a target, so that a step ends within 2% of a constraint."""

SCATTERED = 192, 64
"""Random settings within reach, whose unlimited parameters are the target's, or the last's."""


def within_reach(
    region: Region, standing: list[Params], kind: str, targets: Array, rng: np.random.Generator
) -> Array:
    """A query's `points x d` targets, each brought within a step of those before it."""
    if not region.task.max_step:
        return targets
    x, twins = targets[:0], region.task.kinds[kind].feedback.allow_self
    for target in targets:
        before = standing + region.space.decode(x, region.context)
        point = _step(region, before, target, x[:0] if twins else x, rng) if before else target
        x = np.vstack([x, point])
    return x


def reached(region: Region, before: list[Params], x: Array) -> np.ndarray:
    """A mask of the `n x d` points that lie within one step of all the settings `before`."""
    if not before or not region.task.max_step:
        return np.ones(len(x), dtype=bool)
    low, high = region.task.known.reach(before)
    x = _unrolled(region, before, x, free := (low == 0) & (high == 1))
    return np.all(((x >= low) & (x <= high)) | free, axis=1)


def _unrolled(region: Region, before: list[Params], x: Array, free: np.ndarray) -> Array:
    """With each limited periodic column in the turn that is nearest to the last setting."""
    (last,) = region.space.encode([before[-1] | region.context])
    return np.where(region.space.periodic & ~free, last + region.space.moves(last, x), x)


def _step(
    region: Region, before: list[Params], target: Array, taken: Array, rng: np.random.Generator
) -> Array:
    """The nearest to `target` within one step of those `before`, and if possible not `taken`."""
    space, (low, high) = region.space, region.task.known.reach(before)
    (last,) = space.encode([before[-1] | region.context])
    end = _unrolled(region, before, target, (low == 0) & (high == 1))
    line = last + np.linspace(0, 1, LINE)[:, None] * (
        end.clip(low + ROUNDING, high - ROUNDING) - last
    )
    rest = np.vstack([target, last]).repeat(SCATTERED, 0)  # a constraint may tie these too
    box = np.where(high - low < 1, rng.uniform(low, high, rest.shape), rest)
    options = region.admit(np.vstack([target, line, box]))
    if not len(options := options[reached(region, before, options)]):
        raise ValueError(
            f"no feasible setting lies within max_step of {before[-1]}: "
            "move to one yourself and add() a result"
        )
    others = options[~region.same(options, taken, min(SAME, float((high - low).min()) / 4)).any(1)]
    options = others if len(others) else options
    if (near := reached(region, before, kept := region.keep(options))).any():
        options = kept[near]
    else:  # nothing within reach is known to be safe, so head for what is
        target = kept[0]
    return options[space.distances(options, target[None]).argmin()]
