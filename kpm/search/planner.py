"""The next query: from the initial design, a repeat, or else a round of the loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from kpm.feedback.records import Observation
from kpm.search import actions, initial_design, notes, steps
from kpm.search.defaults import Method
from kpm.search.loop import Round, play
from kpm.search.region import IDENTICAL, Region, distinct
from kpm.search.situation import Situation
from kpm.space.parameters import ROUNDING, Array
from kpm.space.space import Params
from kpm.surrogates.fit import Fit, Occasion

FIRST_LOOK = "A first look, away from the settings so far: the model needs something to go on."
FALLBACK = "A look away from the settings so far: the model could not make sense of the readings."


class Plan(NamedTuple):
    """A query before it has an id: its kind, its `points x d` settings, and the reasons for it.

    A repeat also has the very `points` that it repeats.
    """

    feedback: str
    x: Array
    why: dict[str, Any]
    points: list[Params] | None = None


class Planner:
    """Plans the next query, given those that are pending.

    Its randomness comes from the study's seed and the query's number. A `salt` draws anew.
    """

    def __init__(self, method: Method, fit: Fit, situation: Situation, salt: int = 0) -> None:
        self.method, self.fit, self.situation, self.task = method, fit, situation, method.setup.task
        self.rng = np.random.default_rng([situation.seed, situation.number, salt])
        self.region = Region.of(fit, situation, method.goal.local)
        self._round: Round | None = None

    def plan(self) -> Plan:
        """The query, brought within `max_step` of where the machine stands."""
        plan = self._unlimited()
        x = steps.within_reach(
            self.region, self.situation.standing, plan.feedback, plan.x, self.rng
        )
        if np.allclose(x, plan.x, 0, ROUNDING):
            return plan._replace(x=x)
        return Plan(plan.feedback, x, {"reason": "A step toward a setting that is further off."})

    def round(self) -> Round:
        pending = {name: self._x(name, self.situation.pending) for name in self.task.kinds}
        occasion = Occasion(self.region.context, {n: x for n, x in pending.items() if len(x)})
        return play(self.method, self.fit, self.region, occasion, self.rng)

    def _unlimited(self) -> Plan:
        if kind := initial_design.kind(self.method, self.fit):
            return self._spread(kind.name, FIRST_LOOK)
        try:
            if repeat := self._repeat():
                return repeat
            self._round = self.round()
        except (ArithmeticError, np.linalg.LinAlgError, torch.linalg.LinAlgError):
            return self._spread(max(self.task.kinds, key=self.method.setup.height.get), FALLBACK)  # type: ignore[arg-type]
        index = self._round.decision.draw(self.rng)
        why = self._round.why(index, self.method.policy.reason)
        if self.fit.data.exact and notes.is_used_up(self.fit.data):
            why["reason"] = "A repeat: the space is used up, so there is nothing new to ask."
        return self._shuffled(Plan(*self._round.action(index), why))

    def _shuffled(self, plan: Plan) -> Plan:
        """With the favourite in any place, so that a liking for one side cannot confirm it."""
        unordered = self.task.kinds[plan.feedback].is_unordered
        return plan._replace(x=self.rng.permutation(plan.x)) if unordered else plan

    def _spread(self, name: str, reason: str) -> Plan:
        busy = self.task.space.encode([p for each in self.situation.pending for p in each.points])
        count, goal = self.task.kinds[name].points, self.method.goal
        x = initial_design.points(self.fit.data, self.region, goal, busy, count, self.rng)
        twins = self.task.kinds[name].feedback.allow_self or self.region.guarded
        if len(different := distinct(x)) < count and not twins:
            kinds = [k for k in self.task.kinds.values() if k.fields and k.points <= len(different)]
            if not kinds:
                raise actions.too_few(len(different), count)
            name, x = kinds[0].name, different[: kinds[0].points]
        return Plan(name, x, {"reason": reason})

    def _repeat(self) -> Plan | None:
        """The result that the model wants again or, if that is out of reach, the latest one."""
        if self.situation.pending or (wanted := self.fit.repeat()) is None:
            return None
        data, region = self.fit.data, self.region
        latest = [data.noise_check(data.told - 1)] if data.exact is None and data.held[-1] else []
        for result, reason in [wanted, *latest]:
            record = data.results[result]
            x = region.space.encode(record.points)
            failed = any(record.points == each.points for each in self.situation.failed)
            admitted = region.admit(x)
            if failed or admitted.shape != x.shape or not np.allclose(admitted, x, 0, ROUNDING):
                continue
            if (
                region.limits.is_safe(x).all()
                and steps.reached(region, self.situation.standing, x).all()
            ):
                return Plan(record.feedback, x, {"reason": reason}, record.points)
        return None

    def companions(self, plan: Plan, count: int) -> list[Plan]:
        """Up to `count` more queries from the round of `plan`: the most informative, kept apart.

        Under `max_step` there are none, since each query is a step from the one before.
        """
        if self.task.max_step or (self._round is None and self.method.goal.local):
            return []
        if self._round is None:
            fresh = self.region.sample(count * len(plan.x), self.rng)
            groups = fresh[: len(fresh) // len(plan.x) * len(plan.x)].reshape(-1, *plan.x.shape)
            return [Plan(plan.feedback, x, {"reason": FIRST_LOOK}) for x in groups[:count]]
        plans, taken, gains = list[Plan](), plan.x, self._round.decision.information
        why = {"reason": "One of many in a batch: it tells much about the optimum."}
        for index in () if gains is None else np.argsort(-gains, kind="stable").tolist():
            name, x = self._round.action(index)
            if len(plans) < count and not self.region.same(x, taken).any():
                plans.append(self._shuffled(Plan(name, x, why)))
                taken = np.vstack([taken, x])
        return plans

    def repeats(self, plan: Plan, records: Sequence[Observation]) -> bool:
        """Whether one of these queries is the same as the plan."""
        own, past = np.arange(len(plan.x))[None], self._x(plan.feedback, records)
        return bool(actions.repeat(self.region, own, plan.x, past, IDENTICAL)[0])

    def _x(self, name: str, records: Sequence[Observation]) -> Array:
        """`n x points x d`, for the records of one kind."""
        settings = [p for record in records if record.feedback == name for p in record.points]
        space = self.task.space
        return space.encode(settings).reshape(-1, self.task.kinds[name].points, space.width)
