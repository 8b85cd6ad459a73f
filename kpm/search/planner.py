"""Choosing the next query: after the initial design, the policy's verdict on this round's game."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from torch.linalg import LinAlgError as TorchLinAlgError

from kpm.acquisition.kernel_belief import Actions, KernelBelief
from kpm.acquisition.measurements import is_tall
from kpm.acquisition.policies import Decision
from kpm.feedback.records import Observation
from kpm.feedback.schema import ResultSchema
from kpm.models.gp import FunctionalGP
from kpm.search import actions, candidates, checks, initial_design, limited
from kpm.search.aiming import Aim
from kpm.search.candidates import CandidateSearch
from kpm.search.recommendation import notes
from kpm.search.region import IDENTICAL, Region
from kpm.search.situation import Situation
from kpm.space.parameters import ROUNDING, Array
from kpm.space.space import Params
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.ensemble.recipes import strides
from kpm.surrogates.fit import Fit

RECENT = 256
"""Where several work at once, none is sent to the very setting of one of so many results."""

FEWEST = 12
"""The fewest candidates for a kind with one point, however many rows it reads."""

ROWS = 1024
"""About the most rows weighed for a kind with one point, over all its candidates."""


class Plan(NamedTuple):
    """A query before it has an id: its kind, its unit points, and the reasons for it.

    A repeat also has the very `points` that it repeats.
    """

    feedback: str
    unit_x: Array
    why: dict[str, Any]
    points: list[Params] | None = None


class Round(NamedTuple):
    """The policy's verdict on this round's actions, which are listed kind by kind.

    Attributes:
        sets: For each kind, the `n x points` contenders at which its actions are taken.
        goal: What this round was played for.
        unit: The objective's units for one of the gaps'.
    """

    decision: Decision
    contenders: Array
    sets: dict[str, np.ndarray]
    goal: str
    unit: float

    def action(self, index: int) -> tuple[str, Array]:
        ends = accumulate(map(len, self.sets.values()))
        for (name, sets), end in zip(self.sets.items(), ends, strict=True):
            if index < end:
                return name, self.contenders[sets[index - end]]
        raise IndexError(index)

    def leaders(self, name: str) -> np.ndarray:
        """A kind's sets that may be played or, if there are none, its most informative."""
        start = sum(len(self.sets[each]) for each in takewhile(name.__ne__, self.sets))
        sets, (probability, _, information) = self.sets[name], self.decision
        played = probability[start:][: len(sets)] > 0
        if played.any() or information is None:
            return sets[played] if played.any() else sets[:1]
        return sets[[information[start:][: len(sets)].argmax()]]

    def why(self, index: int) -> dict[str, Any]:
        """The fields of a `Query` that explain this action."""
        decision, probability = self.decision, float(self.decision.probability[index])
        if decision.gap is None or decision.information is None:
            return {"probability": probability, "reason": "The most optimistic setting."}
        gap, gain = float(decision.gap[index] * self.unit), float(decision.information[index])
        if self.goal == "best":
            purpose = "The measurement that says most about the optimum, for its cost"
        elif self.goal == "local":
            purpose = "A step of the local model"
        elif np.count_nonzero(decision.probability) == 1:
            purpose = "The best trade of reward for information"
        else:
            (other,) = (i for i in decision.probability.nonzero()[0].tolist() if i != index)
            safer = decision.gap[index] <= decision.gap[other]
            purpose = (
                f"The {'safer' if safer else 'more informative'} of two options (the other was a "
                f"{self.action(other)[0]} that would lose {decision.gap[other] * self.unit:.3g})"
            )
        reason = (
            f"{purpose}: it is expected to lose {gap:.3g} against the optimum and to gain "
            f"{gain:.3g} in information, and was chosen with probability {probability:.2g}."
        )
        return {"gap": gap, "information": gain, "probability": probability, "reason": reason}


