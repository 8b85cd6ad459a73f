"""The expected gap between a recommendation and the optimum."""

from __future__ import annotations

import numpy as np
import torch

from kpm.acquisition.gaps import expected_regret
from kpm.search import limited
from kpm.search.candidates import LISTED, CandidateSearch
from kpm.search.recommendation import curvature
from kpm.search.recommendation.prediction import inflation
from kpm.search.region import Region
from kpm.space.parameters import Array
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.fit import Fit

SAMPLES = 1024
"""Joint samples of the objective, shared among the samples of the hyperparameters."""

POSSIBLE = 0.2
"""A rival counts if it has this chance of being within the measured limits, as one on them has."""

EDGE, ONWARD = 0.9, 2.0 ** np.arange(1, 7)[:, None]
"""A step of this share of the reach was cut short by it, so these multiples of it are rivals."""

OVERHANG = 0.15
"""Settings are drawn this far past each wall and moved onto it, since maxima often lie there."""


def regret(fit: Fit, region: Region, point: Array, rng: np.random.Generator) -> float:
    """In the user's units. A local model answers for its own neighbourhood, and no further."""
    answer, broad, total = fit.answer, fit.broad, 0.0
    if curvature.applies(answer, region, point):
        return curvature.regret(answer, point, inflation(answer))
    local = fit.spec.definition.goal == "local"
    if answer.state.window is not None or local:
        search = limited.search(answer, region, rng)
        pool = search.pool()
        if local and answer.state.centre is not None:
            pool = np.vstack([pool, _onward(answer, region, pool[0])])
        total += _expected(fit, search, point, [pool] * len(fit.samples(answer)))
    if not local:
        search = limited.search(broad, region, rng)
        edge = [] if region.measured is None else [search.pool()[:1]]
        pools = [np.vstack([*edge, _wide_pool(search, point)]) for _ in fit.samples(broad)]
        if answer is not broad:
            pools = [pool[answer.distance(pool) > answer.state.span] for pool in pools]
        total += _expected(fit, search, point, pools)
    return total


def _onward(member: Member, region: Region, peak: Array) -> Array:
    """Settings further along a descent whose `peak` is only the edge of its reach."""
    if member.distance(peak) < EDGE * member.state.reach:
        return peak[None][:0]
    centre = np.array(member.state.centre)
    return region.admit(centre + ONWARD * region.space.moves(centre, peak))


def _expected(fit: Fit, search: CandidateSearch, point: Array, pools: list[Array]) -> float:
    """E[max r − r(point)]. Each sample of the hyperparameters looks in a pool of its own."""
    member, regrets = search.member, []
    for sample, rivals in zip(fit.samples(member), pools, strict=True):
        process, pool = sample.model.process, np.vstack([point, rivals])
        pool = search.contenders(process, pool) if process.iterative else pool
        rows, wider = process.project(member.objective(pool)), inflation(member) ** 2
        leaders = np.sort(search.rank(process, rows)[: 2 * search.count])
        at = torch.as_tensor(leaders, device=rows.mean.device)
        variance, cross = wider * process.variance(rows), wider * process.covariance(rows[at], rows)
        if variance.isfinite().all():
            regrets.append(
                expected_regret(rows.mean, variance, cross, at, search.rng, SAMPLES // len(pools))
            )
    return float(np.mean(regrets or np.inf)) * abs(member.unit)


def _wide_pool(search: CandidateSearch, point: Array) -> Array:
    region, rng, member = search.region, search.rng, search.member
    if search.listed:
        return region.safe(region.spread(LISTED, rng))
    spread = region.spread(2 * search.size, rng)
    wide = (1 + 2 * OVERHANG) * spread - OVERHANG
    spread = region.admit(np.where(region.space.continuous, wide, spread))
    near = region.around(
        np.tile(point, (search.size // 2, 1)), np.vstack([point, spread]), rng, member.metric
    )
    return region.safe(np.vstack([spread, near]))
