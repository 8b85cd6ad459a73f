"""Handing out a query: planned without the write lock, and stored before anyone sees it."""

from __future__ import annotations

import secrets
from collections.abc import Callable

import numpy as np

from kpm.feedback.records import Observation
from kpm.feedback.task import Task
from kpm.search.defaults import Method
from kpm.search.planner import Planner
from kpm.search.situation import Situation
from kpm.space.parameters import ROUNDING
from kpm.space.space import Params
from kpm.study.storage.history import History
from kpm.surrogates.fit import Fit, State


def ask(
    now: Callable[[], tuple[Method, Fit, Situation, State]],
    history: History,
    run: str | None,
    more: int = 0,
) -> list[Observation]:
    """Plan a query and up to `more` others, and store them with the next fit's starting state.

    If another process has asked meanwhile, and this query would repeat one of its queries or jump
    too far from them, plan again.
    """
    salt = 0
    while True:
        method, fit, situation, state = now()
        definition, planner = method.setup.task, Planner(method, fit, situation, salt)
        plan = planner.plan()
        points = plan.points or definition.space.decode(plan.x, situation.context)
        if not situation.done:
            points[0] = _exact(definition, points[0])
        others = [
            (each.feedback, definition.space.decode(each.x, situation.context), each.why)
            for each in (planner.companions(plan, more) if more else ())
        ]
        with history.transaction():
            meanwhile = [history.records[i] for i in range(situation.number, history.next_id)]
            clash = bool(meanwhile and definition.max_step) or planner.repeats(plan, meanwhile)
            if not clash and history.epoch == state["epoch"]:
                history.database.put("state", state)
                asked = {} if situation.voter is None else {"voter": situation.voter}
                record = history.open(plan.feedback, points, **plan.why, **asked)
                records = [record, *(history.open(n, x, **why, **asked) for n, x, why in others)]
                if run is not None:
                    for each in records:
                        history.claim(each.id, run)
                return records
        salt = secrets.randbits(32)


def _exact(definition: Task, point: Params) -> Params:
    """The start as it was given, if that is `point` but for the unit cube's rounding."""
    start, space = {**point, **(definition.start or {})}, definition.space
    if start == point or not space.contains(start):
        return point
    unit_x, context = space.encode([start, point]), {name: point[name] for name in space.contexts}
    near = np.ptp(unit_x, axis=0).max() < ROUNDING
    return start if near and definition.known.allowed(unit_x[:1], context)[0] else point
