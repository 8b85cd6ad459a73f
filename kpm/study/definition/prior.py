"""What was known beforehand, as a table that is stored with the study."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from kpm._checks import number, same_names
from kpm.feedback.records import Observation, Prediction
from kpm.feedback.task import Table, value_and_gradient
from kpm.space.constraints import Constraints
from kpm.space.space import Params, Space

EACH, MOST = 48, 256
"""The table has so many settings for each column of the space, up to so many in all."""

TRIES = 8
"""Up to this many times as many are drawn, since constraints may rule most of them out."""


def of_function(constraints: Constraints, function: Callable[[Params], Any], whole: bool) -> Table:
    """Its values wherever it works. A clock, if there is one, stands at 0.

    Unless they are the `whole` of what the prior says, they may be all alike, and none is kept.
    """
    points, values, errors = _settings(constraints, [], 0.0), list[Any](), []
    for point in points:
        try:
            returned = function(dict(point))
        except Exception as error:  # a cheap model may fail anywhere, and in any way
            returned = math.nan
            errors.append(error)
        values.append(value_and_gradient(returned)[0])
    if len(errors) == len(points):
        raise ValueError(f"the prior failed at every setting: {errors[0]!r}") from errors[0]
    return _table(points, values, whole)


def of_study(
    constraints: Constraints,
    theirs: Space,
    done: Sequence[Observation],
    predict: Callable[[list[Params]], Prediction],
) -> Table:
    """What an earlier study of the space `theirs` believes, as of its latest result."""
    space, known = constraints.space, []
    same_names("parameter of the prior", theirs.parameters, space.parameters)
    if not done:
        raise ValueError("the prior study has no result yet")
    for point in (point for record in done for point in record.points):
        with suppress(ValueError):  # an option that is no longer offered
            known.append(space.check(point))
    time = max(record.params[space.clock] for record in done) if space.clock else 0.0
    points = _settings(constraints, known[-MOST // 2 :], time)
    try:
        return _table(points, predict(points).mean.tolist())
    except ValueError as error:
        raise ValueError(f"the prior study cannot speak for this space: {error}") from None


def _settings(constraints: Constraints, known: Sequence[Params], time: float) -> list[Params]:
    """Some that fill the part of the space that is allowed, then those `known`, all at one time."""
    from scipy.stats import qmc

    space, points = constraints.space, list[Params]()
    names, count = list(space.parameters), min(EACH * space.width, MOST)
    quantiles = qmc.Halton(len(names), seed=0).random(TRIES * count)
    columns = [
        space.axes[n].decode(space.axes[n].draw(q)) for n, q in zip(names, quantiles.T, strict=True)
    ]
    now = {space.clock: time} if space.clock else {}
    for row in zip(*columns, strict=True):
        point = dict(zip(names, row, strict=True)) | now
        if constraints.linear or constraints.functions:
            context = {name: point[name] for name in space.contexts}
            unit_x = constraints.repair(space.encode([point]), context)
            points += space.decode(unit_x[constraints.allowed(unit_x, context)], context)
        else:
            points.append(point)
        if len(points) == count:
            break
    rows = (tuple((point | now)[name] for name in names) for point in (*points, *known))
    return [dict(zip(names, row, strict=True)) for row in dict.fromkeys(rows)]


def _table(points: list[Params], values: Sequence[Any], whole: bool = True) -> Table:
    table = [
        (point, number("a value of prior", value))
        for point, value in zip(points, values, strict=True)
        if not (isinstance(value, float | np.floating) and not math.isfinite(value))
    ]
    if len({value for _, value in table}) < 2:
        if not whole:
            return {"points": [], "values": []}
        raise ValueError("the prior gives no two settings different values, so it says nothing")
    return {"points": [point for point, _ in table], "values": [value for _, value in table]}
