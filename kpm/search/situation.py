"""What planning needs of a study's history, copied so that planning holds no lock."""

from __future__ import annotations

from typing import NamedTuple

from kpm.feedback.records import Observation
from kpm.space.space import Params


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
