"""The first queries, which spread out until the model has enough to go on."""

from __future__ import annotations

import numpy as np

from kpm.feedback.schema import ResultSchema
from kpm.search.defaults import Method
from kpm.search.goals import Goal
from kpm.search.region import IDENTICAL, Region
from kpm.space.parameters import Array
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.fit import Fit
from kpm.surrogates.trust import FIRST_RADIUS

OPTIONS, FEW = 256, 16
"""A point is the best of `FEW` among so many random settings. The very best would be a corner."""

WIDER = 1.3
"""After each query that told nothing, the settings about a start spread so many times as far."""


def kind(method: Method, fit: Fit) -> ResultSchema | None:
    """The kind that reads most for its cost, or None once the initial design is over.

    While all numbers read are the same, they have no scale. The kinds that read numbers then share
    the time, since one may vary where another does not.
    """
    if fit.ready:
        return None
    data, every = fit.data, method.setup.task.kinds.values()
    kinds = [k for k in every if k.fields and (method.policy.invasive or not k.feedback.invasive)]
    if data.numeric and not data.spread:
        numeric = [kind for kind in kinds if any(kind.has_units)]
        return min(
            numeric, key=lambda k: (len(data.asked[k.name]) + 1) * k.feedback.cost, default=None
        )
    return max(kinds, key=lambda k: method.setup.height[k.name] / k.feedback.cost, default=None)


def points(
    data: Dataset, region: Region, goal: Goal, busy: Array, count: int, rng: np.random.Generator
) -> Array:
    """`count x d` settings, each far from those tried, those `busy` and the walls.

    The very first is the start, the prior's best, or else near the middle. A local search keeps
    them near that one, since a better reading from another basin would draw it away. So does a
    study with a start in which every query counts.
    """
    space, start = region.space, region.task.start
    taken = np.vstack([data.tried[-OPTIONS:], region.failed, busy])
    options = region.sample(OPTIONS, rng)
    middle = region.keep(region.admit(np.where(space.continuous, 0.25 + options / 2, options)))
    firsts = region.admit(space.encode([] if start is None else [start | region.context]))
    if data.prior and not data.told:
        firsts = np.vstack([firsts, region.admit(data.prior.points)])
    if region.limits.guards and len(firsts):
        firsts = region.keep(firsts)[:1]
    if goal.local or (goal.cumulative and start is not None):
        origin = np.vstack(
            [data.tried[-1:] if goal.local else taken[:0], firsts, taken, middle, options]
        )[0]
        wasted = min(len(region.failed) + (0 if data.spread else data.told), FEW)
        reach = FIRST_RADIUS * WIDER**wasted / np.sqrt(max(space.continuous.sum(), 1))
        moves = reach * rng.uniform(-1, 1, options.shape) * space.continuous
        if len(near := region.keep(region.admit(np.vstack([origin, origin + moves])))) > count:
            firsts, options = near[:1], near[1:]
    elif len(taken) and not data.prior:
        firsts = firsts[:0]
    chosen = list[Array]()
    for point in firsts:
        apart = FIRST_RADIUS if chosen else IDENTICAL
        if (
            len(chosen) < count
            and not region.same(point[None], np.vstack([taken, *chosen]), apart).any()
        ):
            chosen.append(point)
    while len(chosen) < count:
        others = np.vstack([taken, *chosen])
        fresh = options[~region.same(options, others).any(1)] if len(others) else middle
        if not len(fresh) and chosen:
            fresh = options[~region.same(options, np.array(chosen), IDENTICAL).any(1)]
        few = (fresh if len(fresh) else options)[:FEW]
        room = np.linalg.norm(few[:, None] - others, axis=-1).min(1, initial=np.inf)
        wall = 1 - 2 * np.sqrt(((few - 0.5) ** 2 * space.continuous).mean(1))
        chosen.append(few[np.minimum(room, wall).argmax()])
    return np.array(chosen)
