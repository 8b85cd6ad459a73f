"""A record from before a parameter was added, as it reads afterwards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kpm.feedback.records import Observation, moved
from kpm.space.space import Params


def padded(record: Observation, value: Params, shapes: dict[str, Any]) -> Observation:
    """With this `value` in each point. Where fields now have larger `shapes`, it lacks the rest."""

    def grown(whole: Any, fields: Sequence[list[int]] | None, filler: Any = None) -> Any:
        if fields and len(fields) == 1:
            return _grown(whole, fields[0], filler, value)
        if not fields or not isinstance(whole, list):
            return whole
        return [_grown(part, s, filler, value) for part, s in zip(whole, fields, strict=True)]

    def read(told: Any, fields: Sequence[list[int]] | None) -> Any:
        return [grown(each, fields) for each in told] if record.other else grown(told, fields)

    own, limits = shapes["feedback"].get(record.feedback), shapes["limits"]
    return replace(
        moved(record, [point | value for point in record.points]),
        asked=record.asked and [point | value for point in record.asked],
        result=grown(record.result, own),
        noise=grown(record.noise, own, 0.0),
        readings=record.readings
        and {name: read(told, limits.get(name)) for name, told in record.readings.items()},
    )


def _grown(part: Any, shape: Sequence[int], filler: Any, names: Params) -> Any:
    """One number may stand for all of a field's noise, and so may a dict by parameter."""
    if isinstance(part, dict):
        return part | dict.fromkeys(list(names)[: shape[0] - len(part)], filler)
    if not isinstance(part, list):
        return part
    blank: Any = [] if len(shape) > 1 else filler
    entries = part + [blank] * (shape[0] - len(part))
    return [_grown(entry, shape[1:], filler, names) for entry in entries] if shape[1:] else entries
