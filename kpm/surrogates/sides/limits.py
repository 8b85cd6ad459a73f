"""What is believed of each measured limit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from kpm.feedback.limit import Limit
from kpm.feedback.records import Observation, observation
from kpm.models.linalg import TINY
from kpm.space.parameters import Array, Real
from kpm.surrogates.collector import Collector
from kpm.surrogates.ensemble import broad, weighing
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.ensemble.recipes import PLAIN
from kpm.surrogates.sides.spec import beside
from kpm.surrogates.spec import ModelSpec
from kpm.surrogates.state import MemberState

SAFE = 3.0
"""A safe query lies this many standard deviations within each safe limit."""

STEP = 0.12
"""And this near a safe setting, on the unit cube: a flat monitor does not show where it rises."""

SHORTEST = 0.4
"""From a setting with less room than the safest, the step is shorter, down to this share."""

BEYOND = 1.0
"""A start is given up once it lies this many standard deviations beyond a safe limit."""

RESOLVED = 0.3
"""A safe limit is never taken as known to better than this share of its readings' noise."""

FLAG = 4
"""A limit that has read only two values at so many settings is a flag, such as a trip."""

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

    def kept(self) -> Array:
        """The unit points whose own readings settle that they are not beyond this end.

        A model alone gives a setting on the limit an even chance. A reading that hits the limit to
        the last digit is a count or a level, and has no noise.
        """
        exact, room = self.member.data.exact, self.room()
        return self.read_within(room >= 0 if exact else (room == 0) & (exact is None))

    def read_within(self, readings: np.ndarray) -> Array:
        """The unit points of this mask of readings, but for those where another passed this end."""
        points = self.member.data.points
        return points[readings & ~_among(points, points[self.room() < 0])]

    def short_of_edge(self, unit_x: Array) -> Array | float:
        """If the limit reads as a flag, the chance that its edge lies beyond each setting. Else 1.

        A smooth model would put the edge halfway between two readings, but it may be anywhere.
        """
        data, room = self.member.data, self.room()
        levels = np.unique(room)
        if len(data.tried) < FLAG or len(levels) != 2 or not levels[0] < 0 <= levels[1]:
            return 1.0
        within, beyond = (cdist(unit_x, data.points[m]).min(1) for m in (room >= 0, room < 0))
        return beyond / (within + beyond).clip(TINY)

    def room(self) -> Array:
        """For each reading, how far it was within this end, in the user's units."""
        data, end = self.member.data, self.limit.high if self.sign > 0 else self.limit.low
        assert end is not None
        return self.sign * (end - data.values[data.owners])

    def _noise(self, unit_x: Array) -> float:
        """The variance of a reading's value."""
        x = self.member.spec.tensor(unit_x[:1, None])
        rows, likelihood = self.member.measurements(self.limit.name, x)[0]
        zeros = x.new_zeros(1, len(rows))
        return 1 / float(likelihood.precision(zeros, zeros)[0, 0])


class Limits:
    """The models of a study's limits at one moment.

    Attributes:
        sides: Their ends.
        may_be_exact: Whether nothing has yet told if some limit's readings are noisy.
        guards: Whether any limit is safe.
        havens: The unit points that are known to be within all of those.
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
        self.guards, self._space = bool(self._safe), definition.space
        self._kept = [side.kept() for side in self.sides]
        self.havens = np.zeros((0, self._space.width))
        if self.guards:
            read = self._safe[0].member.data.tried
            self.havens = read[self._margin(read) > 0] if len(read) else read
            self._steps = self._steps_from(self.havens)

    def probability(self, unit_x: Array) -> Array:
        """That each setting is within every limit, with a safe limit's doubt counted twice."""
        chance = np.ones(len(unit_x))
        for side, kept in zip(self.sides, self._kept, strict=True):
            excess, std = side.excess(unit_x)
            own = np.minimum(
                ndtr(-excess / std / (1 + side.limit.safe)), side.short_of_edge(unit_x)
            )
            chance *= np.where(_among(unit_x, kept), 1, own)
        return chance

    def were_read_within(self, unit_x: Array) -> np.ndarray:
        """A mask of the settings at which every limit has been read, and none was ever passed."""
        masks = [_among(unit_x, side.read_within(side.room() >= 0)) for side in self.sides]
        return np.all(masks, 0)

    def passed(self, point: Array) -> str:
        """The name of a safe limit that this unit point is believed to pass, or ""."""
        ends = ((side.limit.name, *side.excess(point[None])) for side in self._safe)
        return next((name for name, excess, std in ends if excess[0] > BEYOND * std[0]), "")

    def is_safe(self, unit_x: Array) -> np.ndarray:
        """A mask of the settings that may be asked for."""
        if not self.guards or not len(unit_x):
            return np.ones(len(unit_x), dtype=bool)
        return self._is_near(unit_x) & (self._margin(unit_x) > SAFE)

    def _is_near(self, unit_x: Array) -> np.ndarray:
        """Within a step of a haven. One notch of a stepped parameter never counts as too far."""
        space, havens = self._space, self.havens
        near = space.distances(unit_x, havens) < self._steps
        for name, real in space.chosen.items():
            if isinstance(real, Real) and real.step is not None:
                own, theirs = (
                    np.array(space.axes[name].decode(x[:, space.columns[name]]))
                    for x in (unit_x, havens)
                )
                rest = np.arange(space.width) != space.columns[name].start
                next_to = np.rint(np.abs(own[:, None] - theirs) / real.step) == 1
                near |= next_to & (space.distances(unit_x * rest, havens * rest) < self._steps)
        return np.any(near, axis=1)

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


def _among(unit_x: Array, points: Array) -> np.ndarray:
    """A mask of the rows of `unit_x` that are one of `points`."""
    known = {row.tobytes() for row in points + 0.0}
    return np.array([row.tobytes() in known for row in unit_x + 0.0], dtype=bool)
