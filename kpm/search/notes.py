"""Why a recommendation deserves doubt, in words. The fit adds what only it can know."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kpm.feedback.records import Voter
from kpm.search import candidates
from kpm.search.goals import Goal
from kpm.search.limits import PROBABLE, Limits
from kpm.search.region import Region
from kpm.space.parameters import Array, Real
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.diagnostics import BADLY
from kpm.surrogates.fit import Fit

FAR = 0.1
"""A setting this far from every one tried, along some axis of the unit cube, is a guess."""

NAMED = 5
"""The most careless voters that a note names. The report lists them all."""


def note(fit: Fit, region: Region, goal: Goal, point: Array) -> str:
    data, limits = fit.data, candidates.limits_of(next(fit.members(region.context)))
    if is_used_up(data):
        own = [f"The space is used up: all {_allowed(data):,.0f} settings have been tried."]
    else:
        own = [about_careless(fit.voters()), *fit.notes(point), *_guesses(data, goal, point)]
    return " ".join(
        dict.fromkeys(filter(None, [*_limits(data, limits, point), *own, _unheld(data)]))
    )


def _guesses(data: Dataset, goal: Goal, point: Array) -> Iterator[str]:
    task, space = data.setup.task, data.setup.space

    def is_new(point: Array) -> bool:
        moves = space.moves(point, data.tried)[:, space.continuous | space.fixed]
        return bool(np.abs(moves).max(1, initial=0).min() > FAR + data.footprints.max())

    tests = data.informative if len(data.tried) >= space.size else 0  # only repeats are left
    if max(data.rows, tests) <= space.width + 1:
        yield "There are too few results to have tested the model."
    if is_new(point):
        yield "This extrapolates: no setting near it has been tried."
    start = space.encode([] if task.start is None or space.contexts else [task.start])
    if goal.local and len(start) and is_new(task.known.repair(start, {})[0]):
        yield "No result is near the start, so this may be another basin's optimum."
    for name in (name for name in space.contexts if name != space.clock):
        seen, now = data.tried[:, space.columns[name]], point[space.columns[name]]
        if not (seen.min(0) - FAR <= now).all() or not (now <= seen.max(0) + FAR).all():
            yield f"This extrapolates: no result has a {name!r} near this one."
    if space.clock and point[at := space.columns[space.clock]] > data.tried[:, at].max() + FAR:
        yield f"This extrapolates: no result has a {space.clock!r} near this one."


def _limits(data: Dataset, limits: Limits, point: Array) -> Iterator[str]:
    if (chance := limits.probability(point[None])[0]) < PROBABLE:
        yield f"No setting is known to be within the limits: this one has a chance of {chance:.0%}."
    for limit, fit, *_ in limits.sides:
        if fit.inflation > BADLY and not (fit.data.tried == point).all(1).any():
            name = repr(limit.name)
            yield f"The limit {name} has been predicted badly, and was not read at this setting."
    space = data.setup.space
    stuck = [
        repr(name)
        for name in (space.chosen if limits.guards and data.told > 1 else ())
        if 1 < space.axes[name].size < np.inf
        and not np.ptp(data.tried[:, space.columns[name]], 0).any()
    ]
    if stuck:
        yield (
            f"Only one value of {', '.join(stuck)} has been tried, as no other is known to be "
            "safe: add() a result from one that is."
        )


def _unheld(data: Dataset) -> str:
    """A parameter that has always been fixed has no scale, so the model cannot see it change."""
    space = data.setup.space
    for name, real in space.chosen.items():
        if isinstance(real, Real) and np.isinf(space.axes[name].span):
            for record in data.results:
                if any(point[name] != real.low for point in record.points):
                    return (
                        f"Query {record.id} counts as if {name!r} were fixed at {real.low:g}: "
                        "if the difference matters, retract it or widen the bounds."
                    )
    return ""


def about_careless(panel: list[Voter]) -> str:
    """The sentence of a note that names voters, or ""."""
    if not (careless := [f"{voter.name} {voter.habit}" for voter in panel if voter.habit]):
        return ""
    more = f", and {len(careless) - NAMED:,} more are as careless" if len(careless) > NAMED else ""
    return f"Some votes count for little: it seems that {', '.join(careless[:NAMED])}{more}."


def is_used_up(data: Dataset) -> bool:
    """Whether every setting has been read, with no sign of noise."""
    space = data.setup.space
    if space.contexts or not data.setup.has_units or data.exact is False or data.has_panel:
        return False
    if space.size > max(len(data.tried), candidates.LISTED):
        return False
    read = data.setup.task.known.holds(data.tried, {}) & space.on_steps(data.tried)
    return 0 < _allowed(data) <= int(np.count_nonzero(read))


def _allowed(data: Dataset) -> int:
    """How many settings of a small space meet the known constraints."""
    return int(data.setup.task.known.allowed(data.setup.space.listing(), {}).sum())
