"""What a study hands out."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from kpm._checks import short
from kpm.space.parameters import Array
from kpm.space.space import Params


@dataclass(frozen=True)
class Query:
    """A measurement to make, and why it was chosen.

    Attributes:
        id: Its number in the study.
        feedback: The name of the kind of feedback.
        params: The setting, with the context if the space has one.
        other: The second setting of a duel, or None.
        gap: The reward that it is expected to lose, in the objective's units.
        information: Its information gain.
        probability: The probability with which the policy drew it. These three are None where
            they played no part, as in the first queries.
        reason: The same in words.
        voter: Who is asked or, once told, who answered; or None.
    """

    id: int
    feedback: str
    params: Params
    other: Params | None = None
    gap: float | None = None
    information: float | None = None
    probability: float | None = None
    reason: str = field(default="", repr=False)
    _study: str = field(default="", repr=False, compare=False)
    voter: str | None = field(default=None, kw_only=True)
    _further: tuple[Params, ...] = field(default=(), repr=False, kw_only=True)

    @property
    def points(self) -> list[Params]:
        """As many settings as the kind takes. `params` and `other` are the first two."""
        return [self.params] if self.other is None else [self.params, self.other, *self._further]

    def __deepcopy__(self, memo: dict[int, Any]) -> Query:
        twin = copy(self)
        vars(twin).update(_copied(vars(self)))
        return twin


def _copied(value: Any) -> Any:
    """A deep copy of JSON's types, without a call for each pixel of an image."""
    if isinstance(value, dict):
        return {key: _copied(entry) for key, entry in value.items()}
    if not isinstance(value, list | tuple):
        return value
    flat = {list, tuple, dict}.isdisjoint(map(type, value))
    return type(value)(value if flat else map(_copied, value))


@dataclass(frozen=True)
class Observation(Query):
    """A query, or a result that nobody asked for, with what became of it.

    Attributes:
        result: What was told, as numbers, lists and text. None marks a missing entry.
        status: "pending", "done", "failed" or "retracted".
        note: Why it failed.
        noise: The standard deviation that was told with this one result, or None.
        readings: Those of the study's limits, by name, if any were told.
        shown: The indices of `points` as they were shown from left to right, if that was told.
        asked: The settings that were asked for, if `points` are what was read back.
    """

    result: Any = None
    status: Literal["pending", "done", "failed", "retracted"] = "pending"
    note: str = ""
    noise: Any = None
    shown: list[int] | None = None
    readings: dict[str, Any] | None = None
    asked: list[Params] | None = field(default=None, repr=False)


def observation(
    id: int, feedback: str, points: Sequence[Params], study: str = "", **more: Any
) -> Observation:
    """The record of a query at these points, in the study of this identity."""
    other = points[1] if len(points) > 1 else None
    further = tuple(points[2:])
    return Observation(id, feedback, points[0], other, _study=study, _further=further, **more)


def moved(record: Observation, points: Sequence[Params]) -> Observation:
    """The same record at other points."""
    other = points[1] if len(points) > 1 else None
    return replace(record, params=points[0], other=other, _further=tuple(points[2:]))


def set_points(record: Observation) -> list[Params]:
    """What the knobs were set to, whatever was read back."""
    return record.asked or record.points


def as_query(record: Query) -> Query:
    """A copy of what was asked."""
    return Query(**deepcopy({each.name: getattr(record, each.name) for each in fields(Query)}))


def study_of(query: Query) -> str:
    """The identity of the study that asked it."""
    return query._study


@dataclass(frozen=True)
class Best:
    """The recommendation.

    Attributes:
        params: The setting with the best posterior mean, but no further from the best one tried
            than the model has shown that it can predict.
        mean: The expected objective there.
        std: Its standard deviation.
        regret: The expected gap to the true optimum, in the objective's units.
        tried: The setting with the best posterior mean among those really tried, if any is allowed.
        relative: No result tells the level of the objective, so only differences from this point
            mean anything: `mean` and `std` are 0, and `regret` is the measure of doubt.
        note: Why this answer deserves doubt, in words, or "".
    """

    params: Params
    mean: float
    std: float
    regret: float
    tried: Params | None
    relative: bool
    note: str = ""


@dataclass(frozen=True)
class Comparison:
    """One setting against another.

    Attributes:
        mean: The expected objective at the first, less that at the second.
        std: Its standard deviation, from their joint posterior.
        probability: That the first is the better.
    """

    mean: float
    std: float
    probability: float


@dataclass(frozen=True)
class Voter:
    """What a study makes of one person's answers.

    Attributes:
        answers: How many results they gave.
        reliability: The expected share of their votes that are given with care.
        habit: "" or, if most are not, what they do instead, as in "clicks at random".
    """

    name: str
    answers: int
    reliability: float = 1.0
    habit: str = ""


@dataclass(frozen=True)
class Imported:
    """How many rows of a table were recorded, by their status.

    Attributes:
        skipped: How many the study had already.
        ignored: The columns that the study has no use for.
        outside: How many of those recorded lie outside the bounds. They count all the same.
        used: The optional columns that were read, each with what it was taken to hold.
        totals: The rows that were left out because they sum up others.
    """

    done: int = 0
    failed: int = 0
    pending: int = 0
    retracted: int = 0
    skipped: int = 0
    ignored: list[str] = field(default_factory=list)
    outside: int = 0
    used: dict[str, str] = field(default_factory=dict, compare=False)
    totals: list[Any] = field(default_factory=list)

    def __str__(self) -> str:
        others = {"failed": self.failed, "pending": self.pending, "retracted": self.retracted}
        text = ", ".join([f"{self.done} done", *(f"{n} {key}" for key, n in others.items() if n)])
        remarks = [
            (self.skipped, f"skipped {self.skipped} that the study has already"),
            (self.outside, f"{self.outside} outside the bounds, and still counted"),
            (self.totals, f"left out rows {short(self.totals)}, which sum up others"),
            *((name, f"took column {name!r} as {held}") for name, held in self.used.items()),
            (self.ignored, f"ignored columns {short(self.ignored)}"),
        ]
        return "; ".join([f"imported {text}", *(remark for given, remark in remarks if given)])


@dataclass(frozen=True)
class Prediction:
    """The objective's posterior `mean` and `std` at some settings, in the user's units.

    If `relative`, no result tells the level, and they describe differences from the best point.
    """

    mean: Array
    std: Array
    relative: bool
