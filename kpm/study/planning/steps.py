"""Keeping a query within `max_step` of where the machine stands."""

from __future__ import annotations

import numpy as np

from kpm.study.planning.planner import Plan, Planner
from kpm.study.planning.region import SAME
from kpm.study.space.parameters import ROUNDING

LINE = 65
"""Settings tried on the way to a target, so that a step ends within 2% of a constraint."""

SCATTERED = 192, 64
"""Random settings within reach, whose unlimited parameters are the target's, or the last's."""


def within_reach(planner: Planner, plan: Plan) -> Plan:
    """`plan`, with each point replaced by the nearest within one step of those before it."""
    definition, region = planner.definition, planner.region
    standing = planner.situation.standing
    if not definition.max_step:
        return plan
    points: list[np.ndarray] = []
    for target in plan.unit_x:
        before = standing + definition.space.decode(
            np.reshape(points, (-1, len(target))), region.context
        )
        if not before:
            points.append(target)
            continue
        low, high = definition.limits.reach(before)
        last = definition.space.encode([{**before[-1], **region.context}])
        line = last + np.linspace(0, 1, LINE)[:, None] * (
            target.clip(low + ROUNDING, high - ROUNDING) - last
        )
        rest = np.vstack([target, last]).repeat(SCATTERED, 0)  # a constraint may tie these too
        box = np.where(high - low < 1, planner.rng.uniform(low, high, rest.shape), rest)
        options = region.admit(np.vstack([target, line, box]))
        free = (low == 0) & (high == 1)
        options = options[(((options >= low) & (options <= high)) | free).all(1)]
        if not len(options):
            raise ValueError(
                f"no feasible setting lies within max_step of {before[-1]}: "
                "move to one yourself and add() a result"
            )
        if points and not definition.kinds[plan.feedback].feedback.allow_self:
            apart = min(SAME, float((high - low).min()) / 4)
            others = options[~region.same(options, np.array(points), apart).any(1)]
            options = others if len(others) else options
        options = region.safe(options)
        points.append(options[np.linalg.norm(options - target, axis=1).argmin()])
    if np.allclose(points, plan.unit_x):
        return plan._replace(unit_x=np.array(points))
    return Plan(
        plan.feedback, np.array(points), {"reason": "A step toward a setting that is further off."}
    )
