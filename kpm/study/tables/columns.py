"""A study's columns, which follow from its space and fields, and its records as rows of them."""

from __future__ import annotations

from typing import Any

from kpm._checks import fold
from kpm.feedback.choices import QUESTION
from kpm.feedback.records import Observation
from kpm.feedback.schema import SIDES
from kpm.study.definition.definition import Definition
from kpm.study.storage.encoding import encode
from kpm.study.tables import questions
from kpm.study.tables.questions import SHOWN, VOTER

Cells = dict[str, Any]

BOOKKEEPING = ("id", "feedback", "status", "note")
"""The columns that every export has, whatever the study."""


class Columns:
    """The layout of one study's tables.

    Attributes:
        orders: The field of each kind that has a row for each option.
        settings: For each kind and each of the points in a row, the column of each parameter.
        readings: For each kind, the columns of its result.
        names: The columns of every export, in order.
        optional: By their usual names, those that follow if any record has them.
    """

    def __init__(self, definition: Definition) -> None:
        self.space, self.kinds = definition.space, definition.kinds
        self.limits, self.check_limits = list(definition.told_limits), definition.limit_readings
        self.orders = {name: kind.order for name, kind in self.kinds.items() if kind.order}
        self.settings, self.readings = {}, {}
        for name, kind in self.kinds.items():
            sides = [""] if kind.order else kind.sides
            self.settings[name] = [{p: side + p for p in self.space.parameters} for side in sides]
            own = [column for field in kind.fields for column in field.columns or ()]
            self.readings[name] = own if all(f.columns for f in kind.fields) else ["result"]
        settings = [c for points in self.settings.values() for p in points for c in p.values()]
        readings = [column for columns in self.readings.values() for column in columns]
        settings = [QUESTION] * bool(self.orders) + settings
        readings += self.limits
        self.names = list(dict.fromkeys([*settings, *readings, *BOOKKEEPING]))
        numeric = any(any(kind.has_units) for kind in self.kinds.values())
        taken = {fold(name) for name in self.names}
        several = any(kind.points > 1 for kind in self.kinds.values())
        optional = ["noise"] * numeric + [VOTER] + [SHOWN] * several
        self.optional = {name: _free(name, taken) for name in optional}

    def rows(self, record: Observation) -> list[Cells]:
        row: Cells = {"id": record.id, "feedback": record.feedback, "status": record.status}
        row["note"] = record.note or None
        if record.voter is not None:
            row[self.optional[VOTER]] = record.voter
        limits = record.readings or {}
        shown = record.shown if SHOWN in self.optional else None
        if field := self.orders.get(record.feedback):
            options = zip(record.points, questions.marks(field, record.result), strict=True)
            return [
                {**row, QUESTION: record.id, **point, field.name: mark}
                | {name: _as_cell(told[i]) for name, told in limits.items()}
                | ({self.optional[SHOWN]: shown.index(i) + 1} if shown else {})
                for i, (point, mark) in enumerate(options)
            ]
        if shown:
            row[self.optional[SHOWN]] = "".join(SIDES[i] for i in shown)
        row |= {name: _as_cell(told) for name, told in limits.items()}
        return [row | self._content(record)]

    def _content(self, record: Observation) -> Cells:
        kind, columns = self.kinds[record.feedback], self.readings[record.feedback]
        row: Cells = {}
        for names, point in zip(self.settings[kind.name], record.points, strict=True):
            row |= {names[name]: value for name, value in point.items()}
        if record.result is not None and columns == ["result"]:
            row["result"] = encode(record.result)
        elif record.result is not None:
            row |= dict(zip(columns, _flat(kind.split(record.result)), strict=True))
        if record.noise is not None and "noise" in self.optional:
            row[self.optional["noise"]] = _as_cell(record.noise)
        return row


def _as_cell(value: Any) -> Any:
    return encode(value) if isinstance(value, list | dict) else value


def _flat(entries: list[Any]) -> list[Any]:
    return [x for each in entries for x in (_flat(each) if isinstance(each, list) else [each])]


def _free(name: str, taken: set[str]) -> str:
    """With underscores added, if a parameter or a reading has that name."""
    return _free(f"{name}_", taken) if name in taken else name
