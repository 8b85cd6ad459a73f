"""A record from before a parameter was added, as it reads afterwards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kpm.study.records import Observation, moved
from kpm.study.space.space import Params


def padded(record: Observation, value: Params, shapes: Sequence[list[int]] | None) -> Observation:
    """With this `value` in each point. If its fields now have other `shapes`, it lacks the rest."""
    record = moved(record, [point | value for point in record.points])
    if shapes is None or record.result is None:
        return record

    def grown(whole: Any, filler: Any) -> Any:
        if len(shapes) == 1:
            return _grown(whole, shapes[0], filler, value)
        if not isinstance(whole, list):
            return whole
        return [_grown(part, s, filler, value) for part, s in zip(whole, shapes, strict=True)]

    return replace(record, result=grown(record.result, None), noise=grown(record.noise, 0.0))


def _grown(part: Any, shape: Sequence[int], filler: Any, names: Params) -> Any:
    """One number may stand for all of a field's noise, and so may a dict by parameter."""
    if isinstance(part, dict):
        return part | dict.fromkeys(list(names)[: shape[0] - len(part)], filler)
    if not isinstance(part, list):
        return part
    blank: Any = [] if len(shape) > 1 else filler
    entries = part + [blank] * (shape[0] - len(part))
    return [_grown(entry, shape[1:], filler, names) for entry in entries] if shape[1:] else entries
