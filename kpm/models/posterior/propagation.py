"""Expectation propagation: Gaussian sites for readings whose likelihood is not Gaussian."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from kpm.models.likelihoods import Readings, Sites
from kpm.models.posterior.solvers import Dense, LowRank
from kpm.models.voters import Verdict, judge

Solver = Callable[[Sites], Dense | LowRank]

ADRIFT = 1.0
"""Sites that end this many standard deviations from a fixed point have not found one."""

SWEEPS = 200
"""The most updates of the sites. From a cold start a few dozen do, so more would only cycle."""

DAMPING, BACK_OFF, LEAST_DAMPING = 0.9, 0.7, 0.05
"""The share of each update that is taken, which shrinks whenever parallel updates overshoot."""


class Propagated(NamedTuple):
    """The update, its log evidence on demand, and readings that start from the new sites."""

    update: Dense | LowRank
    evidence: Callable[[], Tensor]
    readings: list[Readings]


def propagate(readings: Sequence[Readings], solver: Solver, tolerance: float) -> Propagated:
    """Condition on `readings`.

    Sites are updated in parallel with damping, from where they last stood, until each marginal is
    within `tolerance` standard deviations of its tilted distribution. The repeats of a row share
    one site. At the fixed point the evidence is stationary in the sites, so its gradient with
    respect to the hyperparameters does not pass through the iteration.

    A vote's site counts by the probability that its voter looked, which each sweep judges anew.

    Under absurd hyperparameters, which a line search may try, the sites can end adrift. They are
    then not kept, since no later run would recover from them, and the evidence is NaN.
    """
    sites, normalisers = zip(*(r.likelihood._first_sites(r) for r in readings), strict=True)
    current, settled, update = list(sites), list(readings), None
    sizes, cavities = [len(r.functionals) for r in readings], {}
    inexact = {i: r for i, r in enumerate(readings) if sizes[i] and not r.likelihood._conjugate}
    named = [i for i, r in inexact.items() if r.ballots]
    damping, previous, error = DAMPING, float("inf"), 0.0
    with torch.no_grad():
        for _ in range(SWEEPS if inexact else 0):
            update = solver(_merge(readings, current))
            means, variances = (each.split_with_sizes(sizes, -1) for each in update.marginals())
            cavities = {
                i: r._cavity(means[i], variances[i], current[i]) for i, r in inexact.items()
            }
            matched = {
                i: r.likelihood._matched_sites(r.values, *cavities[i]) for i, r in inexact.items()
            }
            if verdict := verdict_on([(readings[i], cavities[i]) for i in named]):
                for i, looked in zip(named, verdict.looked, strict=True):
                    matched[i] = matched[i].weakened(looked, cavities[i][1])
            error = max(_distance(current[i], matched[i], means[i], variances[i]) for i in inexact)
            if not error > tolerance:
                break
            damping = max(damping * BACK_OFF, LEAST_DAMPING) if error > previous else damping
            previous = error
            for i in inexact:
                current[i] = _blend(current[i], matched[i], damping)
            update = None
    if update is None or torch.is_grad_enabled():
        update = solver(_merge(readings, current))
    if error < ADRIFT:
        for i, r in inexact.items():
            settled[i] = r._starting_from(current[i])

    def evidence() -> Tensor:
        total = sum(normalisers) - (update.misfit + update.log_det) / 2
        for i, r in inexact.items():
            total = total + r._normaliser(current[i], *cavities[i])
        if verdict := verdict_on([(readings[i], cavities[i]) for i in named]):
            total = total + verdict.evidence
        return total if error < ADRIFT else total * torch.nan

    return Propagated(update, evidence, settled)


def verdict_on(votes: Sequence[tuple[Readings, tuple[Tensor, Tensor]]]) -> Verdict | None:
    """How far the voters of these readings are to be trusted, given their cavities."""
    return judge([readings._votes(*cavity) for readings, cavity in votes]) if votes else None


def _merge(readings: Sequence[Readings], sites: Sequence[Sites]) -> Sites:
    merged = [r._merged(site) for site, r in zip(sites, readings, strict=True)]
    return Sites(*(torch.cat(part, -1) for part in zip(*merged, strict=True)))


def _distance(old: Sites, new: Sites, mean: Tensor, variance: Tensor) -> float:
    pull = new.precision * (new.mean - mean) - old.precision * (old.mean - mean)
    change = pull.abs() * variance.clamp_min(0).sqrt()
    return float((change + (new.precision - old.precision).abs() * variance).max())


def _blend(old: Sites, new: Sites, share: float) -> Sites:
    precision = old.precision.lerp(new.precision, share)
    shift = (old.precision * old.mean).lerp(new.precision * new.mean, share)
    return Sites(precision, shift / precision)
