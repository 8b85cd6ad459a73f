"""A study's records, as replayed from its database. Only this module knows the events."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

from kpm.feedback.records import Observation, Query, observation, study_of
from kpm.space.space import Params, Space
from kpm.study.storage.database import Database
from kpm.study.storage.interrupts import ctrl_c_deferred
from kpm.study.storage.padding import padded

MAX_RECORDS = 100_000


class Move(NamedTuple):
    """Word of where the machine stands, the likeliest last, which came without a reading.

    Attributes:
        next_id: That of the first query after it.
        pending: The queries that were pending then.
    """

    places: list[Params]
    next_id: int
    pending: frozenset[int]

    def precedes(self, number: int) -> bool:
        """Whether this query, if it has ended, did so afterwards."""
        return number >= self.next_id or number in self.pending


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
            if record.status != "pending":
                raise ValueError(
                    f"query {record.id} is already {record.status}: "
                    "to correct a result, retract it and add the right one"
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
                    f"{len(opened):,} more rows pass the limit of {MAX_RECORDS:,} for a study"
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
            if (record := self.find(query)).status == "retracted":
                raise ValueError(f"query {record.id} is already retracted")
            self._write(event="close", id=record.id, status="retracted")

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
        if event == "parameter":
            self._extend(**body)
            return
        if event == "bounds":
            self.spaces, self.epoch = [*self.spaces, Space.restore(body["space"])], self.seq
            return
        if event == "move":
            self.last_move = Move(body["places"], self.next_id, frozenset(self.pending))
            return
        if event == "claim":
            self.runs[body["id"]] = body["run"]
            return
        old = self.records.get(body["id"])
        if "params" in body:  # format 1 had two points at most
            body["points"] = [*filter(None, (body.pop("params"), body.pop("other", None)))]
        new = replace(old, **body) if old else observation(**body, study=self.identity)
        self.records[new.id] = new
        if old and old.status == "done":
            self.done, self.epoch = [o for o in self.done if o is not old], self.seq
        if (not old or old.status == "pending") and new.status != "pending":
            self.closed.append(new.id)
            if new.status == "retracted":
                self.dropped.add(new.id)
        if new.status == "done":
            self.done.append(new)
        for status, group in (("pending", self.pending), ("failed", self.failed)):
            if new.status == status:
                group[new.id] = new
            else:
                group.pop(new.id, None)

    def _extend(self, definition: dict[str, Any], value: Params, shapes: dict[str, Any]) -> None:
        self.spaces, self.epoch = [*self.spaces, Space.restore(definition["space"])], self.seq
        self.added = self.added | value
        if move := self.last_move:
            self.last_move = move._replace(places=[place | value for place in move.places])
        self.definitions[len(definition["space"])] = definition
        new = {i: padded(old, value, shapes) for i, old in self.records.items()}
        self.records, self.done = new, [new[record.id] for record in self.done]
        self.pending, self.failed = (
            {i: new[i] for i in ids} for ids in (self.pending, self.failed)
        )
