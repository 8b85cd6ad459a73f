"""A study's records, as replayed from its database. Only this module knows the events."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

from kpm._checks import fold
from kpm.feedback.records import Observation, Query, moved, observation, study_of
from kpm.space.space import Params, Space
from kpm.study.storage.database import Database
from kpm.study.storage.interrupts import ctrl_c_deferred
from kpm.study.storage.padding import padded

MAX_RECORDS = 100_000

UNTOLD: dict[str, Any] = {"note": ""}
UNTOLD |= dict.fromkeys(["result", "noise", "voter", "shown", "readings"])
"""The fields of a record that a correction replaces, as they are where it gives none."""


class Move(NamedTuple):
    """Word of where the machine stands, the likeliest last, which came without a reading.

    Attributes:
        next_id: That of the first query after it.
        pending: The queries that were pending then.
    """

    places: list[Params]
    next_id: int
    pending: frozenset[int]


class Correction(NamedTuple):
    """The number of the event that corrected a record, and the record as it was before."""

    seq: int
    before: Observation


class History:
    """Every query and result, up to date after `sync`.

    Attributes:
        added: For each parameter that was added later, the value that it had until then.
        definitions: The description of the study after each of those, by its number of parameters.
        records: All of them, by id.
        done: Those with a result, in the order told.
        pending: Those that await one, by id.
        failed: Those that failed, by id.
        closed: The ids of all that are not pending, in the order in which they ceased to be.
        dropped: The ids that were retracted while pending.
        withdrawn: Those of them that the study itself dropped. They may still be told a result.
        corrections: For each corrected record, those that have not been undone, the latest last.
        undoable: An id for each result, failure and correction that stands, the latest last.
        originals: For each query that was asked again, the id under which it was first asked.
        runs: For queries asked by `optimize`, the run that last took each on.
        spaces: The space, and then each change of its bounds.
        last_move: The latest word of where the machine stands, if any.
        epoch: The last event after which the model had to start again.
    """

    def __init__(self, database: Database, space: Space, identity: str) -> None:
        self.database, self.identity, self.spaces = database, identity, [space]
        self._forget()
        self.sync()

    def _forget(self) -> None:
        """Replay from the start at the next `sync`."""
        self._held = False
        self.added: Params = {}
        self.definitions: dict[int, dict[str, Any]] = {}
        self.records: dict[int, Observation] = {}
        self.pending: dict[int, Observation] = {}
        self.failed: dict[int, Observation] = {}
        self.done: list[Observation] = []
        self.closed: list[int] = []
        self.dropped: set[int] = set()
        self.withdrawn: set[int] = set()
        self.corrections: dict[int, list[Correction]] = {}
        self.undoable: list[int] = []
        self.originals: dict[int, int] = {}
        self._voters: dict[str, str] = {}
        self.runs: dict[int, str] = {}
        self.last_move: Move | None = None
        self.spaces, self.seq, self.epoch = self.spaces[:1], 0, 0
        self._present: tuple[Space, Space, int] | None = None

    def sync(self) -> History:
        """Apply the events that are new."""
        with self.database.lock:
            events = self.database.since(self.seq)
            try:
                for self.seq, event in events:
                    self._apply(**event)
            except BaseException:
                self._forget()
                raise
        return self

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Everything written inside is stored together or not at all, and no one else writes."""
        with self.database.lock:
            before = self.seq
            try:
                with self.database.transaction():
                    before = self.sync().seq
                    yield
            except BaseException:
                if self.seq != before:  # what was applied may have been rolled back
                    self._forget()
                raise

    @contextmanager
    def current(self) -> Iterator[History]:
        """Up to date, and left alone by other threads. An inner block does not read the file."""
        with ctrl_c_deferred(), self.database.lock:
            if self._held:
                yield self
                return
            try:
                self.sync()._held = True
                yield self
            finally:
                self._held = False

    @property
    def space(self) -> Space:
        """The latest of `spaces`, with a clock that spans the results."""
        given, space, seq = self._present or (None, None, None)
        if space is None or given is not self.spaces[-1]:
            space = self.spaces[-1]
        if seq != self.seq:
            space = space.holding(record.params for record in self.done)
        self._present = self.spaces[-1], space, self.seq
        return space

    @property
    def next_id(self) -> int:
        return len(self.records) + 1

    def find(self, query: Query | int) -> Observation:
        if isinstance(query, Query) and study_of(query) != self.identity:
            raise ValueError(f"query {query.id} belongs to another study")
        number = query.id if isinstance(query, Query) else query
        if (
            isinstance(number, bool)
            or not isinstance(number, Integral)
            or number not in self.records
        ):
            raise ValueError(
                f"unknown query id {number!r}: this study has {len(self.records)} queries"
            )
        return self.records[int(number)]

    def awaits(self, record: Observation) -> bool:
        """Whether it can be told a result. A withdrawn query may have been measured already."""
        return record.status == "pending" or record.id in self.withdrawn

    def voter(self, name: str | None) -> str | None:
        """The first spelling of this name. Letter case and spacing do not tell voters apart."""
        return name and self._voters.get(fold(name), name)

    def open(self, feedback: str, points: Sequence[Params], **why: Any) -> Observation:
        """Record a new pending query, with the other fields of `Query` that it has."""
        with self.transaction():
            if (number := self.next_id) > MAX_RECORDS:
                raise ValueError(f"this study is at the limit of {MAX_RECORDS:,} queries")
            self._write(event="open", id=number, feedback=feedback, points=points, **why)
            return self.records[number]

    def close(self, query: Query | int, **outcome: Any) -> Observation:
        """Give a pending query its `status`, and its `result` or `note`."""
        with self.transaction():
            record = self.find(query)
            if not self.awaits(record):
                raise ValueError(
                    f"query {record.id} is already {record.status}: change it with correct()"
                )
            self._write(event="close", id=record.id, **outcome)
            return self.records[record.id]

    def record_all(
        self, opened: Sequence[Mapping[str, Any]], closed: Sequence[tuple[int, Mapping[str, Any]]]
    ) -> None:
        """As `open` for each of `opened` and then `close` by id, but many times quicker.

        The arguments are checked, in JSON's types, and not used again. The ids start at `next_id`.
        """
        with self.transaction():
            if len(self.records) + len(opened) > MAX_RECORDS:
                raise ValueError(
                    f"{len(opened):,} more rows exceed the limit of {MAX_RECORDS:,} for a study"
                )
            opens = {
                number: {"event": "open", "id": number, **query}
                for number, query in enumerate(opened, self.next_id)
            }
            closes: list[dict[str, Any]] = []
            last = 0
            for number, outcome in closed:  # while they close in order, one event does for both
                if not closes and number > last and number in opens:
                    opens[last := number].update(outcome)
                else:
                    closes.append({"event": "close", "id": number, **outcome})
            events = [*opens.values(), *closes]
            self.database.append(*events)
            for event in events:
                self.seq += 1
                self._apply(**event)

    def extend(self, definition: dict[str, Any], value: Params, shapes: dict[str, Any]) -> None:
        """Add a parameter that had this `value`. Some kinds and limits then have other `shapes`."""
        self._write(event="parameter", definition=definition, value=value, shapes=shapes)

    def retract(self, query: Query | int) -> None:
        with self.transaction():
            if (record := self.find(query)).status == "retracted" and not self.awaits(record):
                raise ValueError(f"query {record.id} is already retracted")
            self._write(event="close", id=record.id, status="retracted")

    def withdraw(self, number: int) -> None:
        """Drop a pending query that may no longer be safe."""
        self._write(event="withdraw", id=number)

    def correct(self, number: int, context: Params, outcome: Mapping[str, Any]) -> None:
        """Replace all that a query was told by this checked `outcome`, and some of its context."""
        self._write(event="correct", id=number, context=context, **outcome)

    def revert(self, number: int) -> None:
        """Take back the last of a record's `corrections`."""
        self._write(event="revert", id=number)

    def claim(self, number: int, run: str) -> None:
        self._write(event="claim", id=number, run=run)

    def move(self, places: Sequence[Params]) -> None:
        self._write(event="move", places=places)

    def rebound(self, space: Space) -> None:
        self._write(event="bounds", space=space.describe())

    def _write(self, **event: Any) -> None:
        with self.transaction():
            self.database.append(event)
            self.sync()

    def _apply(self, event: str, **body: Any) -> None:
        if name := body.get("voter"):
            body["voter"] = self._voters.setdefault(fold(name), name)
        match event:
            case "parameter":
                self._extend(**body)
            case "bounds":
                self.spaces, self.epoch = [*self.spaces, Space.restore(body["space"])], self.seq
            case "move":
                self.last_move = Move(body["places"], self.next_id, frozenset(self.pending))
            case "claim":
                self.runs[body["id"]] = body["run"]
            case "open":
                self._open(**body)
            case "close":
                old = self.records[body["id"]]
                if points := body.pop("readback", None):
                    old = replace(moved(old, points), asked=old.points)
                self._close(replace(old, **body))
            case "withdraw":
                self._close(replace(self.records[body["id"]], status="retracted"))
                self.withdrawn.add(body["id"])
            case "correct":
                old, context = self.records[body["id"]], body.pop("context")
                self.corrections.setdefault(old.id, []).append(Correction(self.seq, old))
                self.undoable.append(old.id)
                new = replace(old, **UNTOLD | body)
                self._revise(moved(new, [point | context for point in old.points]))
            case "revert":
                del self.undoable[-1 - self.undoable[::-1].index(body["id"])]
                self._revise(self.corrections[body["id"]].pop().before)

    def _open(self, original: int | None = None, **body: Any) -> None:
        if "params" in body:  # format 1 had two points at most
            body["points"] = [*filter(None, (body.pop("params"), body.pop("other", None)))]
        record = observation(**body, study=self.identity)
        self.records[record.id] = self.pending[record.id] = record
        if original is not None:
            self.originals[record.id] = original
        if record.status != "pending":
            self._close(record)

    def _close(self, record: Observation) -> None:
        """End a query that awaits its result, or retract one that has ended."""
        number = record.id
        if number in self.withdrawn:
            self.withdrawn.remove(number)
            self.dropped.remove(number)
            self.closed.remove(number)
        elif self.pending.pop(number, None) is None:
            self.corrections.pop(number, None)
            self.undoable = [i for i in self.undoable if i != number]
            self._revise(record)
            return
        self.records[number] = record
        self.closed.append(number)
        if record.status == "retracted":
            self.dropped.add(number)
            return
        self.undoable.append(number)
        if record.status == "done":
            self.done.append(record)
        else:
            self.failed[number] = record

    def _revise(self, record: Observation) -> None:
        """Put it in the place of the ended query with its id."""
        old, self.records[record.id] = self.records[record.id], record
        if any(each.status == "done" or each.readings for each in (old, record)):
            self.epoch = self.seq
        if record.status == "retracted":  # many times quicker than to regroup
            self.done = [each for each in self.done if each is not old]
            self.failed.pop(record.id, None)
        else:
            self._regroup()

    def _regroup(self) -> None:
        ended = [self.records[number] for number in self.closed]
        self.done = [record for record in ended if record.status == "done"]
        self.failed = {record.id: record for record in ended if record.status == "failed"}

    def _extend(self, definition: dict[str, Any], value: Params, shapes: dict[str, Any]) -> None:
        self.spaces, self.epoch = [*self.spaces, Space.restore(definition["space"])], self.seq
        self.added = self.added | value
        if move := self.last_move:
            self.last_move = move._replace(places=[place | value for place in move.places])
        self.definitions[len(definition["space"])] = definition
        self.records = {i: padded(old, value, shapes) for i, old in self.records.items()}
        self.pending = {i: self.records[i] for i in self.pending}
        for made in self.corrections.values():
            made[:] = [Correction(seq, padded(before, value, shapes)) for seq, before in made]
        self._regroup()
