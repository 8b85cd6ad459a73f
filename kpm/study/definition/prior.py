"""What was known beforehand, as a table that is stored with the study."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kpm.study.checks import number
from kpm.study.space.space import Params, Space

EACH, MOST = 48, 256
"""The table has so many settings for each column of the space, up to so many in all."""

Table = dict[str, list[Any]]


def tabulate(
    space: Space, values: Callable[[list[Params]], Sequence[Any]], known: Sequence[Params] = ()
) -> Table:
    """The objective at settings that fill the space, and at the latest of some `known` ones."""
    from scipy.stats import qmc

    names, count = list(space.parameters), min(EACH * space.width, MOST)
    quantiles = qmc.Halton(len(names), seed=0).random(count)
    columns = [
        space.axes[n].decode(space.axes[n].draw(q)) for n, q in zip(names, quantiles.T, strict=True)
    ]
    rows = [*zip(*columns, strict=True), *(tuple(p[n] for n in names) for p in known[-MOST // 2 :])]
    points = [dict(zip(names, row, strict=True)) for row in dict.fromkeys(rows)]
    table = [
        (point, number("a value of prior", value))
        for point, value in zip(points, values(points), strict=True)
        if not (isinstance(value, float | np.floating) and math.isnan(value))
    ]
    if len({value for _, value in table}) < 2:
        raise ValueError("the prior gives no two settings different values, so it says nothing")
    return {"points": [point for point, _ in table], "values": [value for _, value in table]}
