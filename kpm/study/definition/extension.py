"""A definition in a space that has gained parameters since it was made."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from kpm.feedback.fields import Field
from kpm.feedback.offsets import Stencil, widened
from kpm.feedback.schema import ResultSchema
from kpm.space.space import Params, Space
from kpm.study.definition.definition import Definition


def within(definition: Definition, space: Space, added: Params) -> Definition:
    """The definition in this space. `added` holds the earlier value of each new parameter."""
    old = definition.space
    if len(space.parameters) == len(old.parameters):
        return replace(definition, space=space)
    widen, stencil = partial(widened, old=old, new=space), definition.objective
    start = {name: added[name] for name in space.chosen if name not in old.parameters}
    if prior := definition.prior:
        value = {name: added[name] for name in space.parameters if name not in old.parameters}
        prior = {**prior, "points": [point | value for point in prior["points"]]}
    return replace(
        definition,
        prior=prior,
        simulation=definition.simulation and partial(_of_some, definition.simulation, old),
        space=space,
        feedback=[kind.with_offsets(widen) for kind in definition.kinds.values()],
        objective=stencil and Stencil(widen(stencil.offsets), stencil.weights),
        start=definition.start and definition.start | start,
    )


def _of_some(function: Callable[[Params], Any], space: Space, params: Params) -> Any:
    """A function that was written for an earlier `space` is given only those parameters."""
    return function({name: params[name] for name in space.parameters})


Shapes = dict[str, list[list[int]]]


def grown_shapes(old: Definition, new: Definition) -> dict[str, Shapes]:
    """The new shapes of the fields of each kind, and each limit, that has gained entries."""
    return {
        "feedback": _grown(old.kinds, new.kinds),
        "limits": _grown(old.measured_kinds, new.measured_kinds),
    }


def _grown(old: Mapping[str, ResultSchema], new: Mapping[str, ResultSchema]) -> Shapes:
    shapes = {}
    for name, kind in new.items():
        before = old[name].fields
        if len(before) != len(kind.fields) or not all(map(_begins, before, kind.fields)):
            raise ValueError(f"the old results of {name} would not be the start of its new ones")
        if [f.shape for f in before] != [f.shape for f in kind.fields]:
            shapes[name] = [list(f.shape) for f in kind.fields]
    return shapes


def _begins(old: Field, new: Field) -> bool:
    """Whether each entry of the old field keeps its place."""
    before, after = (getattr(field, "labels", None) or [] for field in (old, new))
    fits = len(old.shape) == len(new.shape) and all(map(int.__le__, old.shape, new.shape))
    return fits and after[: len(before)] == before
