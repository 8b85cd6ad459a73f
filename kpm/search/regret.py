"""The expected gap between a recommendation and the optimum, in the user's units."""

from __future__ import annotations

from itertools import islice

import numpy as np

from kpm.search import candidates
from kpm.search.region import Region, distinct
from kpm.space.parameters import ROUNDING, Array
from kpm.surrogates.fit import Fit, Member
from kpm.surrogates.trust import FIRST_RADIUS, TrustRegion

SAMPLES, RIVALS = 1024, 256
"""So many joint samples are taken of so many rivals."""

POSSIBLE = 0.2
"""A rival counts if it has this chance of being within the measured limits, as one on them has."""

OVERHANG = 0.15
"""Settings are drawn this far past each wall and moved onto it, since maxima often lie there."""

FEW, AXES = 10, 32
"""In more dimensions than the first, no pool holds a local optimum. The doubt is then computed
along so many axes of curvature, most of them among the flattest."""


def regret(fit: Fit, point: Array, region: Region, rng: np.random.Generator, local: bool) -> float:
    """E[max f − f(point)], over the whole region or only the `local` basin."""
    members = list(islice(fit.members(region.context), 1 if local else None))
    trust, known = members[0].data.trust, region.task.known
    free = not region.limits and not len(known.tangents(point, region.context)[1])
    if local and trust and free and fit.data.reads_slopes and trust.space.continuous.sum() > FEW:
        return _by_curvature(fit, members[0], trust, point)
    found = [point[None]]
    for member in members:
        x = _pool(member, region, rng)
        x = x[candidates.limits_of(member).probability(x) >= POSSIBLE]
        found.append(candidates.rivals(member, np.vstack([point, x]), RIVALS // len(members), rng))
    some = distinct(np.vstack([x[: -(-len(x) // 4)] for x in found]))
    values = fit.data.setup.sign * fit.sample(distinct(np.vstack([some, *found])), SAMPLES, rng)
    leads = values - values[:, :1]
    fewer, expected = leads[:, : len(some)].max(1).mean(), leads.max(1).mean()
    if region.space.size > RIVALS:  # four times as many again would add about as much again
        expected += expected - fewer
    if local or not members[-1].overconfident or not region.space.continuous.any():
        return float(expected)
    return max(float(expected), _unexplored(fit, members[-1], point, region, rng))


def _unexplored(
    fit: Fit, wide: Member, point: Array, region: Region, rng: np.random.Generator
) -> float:
    """The largest expected improvement far away, under Student's t with two degrees of freedom.

    The tails of a Gaussian process are too light to rule out a narrow peak where nobody looked.
    The doubt is taken in the units of the `wide` model, since a warp stretches only its bad side.
    """
    x = region.spread(RIVALS // 4, rng)
    far = np.abs(region.space.moves(point, x)).max(1) > FIRST_RADIUS
    possible = region.limits.probability(x) >= POSSIBLE
    values = wide.to_model(fit.sample(np.vstack([point, x[far & possible]]), SAMPLES, rng))
    leads = values - values[:, :1]
    lead, variance = leads.mean(0), leads.var(0)
    return float(wide.unit * (np.sqrt(2 * variance + lead**2) + lead).max() / 2)


def _pool(member: Member, region: Region, rng: np.random.Generator) -> Array:
    x, trust = candidates.pool(member, region, rng), member.data.trust
    if trust is None:
        wide = region.spread(2 * candidates.POOL, rng)
        more = np.where(region.space.continuous, (1 + 2 * OVERHANG) * wide - OVERHANG, wide)
    elif trust.distance(x[0], contexts=False) > 0.9 * trust.radius:  # the radius cut the step short
        more = x[0] + 2.0 ** np.arange(6)[:, None] * region.space.moves(trust.centre, x[0])
    else:
        return x
    return region.keep(np.vstack([x, region.admit(more)]), candidates.resolution(member))


def _by_curvature(fit: Fit, member: Member, trust: TrustRegion, point: Array) -> float:
    """Along each axis of curvature, a slope g against a curvature λ is worth g² / 2λ."""
    (slope,), step = member.mean_and_slope(point[None])[1], trust.radius / trust.stretch / 100
    held = np.where(slope > 0, 1 - point, point) < ROUNDING
    if not len(moves := np.eye(len(point))[trust.space.continuous & ~held]):
        return 0.0
    parts = np.array_split(point + step * moves, -(-len(moves) // AXES))
    falls = (slope - np.vstack([member.mean_and_slope(x)[1] for x in parts])) @ moves.T
    curvatures, axes = np.linalg.eigh(member.unit * (falls + falls.T) / (2 * step))
    axes, every = axes.T @ moves, np.arange(len(moves))
    some = np.unique(np.geomspace(1, len(every), min(AXES, 4 * len(every))).round().astype(int)) - 1
    doubt = fit.moments(point + step * axes[some], point - step * axes[some])[1] / (2 * step)
    squares = (member.unit * axes @ slope) ** 2 + np.interp(every, some, doubt**2)
    gains = np.minimum(squares / (2 * curvatures.clip(1e-100)), trust.radius * np.sqrt(squares))
    return float(gains.sum())
