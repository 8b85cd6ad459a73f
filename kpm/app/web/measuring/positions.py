"""Knobs that were moved by hand, and the settings that this puts out of reach."""

from __future__ import annotations

from kpm._checks import known_names
from kpm.study import Query, Real, Study
from kpm.study.internal import Core, cells, core_of, position


def move(study: Study, texts: dict[str, str]) -> None:
    """Say where the knobs are, given the text of each one's box."""
    chosen = core_of(study).definition.space.chosen
    known_names("parameter", texts, chosen)
    params = {name: cells.reader(name, chosen[name])(text) for name, text in texts.items()}
    for name, value in params.items():
        if isinstance(knob := chosen[name], Real) and not knob.low <= value <= knob.high:
            raise ValueError(
                f"The position is not set: {name} is {value:g}, but its range is {knob.low:g} to "
                f"{knob.high:g}. Correct the number, or move the knob back into its range."
            )
    study.set_position(params)


def is_out_of_reach(core: Core, query: Query) -> bool:
    """Whether new bounds, or a move since it was asked, rule it out. Hold the history still."""
    inside = all(map(core.definition.space.contains, query.points))
    return not inside or position.is_out_of_reach(core.definition, core.history, query)
