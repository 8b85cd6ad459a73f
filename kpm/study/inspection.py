"""A study's model as plots and the page look at it. Nothing here changes the study."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from kpm.feedback.builder import FunctionalBuilder
from kpm.feedback.records import Best, Observation, Query
from kpm.functionals import Functionals
from kpm.search import initial_design
from kpm.search.limits import Limits
from kpm.search.loop import Round
from kpm.search.notes import about_careless
from kpm.search.planner import Planner
from kpm.space.parameters import Array
from kpm.space.space import Params
from kpm.study.core import Core
from kpm.study.definition.definition import Definition

__all__ = ["about_careless"]


def means(core: Core, unit_x: Array, origins: Array | None) -> Array:
    """The objective's mean at unit points, less that at `origins`, in the user's units."""
    with core.fitted({}) as now:
        return now.fit.expected(unit_x) - (0 if origins is None else now.fit.expected(origins))


def stds(core: Core, unit_x: Array, origins: Array | None) -> Array:
    """The standard deviation of the objective at unit points, less that at `origins`."""
    with core.fitted({}) as now:
        return now.fit.moments(unit_x, origins)[1]


def next_round(core: Core, context: Params) -> Round | None:
    """The round that `ask` would play next, or None during the initial design."""
    with core.fitted(context) as (method, fit, situation, _):
        return None if initial_design.kind(method, fit) else Planner(method, fit, situation).round()


def centre(core: Core) -> Observation:
    """The result about which a local search stands: the best that it has tried."""
    with core.fitted({}) as now:
        data = next(now.fit.members({})).data
        row = data.trust.distance(data.points).argmin() if data.trust else 0
        return data.results[data.owners[row]]


def sureness(core: Core, context: Params, best: Best) -> float:
    """The recommendation's expected share of the way from an average setting to the optimum."""
    with core.fitted(context) as now:
        return now.answers().sureness(best)


def likely_within_limits(core: Core, unit_x: Array) -> np.ndarray:
    """A mask of the unit points that are no likelier to exceed a measured limit than not to."""
    with core.fitted({}) as now:
        sides = Limits(core.definition, now.fit.data.outputs).sides
        exceeded = [side.excess(unit_x)[0] > 0 for side in sides if not side.is_equality]
        return ~np.any([np.zeros(len(unit_x), dtype=bool), *exceeded], axis=0)


def surprise(core: Core, query: Query, result: Any) -> str:
    """Why this result of a query is far from all that the model expected, or ""."""
    with core.fitted({}) as now:
        kind, x = core.definition.schema(query.feedback), core.definition.space.encode(query.points)
        return now.fit.surprise(kind.name, x, kind.readings(kind.parse(result)))


@torch.no_grad()
def operators(definition: Definition, kind: str, unit_x: Array) -> Sequence[Functionals]:
    """What each field of one query reads. With no stencil, the objective shows at its setting."""
    builder, x = FunctionalBuilder(definition.space, None), torch.tensor(unit_x)[None]
    observed = definition.kinds[kind].feedback.observe(builder, x)
    return [observed] if isinstance(observed, Functionals) else observed
