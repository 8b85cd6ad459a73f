"""The likelihood of a pick or a rank: each option shown has the utility f + ε, with Gaussian ε.

A question's rows are the differences of all pairs of its options. Their means and variances give
the joint belief about the options, and a site on each pair gives any noise matrix that an answer
can have. So the dependence between the pairs stays in here, and the solvers see independent sites.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from kpm.models.likelihoods import FAINT, MARGIN, Likelihood, Sites
from kpm.models.priors import LogScalePrior
from kpm.models.probit import LAPSE_ODDS, TIE, VOTER_NOISE, density_over
from kpm.models.voters import with_slips

LOGIT = 1.7
"""A logistic function of this many times z is within 0.01 of Φ(z)."""


class _Truncated(NamedTuple):
    """What an order says of the noisy utilities u: exp(−(u − `centre`)ᵀ `precision` (…)/2)."""

    log_p: Tensor
    precision: Tensor
    centre: Tensor


class Ordering(Likelihood):
    """The best of three or more `options`, or with `ranks` their order. For two, use `Probit`.

    A pair reads 1 if its first is the better, −1 if its second is, and 0 if the answer does not
    say. All zeros are a tie: some two options lead, and are too close to tell apart.

    Args:
        scale: The standard deviation of the noise on a difference. None learns it.
    """

    outcomes = (1, -1, 0)
    _pairs: Tensor

    def __init__(self, options: int, ranks: bool = False, scale: float | None = 1.0) -> None:
        super().__init__()
        self.options, self.ranks, self._width = options, ranks, math.comb(options, 2)
        first, second = torch.triu_indices(options, options, 1)
        identity = torch.eye(options, dtype=torch.float64)
        self.register_buffer("_pairs", identity[first] - identity[second], persistent=False)
        self._positive("scale", scale, LogScalePrior(*VOTER_NOISE))
        self._positive("lapse", None, LogScalePrior(*LAPSE_ODDS))

    def _check(self, values: Tensor) -> None:
        if values.shape[-1] % self._width or not (values == values.sign()).all():
            raise ValueError(f"a question reads 1, -1 or 0 for each of its {self._width} pairs")

    def _cavity(self, mean: Tensor, variance: Tensor, sites: Sites) -> tuple[Tensor, Tensor]:
        centre, covariance = self._joint(mean, variance)
        precision, pull = self._natural(sites, mean)
        wider = _solve(self._identity - covariance @ precision, covariance)
        shift = (wider @ pull[..., None]).squeeze(-1)
        spread = (self._pairs @ wider * self._pairs).sum(-1).clamp_min(0)
        return ((centre - shift) @ self._pairs.T).flatten(-2), spread.flatten(-2)

    def _log_p(self, values: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        return self._shared(self._answered(values, mean, variance)[0])

    def _matched_sites(self, values: Tensor, mean: Tensor, variance: Tensor) -> Sites:
        return self._answered(values, mean, variance)[1]

    def _normalisers(self, values: Tensor, sites: Sites, mean: Tensor, variance: Tensor) -> Tensor:
        covariance = self._joint(mean, variance)[1]
        precision, pull = self._natural(sites, mean)
        width = self._identity + covariance @ precision
        explained = (pull * _solve(width, covariance @ pull[..., None]).squeeze(-1)).sum(-1)
        misfit = self._by_question(sites.precision * (sites.mean - mean).square()).sum(-1)
        overlap = -(width.slogdet()[1] + misfit - explained) / 2
        return self._log_p(values, mean, variance) - self._shared(overlap)

    def precision(self, mean: Tensor, variance: Tensor) -> Tensor:
        """(J⁻¹ − V)⁻¹, where the Fisher information J is the mean curvature over the winners.

        In a rank, the others are taken to follow in the order expected.
        """
        centre, covariance = self._joint(mean, variance)
        noisy = (covariance + self._noise * self._identity)[..., None, :, :]
        order = centre[..., None, :].where(self._identity == 0, math.inf).argsort(-1, True)
        depth = order.new_full(order.shape[:-1], self.options - 1 if self.ranks else 1)
        each = self._truncated(centre[..., None, :], noisy, order, depth)
        curvature = _solve(self._identity + each.precision @ noisy, each.precision)
        fisher = (each.log_p.softmax(-1)[..., None, None] * curvature).sum(-3)
        precision = _solve(self._identity - fisher @ covariance, fisher)
        return self._by_pair(-precision).flatten(-2).clamp_min(FAINT)

    def _answered(self, values: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, Sites]:
        """The log probability of each answer, and the sites that match its moments."""
        centre, covariance = self._joint(mean, variance)
        signs = self._by_question(values)
        wins = (signs @ self._pairs + signs.abs() @ self._pairs.abs()) / 2
        depth, order = (wins > 0).sum(-1), wins.argsort(dim=-1, descending=True, stable=True)
        log_p, told, utilities = self._truncated(
            centre, covariance + self._noise * self._identity, order, depth
        )
        precision = self._by_pair(_solve(self._identity + self._noise * told, self._identity))
        precision, means = precision / self._noise, utilities @ self._pairs.T
        if (tie := depth == 0).any():
            log_tie, closeness = self._tied(centre, self._by_question(variance))
            log_p, precision = log_tie.where(tie, log_p), closeness.where(tie[..., None], precision)
            means = means * ~tie[..., None]
        unnamed = self.options - depth.clamp_min(1).double()
        chance = (unnamed + 1).lgamma() - math.lgamma(self.options + 1)
        log_p, looked = with_slips(log_p, self.raw_lapse, chance)
        looked = looked.repeat_interleave(self._width, -1)
        sites = Sites(precision.flatten(-2), means.flatten(-2)).weakened(looked, variance)
        return log_p, sites

    def _truncated(
        self, mean: Tensor, covariance: Tensor, order: Tensor, depth: Tensor
    ) -> _Truncated:
        """Each option lies below the last one named before it, of the first `depth` in `order`.

        The inequalities are taken in one at a time, by their moments (Mendell and Elston, 1974).
        """
        log_p, precision = mean.new_zeros(()), mean.new_zeros(())
        centre = mean.new_zeros(order.shape)
        for place in range(1, self.options):
            above = order.gather(-1, depth.clamp(1, place)[..., None] - 1)
            below = self._identity[order[..., place]]
            contrast = self._identity[above[..., 0]] - below
            cross = (covariance * contrast[..., None, :]).sum(-1)
            lead, variance = ((each * contrast).sum(-1, keepdim=True) for each in (mean, cross))
            std = variance.clamp_min(MARGIN).sqrt()
            log_step = torch.special.log_ndtr(z := lead / std)
            slope = density_over(z, log_step)
            excess = (slope + z).clamp_min(MARGIN)
            explained = (slope * excess).clamp_max(1 - MARGIN)
            log_p, mean = log_p + log_step[..., 0], mean + cross * (slope / std)
            covariance = covariance - _outer(cross, explained / variance)
            precision = precision + _outer(contrast, explained / (1 - explained) / variance)
            centre = centre + below * (centre.gather(-1, above) - lead - std / excess)
        return _Truncated(log_p, precision, centre)

    def _tied(self, centre: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Each pair reads 0, by as much as it is likely to be the one that leads and is close."""
        threshold = TIE[0] * self.raw_scale.exp()
        noise = 2 * self._noise + threshold.square() / 3
        total, members = variance + noise, self._pairs.abs()
        scores = LOGIT * centre / total.mean(-1, keepdim=True).sqrt()
        pair = scores @ members.T / 2
        rest = scores[..., None, :].where(members == 0, pair[..., None] - 1e3).logsumexp(-1)
        misfit = (centre @ self._pairs.T).square() / total
        close = (2 * threshold).log() - (misfit + (2 * math.pi * total).log()) / 2
        each = close + pair - pair.logaddexp(rest)
        share = each.softmax(-1)
        return each.logsumexp(-1), share / (noise + (1 - share) * variance)

    @property
    def _noise(self) -> Tensor:
        """The variance of one option's ε."""
        return (2 * self.raw_scale).exp() / 2

    @property
    def _identity(self) -> Tensor:
        return torch.eye(self.options, dtype=torch.float64, device=self._pairs.device)

    def _joint(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The moments of the options less their average, from those of their differences."""
        centring = self._identity - 1 / self.options
        apart = self._laplacian(variance) * (1 - self._identity)
        return self._by_question(mean) @ self._pairs / self.options, centring @ apart @ centring / 2

    def _natural(self, sites: Sites, mean: Tensor) -> tuple[Tensor, Tensor]:
        """The precision of a question's sites, and their pull on its options at this mean."""
        pull = self._by_question(sites.precision * (sites.mean - mean)) @ self._pairs
        return self._laplacian(sites.precision), pull

    def _laplacian(self, weights: Tensor) -> Tensor:
        return self._pairs.T * self._by_question(weights)[..., None, :] @ self._pairs

    def _by_question(self, rows: Tensor) -> Tensor:
        return rows.unflatten(-1, (-1, self._width))

    def _by_pair(self, matrix: Tensor) -> Tensor:
        first, second = torch.triu_indices(self.options, self.options, 1, device=matrix.device)
        return matrix[..., first, second]

    def _shared(self, each: Tensor) -> Tensor:
        """A number for each question, split among its rows."""
        return each.repeat_interleave(self._width, -1) / self._width


def _outer(vector: Tensor, weight: Tensor) -> Tensor:
    return (vector * weight)[..., :, None] * vector[..., None, :]


def _solve(matrix: Tensor, columns: Tensor) -> Tensor:
    """Under absurd hyperparameters it is not finite, which a line search can tell."""
    return torch.linalg.solve_ex(matrix, columns.expand(*matrix.shape[:-1], -1))[0]
