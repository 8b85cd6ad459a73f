"""What planning needs of a study's history, copied so that planning holds no lock."""

from __future__ import annotations

from typing import NamedTuple

from kpm.feedback.records import Observation
from kpm.space.space import Params
from kpm.study.definition.definition import Definition
from kpm.study.storage.history import History


class Situation(NamedTuple):
    """A study at one moment, in one context.

    Attributes:
        number: The id of the next query.
        standing: Where the machine may stand, the likeliest last, if its steps are limited.
        voter: Who is to answer the next query, if that is known.
    """

    seed: int
    context: Params
    number: int
    done: list[Observation]
    pending: list[Observation]
    failed: list[Observation]
    standing: list[Params]
    voter: str | None = None

    @classmethod
    def of(cls, definition: Definition, history: History, seed: int, context: Params) -> Situation:
        """The caller holds `history` still."""
        groups = history.done, history.pending.values(), history.failed.values()
        done, pending, failed = (list(group) for group in groups)
        standing = standing_places(definition, history) if definition.max_step else []
        return cls(seed, context, history.next_id, done, pending, failed, standing)


def standing_places(definition: Definition, history: History, ahead: bool = True) -> list[Params]:
    """Where the machine may stand, the likeliest last: `ahead`, once the pending queries are set.

    Results added before the first query may be old ones, so `start` overrules them. A query that
    was dropped may or may not have been set. One from before a move counts only if it ends after.
    """
    places = [] if definition.start is None else [definition.start]
    known = definition.start is None
    if (move := history.last_move) is not None:
        places, known = move.places, True
    for record in history.records.values():
        waiting, dropped = record.status == "pending", record.id in history.dropped
        if (
            move
            and record.id < move.next_id
            and (waiting or dropped or not move.precedes(record.id))
        ):
            continue
        if (known := known or bool(record.reason)) and (ahead or not waiting):
            places = record.points + places if dropped else record.points
    return places
