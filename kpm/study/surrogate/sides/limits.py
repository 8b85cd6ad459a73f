"""What is believed of each measured limit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from kpm.models.likelihoods import precision_of
from kpm.study.feedback.limit import Limit
from kpm.study.records import Observation, observation
from kpm.study.space.parameters import Array
from kpm.study.surrogate.collector import Collector
from kpm.study.surrogate.ensemble import broad, weighing
from kpm.study.surrogate.ensemble.member import Member
from kpm.study.surrogate.ensemble.recipes import PLAIN
from kpm.study.surrogate.sides.spec import beside
from kpm.study.surrogate.spec import ModelSpec
from kpm.study.surrogate.state import MemberState

SAFE = 3.0
"""A safe query lies this many standard deviations within each safe limit."""

STEP = 0.12
"""And this near a safe setting, on the unit cube: a flat monitor does not show where it rises."""

SHORTEST = 0.4
"""From a setting with less room than the safest, the step is shorter, down to this share."""

RESOLVED = 0.3
"""A safe limit is never taken as known to better than this share of its readings' noise."""

EQUAL = 1e-3
"""An equality is met to this share of the size of its readings."""


class Side(NamedTuple):
    """One end of a limit: `sign` × its `member`'s function is to be at most `edge`."""

    limit: Limit
    member: Member
    sign: int
    edge: float

    def excess(self, unit_x: Array) -> tuple[Array, Array]:
        """By how much it is passed, and the doubt of that."""
        rows = self.member.process.project(self.member.objective(unit_x))
        variance = self.member.process.variance(rows).cpu().numpy()
        if self.limit.safe and len(unit_x):
            variance *= max(self.member.state.surprise or 1, 1)
            variance += RESOLVED**2 * self._noise(unit_x)
        return self.sign * rows.mean.cpu().numpy() - self.edge, np.sqrt(variance + 1e-18)

    def _noise(self, unit_x: Array) -> float:
        """The variance of a reading's value."""
        x = self.member.spec.tensor(unit_x[:1, None])
        rows, likelihood = self.member.measurements(self.limit.name, x)[0]
        zeros = x.new_zeros(1, len(rows))
        return 1 / float(precision_of(likelihood, zeros, zeros)[0, 0])


class Limits:
    """The models of a study's limits at one moment.

    Attributes:
        sides: Their ends.
        may_be_exact: Whether nothing has yet told if some limit's readings are noisy.
        havens: If any limit is safe, the unit points that are known to be within all safe ones.
    """

    def __init__(self, spec: ModelSpec, members: Mapping[str, Member]) -> None:
        self.members, self.sides, definition = members, [], spec.definition
        for name, limit in definition.measured.items():
            member, slack = members[name], EQUAL * (limit.low == limit.high)
            for sign, end in ((1, limit.high), (-1, limit.low)):
                if end is not None:
                    edge = sign * (end - member.offset) / member.unit + slack
                    self.sides.append(Side(limit, member, sign, edge))
        self.may_be_exact = any(each.data.exact is None for each in members.values())
        self._safe = [side for side in self.sides if side.limit.safe]
        self.havens: Array | None = None
        if self._safe:
            read = self._safe[0].member.data.tried
            self.havens = read[self._margin(read) > 0] if len(read) else read
            self._steps = self._steps_from(self.havens)

    def probability(self, unit_x: Array) -> Array:
        """That each setting is within every limit, with a safe limit's doubt counted twice."""
        ends = ((side.limit.safe, *side.excess(unit_x)) for side in self.sides)
        return np.prod([ndtr(-excess / std / (1 + safe)) for safe, excess, std in ends], 0)

    def is_safe(self, unit_x: Array) -> np.ndarray:
        """A mask of the settings that may be asked for."""
        if self.havens is None or not len(unit_x):
            return np.ones(len(unit_x), dtype=bool)
        near = (cdist(unit_x, self.havens) < self._steps).any(1)
        return near & (self._margin(unit_x) > SAFE)

    def safest(self, unit_x: Array) -> Array:
        """These settings, those furthest within the safe limits first."""
        return unit_x[np.argsort(-self._margin(unit_x), kind="stable")]

    def _steps_from(self, havens: Array) -> Array:
        if not len(havens):
            return np.zeros(0)
        rooms = [-side.excess(havens)[0] for side in self._safe]
        return STEP * np.min([(room / room.max()) ** 2 for room in rooms], 0).clip(SHORTEST)

    def _margin(self, unit_x: Array) -> Array:
        ends = (side.excess(unit_x) for side in self._safe)
        return np.min([-excess / std for excess, std in ends], 0)


class LimitFitter:
    """Each limit has one plain model, which outvotes nothing: a high reading is never a slip.

    Its prior mean is the limit itself, so what is far from every reading is as likely out as in.
    """

    def __init__(self, spec: ModelSpec) -> None:
        self._spec, definition = spec, spec.definition
        self._specs = {n: beside(spec, k.feedback) for n, k in definition.measured_kinds.items()}
        self._collectors = {name: Collector(each) for name, each in self._specs.items()}
        for name, limit in definition.measured.items():
            self._specs[name].anchor_at(limit.low if limit.high is None else limit.high)

    def fit(self, done: Sequence[Observation], states: Mapping[str, MemberState]) -> Limits:
        members = {name: self._fit(name, done, states.get(name)) for name in self._specs}
        return Limits(self._spec, members)

    def _fit(self, name: str, done: Sequence[Observation], state: MemberState | None) -> Member:
        results = []
        for record in (record for record in done if name in (record.readings or ())):
            told = (record.readings or {})[name]
            for point, result in zip(record.points, told if record.other else [told], strict=True):
                results.append(observation(record.id, name, [point], result=result))
        data = self._collectors[name].collect(results)
        if state and state.exact != bool(data.exact):
            state = None
        first = MemberState(exact=bool(data.exact))
        member = Member(self._specs[name], data, PLAIN, state or first, rescale=not state)
        if state and state.seen == data.told:
            return member
        surprise = member.state.surprise
        if member.state.fitted:
            surprise = weighing.surprise(member.state, member.score(weighing.unseen(member)))
        member = broad.refitted(member) if broad.is_due(member) else member
        member.state = member.settled(seen=data.told, surprise=surprise)
        return member
