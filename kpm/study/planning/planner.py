"""Choosing the next query: after the opening, the policy's verdict on this round's game."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from kpm.acquisition.kernel_belief import Actions, KernelBelief
from kpm.acquisition.measurements import is_tall
from kpm.acquisition.policies import Decision
from kpm.models.posterior.inference import anticipate
from kpm.models.posterior.process import Process
from kpm.study.planning import initial_design
from kpm.study.planning.candidates import CandidateSearch
from kpm.study.planning.region import SAME
from kpm.study.records import Observation
from kpm.study.space.parameters import Array
from kpm.study.space.space import Params
from kpm.study.storage.history import History
from kpm.study.surrogate.fitter import Fit
from kpm.study.surrogate.observation_model import ObservationModel

ALL_PAIRS = 48
"""All pairs of this many contenders are weighed. The rest only meet the incumbent."""

ROWS = 1024
"""About the most rows weighed for a kind with one point, over all its candidates."""


class Plan(NamedTuple):
    """A query before it has an id: its kind, `points x d` unit points, and the reasons for it."""

    feedback: str
    unit_x: Array
    why: dict[str, Any]


class Round(NamedTuple):
    """The policy's verdict on this round's actions, which are listed kind by kind."""

    decision: Decision
    contenders: Array
    uses: dict[str, np.ndarray]
    goal: str

    def action(self, index: int) -> tuple[str, Array]:
        for (name, uses), end in zip(
            self.uses.items(), accumulate(map(len, self.uses.values())), strict=True
        ):
            if index < end:
                return name, self.contenders[uses[index - end]]
        raise IndexError(index)


class Planner:
    """Plans the history's next query, given those that are `pending`.

    Its randomness comes from the study's `seed` and the query's `number`. A `salt` draws anew.
    """

    def __init__(
        self, fit: Fit, history: History, seed: int, context: Params, salt: int = 0
    ) -> None:
        self.fit, self.number = fit, history.next_id
        self.rng = rng = np.random.default_rng([seed, self.number, salt])
        self.learner, self.definition = fit.learner, fit.learner.definition
        self.search, self.pending = (
            CandidateSearch(fit, history, context, rng),
            list(history.pending.values()),
        )
        self.region, self.first = self.search.region, not history.records
        self.goal = initial_design.goal(fit, history)

    def plan(self) -> Plan:
        if sensor := initial_design.kind(self.fit):
            unit_x = initial_design.points(self.search, sensor, self.pending, self.first)
            return Plan(sensor.kind.name, unit_x, {"reason": initial_design.REASON})
        verdict = self.round()
        index = verdict.decision.draw(self.rng)
        return Plan(*verdict.action(index), self._why(verdict.decision, index))

    def round(self) -> Round:
        fit = self.search.fit = self.fit.drawn(self.rng) if self.goal == "cumulative" else self.fit
        process = self._anticipating(fit.model._process)
        contenders = self.search.contenders(process, self.search.pool())
        mean = fit.mean(contenders)
        options = {
            name: self._uses(sensor, process, contenders, mean)
            for name, sensor in self.learner.sensors.items()
        }
        uses = {name: fresh for name, (fresh, _) in options.items() if len(fresh)}
        uses = uses or {name: every for name, (_, every) in options.items() if len(every)}
        if not uses:
            raise ValueError("only one setting is allowed, so there is nothing to compare it with")
        actions = []
        for name, members in uses.items():
            sensor, x = self.learner.sensors[name], self.learner.tensor(contenders[members])
            feedback, downtime = sensor.kind.feedback, self.definition.downtime or 0.0
            reward = (downtime - fit.offset) / fit.unit if feedback.invasive else sensor.reward(x)
            measurements = sensor.measurements(x, fit.scaling.divisor)
            actions.append(
                Actions(self.learner.tensor(members), reward, measurements, feedback.cost)
            )
        belief = KernelBelief(
            process, fit.objective(contenders), actions, self.learner.observes_level
        )
        decision = self.learner.policy._decide(belief, self.rng, self.goal)
        return Round(decision, contenders, uses, self.goal)

    def _anticipating(self, process: Process) -> Process:
        """`process` as it will be when the pending queries come in as expected."""
        parts = []
        for name, sensor in self.learner.sensors.items():
            if len(unit_x := self._unit_x(name, self.pending)):
                parts += sensor.measurements(self.learner.tensor(unit_x), self.fit.scaling.divisor)
        return anticipate(process, parts)

    def _unit_x(self, name: str, records: Sequence[Observation]) -> Array:
        """`n x points x d`, for the records of one kind."""
        space, points = self.definition.space, self.definition.kinds[name].feedback.points
        settings = [
            point for record in records if record.feedback == name for point in record.points
        ]
        return space.encode(settings).reshape(-1, points, space.width)

    def _uses(
        self, sensor: ObservationModel, process: Process, contenders: Array, mean: Array
    ) -> tuple[np.ndarray, np.ndarray]:
        """`n x points` contenders for a kind's actions: those that repeat none in vain, and all."""
        kind, same, k = sensor.kind, self.region.same, len(contenders)
        if kind.feedback.points == 1:
            height = self.learner.height[kind.name]
            rows = 1 if is_tall(process, height) else max(height, 1)
            uses = np.arange(min(k, max(ROWS // rows, 12)))[:, None]
        else:
            a, b = np.triu_indices(k, 0 if kind.feedback.allow_self else 1)
            uses = np.column_stack([a, b])[(a == 0) | (b < ALL_PAIRS)]
            uses = np.where((mean[uses[:, 0]] < mean[uses[:, 1]])[:, None], uses[:, ::-1], uses)
        vain = self._repeats(uses, contenders, self._unit_x(kind.name, self.pending), SAME)
        if kind.fields and all(std is not None and not std.any() for std in kind.noise):
            vain |= self._repeats(uses, contenders, sensor.tallies[0].points, 1e-9)
        if kind.feedback.points == 2 and not kind.feedback.allow_self:
            vain |= same(contenders, contenders, SAME)[uses[:, 0], uses[:, 1]]
        return uses[~vain], uses

    def repeats(self, plan: Plan, records: Sequence[Observation]) -> bool:
        uses, past = np.arange(len(plan.unit_x))[None], self._unit_x(plan.feedback, records)
        return bool(self._repeats(uses, plan.unit_x, past, 1e-9)[0])

    def _repeats(
        self, uses: np.ndarray, contenders: Array, past: Array, within: float
    ) -> np.ndarray:
        """Which actions have the points of one of `n x points x d` past queries, in any order."""
        if not len(past):
            return np.zeros(len(uses), dtype=bool)
        first, last = (self.region.same(contenders, past[:, i], within) for i in (0, -1))
        a, b = uses[:, 0], uses[:, -1]
        return ((first[a] & last[b]) | (first[b] & last[a])).any(1)

    def _why(self, decision: Decision, index: int) -> dict[str, Any]:
        probability = float(decision.probability[index])
        if decision.gap is None or decision.information is None:
            return {"probability": probability, "reason": "The most optimistic setting."}
        gap = float(decision.gap[index] * abs(self.fit.unit))
        gain = float(decision.information[index])
        if self.goal == "best":
            purpose = "The measurement that says most about the optimum, for its cost"
        elif probability == 1:
            purpose = "The best trade of reward for information"
        elif decision.gap[index] <= decision.gap[decision.probability > 0].min():
            purpose = "The safer of two options"
        else:
            purpose = "The more informative of two options"
        reason = (
            f"{purpose}: it is expected to lose {gap:.3g} against the optimum and to gain "
            f"{gain:.3g} in information, and was chosen with probability {probability:.2g}."
        )
        return {"gap": gap, "information": gain, "probability": probability, "reason": reason}
