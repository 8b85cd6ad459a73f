"""Keeping a query within `max_step` of where the machine stands."""

from __future__ import annotations

import numpy as np

from kpm.search.planner import Plan, Planner
from kpm.search.region import SAME
from kpm.space.parameters import ROUNDING, Array
from kpm.space.space import Params

LINE = 65
"""Settings tried on the way to a target, so that a step ends within 2% of a constraint."""

SCATTERED = 192, 64
"""Random settings within reach, whose unlimited parameters are the target's, or the last's."""


def within_reach(planner: Planner, plan: Plan) -> Plan:
    """`plan`, with each point replaced by the nearest within one step of those before it."""
    definition, context = planner.definition, planner.region.context
    if not definition.max_step:
        return plan
    points, distinct = plan.unit_x[:0], not definition.kinds[plan.feedback].feedback.allow_self
    for target in plan.unit_x:
        before = planner.situation.standing + definition.space.decode(points, context)
        point = (
            _step(planner, before, target, points[: len(points) * distinct]) if before else target
        )
        points = np.vstack([points, point])
    if np.allclose(points, plan.unit_x):
        return plan._replace(unit_x=points)
    return Plan(plan.feedback, points, {"reason": "A step toward a setting that is further off."})


def _step(planner: Planner, before: list[Params], target: Array, taken: Array) -> Array:
    """The nearest to `target` within one step of those `before`, and if possible not `taken`."""
    region, space = planner.region, planner.region.space
    low, high = region.limits.reach(before)
    (last,) = space.encode([{**before[-1], **region.context}])
    free = (low == 0) & (high == 1)

    def unrolled(unit_x: Array) -> Array:
        return np.where(space.periodic & ~free, last + space.moves(last, unit_x), unit_x)

    def reached(unit_x: Array) -> Array:
        return unit_x[(((unrolled(unit_x) >= low) & (unrolled(unit_x) <= high)) | free).all(1)]

    end = unrolled(target).clip(low + ROUNDING, high - ROUNDING)
    line = last + np.linspace(0, 1, LINE)[:, None] * (end - last)
    rest = np.vstack([target, last]).repeat(SCATTERED, 0)  # a constraint may tie these too
    box = np.where(high - low < 1, planner.rng.uniform(low, high, rest.shape), rest)
    options = reached(region.admit(np.vstack([target, line, box])))
    if not len(options):
        raise ValueError(
            f"no feasible setting lies within max_step of {before[-1]}: "
            "move to one yourself and add() a result"
        )
    others = options[~region.same(options, taken, min(SAME, float((high - low).min()) / 4)).any(1)]
    options = others if len(others) else options
    if len(reached(safe := region.safe(options))):
        options = reached(safe)
    else:  # nothing within reach is known to be safe, so head for what is
        target = safe[0]
    return options[space.distances(options, target[None]).argmin()]
