"""What the next fit starts from, and the JSON that stores it with each query."""

from __future__ import annotations

import base64
from typing import Any, NamedTuple

import numpy as np

from kpm.space.parameters import Array
from kpm.surrogates.hyperparameters import Values

VERSION = 3
"""Raise it when the model changes. A stored state only saves work: another's is passed over."""


class MemberState(NamedTuple):
    """All that, with the results, makes one model of the ensemble.

    Attributes:
        parameters: Its raw hyperparameters, or None for its prior's.
        scaling: The centre and the scale of its readings.
        fitted: How many results there were at its last refit.
        started: And when it last measured its `axes`, or if it is local, began its descent.
        seen: And when it was last scored.
        score: Its running log score, of which only differences between members mean anything.
        surprise: The running mean of its squared standardised errors, or None before the first.
        sites: For each field that needs them, expectation propagation's sites, packed.
        axes: The axes of its hyperparameters' posterior, packed.
        wild: The results that it has outvoted.
        warp: The warp of the objective, if any.
        damping: Or the knee at which large derivatives begin to count for less.
        metric: W, packed, of determinant 1: its kernel sees x @ W.
        window: For a local model, the results that it holds, the nearest first.
        centre: The unit point that it is centred on.
        span: The typical distance of its results from there, after the metric.
        reach: How far from there it is trusted.
        moves: The last nudge of its hyperparameters.
        exact: Whether it takes readings to be free of noise.
        failures: How many of its steps have gained nothing.
        patience: How many more steps it may take that noise swamps, however it predicts.
        skill: The bits that it tells of each of its nearest votes, given the others.
    """

    parameters: Values | None = None
    scaling: list[float] = [0.0, 0.0]  # noqa: RUF012 (no default is changed in place)
    fitted: int = 0
    started: int = 0
    seen: int = 0
    score: float = 0.0
    surprise: float | None = None
    sites: dict[str, str] = {}  # noqa: RUF012
    axes: str | None = None
    wild: list[int] = []  # noqa: RUF012
    warp: list[float] | None = None
    damping: float | None = None
    metric: str | None = None
    window: list[int] | None = None
    centre: list[float] | None = None
    span: float = 0.0
    reach: float = 0.0
    moves: list[float] | None = None
    exact: bool = False
    failures: int = 0
    patience: int = 0
    skill: float = 0.25


class State(NamedTuple):
    """The ensemble.

    Attributes:
        epoch: The history's, since a retraction or new bounds start the model again.
        told: How many results it has taken in.
        spent: How many results there were when the latest descent ended, or None while it goes on.
        answer: The member whose optimum is recommended.
        limits: The model of each measured limit.
    """

    epoch: int
    members: dict[str, MemberState]
    told: int = 0
    spent: int | None = None
    answer: str = ""
    limits: dict[str, MemberState] = {}  # noqa: RUF012

    def describe(self) -> dict[str, Any]:
        members, limits = (
            {n: s._asdict() for n, s in d.items()} for d in (self.members, self.limits)
        )
        return {**self._asdict(), "members": members, "limits": limits, "version": VERSION}

    @classmethod
    def restore(cls, stored: dict[str, Any] | None, epoch: int) -> State | None:
        """None unless it was stored for this epoch and this model."""
        if not stored or (stored.get("version"), stored.get("epoch")) != (VERSION, epoch):
            return None
        members, limits = (
            {n: MemberState(**s) for n, s in stored[key].items()} for key in ("members", "limits")
        )
        return cls(epoch, members, stored["told"], stored["spent"], stored["answer"], limits)


def pack(array: Array) -> str:
    return base64.b64encode(array.astype("<f8").tobytes()).decode()


def unpack(text: str, rows: int | None = None) -> Array:
    """An array of so many rows, or else a square one."""
    flat = np.frombuffer(base64.b64decode(text), "<f8").copy()
    return flat.reshape(rows := rows or round(len(flat) ** 0.5), len(flat) // rows)