class Planner:
    """Plans the next query, given those that are pending.

    Its randomness comes from the study's seed and the query's number. A `salt` draws anew.
    """

    def __init__(self, fit: Fit, situation: Situation, salt: int = 0) -> None:
        self.fit, self.situation, self.definition = fit, situation, fit.spec.definition
        self.rng = np.random.default_rng([situation.seed, situation.number, salt])
        self.region = Region.of(fit, situation)
        self._verdict: Round | None = None

    def plan(self) -> Plan:
        if kind := initial_design.kind(self.fit):
            unit_x = initial_design.points(self.fit, self.situation, kind.points, self.rng)
            return Plan(kind.name, unit_x, {"reason": initial_design.REASON})
        if (check := self._check()) is not None:
            return check
        try:
            if (stride := self._stride()) is not None:
                return stride
            verdict = self.round()
        except (ArithmeticError, LinAlgError, TorchLinAlgError):
            kind = max(
                self.definition.kinds.values(), key=lambda kind: self.fit.spec.height[kind.name]
            )
            unit_x = initial_design.points(self.fit, self.situation, kind.points, self.rng)
            return Plan(kind.name, unit_x, {"reason": initial_design.FALLBACK})
        index, self._verdict = verdict.decision.draw(self.rng), verdict
        why = verdict.why(index)
        if self.fit.data.exact and notes.is_used_up(self.fit):
            why["reason"] = "A repeat: the space is used up, so there is nothing new to ask."
        return Plan(*verdict.action(index), why)

    def companions(self, plan: Plan, count: int) -> list[Plan]:
        """Up to `count` more queries from the round of `plan`: the most informative, kept apart."""
        verdict, size = self._verdict, len(plan.unit_x)
        if verdict is None:
            if self.definition.goal == "local":  # only the design keeps to the start's basin
                return []
            fresh = self.region.safe(self.region.spread(max(count * size, 1), self.rng))
            groups = fresh[: len(fresh) // size * size].reshape(-1, *plan.unit_x.shape)[:count]
            return [
                Plan(plan.feedback, unit_x, {"reason": initial_design.REASON}) for unit_x in groups
            ]
        plans, taken, gains = list[Plan](), plan.unit_x, verdict.decision.information
        for index in () if gains is None else np.argsort(-gains, kind="stable").tolist():
            name, unit_x = verdict.action(index)
            if len(plans) < count and not self.region.same(unit_x, taken).any():
                plans.append(
                    Plan(
                        name,
                        unit_x,
                        {"reason": "One of many in a batch: it tells much about the optimum."},
                    )
                )
                taken = np.vstack([taken, unit_x])
        return plans

    def _check(self) -> Plan | None:
        """A repeat, if one is called for and is still allowed."""
        if (found := checks.repeat(self.fit, self.situation)) is None:
            return None
        (record, reason), region = found, self.region
        unit_x = region.space.encode(record.points)
        failed = any(record.points == each.points for each in self.situation.failed)
        if failed or self.definition.max_step or not self._allows(unit_x):
            return None
        return Plan(record.feedback, unit_x, {"reason": reason}, record.points)

    def _stride(self) -> Plan | None:
        """A local search's step, where there is nothing to weigh against it."""
        kind, *others = self.definition.kinds.values()
        if others or kind.points > 1 or self.situation.pending or not strides(self.fit.spec):
            return None
        if self.region.measured is not None:  # only a round weighs the measured limits
            return None
        unit_x = candidates.stride(self.fit.answer, self.region)
        reason = "A step to the optimum of the local model, as far as it is trusted."
        return None if unit_x is None else Plan(kind.name, unit_x, {"reason": reason})

    def _allows(self, unit_x: Array) -> bool:
        admitted = self.region.permitted(self.region.admit(unit_x))
        return admitted.shape == unit_x.shape and np.allclose(admitted, unit_x, 0, ROUNDING)

    def round(self) -> Round:
        if (beam := self.fit.beam) is not None:
            aim = Aim(beam, self.region, self.rng, self.situation.pending)
            decision, sets, goal = aim.decide(self.definition)
            return Round(decision, aim.contenders, sets, goal, abs(beam.scales.height))
        goal, spec = initial_design.goal(self.fit, self.situation), self.fit.spec
        pending = self.region.space.encode([p for r in self.situation.pending for p in r.points])
        member = self.fit.draw(self.rng, pending)
        model, search = self._anticipating(member), limited.search(member, self.region, self.rng)
        if goal == "local" or (member.state.window is not None and spec.reads_slopes):
            goal = "local"
        contenders = search.contenders(model.process, search.pool())
        mean = member.mean(contenders)
        if not np.isfinite(mean).all():
            raise FloatingPointError
        options = {
            name: self._sets(kind, model, contenders, mean, search.resolution)
            for name, kind in self.definition.kinds.items()
        }
        sets = {name: fresh for name, (fresh, _) in options.items() if len(fresh)}
        sets = sets or {name: every for name, (_, every) in options.items() if len(every)}
        if not sets:
            allowed = (
                "one setting is" if len(contenders) == 1 else f"{len(contenders)} settings are"
            )
            raise ValueError(f"only {allowed} allowed, and a query compares {self.region.needed}")
        weigh = partial(self._weigh, search, model, contenders, goal)
        wide = [name for name, each in sets.items() if each.shape[1] > 2]
        for _ in range(actions.EXCHANGES if wide else 0):  # there are too many to list them all
            verdict = weigh(sets, deepcopy(self.rng))  # each time with the same samples
            rng = self.rng.spawn(1)[0]
            for name in wide:
                near = actions.exchanged(verdict.leaders(name), mean, rng)
                fresh = self._fresh(name, near, contenders, search.resolution)
                sets = sets | {name: fresh if len(fresh) else near}
        return weigh(sets, self.rng)

    def _weigh(
        self,
        search: CandidateSearch,
        model: FunctionalGP,
        contenders: Array,
        goal: str,
        sets: dict[str, np.ndarray],
        rng: np.random.Generator,
    ) -> Round:
        spec, member = self.fit.spec, search.member
        batches = [self._actions(member, name, each, contenders) for name, each in sets.items()]
        belief = KernelBelief(model, member.objective(contenders), batches, spec.observes_level)
        game = search.belief(belief, contenders)
        decision = spec.policy.decide(game, rng, "best" if goal == "best" else "cumulative")
        if not np.isfinite(np.concatenate([part for part in decision if part is not None])).all():
            raise FloatingPointError
        return Round(decision, contenders, sets, goal, abs(member.unit))

    def repeats(self, plan: Plan, records: Sequence[Observation]) -> bool:
        own, past = np.arange(len(plan.unit_x))[None], self._unit_x(plan.feedback, records)
        return bool(actions.repeat(self.region, own, plan.unit_x, past, IDENTICAL)[0])

    def _actions(self, member: Member, name: str, sets: np.ndarray, contenders: Array) -> Actions:
        feedback, tensor = self.definition.kinds[name].feedback, member.spec.tensor
        downtime = ((self.definition.downtime or 0.0) - member.offset) / member.unit
        reward = downtime if feedback.invasive else member.spec.observation_models[name].reward
        measure = partial(member.measurements, name)
        return Actions(tensor(sets), tensor(contenders[sets]), reward, measure, feedback.cost)

    def _anticipating(self, member: Member) -> FunctionalGP:
        """The model as it will be when the pending queries come in as expected."""
        parts = []
        for name in self.definition.kinds:
            if len(unit_x := self._unit_x(name, self.situation.pending)):
                parts += member.measurements(name, member.spec.tensor(unit_x))
        return member.model.anticipating(parts) if parts else member.model

    def _unit_x(self, name: str, records: Sequence[Observation]) -> Array:
        """`n x points x d`, for the records of one kind."""
        space, points = self.definition.space, self.definition.kinds[name].points
        settings = [p for record in records if record.feedback == name for p in record.points]
        return space.encode(settings).reshape(-1, points, space.width)

    def _sets(
        self, kind: ResultSchema, model: FunctionalGP, contenders: Array, mean: Array, same: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """`n x points` contenders for a kind's actions: those that are not redundant, and all."""
        height = self.fit.spec.height[kind.name]
        rows = 1 if is_tall(model.process, height) else max(height, 1)
        sets = actions.listed(kind, mean, max(ROWS // rows, FEWEST), self.rng)
        fresh = self._fresh(kind.name, sets, contenders, same)
        if (
            not len(fresh) and self.situation.pending
        ):  # all are near pending ones, so differ at least
            fresh = self._fresh(kind.name, sets, contenders, IDENTICAL)
        return fresh, sets

    def _fresh(self, name: str, sets: np.ndarray, contenders: Array, same: float) -> np.ndarray:
        kind = self.definition.kinds[name]
        repeat = partial(actions.repeat, self.region, sets, contenders)
        redundant = repeat(self._unit_x(kind.name, self.situation.pending), same)
        if kind.fields and all(std is not None and not std.any() for std in kind.noise):
            redundant |= repeat(self.fit.data.asked[kind.name], IDENTICAL)
        elif self.situation.pending and self.region.space.continuous.any() and kind.fields:
            redundant |= repeat(self.fit.data.asked[kind.name][-RECENT:], IDENTICAL)
        if kind.points > 1 and not kind.feedback.allow_self:
            redundant |= actions.has_twins(self.region, sets, contenders, same)
        return sets[~redundant]
