"""Conditioning on N Gaussian sites, in the space of the readings or of a few of them."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.linalg.lapack import dpstrf
from torch import Tensor

from kpm.models.likelihoods import Sites
from kpm.models.linalg import forward, log_det, root, scaled_root
from kpm.models.posterior.process import Process, Projection, Update

RANK = 640
"""The most basis functionals of the low-rank solver."""


class Dense(Update):
    """Exact conditioning by a Cholesky factor, or after other updates by its next block."""

    def __init__(self, rows: Projection, covariance: Tensor, sites: Sites) -> None:
        self.anchors, self.covariance, self.scale = rows, covariance, sites.precision.sqrt()
        self.factor = scaled_root(covariance, self.scale)
        self._errors = sites.mean - rows.mean
        self.whitened = self._whiten(self._errors[..., None])
        self.weights = self._unwhiten(self.whitened)

    @cached_property
    def _evidence(self) -> tuple[Tensor, Tensor]:
        fixed = self.factor.detach(), self.whitened.detach()
        return _Evidence.apply(self.covariance, self.scale, self._errors, *fixed)

    @property
    def log_det(self) -> Tensor:  # type: ignore[override]
        return self._evidence[0]

    @property
    def misfit(self) -> Tensor:
        """(a − m)ᵀ (K + Σ)⁻¹ (a − m), for the evidence."""
        return self._evidence[1]

    def solve(self, columns: Tensor) -> Tensor:
        return self._unwhiten(self._whiten(columns))

    def factors(self, cross: Tensor) -> tuple[Tensor, Tensor]:
        whitened = self._whiten(cross)
        return whitened, whitened

    def marginals(self) -> tuple[Tensor, Tensor]:
        """The posterior mean and variance of each row."""
        whitened = self._whiten(self.covariance)
        variance = self.covariance.diagonal(dim1=-2, dim2=-1) - whitened.square().sum(-2)
        return self.anchors.mean + (whitened.mT @ self.whitened).squeeze(-1), variance

    def _whiten(self, columns: Tensor) -> Tensor:
        return forward(self.factor, columns * self.scale[..., None])

    def _unwhiten(self, columns: Tensor) -> Tensor:
        solved = torch.linalg.solve_triangular(self.factor.mT, columns, upper=True)
        return solved * self.scale[..., None]


class _Evidence(torch.autograd.Function):
    """`log_det` and `misfit` of `Dense`, whose slopes need not pass back through the factor."""

    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        context.save_for_backward(*inputs)
        *_, factor, whitened = inputs
        return log_det(factor), whitened.square().sum((-2, -1))

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        covariance, scale, errors, factor, whitened = context.saved_tensors
        solved = torch.linalg.solve_triangular(factor.mT, whitened, upper=True)
        pull = slopes[1][..., None, None] * solved
        # With respect to I + D K D. Autograd sums over what was broadcast.
        inner = torch.cholesky_inverse(factor) * slopes[0][..., None, None]
        inner = inner - (pull * solved.mT).sum_to_size(inner.shape)
        inner, pull = inner * scale[..., None, :], pull[..., 0]
        of_scale = 2 * (inner * covariance).sum(-1).sum_to_size(scale.shape)
        of_scale = of_scale + 2 * (pull * errors).sum_to_size(scale.shape)
        return inner * scale[..., None], of_scale, 2 * pull * scale, None, None


class Basis:
    """N rows as linear functions of r of them, plus an independent residual each.

    This is exact when the r span them all, as with any number of duels among a few items. Past
    `RANK` it is the FITC approximation: what the basis misses counts as noise.
    """

    def __init__(self, process: Process, rows: Projection, precision: Tensor) -> None:
        variance = process.variance(rows)
        with torch.no_grad():
            chosen = _pivots(process, rows, variance, precision)
        self.anchors, self.mean = rows[chosen], rows.mean
        cross = process.covariance(self.anchors, rows)
        self.factor = root(cross[:, chosen])
        self.features = forward(self.factor, cross)
        self.residual = (variance - self.features.square().sum(0)).clamp_min(0)


class LowRank(Update):
    """Conditioning in r × r form through a `Basis`. Its attributes are those of `Dense`."""

    def __init__(self, basis: Basis, sites: Sites) -> None:
        self.basis, self.anchors, self.sites = basis, basis.anchors, sites
        self.shrink = 1 / (1 + sites.precision * basis.residual)
        scale = (sites.precision * self.shrink).sqrt()
        features, readings = (basis.features * scale).T, (sites.mean - basis.mean) * scale
        self._condition(features.T @ features, features.T @ readings, self.shrink)
        errors = readings - (features @ self.theta).squeeze(-1)
        self.misfit = errors.square().sum() + self.theta.square().sum()

    def _condition(self, square: Tensor, pull: Tensor, shrink: Tensor) -> None:
        """Given the weighted features' products with themselves and with the readings."""
        self.factor = scaled_root(square)
        self.theta = torch.cholesky_solve(pull[:, None], self.factor)
        self.weights = torch.linalg.solve_triangular(self.basis.factor.T, self.theta, upper=True)
        self.log_det = log_det(self.factor) - shrink.log().sum()

    def solve(self, columns: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(
            self.basis.factor.T, self.factors(columns)[1], upper=True
        )

    def factors(self, cross: Tensor) -> tuple[Tensor, Tensor]:
        features = forward(self.basis.factor, cross)
        wide = features.movedim(-2, 0)
        left = torch.cholesky_solve(wide.flatten(1), self.factor)
        return features, features - left.unflatten(1, wide.shape[1:]).movedim(0, -2)

    def marginals(self) -> tuple[Tensor, Tensor]:
        mean = self.basis.mean + (self.basis.features.T @ self.theta).squeeze(-1)
        variance = forward(self.factor, self.basis.features).square().sum(0)
        return (
            self.shrink * mean + (1 - self.shrink) * self.sites.mean,
            self.shrink * (self.shrink * variance + self.basis.residual),
        )


def _pivots(process: Process, rows: Projection, variance: Tensor, precision: Tensor) -> Tensor:
    """Randomly pivoted Cholesky in blocks, until what is left is far below each row's noise."""
    rng, residual = np.random.default_rng(0), variance
    negligible = torch.maximum(1e-4 / precision, 1e-10 * variance)
    features, chosen = variance.new_zeros(0, len(variance)), variance.new_zeros(0).long()
    while len(chosen) < RANK:
        need = (residual * precision * (residual > negligible)).cpu().numpy()
        if not np.isfinite(need.sum()):
            raise FloatingPointError("the prior variances of the readings are not finite")
        if not (count := min(128, RANK - len(chosen), int(np.count_nonzero(need)))):
            break
        drawn = np.sort(rng.choice(len(need), count, replace=False, p=need / need.sum()))
        block = torch.from_numpy(drawn).to(variance.device)
        cross = process.covariance(rows[block], rows)
        cross = cross - features[:, block].T @ features
        unit = negligible[block].sqrt()
        factor, order, rank, _ = dpstrf((cross[:, block] / unit / unit[:, None]).cpu(), 0.5, 1)
        if not rank:
            break
        kept = block.new_tensor(order[:rank] - 1)
        new = forward(
            cross.new_tensor(np.tril(factor[:rank, :rank])), (cross / unit[:, None])[kept]
        )
        features, chosen = torch.cat([features, new]), torch.cat([chosen, block[kept]])
        residual = (residual - new.square().sum(0)).index_fill(0, block, 0)
    return chosen.sort().values if len(chosen) else variance.argmax()[None]
