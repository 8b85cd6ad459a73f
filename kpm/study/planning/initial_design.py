"""The first queries, which spread out until the readings have given the model a scale."""

from __future__ import annotations

import numpy as np

from kpm.acquisition.policies import UCB
from kpm.study.feedback.schema import ResultSchema
from kpm.study.planning.region import IDENTICAL, Region
from kpm.study.planning.situation import Situation
from kpm.study.space.parameters import Array
from kpm.study.surrogate.fit import Fit, front

REASON = "A first look, away from the settings so far: the model needs something to go on."

FALLBACK = "A look away from the settings so far: the model could not make sense of the readings."

ENOUGH = 10
"""Readings with units need a row for each parameter, up to this many. Those without need one."""

APART = 0.1
"""A prior's best settings are tried first, if they are this far from each other."""

OPTIONS, FEW = 256, 16
"""A point is the best of `FEW` among so many random settings. The very best would be a corner."""


def kind(fit: Fit) -> ResultSchema | None:
    """The kind that reads most for its cost, or None once the initial design is over.

    While all numbers read are the same, they have no scale: then the kinds that read numbers share
    the time, since one may vary where another does not.
    """
    spec, space = fit.spec, fit.spec.definition.space
    rows, scale = fit.data.rows, fit.state.members[front(fit.state.members)].scaling[1]
    enough = min(len(space.chosen), ENOUGH, space.size - 1) if spec.has_units else 1
    if (spec.definition.goal == "local" or spec.trend) and rows and (scale or not fit.limits):
        return None
    if scale and rows >= max(enough, 1):
        return None
    cautious = isinstance(spec.policy, UCB)  # it never stops production
    kinds = [
        kind
        for kind in spec.definition.kinds.values()
        if kind.fields and not (cautious and kind.feedback.invasive)
    ]
    if scale:
        return max(kinds, key=lambda k: spec.height[k.name] / k.feedback.cost, default=None)
    numeric = [kind for kind in kinds if any(kind.has_units)]
    return min(numeric, key=lambda k: len(fit.data.asked[k.name]) * k.feedback.cost, default=None)


def goal(fit: Fit, situation: Situation) -> str:
    """The study's goal, except that a first invasive look is checked before production trusts it.

    One image agrees with itself however wrong its calibration, and may show a side lobe for the
    peak. So the query after it is the most informative one, whatever it loses.
    """
    definition = fit.spec.definition
    invasive = {kind.name for kind in definition.feedback if kind.invasive}
    standing = [*situation.done, *situation.pending] if invasive and definition.fit else []
    looks = [record.id for record in standing if record.feedback in invasive]
    unchecked = len(looks) == 1 and not any(r.reason and r.id > looks[0] for r in standing)
    return "best" if unchecked else definition.goal


def points(fit: Fit, situation: Situation, count: int, rng: np.random.Generator) -> Array:
    """Each is the best of a few random settings: far from the others, and from the walls.

    The very first is the study's start, or else lies near the middle.
    """
    region, start = Region.of(fit, situation), fit.spec.definition.start
    space = region.space
    busy = space.encode([point for record in situation.pending for point in record.points])
    taken = np.vstack([fit.data.tried[-OPTIONS:], region.failed, busy])
    options, chosen = region.safe(region.spread(OPTIONS, rng)), []
    if situation.number == 1 and start is not None:
        chosen = list(region.admit(space.encode([{**start, **region.context}])))
    if fit.spec.trend and not fit.data.told and fit.limits is None:  # the prior's best come first
        for point in region.safe(region.admit(fit.spec.trend.points)):
            if (
                len(chosen) < count
                and not region.same(point[None], np.vstack([taken, *chosen]), APART).any()
            ):
                chosen.append(point)
    while len(chosen) < count:
        others = np.vstack([taken, *chosen])
        if len(others):
            fresh = options[~region.same(options, others).any(1)]
        else:
            fresh = region.permitted(
                region.admit(np.where(space.continuous, 0.25 + options / 2, options))
            )
        if not len(fresh) and chosen:
            fresh = options[~region.same(options, np.array(chosen), IDENTICAL).any(1)]
        few = (fresh if len(fresh) else options)[:FEW]
        room = np.linalg.norm(few[:, None] - others, axis=-1).min(1, initial=np.inf)
        wall = 1 - 2 * np.sqrt(((few - 0.5) ** 2 * space.continuous).mean(1))
        chosen.append(few[np.minimum(room, wall).argmax()])
    return np.array(chosen)
