"""What planning needs of a study's history, copied so that planning holds no lock."""

from __future__ import annotations

from typing import NamedTuple

from kpm.feedback.records import Observation
from kpm.space.space import Params
from kpm.study import position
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
        standing = position.standing(definition, history) if definition.max_step else []
        return cls(seed, context, history.next_id, done, pending, failed, standing)
