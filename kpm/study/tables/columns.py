"""A study's columns, which follow from its space and fields, and its records as rows of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kpm.study.checks import fold, number, short
from kpm.study.definition.definition import Definition
from kpm.study.feedback.fields import OUTCOMES, Field, Numbers
from kpm.study.feedback.schema import SIDES, ResultSchema
from kpm.study.records import Observation, observation
from kpm.study.space.parameters import Choice, Real
from kpm.study.space.space import Params
from kpm.study.storage.encoding import encode
from kpm.study.storage.history import MAX_RECORDS
from kpm.study.tables import cells, votes
from kpm.study.tables.cells import is_blank, is_missing
from kpm.study.tables.sheets import Sheet

STATUSES = ("done", "failed", "pending", "retracted")
Cells = dict[str, Any]


class Columns:
    """The layout of one study's tables.

    Attributes:
        settings: For each kind and each of its points, the column of each parameter.
        readings: For each kind, the columns of its result.
        names: The columns of every export, in order.
        optional: Those that follow if any record has them, unless a parameter has their name.
    """

    def __init__(self, definition: Definition) -> None:
        self.space, self.kinds = definition.space, definition.kinds
        self.settings, self.readings = {}, {}
        for name, kind in self.kinds.items():
            self.settings[name] = [
                {p: side + p for p in self.space.parameters} for side in kind.sides
            ]
            own = [column for field in kind.fields for column in field.columns or ()]
            self.readings[name] = own if all(f.columns for f in kind.fields) else ["result"]
        settings = [c for points in self.settings.values() for p in points for c in p.values()]
        readings = [column for columns in self.readings.values() for column in columns]
        self.names = list(dict.fromkeys([*settings, *readings, "id", "feedback", "status", "note"]))
        numeric = any(any(kind.has_units) for kind in self.kinds.values())
        taken = {fold(name) for name in self.names}
        self.optional = ["noise"] if numeric and "noise" not in taken else []

    def row(self, record: Observation) -> Cells:
        kind, columns = self.kinds[record.feedback], self.readings[record.feedback]
        row: Cells = {"id": record.id, "feedback": kind.name, "status": record.status}
        for names, point in zip(self.settings[kind.name], record.points, strict=True):
            row |= {names[name]: value for name, value in point.items()}
        if record.result is not None and columns == ["result"]:
            row["result"] = encode(record.result)
        elif record.result is not None:
            row |= dict(zip(columns, _flat(kind.split(record.result)), strict=True))
        if record.noise is not None and "noise" in self.optional:
            row["noise"] = (
                encode(record.noise) if isinstance(record.noise, list | dict) else record.noise
            )
        return {**row, "note": record.note or None}


class Reader(Columns):
    """Turns the rows of a table into records, with `rename` applied to its header."""

    def __init__(
        self, definition: Definition, rename: Mapping[str, str], feedback: str | None
    ) -> None:
        super().__init__(definition)
        self.default = feedback
        self.voted = [name for name, kind in self.kinds.items() if votes.is_vote(kind)]
        taken = {fold(name) for name in (*self.names, *self.space.contexts)}
        self.counts = [c for c in (*votes.TALLIES, votes.COUNT) if self.voted and c not in taken]
        # If one thing is chosen, a side's letter alone serves as its column.
        chosen, *more = self.space.chosen
        self.named = None if more else chosen
        self.letters = {
            point[chosen]: side
            for points in self.settings.values()
            for side, point in zip(SIDES, points, strict=False)
            if len(points) > 1 and not more and side not in taken
        }
        names = [
            *self.counts,
            *self.letters.values(),
            *self.names,
            *self.optional,
            *self.space.contexts,
            "result",
        ]
        ours = {fold(name.replace("_", " ")): name for name in names}
        ours |= {fold(name): name for name in names}
        self.ours = {**ours, **{fold(old): ours.get(fold(new)) for old, new in rename.items()}}
        # One column serves as the context of both points.
        self.shared = self.letters | {
            point[name]: name
            for points in self.settings.values()
            for point in points
            for name in self.space.contexts
        }

    def lacks(self, header: Sequence[Any]) -> list[str]:
        """The fewest columns that this row would need to be a header."""
        has = {self.ours.get(fold(cell)) for cell in header}
        names = [self.default] if self.default else [n for n in self.kinds if self.readings[n]]
        return min((self._lacks(name, has) for name in names), key=len)

    def _lacks(self, kind: str, has: set[Any]) -> list[str]:
        settings = [column for point in self.settings[kind] for column in point.values()]
        missing = [c for c in settings if c not in has and self.shared.get(c, c) not in has]
        read = has & {*self.readings[kind], "result"} or (kind in self.voted and self._tallied(has))
        return missing if read else missing + self.readings[kind]

    def _tallied(self, has: Iterable[Any]) -> bool:
        return {"a_wins", "b_wins"} <= {*has} & {*self.counts}

    def ignored(self, sheet: Sheet) -> list[str]:
        """The columns that `records` had no use for."""
        return [c for i, c in enumerate(sheet.header) if c and i not in self.at.values()]

    def records(self, sheet: Sheet, decimal: str | None) -> list[tuple[Any, Observation]]:
        """Each row's name and record. The id is the table's, or 0."""
        self._prepare(sheet, decimal)
        records: list[tuple[Any, Observation]] = []
        for label, row in sheet.rows:
            try:
                named = {name: row[i] for name, i in self.at.items()}
                for kind in self._kinds(named):
                    records += [(label, record) for record in self._records(kind, named)]
                if len(records) > MAX_RECORDS:
                    raise ValueError(f"this passes the limit of {MAX_RECORDS:,} results")
            except RecursionError:
                raise ValueError(f"row {label}: a cell holds lists nested too deeply") from None
            except ValueError as error:
                column = f", column {error.column!r}" if isinstance(error, _CellError) else ""
                raise ValueError(f"row {label}{column}: {error}") from None
        return records

    def _prepare(self, sheet: Sheet, decimal: str | None) -> None:
        self.header, self.at = sheet.header, dict[str, int]()
        for i, cell in enumerate(sheet.header):
            if (name := self.ours.get(fold(cell))) and self.at.setdefault(name, i) != i:
                raise ValueError(f"the table has two columns for {name!r}: delete or rename one")
        self.at = {c: self.at[name] for c, name in self.shared.items() if name in self.at} | self.at
        self.fitting = [name for name in self.kinds if not self._lacks(name, set(self.at))]
        self.counted = [c for c in self.counts if c in self.at and {*self.voted} & {*self.fitting}]
        self.tallies = [c for c in self.counted if c != votes.COUNT]
        if self.tallies and not self._tallied(self.tallies):
            self.counted, self.tallies = [c for c in self.counted if c == votes.COUNT], []
        for unused in {*self.letters.values(), *self.counts} - {*self.counted}:
            self.at.pop(unused, None)
        fields = [field for kind in self.kinds.values() for field in kind.fields]
        numeric = {c for f in fields if isinstance(f, Numbers) for c in f.columns or ()} | {
            side + name
            for name, parameter in self.space.parameters.items()
            for side in {"", *(side for kind in self.kinds.values() for side in kind.sides)}
            if isinstance(parameter, Real)
        }
        at = sorted(
            self.at[name]
            for name in {*numeric, *self.counted, *self.optional, "result"} & self.at.keys()
        )
        numbers = ((n, self.header[i], row[i]) for n, row in sheet.rows for i in at)
        self.decimal = decimal or cells.decimal_mark(numbers, sheet.separator)
        self.read = {n: cells.reader(n, p, self.decimal) for n, p in self.space.parameters.items()}
        self.kind = _one_of("feedback", list(self.kinds))
        self.status = _one_of("status", STATUSES)
        self.by_name = {name: self._winners_are_names(name, sheet) for name in self.voted}
        parameter = self.space.parameters.get(self.named or "")
        options = parameter.options if isinstance(parameter, Choice) else []
        self.like_sides = [option for option in options if fold(option) in OUTCOMES]

    def _winners_are_names(self, kind: str, sheet: Sheet) -> bool:
        if self.named is None or self.tallies or len(self.settings[kind]) == 1:
            return False
        columns = [*self.readings[kind], *(point[self.named] for point in self.settings[kind])]
        if not all(column in self.at for column in columns):
            return False
        winner, *sides = (self.at[column] for column in columns)
        rows = [(n, r[winner], [r[i] for i in sides]) for n, r in sheet.rows]
        rows = [row for row in rows if not is_missing(row[1])]
        is_export = {"id", "feedback", "status"} <= self.at.keys()
        if is_export and all(fold(cell) in OUTCOMES for _, cell, _ in rows):
            return False
        return votes.winners_are_names(rows)

    def _cell(self, row: Cells, column: str, read: Callable[[Any], Any]) -> Any:
        try:
            return read(row.get(column))
        except ValueError as error:
            name = self.header[self.at[column]] if column in self.at else column
            raise _CellError(name, error) from None

    def _kinds(self, row: Cells) -> list[ResultSchema]:
        """The kind that is named, or else those that the filled cells point to."""
        if not is_blank(row.get("feedback")):
            return [self.kinds[self._cell(row, "feedback", self.kind)]]
        if self.default:
            return [self.kinds[self.default]]
        if len(self.kinds) == 1:
            return list(self.kinds.values())
        tallied = any(not is_missing(row[column]) for column in self.tallies)
        filled = {
            name: {
                column
                for column in self.readings[name]
                if not is_missing(row.get(column)) or (tallied and name in self.voted)
            }
            for name in self.fitting
            if self.readings[name]
        }
        every = set[str]().union(*filled.values())
        whole = [name for name in filled if filled[name] == every]
        if not every and is_missing(row.get("result")):  # a failure, of the kind with settings
            firsts = {name: next(iter(self.settings[name][0].values())) for name in whole}
            return [self.kinds[min(whole, key=lambda name: is_blank(row.get(firsts[name])))]]
        least = min((len(self.readings[name]) for name in whole), default=0)
        names = [name for name in whole if len(self.readings[name]) == least or not every]
        names = names or [name for name in filled if filled[name]]
        if len(names) > 1 and (whole or sum(len(filled[name]) for name in names) > len(every)):
            raise ValueError(
                f"this could be any of {names}: add a column 'feedback', or give that option"
            )
        return [self.kinds[name] for name in names]

    def _records(self, kind: ResultSchema, row: Cells) -> list[Observation]:
        """One record, or one for each vote that the row counts. Those share no id."""
        points = [
            {name: self._cell(row, column, self.read[name]) for name, column in point.items()}
            for point in self.settings[kind.name]
        ]
        if not (self.counted and kind.name in self.voted):
            return [self._record(kind, row, points, self._result(kind, row, points))]
        records = []
        for result, times in self._votes(kind, row, points):
            records += [replace(self._record(kind, row, points, result), id=0)] * times
        return records

    def _votes(self, kind: ResultSchema, row: Cells, points: list[Params]) -> list[tuple[Any, int]]:
        """Each result of a row, and how often it was given."""
        read = partial(votes.how_many, decimal=self.decimal)
        counts = {column: self._cell(row, column, read) for column in self.counted}
        total = counts.pop(votes.COUNT, None)
        if tallies := [(votes.TALLIES[c], n) for c, n in counts.items() if n is not None]:
            if total not in (None, cast := sum(n for _, n in tallies)):
                raise ValueError(f"the count is {total}, but the wins and ties come to {cast}")
            return tallies
        result = self._result(kind, row, points)
        if result is not None and total is None and votes.COUNT in self.counted:
            raise ValueError("the count is blank: fill it in")
        return [(result, 1 if total is None or (result is None and total) else total)]

    def _record(
        self, kind: ResultSchema, row: Cells, points: list[Params], result: Any
    ) -> Observation:
        status = self._cell(row, "status", self.status)
        if status == "done" and result is None and kind.fields:
            raise ValueError("the status is done, but there is no reading: fill it in")
        if status == "failed":
            result = None
        elif status is None or (status == "pending" and result is not None):
            status = "failed" if result is None and kind.fields else "done"
        given = cells.as_number(row.get("id"))
        return observation(
            int(given) if isinstance(given, int | float) and given % 1 == 0 else 0,
            kind.name,
            points,
            result=result,
            status=status,
            noise=self._noise(kind, row) if result is not None else None,
            note="" if is_blank(row.get("note")) or status == "done" else str(row["note"]),
        )

    def _noise(self, kind: ResultSchema, row: Cells) -> Any:
        def read(cell: Any) -> Any:
            told = cells.as_number(cell, self.decimal)
            kind.noise_of(told := cells.as_result(told) if isinstance(told, str) else told)
            return told

        given = (
            "noise" in self.optional and any(kind.has_units) and not is_missing(row.get("noise"))
        )
        return self._cell(row, "noise", read) if given else None

    def _result(self, kind: ResultSchema, row: Cells, points: list[Params]) -> Any:
        """As it is stored, or None if there is no reading."""
        filled = [c for c in self.readings[kind.name] if not is_missing(row.get(c))]
        if filled and self.named and self.by_name.get(kind.name):
            side = partial(votes.winner, points=points, name=self.named, options=self.like_sides)
            return self._cell(row, filled[0], side)
        if filled and filled != ["result"]:
            parts = [self._part(field, row) for field in kind.fields]
            return self._cell(row, filled[0], lambda _: kind.parse(kind.join(parts)))
        if is_missing(row.get("result")):
            return None
        told = cells.as_number(row["result"], self.decimal)
        told = cells.as_result(told) if isinstance(told, str) else told
        return self._cell(row, "result", lambda _: kind.parse(told))

    def _part(self, field: Field, row: Cells) -> Any:
        def read(cell: Any) -> Any:
            if is_missing(cell):
                return None
            return number(field.name, cells.as_number(cell, self.decimal)) if numeric else cell

        numeric = isinstance(field, Numbers)
        entries = [self._cell(row, column, read) for column in field.columns or ()]
        if len(field.shape) < 2:
            return entries if field.shape else entries[0]
        return np.array(entries, dtype=object).reshape(field.shape).tolist()


class _CellError(ValueError):
    def __init__(self, column: str, error: ValueError) -> None:
        super().__init__(error)
        self.column = column


def _flat(entries: list[Any]) -> list[Any]:
    return [x for each in entries for x in (_flat(each) if isinstance(each, list) else [each])]


def _one_of(what: str, options: Sequence[str]) -> Callable[[Any], Any]:
    choose = cells.chooser(options)

    def read(cell: Any) -> Any:
        if not is_blank(cell) and choose(cell) not in options:
            raise ValueError(
                f"{what} must be one of {list(options)}, not {short(cell)}: "
                "rename the column if it means something else"
            )
        return None if is_blank(cell) else choose(cell)

    return read
