"""Expectation propagation: Gaussian sites for readings whose likelihood is not Gaussian."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from kpm.models.likelihoods import Gaussian, Probit, Readings, Sites
from kpm.models.posterior.solvers import Dense, LowRank

Solver = Callable[[Sites], Dense | LowRank]
FAINT = 1e-12
ADRIFT = 1.0
"""Sites that end this many standard deviations from a fixed point have not found one."""


def propagate(
    readings: Sequence[Readings], solver: Solver, tolerance: float
) -> tuple[Dense | LowRank, Tensor]:
    """Condition on `readings`, and return the update with their log evidence.

    Sites are updated in parallel with damping, from where they last stood, until each marginal is
    within `tolerance` standard deviations of its tilted distribution. The repeats of a row share
    one site. At the fixed point the evidence is stationary in the sites, so its gradient with
    respect to the hyperparameters does not pass through the iteration.

    Under absurd hyperparameters, which a line search may try, the sites can end adrift. They are
    then not kept, since no later run would recover from them, and the evidence is NaN.
    """
    sites, normalisers = zip(*map(_start, readings), strict=True)
    current, evidence = list(sites), sum(normalisers)
    sizes, cavities = [len(r.functionals) for r in readings], {}
    inexact = [i for i, r in enumerate(readings) if sizes[i] and isinstance(r.likelihood, Probit)]
    damping, previous = 0.8, float("inf")
    with torch.no_grad():
        for _ in range(200 if inexact else 0):
            marginals = solver(_merge(readings, current)).marginals()
            means, variances = (moment.split(sizes, -1) for moment in marginals)
            cavities = {i: _cavity(means[i], variances[i], current[i]) for i in inexact}
            matched = {i: _match(readings[i], *cavities[i]) for i in inexact}
            error = max(_distance(current[i], matched[i], means[i], variances[i]) for i in inexact)
            if not error > tolerance:
                break
            damping, previous = (max(damping * 0.7, 0.05) if error > previous else damping), error
            for i in inexact:
                current[i] = _blend(current[i], matched[i], damping)
    for i in inexact:
        if error < ADRIFT:
            readings[i]._sites = current[i]
            evidence = evidence + _normaliser(readings[i], current[i], *cavities[i])
        else:
            evidence = evidence + torch.nan
    update = solver(_merge(readings, current))
    return update, evidence - (update.misfit + update.log_det) / 2


def _start(readings: Readings) -> tuple[Sites, Tensor | float]:
    if isinstance(readings.likelihood, Gaussian):
        return readings.likelihood._exact(readings)
    precision, mean = torch.full_like(readings.values, FAINT), torch.zeros_like(readings.values)
    if readings._sites is not None:
        known = readings._sites.mean.shape[-1]
        precision[..., :known], mean[..., :known] = readings._sites
    return Sites(precision, mean), 0.0


def _merge(readings: Sequence[Readings], sites: Sequence[Sites]) -> Sites:
    precision = [site.precision * r._repeats for site, r in zip(sites, readings, strict=True)]
    return Sites(torch.cat(precision, -1), torch.cat([site.mean for site in sites], -1))


def _cavity(mean: Tensor, variance: Tensor, site: Sites) -> tuple[Tensor, Tensor]:
    """The marginal with one reading's site taken out."""
    variance = variance.clamp_min(0)
    cavity = variance / (1 - variance * site.precision).clamp_min(1e-9)
    return mean + cavity * site.precision * (mean - site.mean), cavity


def _match(readings: Readings, mean: Tensor, variance: Tensor) -> Sites:
    """The sites that give the cavities the moments that the true likelihood would."""
    _, slope, curvature = readings.likelihood._tilt(readings.values, mean, variance)
    curvature = curvature.clamp_min(FAINT)
    return Sites(curvature / (1 - variance * curvature).clamp_min(1e-9), mean + slope / curvature)


def _distance(old: Sites, new: Sites, mean: Tensor, variance: Tensor) -> float:
    pull = new.precision * (new.mean - mean) - old.precision * (old.mean - mean)
    change = pull.abs() * variance.clamp_min(0).sqrt()
    return float((change + (new.precision - old.precision).abs() * variance).max())


def _blend(old: Sites, new: Sites, share: float) -> Sites:
    precision = old.precision.lerp(new.precision, share)
    shift = (old.precision * old.mean).lerp(new.precision * new.mean, share)
    return Sites(precision, shift / precision)


def _normaliser(readings: Readings, site: Sites, mean: Tensor, variance: Tensor) -> Tensor:
    """Σ c, such that under its cavity each site integrates to what the likelihood does."""
    log_p = readings.likelihood.log_probability(readings.values, mean, variance)
    width = 1 + site.precision * variance
    each = log_p + (width.log() + site.precision * (mean - site.mean).square() / width) / 2
    return (readings._repeats * each).sum(-1)
