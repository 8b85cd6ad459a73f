"""Where the local model descends, when it stops, and whose optimum is the best so far."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kpm.models.fitting import refit
from kpm.models.thinning import ROWS
from kpm.space.parameters import ROUNDING, Array
from kpm.surrogates.ensemble import local, recipes
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.state import MemberState

CONVERGED = 5e-10
"""A descent ends when its last steps change the objective by this share of its range."""

HOPELESS = 0.03
"""Or by this share of what it would need to beat the best optimum so far."""

RECENT = 512
"""A descent starts from one of the latest so many points."""

EXPLORE = 2
"""After that, so many queries look elsewhere before a descent starts from the best of them."""

AROUND, SPANS, STEPS = 1.5, 3.0, 30
"""Two points are compared on the results that a detour of this factor would pass, by a model whose
lengthscale starts near their distance and is fitted in so many steps."""

SURE, LIKELY = 4.0, 1.0
"""By so many standard deviations a point must beat an optimum, or if it is one itself, so many."""

NEAR = 0.02
"""Points this near on the unit cube share a basin, and a descent of this reach has settled."""


class Standing(NamedTuple):
    """How far a point is behind the champion, the doubt of that, and whether it is ahead."""

    deficit: float
    doubt: float
    ahead: bool


def standing(point: Array, own: Member | None, champion: Member, broad: Member) -> Standing:
    """`own` is the local model, if the point is its centre."""
    best = np.array(champion.state.centre)
    if np.abs(best - point).max() < NEAR:
        judge = own or champion
        deficit = advantage(judge, best, point, judge.state.exact)[0]
        return Standing(deficit, 0.0, deficit < 0)
    settled = own is not None and own.state.reach < NEAR
    deficit, doubt = advantage(
        _between(broad, best, point) if settled else broad, best, point, True
    )
    return Standing(deficit, doubt, deficit + (LIKELY if settled else SURE) * doubt < 0)


def has_ended(member: Member, broad: Member, deficit: float) -> bool:
    """`deficit`: how much better the best optimum so far is, in the user's units."""
    if not member.spec.has_units:
        return False
    # Until the metric has been learned, short steps may only mean that a valley has not been seen.
    mature = member.data.told - member.state.started >= 2 * broad.data.points.shape[1]
    least = max(mature * CONVERGED * abs(broad.unit), HOPELESS * deficit)
    return member.state.reach < 3 * ROUNDING or local.progress(member) < least


def advantage(broad: Member, a: Array, b: Array, exact: bool) -> tuple[float, float]:
    """How much better the objective is at a than at b, in the user's units, and the doubt of that.

    If they are `exact`, values that were read there settle it.
    """
    data, sign = broad.data, broad.spec.sign
    read = [data.values[data.owners[(data.points == point).all(1)]] for point in (a, b)]
    if exact and all(len(values) and not np.isnan(values).any() for values in read):
        return sign * float(np.median(read[0]) - np.median(read[1])), 0.0
    process = broad.process
    rows = process.project(broad.objective(a[None]) - broad.objective(b[None]))
    variance = process.variance(rows).item() * max(broad.state.surprise or 1, 1)
    return rows.mean.item() * abs(broad.unit), variance**0.5 * abs(broad.unit)


def _between(broad: Member, a: Array, b: Array) -> Member:
    """The model by which to compare two points when no value tells their heights.

    One of the whole space has the scale of the steepest wall, and cannot resolve two floors.
    """
    spec, data, space = broad.spec, broad.data, broad.spec.definition.space
    if not spec.dampable:
        return broad
    length = float(np.linalg.norm(move := space.moves(a, b)))
    detour = sum(np.linalg.norm(space.moves(end, data.points), axis=1) for end in (a, b))
    near = (detour < AROUND * length) & ~data.mask(broad.state.wild)[data.owners]
    window = np.unique(data.owners[near]).tolist()
    state = MemberState(window=window, span=length / SPANS, centre=(a + move / 2).tolist())
    member = Member(spec, data, recipes.LOCAL, state, rescale=True)
    if not member.scaling.scale or not 0 < len(member.results) <= ROWS:
        return broad
    refit(member.model, STEPS)
    return member


def most_promising(broad: Member, since: int) -> Array | None:
    """The point with the best mean among those of the results from `since` on."""
    data = broad.data
    fresh = (data.owners >= since) & ~data.mask(broad.state.wild)[data.owners]
    inside = broad.spec.definition.space.inside(data.points)
    points = data.points[fresh & inside][-RECENT:]
    if not len(points):
        return None
    return points[broad.mean(points).argmax()]
