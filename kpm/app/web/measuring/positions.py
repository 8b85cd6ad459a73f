"""Knobs that were moved by hand, and the settings that this puts out of reach."""

from __future__ import annotations

from kpm._checks import known_names
from kpm.study import Query, Study
from kpm.study.internal import Core, cells, core_of

SLACK = 1 + 1e-9
"""A step of exactly `max_step` is within reach, whatever its rounding."""


def move(study: Study, texts: dict[str, str]) -> None:
    """Say where the knobs are, given the text of each one's box."""
    chosen = core_of(study).definition.space.chosen
    known_names("parameter", texts, chosen)
    study.set_position({name: cells.reader(name, chosen[name])(x) for name, x in texts.items()})


def is_out_of_reach(core: Core, query: Query) -> bool:
    """Whether new bounds, or a move since it was asked, rule it out. Hold the history still."""
    definition, last = core.definition, core.history.last_move
    if not all(map(definition.space.contains, query.points)):
        return True
    if last is None or not last.places or query.id >= last.next_id:
        return False
    for name, step in definition.max_step.items():
        knob, apart = definition.limits.numeric[name], query.params[name] - last.places[-1][name]
        turn = knob.high - knob.low if knob.periodic else 0
        if abs((apart + turn / 2) % turn - turn / 2 if turn else apart) > SLACK * step:
            return True
    return False
