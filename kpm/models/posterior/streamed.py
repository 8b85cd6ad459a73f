"""Conditioning on more rows than their features would fit in memory, a run of them at a time."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from kpm.models.likelihoods import Sites
from kpm.models.linalg import forward
from kpm.models.posterior.process import Process, Projection
from kpm.models.posterior.solvers import RANK, Basis, LowRank

SAMPLE = 6 * RANK
"""The rows among which the basis is chosen. More of them hardly make it a better one."""

RUN = 1024
"""The rows of a run: enough for quick products, and few enough that their memory is reused."""

STRIPS = 5
"""A symmetric product in so many strips skips 40% of the work, and thinner ones are slow."""


class Streamed(LowRank):
    """`LowRank` in one pass and in bounded memory. It has no marginals, so sites are Gaussian."""

    def __init__(self, process: Process, rows: Projection, sites: Sites) -> None:
        sample, variance = _sample(sites.precision.detach()), process.variance(rows)
        self.basis = basis = Basis(process, rows[sample], sites.precision[sample].detach())
        self.anchors, errors, rank = basis.anchors, sites.mean - rows.mean, len(basis.factor)
        square, pull = errors.new_zeros(rank, rank), errors.new_zeros(rank)
        width, shrinks = -(-rank // STRIPS), []
        for run in torch.arange(len(errors), device=errors.device).split(RUN):
            features = forward(basis.factor, process.covariance(rows[run], self.anchors).T)
            residual = variance[run] - torch.linalg.vector_norm(features, dim=0).square()
            shrinks.append(1 / (1 + sites.precision[run] * residual.clamp_min(0)))
            weighted = features * (sites.precision[run] * shrinks[-1])
            pull = pull + weighted @ errors[run]
            for start in range(0, rank, width):
                end = start + width
                square[start:end, :end] += weighted[start:end] @ features[:end].T
        shrink = torch.cat(shrinks)
        self._condition(square.tril() + square.tril(-1).T, pull, shrink)
        self.misfit = (sites.precision * shrink * errors.square()).sum() - pull @ self.theta[:, 0]


def _sample(precision: Tensor) -> Tensor:
    """Ascending rows, drawn half by their precision and half alike."""
    chance = (precision / precision.mean() + 1).cpu().numpy()
    race = np.random.default_rng(0).exponential(size=len(chance)) / chance
    return torch.as_tensor(np.sort(race.argsort()[:SAMPLE]), device=precision.device)
