"""The first queries, which spread out until the readings have given the model a scale."""

from __future__ import annotations

import numpy as np

from kpm.acquisition.policies import UCB
from kpm.feedback.schema import ResultSchema
from kpm.search.region import IDENTICAL, Region
from kpm.search.situation import Situation
from kpm.space.parameters import Array
from kpm.surrogates.ensemble.neighbourhood import FIRST_REACH
from kpm.surrogates.fit import Fit, front

REASON = "A first look, away from the settings so far: the model needs something to go on."

FALLBACK = "A look away from the settings so far: the model could not make sense of the readings."

ENOUGH = 10
"""Readings with units need a row for each parameter, up to this many. Those without need one."""

APART = 0.1
"""A prior's best settings are tried first, if they are this far from each other."""

WIDER = 1.3
"""With each failure, the first settings of a local search spread this many times as far."""

OPTIONS, FEW = 256, 16
"""A point is the best of `FEW` among so many random settings. The very best would be a corner."""


def kind(fit: Fit) -> ResultSchema | None:
    """The kind that reads most for its cost, or None once the initial design is over.

    While all numbers read are the same, they have no scale: then the kinds that read numbers share
    the time, since one may vary where another does not.
    """
    spec, space = fit.spec, fit.spec.definition.space
    if fit.beam is not None:  # it has a prior to go on, and needs only to be taken to the start
        waits = spec.definition.start is not None and not fit.data.told
        return spec.definition.kinds[next(iter(fit.beam.rig.views))] if waits else None
    rows, scale = fit.data.rows, fit.state.members[front(fit.state.members)].scaling[1]
    enough = min(len(space.chosen), ENOUGH, space.size - 1) if spec.has_units else 1
    local = spec.definition.goal == "local"
    if local and not spec.definition.limits.holds(fit.data.tried[-OPTIONS:], {}).any():
        rows = 0  # a descent begins at a setting that is allowed
    if (local or spec.trend) and rows and (scale or not fit.limits):
        return None
    if scale and rows >= max(enough, 1):
        return None
    cautious = isinstance(spec.policy, UCB)  # it never stops production
    kinds = [
        kind
        for kind in spec.definition.kinds.values()
        if kind.fields and not (cautious and kind.feedback.invasive)
    ]
    if scale or (local and not spec.has_units):
        return max(kinds, key=lambda k: spec.height[k.name] / k.feedback.cost, default=None)
    numeric = [kind for kind in kinds if any(kind.has_units)]
    return min(numeric, key=lambda k: len(fit.data.asked[k.name]) * k.feedback.cost, default=None)


def goal(fit: Fit, situation: Situation) -> str:
    """The study's goal, except that a first invasive look is checked before production trusts it.

    A Gaussian process fitted to one screen is too sure of its own lengthscales. So the query after
    it is the most informative one, whatever it loses. A beam carries its doubt, and needs no rule.
    """
    definition = fit.spec.definition
    invasive = {kind.name for kind in definition.feedback if kind.invasive}
    standing = [*situation.done, *situation.pending] if invasive and definition.fit else []
    looks = [record.id for record in standing if record.feedback in invasive]
    unchecked = len(looks) == 1 and not any(r.reason and r.id > looks[0] for r in standing)
    return "best" if unchecked else definition.goal


def points(fit: Fit, situation: Situation, count: int, rng: np.random.Generator) -> Array:
    """Each is the best of a few random settings: far from the others, and from the walls.

    The very first is the study's start, or else lies near the middle. A local search keeps them
    all near that one, since a better reading from another basin would draw it away.
    """
    region, start = Region.of(fit, situation), fit.spec.definition.start
    space = region.space
    busy = space.encode([point for record in situation.pending for point in record.points])
    taken = np.vstack([fit.data.tried[-OPTIONS:], region.failed, busy])
    options, chosen = region.safe(region.spread(OPTIONS, rng)), []
    if not len(taken) and start is not None:
        chosen = list(region.admit(space.encode([{**start, **region.context}])))
    if not len(taken) and fit.limits is not None and fit.limits.guards:
        chosen = list(region.permitted(np.array(chosen).reshape(-1, space.width)))[:1]
    if fit.spec.definition.goal == "local" and (start is not None or len(taken) or count > 1):
        options, origin = _nearby(fit, region, np.vstack([*chosen, taken]), options, rng)
        chosen = chosen or list(origin[~region.same(origin, taken, IDENTICAL).any(1)])
    elif fit.spec.trend and not fit.data.told and fit.limits is None:  # its best come first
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


def _nearby(
    fit: Fit, region: Region, earlier: Array, options: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Settings about where a local search begins, and that place itself if it may be asked for.

    It is the latest result's or, before there is one, the start or the first setting asked for.
    """
    space = region.space
    start = space.encode([] if region.start is None else [region.start])
    middle = np.where(space.continuous, 0.25 + options[:1] / 2, options[:1])
    origin = region.limits.repair(np.vstack([fit.data.tried[-1:], start, earlier, middle])[:1], {})
    reach = FIRST_REACH * WIDER ** min(len(region.failed), FEW) / np.sqrt(space.continuous.sum())
    moves = reach * rng.uniform(-1, 1, (OPTIONS, space.width)) * space.continuous
    near = region.safe(region.admit(origin + moves))
    return near if len(near) else options, region.safe(region.admit(origin))[:1]
