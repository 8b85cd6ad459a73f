"""Finding the settings that could be the best: the incumbent and its contenders."""

from __future__ import annotations

import numpy as np

from kpm.acquisition.gaps import expected_improvement
from kpm.search.climb import maximise
from kpm.search.limits import PROBABLE, Limits
from kpm.search.region import IDENTICAL, SAME, SCALES, Region, distinct
from kpm.space.parameters import Array
from kpm.surrogates.fit import Member
from kpm.surrogates.trust import TrustRegion

POOL, LISTED = 384, 4096
"""About how many settings are searched, unless a finite space is so small as to be listed whole."""

WORK = 2**19
"""The pool shrinks, to a third at most, if it would take more kernel evaluations than this."""

FEW_STEPS, FULL_STEPS = 12, 60
"""The steps of a climb under limits or for a model's proposals, and of any other."""

RIVALS = 0.2
"""Where one result tells the slope, a local step's rivals lie within this share of its length."""

BACK = 1 - np.append(0, np.geomspace(1e-5, 0.5, 24))[:, None]
"""The shares of the way to a peak that an answer weighs: it may be a hair too near a limit."""

WAY = np.array([[1], [0.75], [0.5], [0.25]])
"""The shares that are weighed otherwise."""


def limits_of(model: Member) -> Limits:
    """The measured limits under the models that go with this one."""
    return Limits(model.data.setup.task, model.data.outputs)


def resolution(model: Member) -> float:
    """Settings closer than this count as the same query."""
    trust = model.data.trust
    return min(SAME, trust.radius / trust.stretch / 10) if trust else SAME


def pool(model: Member, region: Region, rng: np.random.Generator, size: int = POOL) -> Array:
    """About `size x d` points, spread out and gathered about the good ones, the best first."""
    limits, trust = limits_of(model), model.data.trust
    afforded = WORK // max(model.effort, 1)
    few = min(size // 3, afforded + 8)
    if trust and len(near := _trusted(model, trust, region, limits, rng, few)):
        return near
    tried = region.admit(model.data.tried[-size // 4 :])

    def climb() -> Array:
        x = _ordered(model, region, limits, tried if len(tried) else region.spread(size, rng))
        return maximise(model, region, limits, x[0], FEW_STEPS)[0]

    if (proposed := model.proposals(climb, rng)) is not None:
        x = np.vstack([region.admit(proposed), tried[-8:], region.spread(8, rng)])
        x = _ordered(model, region, limits, distinct(x))
        if not limits:
            return x
        ways = region.admit(_ways(model, region, limits, x[:1]))  # its proposals ignore the limits
        return _ordered(model, region, limits, distinct(np.vstack([ways, x])))
    size = min(size, max(afforded, size // 3))
    listed = region.space.size <= LISTED
    spread = region.spread(LISTED if listed else size // 2, rng)
    x = _ordered(model, region, limits, distinct(np.vstack([tried, spread])))
    if listed:
        return x
    ways = _ways(model, region, limits, x[: 4 if region.answering else 1])
    near = region.around(ways[:1].repeat(size // 2, 0), spread, rng)
    return _ordered(model, region, limits, distinct(np.vstack([region.admit(ways), near, x])))


def _ways(model: Member, region: Region, limits: Limits, starts: Array) -> Array:
    """Points on the way from each of `n x d` starts to its peak, the first peak first.

    A round without limits only looks along the slope, since the next goes on from there.
    """
    if not region.answering and not limits:
        slope = np.nan_to_num(model.mean_and_slope(starts)[1]) * region.space.continuous
        ray = np.geomspace(*SCALES, 12)[:, None] * slope / (np.linalg.norm(slope) or 1)
        ray = region.admit(np.vstack([starts, starts + ray]))
        return ray[np.argsort(-model.mean(ray), kind="stable")[:2]]
    steps = FULL_STEPS if region.answering else FEW_STEPS
    shares = BACK if region.answering and limits else WAY
    climbs = ((x, peak) for x in starts for peak in maximise(model, region, limits, x, steps))
    return np.vstack([x + shares * (peak - x) for x, peak in climbs])


def _trusted(
    model: Member,
    trust: TrustRegion,
    region: Region,
    limits: Limits,
    rng: np.random.Generator,
    size: int,
) -> Array:
    """The step to a local model's peak, and settings about it. It is empty if none is allowed."""
    space, free = region.space, region.space.continuous
    centre = space.snap(trust.centre[None], region.context, fine=True)[0]
    peak = maximise(model, region, limits, centre, FULL_STEPS)[0]
    if len(region.failed):  # halve the step until it is clear of them
        halved = region.admit(centre + 0.5 ** np.arange(12)[:, None] * (peak - centre))
        peak = region.keep(halved, IDENTICAL)[0] if len(halved) else peak
    step = max(float(trust.distance(peak, contexts=False)), trust.radius / 10)
    width = RIVALS * step if model.data.reads_slopes else trust.radius
    scales = width * np.exp(rng.uniform(np.log(0.03), 0, (size, 1))) / np.sqrt(free.sum())
    moves = np.zeros((size, len(free)))
    moves[:, free] = scales * rng.standard_normal((size, free.sum()))
    near = peak + (moves if trust.metric is None else np.linalg.solve(trust.metric.T, moves.T).T)
    inside = trust.radius / np.maximum(trust.distance(near, contexts=False), trust.radius)
    near = centre + space.moves(centre, near) * inside[:, None]
    way = centre + (BACK if region.answering and limits else WAY) * (peak - centre)
    if not len(x := region.admit(np.vstack([way, centre, near]))):
        return x
    first, x = x[:1], _ordered(model, region, limits, x, resolution(model))
    if limits and not region.answering:  # the climb has weighed the limits more exactly
        x = x[np.argsort(~(x == first).all(1), kind="stable")]
    return x


def _ordered(
    model: Member, region: Region, limits: Limits, x: Array, resolution: float = SAME
) -> Array:
    """Those that the region keeps, by their mean less what the limits cost. For an answer, those
    that are probably within the limits come first."""
    x = region.keep(x, resolution)
    mean = model.mean(x)
    if limits and region.answering:
        return x[np.lexsort((-mean, -limits.probability(x).clip(0, PROBABLE)))]
    return x[np.argsort(limits.penalty(mean, x)[0] - mean, kind="stable")]


def rivals(model: Member, x: Array, count: int, rng: np.random.Generator) -> Array:
    """The first of `n x d` points, then others drawn by their expected improvement on it.

    Those whose exact values have been read come last.
    """
    if len(x) <= 2:
        return x[:count]
    promise = expected_improvement(*model.leads(x))
    if limits := limits_of(model):
        promise = promise * limits.probability(x)
    score = np.log(np.nan_to_num(promise) + 1e-300) + rng.gumbel(size=len(x))
    if model.data.exact:
        score[np.isfinite(model.data.value_at(x))] = -np.inf
    score[0] = np.inf
    return x[np.argsort(-score, kind="stable")[:count]]
