"""Changing what a query was told, and withdrawing the pending queries that relied on it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from kpm._checks import known_names, mapping, voter_name
from kpm.feedback.records import Observation, Query
from kpm.feedback.schema import NoReading
from kpm.study.core import Core


def correct(core: Core, query: Query | int, given: Mapping[str, Any]) -> Observation:
    """Store a correction. `given` has the arguments of `Study.correct` that were not left out."""
    with _revising(core, query) as old:
        if core.history.awaits(old):
            raise ValueError(f"query {old.id} has no result to correct: tell it one")
        if old.status == "retracted" and (heir := _successor(core, old)):
            raise ValueError(
                f"query {old.id} is retracted, and query {heir.id} has taken its place: "
                "correct that one, or add a new result"
            )
        definition, context = core.definition, mapping("context", given.get("context", {}))
        known_names("context", context, definition.space.contexts)
        readings = given.get("readings", {})
        if isinstance(readings, Mapping):
            readings = {**(old.readings or {}), **readings}
        core.history.correct(
            old.id,
            definition.space.check(context, list(context)),
            _outcome(core, old, given) | definition.limit_readings(readings, len(old.points)),
        )
    return core.history.records[old.id]


def undo(core: Core, query: Query | int) -> None:
    """Take back the query's last correction or, if it has none, retract it."""
    with _revising(core, query) as record:
        if core.history.corrections.get(record.id):
            core.history.revert(record.id)
        else:
            core.history.retract(record)


def retract(core: Core, query: Query | int) -> None:
    with _revising(core, query) as record:
        core.history.retract(record)


def _outcome(core: Core, old: Observation, given: Mapping[str, Any]) -> dict[str, Any]:
    """The checked fields of the corrected record, but for its context and its limits' readings."""
    told = {n: given.get(n, getattr(old, n)) for n in ("result", "noise", "voter", "shown")}
    if "failed" not in given and ("result" in given or old.status == "done"):
        try:
            return core.definition.schema(old.feedback).outcome(**told)
        except NoReading:
            raise ValueError(
                f"that leaves query {old.id} no reading: correct it to failed"
            ) from None
    if "failed" not in given and old.status == "retracted":
        raise ValueError(f"query {old.id} is retracted: to make it count, give its result")
    if extra := [name for name in ("result", "noise", "shown") if given.get(name) is not None]:
        raise ValueError(f"query {old.id} would be failed, and so takes no {extra[0]}")
    if not isinstance(note := given.get("failed", old.note), str):
        raise ValueError(f"failed must be text that says why, not {note!r}")
    return {"status": "failed", "note": note, "voter": voter_name(told["voter"])}


def _successor(core: Core, old: Observation) -> Observation | None:
    """A later record that repeats this one, as a correction did in formats 1 and 2.

    It was added or asked again, and so has no reasons of its own.
    """
    for each in (*core.history.done, *core.history.failed.values()):
        same = each.id > old.id and (each.feedback, each.points) == (old.feedback, old.points)
        if same and (each.reason, each.gap) in (("", None), (old.reason, old.gap)):
            return each
    return None


@contextmanager
def _revising(core: Core, query: Query | int) -> Iterator[Observation]:
    """A transaction on one record. If it changes a safe limit's reading, nothing stays pending.

    The pending queries were judged safe on the strength of the old reading.
    """
    history = core.history
    with history.transaction():
        old = history.find(query)
        yield old
        if _safe_readings(core, old) != _safe_readings(core, history.records[old.id]):
            for number in list(history.pending):
                history.withdraw(number)


def _safe_readings(core: Core, record: Observation) -> list[Any]:
    """Each safe limit's readings that count, with the settings at which they were taken."""
    limits = () if record.status == "retracted" else core.definition.measured.values()
    read = [(limit.name, limit.told(record)) for limit in limits if limit.safe]
    return [(name, told, record.points) for name, told in read if told is not None]
