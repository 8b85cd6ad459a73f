"""Constraints that are measured along with the objective."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kpm._checks import as_json, flag, known_names, number, plain, short
from kpm.feedback.kinds import Gradient, Value
from kpm.feedback.records import Observation
from kpm.feedback.schema import NoReading, ResultSchema
from kpm.space.space import Space


@dataclass(frozen=True)
class Limit:
    """A second unknown function, read with each result, that must stay between `low` and `high`.

    Give it among a study's `constraints`, and its readings to `tell` as `readings={name: ...}`.
    `best()` is then the best setting that is probably within every limit.

    Args:
        name: What its readings are called. If that is one of the study's `Outputs`, it is read
            with those.
        low: The least that it may be, or None.
        high: The most, or None.
        noise: Its readings' standard deviation, as for a kind of feedback. It is learned if absent.
        with_gradient: A reading is `(value, gradient)`.
        safe: No query is to exceed it either. The study then needs a `start` that is within it.

    Raises:
        ValueError: If it limits nothing, or nothing could be within it.

    Examples:
        >>> loss = kpm.Limit("loss", high=0.2, noise=0.01)
        >>> study = kpm.Study({"x": (0, 1)}, kpm.Value(), constraints=[loss])
        >>> study.tell(study.ask(), 3.0, readings={"loss": 0.07}).readings
        {'loss': 0.07}
    """

    name: str
    low: float | None = None
    high: float | None = None
    noise: Any = None
    with_gradient: bool = False
    safe: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise ValueError(f"a limit's name must be text, not {short(self.name)}")
        checks = {"low": number, "high": number, "with_gradient": flag, "safe": flag}
        for name, check in checks.items():
            if (given := getattr(self, name)) is not None or check is flag:
                object.__setattr__(self, name, check(name, given))
        object.__setattr__(self, "noise", as_json(self.noise))
        ends = [end for end in (self.low, self.high) if end is not None]
        if not ends or ends != sorted(ends) or (self.safe and self.low == self.high):
            raise ValueError(
                f"limit {self.name!r} needs low=, high= or both, with room between them if it is "
                f"safe, not {self.low} and {self.high}"
            )

    @property
    def ends(self) -> list[tuple[int, float]]:
        """1 with `high` and −1 with `low`, where they are given."""
        return [(sign, end) for sign, end in ((1, self.high), (-1, self.low)) if end is not None]

    def told(self, record: Observation) -> Any:
        """Its reading in this record, or None."""
        return (record.readings or {}).get(self.name)


@dataclass(frozen=True)
class OutputLimit(Limit):
    """A limit on an output, which has these `places` among the outputs of the kinds that read it.

    For each kind they are its index, and whether the kind has a Jacobian.
    """

    places: Mapping[str, tuple[int, bool]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, limit: Limit, kinds: Iterable[ResultSchema]) -> Limit:
        """The limit itself, unless it names an output."""
        if not (own := [kind for kind in kinds if limit.name in kind.outputs]):
            return limit
        places = {k.name: (k.outputs.index(limit.name), len(k.fields) > 1) for k in own}
        noise, sloped = limit.noise, any(sloped for _, sloped in places.values())
        if noise is None and (told := own[0].noise[0]) is not None and not (sloped and told.any()):
            noise = float(told[places[own[0].name][0]])
        return cls(limit.name, limit.low, limit.high, noise, sloped, limit.safe, places)

    def told(self, record: Observation) -> Any:
        if record.result is None or record.feedback not in self.places:
            return super().told(record)
        index, sloped = self.places[record.feedback]
        value = (record.result[0] if sloped else record.result)[index]
        if value is None or not self.with_gradient:
            return value
        return [value, record.result[1][index] if sloped else None]


def values_read(limit: Limit, record: Observation) -> list[float | None]:
    """What it read at each of a record's points, without gradients; or [] if it was not read."""
    if (told := limit.told(record)) is None:
        return []
    each = told if len(record.points) > 1 else [told]
    return [one[0] if limit.with_gradient else one for one in each]


def is_past(limit: Limit, value: float | None) -> bool:
    ends = [end for end in (limit.low, value, limit.high) if end is not None]
    return ends != sorted(ends)


def schema(limit: Limit, space: Space) -> ResultSchema:
    """How one of its readings is told."""
    common = {"name": limit.name, "noise": limit.noise}
    kind = Gradient(with_value=True, **common) if limit.with_gradient else Value(**common)
    return ResultSchema(kind, space)


def parse(schemas: Mapping[str, ResultSchema], told: Any, points: int) -> dict[str, Any]:
    """Readings by name as they are stored. A query of several points has one for each, listed."""
    if not isinstance(told, Mapping):
        raise ValueError(f"readings must be a dict by the name of a limit, not {short(told)}")
    known_names("limit", told, schemas)
    parsed = {}
    for name, given in told.items():
        if (given := plain(given)) is None:
            continue
        if points > 1 and not (isinstance(given, Sequence) and len(given) == points):
            raise ValueError(f"give {name} as a list of {points} readings, one for each point")
        try:
            each = [schemas[name].parse(one) for one in (given if points > 1 else [given])]
        except NoReading:
            raise ValueError(
                f"limit {name!r} lacks a reading: give each, or leave it out"
            ) from None
        except ValueError as error:
            raise ValueError(f"limit {name!r}: {error}") from None
        parsed[name] = each if points > 1 else each[0]
    return parsed
