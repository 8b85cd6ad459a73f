"""Choosing the next query: a short space-filling start, then the policy on this round's game."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from kpm._knobs import K
from kpm.acquisition.kernel_belief import Actions, KernelBelief
from kpm.acquisition.measurements import is_tall
from kpm.acquisition.policies import UCB, Decision
from kpm.models.inference import anticipate
from kpm.models.process import Process
from kpm.study.learner import Fit
from kpm.study.ledger import Ledger
from kpm.study.parameters import Array
from kpm.study.records import Observation
from kpm.study.region import SAME
from kpm.study.search import Search
from kpm.study.sensors import Sensor
from kpm.study.space import Params

ALL_PAIRS = 48
"""All pairs of this many contenders are weighed. The rest only meet the incumbent."""

ROWS = 1024
"""About the most rows weighed for a kind with one point, over all its candidates."""


class Plan(NamedTuple):
    """A query before it has an id: its kind, `points x d` codes, and the reasons for it."""

    feedback: str
    codes: Array
    why: dict[str, Any]


class Round(NamedTuple):
    """The policy's verdict on this round's actions, which are listed kind by kind."""

    decision: Decision
    contenders: Array
    uses: dict[str, np.ndarray]

    def action(self, index: int) -> tuple[str, Array]:
        for (name, uses), end in zip(
            self.uses.items(), accumulate(map(len, self.uses.values())), strict=True
        ):
            if index < end:
                return name, self.contenders[uses[index - end]]
        raise IndexError(index)


class Planner:
    """Plans one query, given those that are `pending`."""

    def __init__(self, fit: Fit, ledger: Ledger, context: Params, rng: np.random.Generator) -> None:
        self.fit, self.learner, self.definition, self.rng = (
            fit,
            fit.learner,
            fit.learner.definition,
            rng,
        )
        self.search, self.pending = Search(fit, ledger, context, rng), list(ledger.pending.values())
        self.region, self.first = self.search.region, not ledger.records

    def plan(self) -> Plan:
        if opening := self._opening():
            reason = (
                "A first look, away from the settings so far: the model needs something to go on."
            )
            return Plan(opening.kind.name, self._explore(opening), {"reason": reason})
        verdict = self.round()
        index = verdict.decision.draw(self.rng)
        return Plan(*verdict.action(index), self._why(verdict.decision, index))

    def _opening(self) -> Sensor | None:
        """The kind to start with, until the readings have a scale and one for each dimension."""
        rows = sum(len(readings.functionals) for readings in self.fit.model.readings)
        enough = min(
            len(self.definition.space.chosen) * K("rowsd", 1) + K("rows", 0),
            K("maxrows", 10),
            self.definition.space.size - 1,
        )
        if self.fit.scaling.scale and rows >= max(enough, 1):
            return None
        cautious = isinstance(self.learner.policy, UCB)  # it never stops production
        sensors = [
            sensor
            for sensor in self.learner.sensors.values()
            if sensor.tallies and not (cautious and sensor.kind.feedback.invasive)
        ]
        return max(
            sensors,
            key=lambda s: self.learner.height[s.kind.name] / s.kind.feedback.cost,
            default=None,
        )

    def _explore(self, sensor: Sensor) -> Array:
        """Each point is the best of a few random ones: far from the others, and from the walls."""
        space, region, start = self.definition.space, self.region, self.definition.start
        busy = space.encode([point for record in self.pending for point in record.points])
        taken = np.vstack([self.search.tried[-256:], region.failed, busy])
        options, chosen = region.safe(region.spread(256, self.rng)), []
        if self.first and start is not None:
            chosen = list(region.admit(space.encode([{**start, **region.context}])))
        while len(chosen) < sensor.kind.feedback.points:
            others = np.vstack([taken, *chosen])
            fresh = options[~region.same(options, others).any(1)]
            if not len(fresh) and chosen:
                fresh = options[~region.same(options, np.array(chosen), 1e-9).any(1)]
            few = (fresh if len(fresh) else options)[: K("few", 16)]
            few = few[None] if few.ndim == 1 else few
            inner = region.admit(
                np.where(
                    space.continuous,
                    0.5 + (few - 0.5) * K("shrink", 1.0 if len(others) else 0.5),
                    few,
                )
            )
            few = inner if len(inner) and not len(others) else few
            room = np.linalg.norm(few[:, None] - others, axis=-1).min(1, initial=np.inf)
            wall = 1 - 2 * np.sqrt(((few - 0.5) ** 2 * space.continuous).mean(1))
            chosen.append(few[np.minimum(room, wall).argmax()])
        return np.array(chosen)

    def round(self) -> Round:
        fit, process = self.fit, self._anticipating()
        contenders = self.search.contenders(process, self.search.pool(), K("contenders", 128))
        mean = self.search.mean(contenders)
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
            measurements = sensor.measurements(x, fit.scaling.scale or 1.0)
            actions.append(
                Actions(self.learner.tensor(members), reward, measurements, feedback.cost)
            )
        belief = KernelBelief(
            process, fit.objective(contenders), actions, self.learner.observes_level
        )
        if K("widen", 1.0) != 1.0:
            belief.root = lambda r=belief.root: r() * K("widen", 1.0)
        decision = self.learner.policy.decide(belief, self.rng, self.definition.goal)
        return Round(decision, contenders, uses)

    def _anticipating(self) -> Process:
        """The posterior as it will be when the pending queries come in as expected."""
        parts = []
        for name, sensor in self.learner.sensors.items():
            if len(codes := self._codes(name, self.pending)):
                parts += sensor.measurements(
                    self.learner.tensor(codes), self.fit.scaling.scale or 1.0
                )
        return anticipate(self.search.process, parts)

    def _codes(self, name: str, records: Sequence[Observation]) -> Array:
        """`n x points x d`, for the records of one kind."""
        space, points = self.definition.space, self.definition.kinds[name].feedback.points
        settings = [
            point for record in records if record.feedback == name for point in record.points
        ]
        return space.encode(settings).reshape(-1, points, space.width)

    def _uses(
        self, sensor: Sensor, process: Process, contenders: Array, mean: Array
    ) -> tuple[np.ndarray, np.ndarray]:
        """`n x points` contenders for a kind's actions: those that repeat nothing in vain, and all."""
        kind, same, k = sensor.kind, self.region.same, len(contenders)
        if kind.feedback.points == 1:
            height = self.learner.height[kind.name]
            rows = 1 if is_tall(process, height) else max(height, 1)
            uses = np.arange(min(k, max(ROWS // rows, 12)))[:, None]
        else:
            a, b = np.triu_indices(k, 0 if kind.feedback.allow_self else 1)
            uses = np.column_stack([a, b])[(a == 0) | (b < ALL_PAIRS)]
            uses = np.where((mean[uses[:, 0]] < mean[uses[:, 1]])[:, None], uses[:, ::-1], uses)
        vain = self._repeats(uses, contenders, self._codes(kind.name, self.pending), SAME)
        if kind.fields and all(std is not None and not std.any() for std in kind.noise):
            vain |= self._repeats(uses, contenders, sensor.tallies[0].points, 1e-9)
        if kind.feedback.points == 2 and not kind.feedback.allow_self:
            vain |= same(contenders, contenders, K("same", SAME))[uses[:, 0], uses[:, 1]]
        return uses[~vain], uses

    def repeats(self, plan: Plan, records: Sequence[Observation]) -> bool:
        uses, past = np.arange(len(plan.codes))[None], self._codes(plan.feedback, records)
        return bool(self._repeats(uses, plan.codes, past, 1e-9)[0])

    def _repeats(
        self, uses: np.ndarray, contenders: Array, past: Array, within: float
    ) -> np.ndarray:
        """Which actions have the points of one of `n x points x d` past queries, in either order."""
        if not len(past):
            return np.zeros(len(uses), dtype=bool)
        first, last = (self.region.same(contenders, past[:, i], within) for i in (0, -1))
        a, b = uses[:, 0], uses[:, -1]
        return ((first[a] & last[b]) | (first[b] & last[a])).any(1)

    def _why(self, decision: Decision, index: int) -> dict[str, Any]:
        probability = float(decision.probability[index])
        if decision.gap is None or decision.information is None:
            return {"probability": probability, "reason": "The most optimistic setting."}
        gap, gain = (
            float(decision.gap[index] * abs(self.fit.unit)),
            float(decision.information[index]),
        )
        if self.definition.goal == "best":
            purpose = "The measurement that says most about the optimum, for its cost"
        elif (
            decision.gap[index] <= decision.gap[decision.probability > 0].min() and probability < 1
        ):
            purpose = "The safer of two options"
        elif probability < 1:
            purpose = "The more informative of two options"
        else:
            purpose = "The best trade of reward for information"
        reason = (
            f"{purpose}: it is expected to lose {gap:.3g} against the optimum and to gain "
            f"{gain:.3g} in information, and was chosen with probability {probability:.2g}."
        )
        return {"gap": gap, "information": gain, "probability": probability, "reason": reason}
