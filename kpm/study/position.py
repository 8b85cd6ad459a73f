"""Where the machine stands, and what follows from that. Callers hold the history still.

The machine follows the queries in the order of their ids. A move, from `Study.set_position` or a
restore, overrules every query that was asked before it, however late its result is told.
Correcting or retracting a result moves nothing.
"""

from __future__ import annotations

from typing import Any

from kpm._checks import mapping
from kpm.feedback.limit import is_past, values_read
from kpm.feedback.records import Observation, Query, set_points
from kpm.space.space import Params
from kpm.study.definition.definition import Definition
from kpm.study.storage.history import History

SLACK = 1 + 1e-9
"""A step of exactly `max_step` is within reach, whatever its rounding."""


def standing(definition: Definition, history: History) -> list[Params]:
    """Where the machine may stand once the pending queries are set, the likeliest last.

    Results added before the first query may be old ones, so `start` overrules them. A dropped
    query may or may not have been set, and so may one that was asked before a move and ended after.
    """
    places = [] if definition.start is None else [definition.start]
    known = definition.start is None
    if (move := history.last_move) is not None:
        places, known = move.places, True
    for record in history.records.values():
        dropped = record.id in history.dropped
        if move and _is_overruled(history, record):
            later = record.id in move.pending or record.id >= move.next_id
            if later and not dropped and record.status != "pending":
                places = set_points(record) + places
        elif known := known or bool(record.reason):
            places = set_points(record) + (places if dropped else [])
    return places


def is_next(definition: Definition, history: History, query: Query) -> bool:
    """Whether the machine has gone nowhere since this query was planned, if that matters."""
    latest = query.id == history.next_id - 1 and not _is_overruled(history, query)
    return latest or not definition.max_step


def is_out_of_reach(definition: Definition, history: History, query: Query) -> bool:
    """Whether a move since the query was asked has left it more than one step away."""
    move = history.last_move
    if move is None or not move.places or not _is_overruled(history, query):
        return False
    for name, step in definition.max_step.items():
        knob, apart = definition.known.numeric[name], query.params[name] - move.places[-1][name]
        turn = knob.high - knob.low if knob.periodic else 0
        if abs((apart + turn / 2) % turn - turn / 2 if turn else apart) > SLACK * step:
            return True
    return False


def last_good(definition: Definition, history: History) -> Params | None:
    """The last setting with a result within the limits, or else the last move or the start."""
    move, start = history.last_move, definition.start
    asked = (record.id for record in history.records.values() if record.reason)
    first = next(asked, history.next_id) if start and move is None else 0
    for record in reversed(history.done):
        if (
            record.id >= first
            and not _is_overruled(history, record)
            and _is_within(definition, record)
        ):
            return knobs(definition, set_points(record)[-1])
    return knobs(definition, move.places[-1]) if move and move.places else start


def read_back(definition: Definition, asked: Observation, query: Any, told: Any) -> dict[str, Any]:
    """The part of an outcome that says where the knobs really were, checked."""
    if told is None:
        if isinstance(query, Query) and asked.status == "pending" and is_edited(asked, query):
            raise ValueError(
                f"the params of query {asked.id} were edited: tell where the knobs really were as "
                "params=, or tell the query by its id if they were where it asked"
            )
        return {}
    told = list(told) if isinstance(told, list | tuple) else [told]
    if len(told) != len(asked.points):
        raise ValueError(f"give params as a list of {len(asked.points)}, one for each point")
    pairs = zip(asked.points, told, strict=True)
    return {
        "readback": [
            definition.space.check({**old, **mapping("params", new)}) for old, new in pairs
        ]
    }


def is_edited(asked: Query, query: Query) -> bool:
    """Whether this copy of a query has had a value changed since it was asked."""
    pairs = zip(asked.points, query.points, strict=False)
    return any(new[name] != old[name] for old, new in pairs for name in old.keys() & new.keys())


def knobs(definition: Definition, point: Params) -> Params:
    """A setting without its context."""
    return {name: point[name] for name in definition.space.chosen}


def _is_within(definition: Definition, record: Observation) -> bool:
    """Whether no reading at its last point exceeds a limit."""
    limits = definition.measured.values()
    return not any(is_past(each, x) for each in limits for x in values_read(each, record)[-1:])


def _is_overruled(history: History, query: Query) -> bool:
    """Whether it, or the query of which it is a copy, was asked before the last move."""
    move = history.last_move
    return move is not None and history.originals.get(query.id, query.id) < move.next_id
