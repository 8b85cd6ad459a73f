"""Why a recommendation deserves doubt, in words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kpm.feedback.records import Voter
from kpm.feedback.schema import ResultSchema
from kpm.functionals import layout
from kpm.search.candidates import LISTED
from kpm.search.recommendation.prediction import inflation
from kpm.search.region import PROBABLE
from kpm.search.situation import Situation
from kpm.space.parameters import Array, Real
from kpm.surrogates.ensemble.panel import voters
from kpm.surrogates.fit import Fit

BADLY = 3.0
"""Errors this many times those expected mean that the model is wrong, and not just unlucky."""

SLIPS = 2
"""More wild results than this are likelier the model's fault than the user's."""

FAR = 0.1
"""A setting this far from every one tried, along some axis of the unit cube, is a guess."""

FEWEST, FAR_OFF = 3, 10.0
"""After so many results, a number this many times their spread from the forecast is questioned."""

NAMED = 5
"""The most careless voters that a note names. The report lists them all."""


def note(fit: Fit, point: Array) -> str:
    return " ".join(_reasons(fit, point))


def _reasons(fit: Fit, point: Array) -> Iterator[str]:
    data, answer, space = fit.data, fit.answer, fit.spec.definition.space
    yield from limits(fit, point)
    if data.informative > 1 and not fit.broad.scaling.scale:
        yield "The readings have never varied, so nothing tells one setting from another."
        return
    if is_used_up(fit):
        yield f"The space is used up: all {_allowed(fit):,.0f} settings have been tried."
        return
    if careless := about_careless(voters(fit)):
        yield careless
    wild = sorted(data.ids[r] for r in fit.broad.state.wild if r not in (answer.state.window or ()))
    if len(wild) > SLIPS:
        yield f"The model cannot explain queries {', '.join(map(str, wild))}, and leaves them out."
    else:
        yield from (f"Outvoted: query {number} disagrees with the rest." for number in wild)
    tests = data.informative if len(data.tried) >= space.size else 0  # only repeats are left
    if answer.state.surprise is None and max(data.rows, tests) <= space.width + 1:
        yield "There are too few results to have tested the model."
    if (factor := inflation(answer)) > BADLY:
        yield f"The model has predicted badly: its errors were {factor:.0f} times what it expected."
    yield from _extrapolations(fit, point)


def _extrapolations(fit: Fit, point: Array) -> Iterator[str]:
    data, definition = fit.data, fit.spec.definition
    space = definition.space

    def is_new(point: Array) -> bool:
        moves = space.moves(point, data.tried)[:, space.continuous | space.fixed]
        return bool(np.abs(moves).max(1, initial=0).min() > FAR)

    if fit.spec.pointwise and is_new(point):
        yield "This extrapolates: no setting near it has been tried."
    if definition.goal == "local" and definition.start is not None:
        (start,) = definition.limits.repair(space.encode([definition.start]), {})
        if is_new(start):
            yield "No result is near the start, so this may be another basin's optimum."
    for name in space.contexts:
        seen, now = data.tried[:, space.columns[name]], point[space.columns[name]]
        if not (seen.min(0) - FAR <= now).all() or not (now <= seen.max(0) + FAR).all():
            yield f"This extrapolates: no result has a {name!r} near this one."


def limits(fit: Fit, point: Array) -> Iterator[str]:
    if fit.limits is None:
        return
    if (chance := fit.limits.probability(point[None])[0]) < PROBABLE:
        yield f"No setting is known to be within the limits: this one has a chance of {chance:.0%}."
    for name, member in fit.limits.members.items():
        if inflation(member) > BADLY and not (member.data.tried == point).all(1).any():
            yield f"The limit {name!r} has been predicted badly, and was not read at this setting."
    if fit.limits.guards and fit.data.told > 1:
        space, tried = fit.spec.definition.space, fit.data.tried
        stuck = [
            repr(name)
            for name in space.chosen
            if 1 < space.axes[name].size < np.inf
            and not np.ptp(tried[:, space.columns[name]], 0).any()
        ]
        if stuck:
            yield (
                f"Only one value of {', '.join(stuck)} has been tried, as no other is known to be "
                "safe: add() a result from one that is."
            )


def unheld(fit: Fit, situation: Situation) -> str:
    """A parameter that has always been fixed has no scale, so the model cannot see it change."""
    space = fit.spec.definition.space
    for name, real in space.chosen.items():
        if isinstance(real, Real) and np.isinf(space.axes[name].span):
            for record in situation.done:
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
    more = f", and {len(careless) - NAMED:,} more are as careless" * (len(careless) > NAMED)
    return f"Some votes count for little: it seems that {', '.join(careless[:NAMED])}{more}."


def is_used_up(fit: Fit) -> bool:
    """Whether every setting has been read, with no sign of noise."""
    data, space = fit.data, fit.spec.definition.space
    if space.contexts or not fit.spec.has_units or data.exact is False or data.has_panel:
        return False
    if space.size > max(len(data.tried), LISTED):
        return False
    read = fit.spec.definition.limits.holds(data.tried, {}) & space.on_steps(data.tried)
    return 0 < _allowed(fit) <= int(np.count_nonzero(read))


def _allowed(fit: Fit) -> int:
    """How many settings of a small space meet the known constraints."""
    definition = fit.spec.definition
    return int(np.count_nonzero(definition.limits.allowed(definition.space.listing(), {})))


def surprise(fit: Fit, kind: ResultSchema, unit_x: Array, readings: list[Array]) -> str:
    """Why readings that are yet to be told are far from all that was expected, or ""."""
    if fit.beam is not None:
        height, floor = fit.beam.scales.height, fit.beam.scales.floor
        told = np.concatenate([[floor], *readings])
        worst = told[np.nanargmax(np.abs(told - floor))]
        wild = fit.beam.found and abs(worst - floor) > FAR_OFF * abs(height)
        return f"{kind.name} is {worst:.6g}, where the peak is {floor + height:.3g}." * bool(wild)
    if fit.broad.state.window is not None:
        return ""
    member = fit.plain
    if fit.data.informative < FEWEST or not member.scaling.scale:
        return ""
    x, process = fit.spec.tensor(unit_x[None]), member.process
    operators = fit.spec.observation_models[kind.name].operators(x)
    for field, has_units, (rows, size, _), told in zip(
        kind.fields, kind.has_units, operators, readings, strict=True
    ):
        if has_units and len(told):
            rows, sizes = rows.flatten(), size[0].cpu().numpy()
            mean = process.mean(rows) * member.scaling.scale * fit.spec.sign
            expected = (mean + member.scaling.centre * layout.level(rows)).cpu().numpy() * sizes
            errors = np.nan_to_num(np.abs(told - expected) / (sizes * member.scaling.scale))
            if (
                errors[worst := errors.argmax()]
                > FAR_OFF * max(process.variance(process.project(rows))[worst].item(), 1) ** 0.5
            ):
                instead = f"about {expected[worst]:.3g} was expected"
                return f"{field.name} is {told[worst]:.6g}, where {instead}."
    return ""
