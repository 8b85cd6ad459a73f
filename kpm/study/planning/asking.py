"""Handing out a query: planned without the write lock, and kept within a step of the last."""

from __future__ import annotations

import secrets
from collections.abc import Callable

import numpy as np
import torch

from kpm.study.definition.definition import Definition
from kpm.study.planning.planner import Plan, Planner
from kpm.study.records import Observation
from kpm.study.space.space import Params
from kpm.study.storage.history import History
from kpm.study.surrogate.fitter import Fit


def ask(
    fit_now: Callable[[], Fit], history: History, seed: int, context: Params, run: str | None
) -> Observation:
    """Plan a query and store it, with the state that the next fit starts from.

    If another process has asked meanwhile, and this query would repeat one of its queries or jump
    too far from them, plan again.
    """
    salt = 0
    while True:
        fit = fit_now()
        definition = fit.learner.definition
        with torch.inference_mode():
            with history.current():
                planner = Planner(fit, history, seed, context, salt)
                standing = _standing(definition, history)
            plan = _within_reach(planner, planner.plan(), standing)
        points = definition.space.decode(plan.unit_x, context)
        if planner.number == 1:
            points[0] = _exact(definition, points[0])
        with history.transaction():
            meanwhile = [history.records[i] for i in range(planner.number, history.next_id)]
            clash = bool(meanwhile and definition.max_step) or planner.repeats(plan, meanwhile)
            if not clash and history.epoch == fit.learner.epoch:
                history.database.put("state", fit.state)
                settings = dict(zip(("params", "other"), points, strict=False))
                record = history.open(feedback=plan.feedback, **settings, **plan.why)
                if run is not None:
                    history.claim(record.id, run)
                return record
        salt = secrets.randbits(32)


def _exact(definition: Definition, point: Params) -> Params:
    """The start as it was given, if that is `point` but for the unit cube's rounding."""
    start, space = {**point, **(definition.start or {})}, definition.space
    if start == point or not space.contains(start):
        return point
    unit_x, context = space.encode([start, point]), {name: point[name] for name in space.contexts}
    near = np.ptp(unit_x, axis=0).max() < 1e-7
    return start if near and definition.limits.allowed(unit_x[:1], context)[0] else point


def _standing(definition: Definition, history: History) -> list[Params]:
    """Where the machine may stand, the likeliest last.

    Results added before the first query may be old ones, so `start` overrules them. A query that
    was dropped may or may not have been set.
    """
    if not definition.max_step:
        return []
    places = [] if definition.start is None else [definition.start]
    known = definition.start is None
    for record in history.records.values():
        if known := known or bool(record.reason):
            places = record.points + places if record.id in history.dropped else record.points
    return places


def _within_reach(planner: Planner, plan: Plan, standing: list[Params]) -> Plan:
    """`plan`, with each point replaced by the nearest within one step of those before it."""
    definition, region = planner.definition, planner.region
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
        line = last + np.linspace(0, 1, 65)[:, None] * (target.clip(low + 1e-7, high - 1e-7) - last)
        rest = np.vstack([target, last]).repeat([192, 64], 0)  # a constraint may tie these too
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
            apart = min(0.02, float((high - low).min()) / 4)
            others = options[~region.same(options, np.array(points), apart).any(1)]
            options = others if len(others) else options
        options = region.safe(options)
        points.append(options[np.linalg.norm(options - target, axis=1).argmin()])
    if np.allclose(points, plan.unit_x):
        return plan._replace(unit_x=np.array(points))
    return Plan(
        plan.feedback, np.array(points), {"reason": "A step toward a setting that is further off."}
    )
