"""A study's model as plots and the page look at it. Nothing here changes the study."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from kpm.feedback.builder import FunctionalBuilder
from kpm.feedback.records import Best, Observation, Query, Voter
from kpm.functionals import Functionals
from kpm.search import initial_design
from kpm.search.planner import Planner, Round
from kpm.search.recommendation import notes, prediction, recommend
from kpm.search.region import PROBABLE
from kpm.space.parameters import Array
from kpm.space.space import Params
from kpm.study.core import Core
from kpm.study.definition.definition import Definition
from kpm.surrogates.ensemble import neighbourhood

WINDOW = neighbourhood.MOST
"""The most results that a local model under a user's kernel holds."""


def means(core: Core, unit_x: Array, origins: Array | None) -> Array:
    """The objective's mean at unit points, less that at `origins`, in the user's units."""
    with core.fitted({}) as (fit, _):
        return prediction.means(fit, unit_x, origins)


def stds(core: Core, unit_x: Array, origins: Array | None) -> Array:
    """The error of `means`."""
    with core.fitted({}) as (fit, _):
        return prediction.stds(fit, unit_x, origins)


def next_round(core: Core, context: Params) -> Round | None:
    """The round that `ask` would play next, or None during the initial design."""
    with core.fitted(context) as (fit, situation):
        return None if initial_design.kind(fit) else Planner(fit, situation).round()


def centre(core: Core) -> Observation:
    """The result about which a local search stands: the best that it has tried."""
    with core.fitted({}) as (fit, situation):
        return situation.done[fit.data.owners[fit.answer.distance(fit.data.points).argmin()]]


def centre_slope(core: Core) -> Array:
    """The mean's gradient there, in the objective's units over the unit cube."""
    with core.fitted({}) as (fit, _):
        member = fit.answer
        return member.unit * member.mean_and_slope(np.array([member.state.centre]))[1][0]


def sureness(core: Core, context: Params, best: Best) -> float:
    """The recommendation's expected share of the way from an average setting to the optimum."""
    with core.fitted(context) as (fit, situation):
        return recommend.sureness(fit, situation, best)


def about_careless(panel: list[Voter]) -> str:
    """The sentence of `Best.note` that names these voters, or ""."""
    return notes.about_careless(panel)


def is_within_limits(core: Core, params: Params) -> bool:
    """Whether a setting is probably within every measured limit."""
    with core.fitted({}) as (fit, _):
        unit_x = core.definition.space.encode([params])
        return fit.limits is None or bool(fit.limits.probability(unit_x)[0] >= PROBABLE)


def likely_within_limits(core: Core, unit_x: Array) -> np.ndarray:
    """A mask of the unit points that are no likelier to pass a measured limit than not to."""
    with core.fitted({}) as (fit, _):
        sides = [s for s in fit.limits.sides if s.limit.low != s.limit.high] if fit.limits else []
        passed = [side.excess(unit_x)[0] > 0 for side in sides]
        return ~np.any([np.zeros(len(unit_x), dtype=bool), *passed], axis=0)


def surprise(core: Core, query: Query, result: Any) -> str:
    """Why the model finds this result of a query wild, or ""."""
    with core.fitted({}) as (fit, _):
        kind, unit_x = (
            core.definition.schema(query.feedback),
            core.definition.space.encode(query.points),
        )
        return notes.surprise(fit, kind, unit_x, kind.readings(kind.parse(result)))


@torch.no_grad()
def operators(definition: Definition, kind: str, unit_x: Array) -> Sequence[Functionals]:
    """What each field of one query reads. With no stencil, the objective shows at its setting."""
    builder, x = FunctionalBuilder(definition.space, None), torch.tensor(unit_x)[None]
    observed = definition.kinds[kind].feedback.observe(builder, x)
    return [observed] if isinstance(observed, Functionals) else observed
