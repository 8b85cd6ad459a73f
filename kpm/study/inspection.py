"""A study's model as plots and the page look at it. Nothing here changes the study."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from scipy.special import ndtr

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

AVERAGED = 256


def means(core: Core, unit_x: Array, origins: Array | None) -> Array:
    """The objective's mean at unit points, less that at `origins`, in the user's units."""
    with core.fitted({}) as now:
        return now.fit.expected(unit_x) - (0 if origins is None else now.fit.expected(origins))


def stds(core: Core, unit_x: Array, origins: Array | None) -> Array:
    """The standard deviation of the objective at unit points, less that at `origins`."""
    with core.fitted({}) as now:
        return now.fit.moments(unit_x, origins)[1]


def output(core: Core, name: str, params: Params) -> tuple[float, float] | None:
    """An output's mean and standard deviation at a setting, unless the model lacks it."""
    with core.fitted({}) as now, suppress(ValueError):
        mean, std = now.fit.output(name, core.definition.space.encode([params]))
        return float(mean[0]), float(std[0])
    return None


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


def yardstick(core: Core, context: Params) -> tuple[str, Array]:
    """What the recommendation is measured against, and unit points whose mean stands for that.

    A local search knows too little of the whole space to say what an average setting gives.
    """
    with core.fitted(context) as now:
        if now.method.goal.local:
            first = now.situation.done[0].params | context
            return "the first setting tried", core.definition.space.encode([first])
        answers = now.answers()
        return "an average setting", answers.region.spread(AVERAGED, answers.rng)


def wins(core: Core, unit_x: Array, rivals: Array) -> Array:
    """In a study of votes alone, the share of them that each unit point takes from its rival.

    The voter is a new one, and the noise on a difference sets the unit of the objective.
    """
    with core.fitted({}, voter="") as now:
        mean, std = now.fit.moments(unit_x, rivals)
        return ndtr(now.fit.data.setup.sign * mean / np.hypot(1, std))


def surprise(core: Core, query: Query, result: Any, readings: Mapping[str, Any]) -> str:
    """Why a query's result or its limits' readings are far from all that was expected, or ""."""
    definition = core.definition
    with core.fitted({}) as now:
        kind, x = definition.schema(query.feedback), definition.space.encode(query.points)
        doubts = [now.fit.surprise(kind.name, x, kind.readings(kind.parse(result)))]
        for name, told in readings.items():
            fit, limit = now.fit.data.outputs[name], definition.measured_kinds[name]
            for point, one in zip(x, told if len(x) > 1 else [told], strict=True):
                if doubt := fit.surprise(name, point[None], limit.readings(one)):
                    doubts.append(f"For {name}, the {doubt}")
    return " ".join(filter(None, doubts))


@torch.no_grad()
def operators(definition: Definition, kind: str, unit_x: Array) -> Sequence[Functionals]:
    """What each field of one query reads. With no stencil, the objective shows at its setting."""
    builder, x = FunctionalBuilder(definition.space, None), torch.tensor(unit_x)[None]
    observed = definition.kinds[kind].feedback.observe(builder, x)
    return [observed] if isinstance(observed, Functionals) else observed
