"""Wild readings.

Each result's noise is Gaussian or, rarely, so wide that the result says nothing. A member takes the
likeliest assignment, and makes it anew from all results whenever it has reason to.
"""

from __future__ import annotations

import numpy as np

from kpm.surrogates.dataset import Dataset, restricted
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.scaling import Scaling

WILD = 49.0
"""A result is suspect if its squared error is this many times the others': seven deviations."""

EACH_ROW = 6.0
"""What each further row of a result adds to that."""

LARGE = 0.5
"""And only if it errs by this share of the other readings' size. Less is the model's fault."""

STEEP = 4.0
"""Derivatives must also be this many times as large as any others."""

ONE_IN, MOST = 7, 5
"""At most one result in so many is wild, and at most so many: more are a part of the objective."""

NEAR = 0.01
"""Another result this close on the unit cube is a second opinion."""


def screened(member: Member) -> Member:
    """`member`, without the results that it finds wild. Its hyperparameters stay."""
    wild: list[int] = []
    while True:
        if wild != member.state.wild:
            state = member.settled(wild=wild)
            member = Member(member.spec, member.data, member.name, state, member.own)
        room = len(wild) < min(member.data.informative // ONE_IN, MOST)
        if not room or (worst := _wildest(member)) is None:
            return member
        wild = [*wild, worst]


def _wildest(member: Member) -> int | None:
    data, validation, results = member.data, member.validation, member.results
    if validation is None or not member.spec.has_units:
        return None
    numeric = np.concatenate([np.full(len(f.results), f.has_units) for f in member.fields])
    precision, weights = validation.precision(np.arange(len(results))), validation.weights
    found = []
    for result in np.unique(results[numeric]).tolist():
        rows = ((results == result) & numeric).nonzero()[0]
        error = np.linalg.solve(precision[np.ix_(rows, rows)], weights[rows])
        found.append((weights[rows] @ error, result, error))
    if len(found) < 2:
        return None
    misfit, result, error = max(found, key=lambda each: each[0])
    typical = max((validation.misfit - misfit) / (len(results) - len(error)), 0)
    if not misfit > typical * (WILD + EACH_ROW * (len(error) - 1)):
        return None
    others = restricted(member.fields, ~data.mask([result]))
    size = Scaling.of([f.rows for f in others if f.has_units]).scale / member.scaling.divisor
    if not np.abs(error).max() > LARGE * size > 0:
        return None
    if np.isnan(data.values[result]) and member.spec.pointwise:  # slopes do grow, far from the rest
        sizes = np.concatenate([r.values.abs().cpu().numpy() for r in member.model.readings])
        if not sizes[results == result].max() > STEEP * sizes[results != result].max():
            return None
    return None if data.exact and needs_checking(member, result) else result


def needs_checking(member: Member, result: int) -> bool:
    """Whether a surprising result may be a discovery, and has had no second opinion."""
    data, values = member.data, member.spec.sign * member.data.values
    if not np.isnan(values[result]) and values[result] < np.nanmax(values):
        return False
    return not has_neighbour(data, result)


def has_neighbour(data: Dataset, result: int) -> bool:
    own = data.points[data.owners == result][0]
    return bool((np.abs(data.points[data.owners != result] - own).max(1) < NEAR).any())
