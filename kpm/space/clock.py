"""Time as a context. It has no bounds of its own: the times of the results set its scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kpm._checks import number
from kpm.space.parameters import Context, Real

TICKS = 9
"""The usual time between results is the median of the first so many intervals."""

FIRST_SPAN = 64
"""In those ticks: the span of time until it is outgrown, and doubled. Less would forget at once."""


class Time(Real):
    """The parameter of a `Clock`. Its bounds follow the results, so they are not stored."""

    @classmethod
    def holding(cls, times: Sequence[float]) -> Time:
        first, last = min(times, default=0.0), max(times, default=0.0)
        if first == last:
            return cls(first, last)
        span = FIRST_SPAN * tick(times)
        return cls(first, first + span * 2 ** max(np.ceil(np.log2((last - first) / span)), 0))

    def _check(self, name: str, value: Any) -> Any:
        return number(name, value)

    def _describe(self) -> dict[str, Any]:
        return {"type": "Clock"}

    def __repr__(self) -> str:
        return "Clock()"


@dataclass(frozen=True, init=False, repr=False)
class Clock(Context):
    """A context along which the optimum drifts and jumps. Give it as a number, in any unit.

    With a `Screen` that shows one spot, the study follows the spot's path, and takes an image when
    its doubt is worth the lost output. Otherwise old results count for less, at a learned rate.

    Raises:
        ValueError: In `Study`, if the space has two.

    Examples:
        >>> study = kpm.Study({"x": (0, 1), "time": kpm.Clock()}, kpm.Value())
        >>> study.ask(context={"time": 1.7e9}).params["time"]
        1700000000.0
    """

    def __init__(self) -> None:
        super().__init__(Time.holding([]))

    def __repr__(self) -> str:
        return "Clock()"


def tick(times: Sequence[float]) -> float:
    """The usual time between these, which is infinite while they are all the same."""
    intervals = np.diff(np.unique(times))[:TICKS]
    return float(np.median(intervals)) if len(intervals) else np.inf
