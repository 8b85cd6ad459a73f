"""The rows of a table as a study's records."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from kpm._checks import fold, number, short
from kpm.feedback.choices import QUESTION, Order
from kpm.feedback.fields import OUTCOMES, Field, Numbers, Outcome
from kpm.feedback.records import Observation, observation
from kpm.feedback.schema import SIDES, ResultSchema
from kpm.space.parameters import Choice, Real
from kpm.space.space import Params
from kpm.study.definition.definition import Definition
from kpm.study.storage.history import MAX_RECORDS
from kpm.study.tables import cells, questions, totals, votes
from kpm.study.tables.cells import is_blank, is_missing
from kpm.study.tables.columns import BOOKKEEPING, Cells, Columns
from kpm.study.tables.questions import SHOWN, VOTER
from kpm.study.tables.sheets import Sheet

STATUSES = ("done", "failed", "pending", "retracted")
MEANINGS = {
    "noise": "each reading's standard deviation",
    VOTER: "who answered",
    SHOWN: "the order in which the options were shown",
    votes.COUNT: "the number of votes",
    "id": "the query's number",
    "feedback": "the kind of feedback",
    "status": "the query's status",
    "note": "why a query failed",
}
Options = list[tuple[Any, Cells]]
"""The rows of one question, each with its name."""


class Reader(Columns):
    """Turns the rows of a table into records, with `rename` applied to its header."""

    def __init__(
        self, definition: Definition, rename: Mapping[str, str], feedback: str | None
    ) -> None:
        super().__init__(definition)
        self.default = feedback
        self.rows_each = max((field.options for field in self.orders.values()), default=1)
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
            *self.optional.values(),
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
        if kind in self.orders:
            return missing + [c for c in (QUESTION, *self.readings[kind]) if c not in has]
        read = has & {*self.readings[kind], "result"} or (kind in self.voted and self._tallied(has))
        return missing if read else missing + self.readings[kind]

    def _tallied(self, has: Iterable[Any]) -> bool:
        return {"a_wins", "b_wins"} <= {*has} & {*self.counts}

    def ignored(self, sheet: Sheet) -> list[str]:
        """The columns that `records` had no use for."""
        return [c for i, c in enumerate(sheet.header) if c and i not in self.at.values()]

    def used(self, sheet: Sheet) -> dict[str, str]:
        """The optional columns that `records` read, by the table's names, with what they held."""
        optional = self.told | {name: name for name in self.counted if name == votes.COUNT}
        if not {*BOOKKEEPING} <= self.at.keys():  # together they can mean nothing else
            optional |= {name: name for name in BOOKKEEPING if name in self.at}
        return {
            self.header[self.at[column]]: MEANINGS[name]
            for name, column in optional.items()
            if not all(is_missing(row[self.at[column]]) for _, row in sheet.rows)
        }

    def records(self, sheet: Sheet, decimal: str | None) -> list[tuple[Any, Observation]]:
        """Each row's name and record. The id is the table's, or 0. `totals` are left out."""
        self._prepare(sheet, decimal)
        read = {i for name, i in self.at.items() if name != "id"}
        spare = [i for i in range(len(sheet.header)) if i not in read]
        summing = totals.find(sheet, self.decimal, self._worded(), spare)
        self.totals = [sheet.rows[i][0] for i in summing]
        for i in reversed(summing):
            del sheet.rows[i]
        records: list[tuple[Any, Observation]] = []
        for label, named, options in self._entries(sheet):
            try:
                if options:
                    records.append((label, self._question(options)))
                for kind in () if options else self._kinds(named):
                    records += [(label, record) for record in self._records(kind, named)]
                if len(records) > MAX_RECORDS:
                    raise ValueError(f"this exceeds the limit of {MAX_RECORDS:,} results")
            except RecursionError:
                raise ValueError(f"row {label}: a cell holds lists nested too deeply") from None
            except ValueError as error:
                column = f", column {error.column!r}" if isinstance(error, _CellError) else ""
                raise ValueError(f"row {getattr(error, 'row', label)}{column}: {error}") from None
        return records

    def _worded(self) -> set[int]:
        """The columns whose words have a meaning to the study, so that they label no total."""
        options = [
            column
            for points in self.settings.values()
            for point in points
            for name, column in point.items()
            if isinstance(self.space.parameters[name], Choice)
        ]
        winners = [column for kind in self.voted for column in self.readings[kind]]
        names = *options, *winners, self.optional[VOTER], QUESTION, "feedback", "status"
        return {self.at[name] for name in names if name in self.at}

    def _entries(self, sheet: Sheet) -> Iterable[tuple[Any, Cells, Options]]:
        """Each row, but a question only at its first, with all of its rows wherever they are.

        Each voter's questions may be numbered from 1.
        """
        rows = ((n, {name: row[i] for name, i in self.at.items()}) for n, row in sheet.rows)
        if not self.orders:
            return ((label, row, []) for label, row in rows)
        entries: list[tuple[Any, Cells, Options]] = []
        found: dict[tuple[str | None, ...], Options] = {}
        for label, row in rows:
            key = questions.label(row.get(QUESTION)), questions.label(row.get(self.optional[VOTER]))
            if key[0] is None or not self._may_be_option(row):
                entries.append((label, row, []))
                continue
            if key not in found:
                entries.append((label, row, found.setdefault(key, [])))
            found[key].append((label, row))
        return entries

    def _may_be_option(self, row: Cells) -> bool:
        """Whether the kind that the row names, or else some that the table fits, has options."""
        named = self.default if is_blank(row.get("feedback")) else row["feedback"]
        if named:
            return fold(named) in map(fold, self.orders)
        others = (c for n in self.fitting if n not in self.orders for c in self.readings[n])
        fits = not self.orders.keys().isdisjoint(self.fitting)
        return fits and all(is_missing(row.get(column)) for column in others)

    def _question(self, options: Options) -> Observation:
        def each(column: str, read: Callable[[Any], Any]) -> list[Any]:
            values = []
            for label, row in options:
                try:
                    values.append(self._cell(row, column, read))
                except _CellError as error:
                    error.row = label
                    raise
            return values

        first = dict(options[0][1])
        for column, read in (("status", self.status), ("feedback", self.kind)):
            if len(given := {*each(column, read)} - {None}) > 1:
                raise ValueError(f"the rows of this question differ in {column}: {sorted(given)}")
            first[column] = next(iter(given), None)
        if len({questions.label(row.get("id")) for _, row in options}) > 1:
            del first["id"]  # it numbers the rows
        kind, field = self._asked(first, options)
        values = zip(*(each(name, read) for name, read in self.read.items()), strict=True)
        points = [dict(zip(self.read, point, strict=True)) for point in values]
        place = partial(questions.place, options=field.options)
        marks = each(field.name, place if field.ranks else questions.chosen)
        shown = None
        if SHOWN in self.told:
            shown = questions.shown_from_places(each(self.told[SHOWN], place))
        for name in self.limits:
            told = each(name, self._told)
            first[name] = None if told.count(None) == len(told) else told
        return self._record(kind, first, points, questions.result(field, marks), shown)

    def _asked(self, first: Cells, options: Options) -> tuple[ResultSchema, Order]:
        """The kind that is named, or else the one that the filled column and the rows point to."""
        named = first["feedback"] or self.default
        names = [named] if named else [name for name in self.orders if name in self.fitting]
        filled = [
            name
            for name in names
            if not all(is_missing(row.get(self.orders[name].name)) for _, row in options)
        ]
        names = filled or names
        if not (fit := [name for name in names if self.orders[name].options == len(options)]):
            raise ValueError(
                f"question {short(questions.label(first[QUESTION]))} has {len(options)} rows, but "
                f"{names[0]} shows {self.orders[names[0]].options} options: give a row for each. "
                "If each voter's questions are numbered alike, fill in the column 'voter'"
            )
        if len(fit) > 1 and filled:
            raise ValueError(
                f"this could be any of {fit}: add a column 'feedback', or give that option"
            )
        return self.kinds[fit[0]], self.orders[fit[0]]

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
        self.told = {name: column for name, column in self.optional.items() if column in self.at}
        numeric |= {*self.counted, self.optional.get("noise", "result"), *self.limits, "result"}
        at = sorted(self.at[name] for name in numeric & self.at.keys())
        numbers = ((n, self.header[i], row[i]) for n, row in sheet.rows for i in at)
        self.decimal = decimal or cells.decimal_mark(numbers, sheet.separator)
        self.read = {n: cells.reader(n, p, self.decimal) for n, p in self.space.parameters.items()}
        self.bounds = [(p.low, p.high) for p in self.space.parameters.values() if type(p) is Real]
        self.flat = {
            name
            for name, kind in self.kinds.items()
            if all(type(f) is Numbers and f.columns and len(f.shape) < 2 for f in kind.fields)
        }
        self.kind = _one_of("feedback", list(self.kinds))
        self.status = _one_of("status", STATUSES)
        self.by_name = {name: self._winners_are_names(name, sheet) for name in self.voted}
        self.stated = {
            column
            for field in fields
            if isinstance(field, Outcome) and (column := field.name) in self.at
            if any(votes.is_probability(row[self.at[column]]) for _, row in sheet.rows)
        }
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
        if any(votes.is_probability(c) and not votes.sides_named(c, named) for _, c, named in rows):
            return False
        is_export = {"id", "feedback", "status"} <= self.at.keys()
        if is_export and all(fold(c) in OUTCOMES or votes.is_probability(c) for _, c, _ in rows):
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
        if kind.order:
            raise ValueError(f"{QUESTION} is blank: fill it in on each option's row")
        shown = None
        if SHOWN in self.told:
            read = partial(questions.shown_from_letters, points=kind.points)
            shown = self._cell(row, self.told[SHOWN], read)
        points = [self._point(row, columns) for columns in self.settings[kind.name]]
        if not (self.counted and kind.name in self.voted):
            return [self._record(kind, row, points, self._result(kind, row, points), shown)]
        records = []
        for result, times in self._votes(kind, row, points):
            records += [replace(self._record(kind, row, points, result, shown), id=0)] * times
        return records

    def _point(self, row: Cells, columns: dict[str, str]) -> Params:
        """Plain reals within their bounds need no further check."""
        if len(self.bounds) == len(columns):
            numbers = cells.ordinary([*map(row.get, columns.values())], self.decimal)
            pairs = zip(numbers or (), self.bounds, strict=False)
            if numbers and all(low <= x <= high for x, (low, high) in pairs):
                return dict(zip(columns, numbers, strict=True))
        return {name: self._cell(row, column, self.read[name]) for name, column in columns.items()}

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
        self,
        kind: ResultSchema,
        row: Cells,
        points: list[Params],
        result: Any,
        shown: list[int] | None,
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
            voter=self._cell(row, self.told[VOTER], questions.voter)
            if VOTER in self.told
            else None,
            shown=shown,
            readings=self._limits(kind, row) if self.limits and status != "pending" else None,
            noise=self._noise(kind, row) if result is not None else None,
            note="" if is_blank(row.get("note")) or status == "done" else str(row["note"]),
        )

    def _told(self, cell: Any) -> Any:
        """A number or JSON, or None if it is missing."""
        told = None if is_missing(cell) else cells.as_number(cell, self.decimal)
        return cells.as_result(told) if isinstance(told, str) else told

    def _limits(self, kind: ResultSchema, row: Cells) -> dict[str, Any] | None:
        def read(name: str, cell: Any) -> dict[str, Any]:
            return self.check_limits({name: self._told(cell)}, kind.points).get("readings", {})

        found = (self._cell(row, name, partial(read, name)) for name in self.limits)
        return {name: told for each in found for name, told in each.items()} or None

    def _noise(self, kind: ResultSchema, row: Cells) -> Any:
        def read(cell: Any) -> Any:
            kind.noise_of(told := self._told(cell))
            return told

        column = self.told.get("noise")
        if column is None or not any(kind.has_units) or is_missing(row[column]):
            return None
        return self._cell(row, column, read)

    def _result(self, kind: ResultSchema, row: Cells, points: list[Params]) -> Any:
        """As it is stored, or None if there is no reading."""
        own = [*map(row.get, self.readings[kind.name])] if kind.name in self.flat else []
        if numbers := cells.ordinary(own, self.decimal):
            rest = iter(numbers)
            return kind.join(
                [[*islice(rest, *f.shape)] if f.shape else next(rest) for f in kind.fields]
            )
        filled = [c for c in self.readings[kind.name] if not is_missing(row.get(c))]
        if filled and self.named and self.by_name.get(kind.name):
            side = partial(votes.winner, points=points, name=self.named, options=self.like_sides)
            return self._cell(row, filled[0], side)
        if filled and filled != ["result"]:
            parts = [self._part(field, row) for field in kind.fields]
            return self._cell(row, filled[0], lambda _: kind.parse(kind.join(parts)))
        if is_missing(row.get("result")):
            return None
        return self._cell(row, "result", lambda cell: kind.parse(self._told(cell)))

    def _part(self, field: Field, row: Cells) -> Any:
        def read(cell: Any) -> Any:
            if is_missing(cell):
                return None
            if numeric:
                return number(field.name, cells.as_number(cell, self.decimal))
            return votes.outcome(cell, field.name in self.stated)

        numeric = isinstance(field, Numbers)
        entries = [self._cell(row, column, read) for column in field.columns or ()]
        if len(field.shape) < 2:
            return entries if field.shape else entries[0]
        return np.array(entries, dtype=object).reshape(field.shape).tolist()


class _CellError(ValueError):
    row: Any  # set if it is not the first of its question

    def __init__(self, column: str, error: ValueError) -> None:
        super().__init__(error)
        self.column = column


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
