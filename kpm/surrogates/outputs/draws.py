"""Joint draws of the outputs, given the readings of the objective too."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kpm.surrogates.outputs.process import Process
from kpm.surrogates.outputs.readings import Outcomes

DRAWS, FEW = 256, 64
"""So many draws are made, and so many of them are fitted to a meter or give a climb its mean."""

STEPS, SHARES = 4, (1.0, 0.4, 0.1, 0.0)
"""A draw takes so many steps of Gauss-Newton, each by the best of these shares."""


class Meter(NamedTuple):
    """Readings of the objective: `M x d` distinct points, and their `M` means and variances."""

    x: Tensor
    values: Tensor
    variances: Tensor


class Draws:
    """`DRAWS` draws of the outputs, in opposite pairs, which the `meter`'s readings have moved.

    A reading of the objective is not linear in the outputs. So each draw moves to the likeliest
    outputs near it that explain the readings, with noise of its own added to them: randomised
    maximum likelihood. Given the outputs at the meter's points, those elsewhere are independent.
    """

    def __init__(self, process: Process, outcomes: Outcomes, meter: Meter | None) -> None:
        self.process, self._outcomes, self._normals = process, outcomes, dict[int, Tensor]()
        self._at = meter and process.project(meter.x)
        if meter and self._at:
            self._root = _root(process.covariance(self._at, self._at))
            self._whitened = self._conditioned(meter, self._at.mean)

    def normals(self, count: int, seed: int = 0) -> Tensor:
        """`m x count x DRAWS` standard normal numbers, the same each time."""
        if seed or count not in self._normals:
            shape = count, len(self._outcomes.names), DRAWS // 2
            half = np.random.default_rng(seed).standard_normal(shape).swapaxes(0, 1)
            half /= np.sqrt(np.square(half).mean(2, keepdims=True))
            both = self.process.scale.new_tensor(np.stack([half, -half], 3)).flatten(2)
            return both if seed else self._normals.setdefault(count, both)
        return self._normals[count]

    def _conditioned(self, meter: Meter, mean: Tensor) -> Tensor:
        """`m x M x DRAWS`: the outputs at the meter's points, whitened."""
        root, count = self._root, len(meter.x)
        prior, noise = self.normals(count, 1)[..., :FEW], meter.variances[:, None]
        told, covariance = (
            meter.values[:, None] + noise.sqrt() * self.normals(count, 2)[0, :, :FEW],
            root @ root.mT,
        )

        def outputs(whitened: Tensor) -> Tensor:
            return (mean[..., None] + root @ whitened).movedim(-3, -1)

        def misfit(whitened: Tensor) -> Tensor:
            errors = (self._outcomes.objective(outputs(whitened)) - told).square() / noise
            return (errors.sum(-2) + (whitened - prior).square().sum((-3, -2))).nan_to_num(np.inf)

        whitened, draws = prior, torch.arange(FEW, device=mean.device)
        for _ in range(STEPS):
            values, slopes = self._outcomes.with_slopes(outputs(whitened))
            values, slopes = values.where(values.isfinite(), told), slopes.permute(1, 2, 0)
            total = noise[:, 0].diag()
            for own, each in zip(slopes.unbind(1), covariance, strict=True):
                total = torch.addcmul(total, own[..., None] * own[:, None], each)
            left = told - values + (slopes.movedim(0, 2) * (root @ (whitened - prior))).sum(0)
            weights = torch.cholesky_solve(left.T[..., None], _root(total))
            full = prior + root.mT @ (slopes * weights.mT).movedim(0, 2)
            tried = whitened + mean.new_tensor(SHARES)[:, None, None, None] * (full - whitened)
            whitened = tried[misfit(tried).argmin(0), :, :, draws].movedim(0, 2)
        return whitened.repeat(1, 1, DRAWS // FEW)

    def __call__(self, x: Tensor, draws: int = DRAWS) -> Tensor:
        """`... x n x draws x m`, joint among the n of `... x n x d` points."""
        process = self.process
        at = process.project(x)
        mean, covariance = at.mean[..., None], process.covariance(at, at)
        if self._at:
            cross = process.covariance(self._at, at)
            cross = torch.linalg.solve_triangular(self._root, cross, upper=False)
            mean = mean + cross.mT @ self._whitened[..., :draws]
            covariance = covariance - cross.mT @ cross
        return (mean + _root(covariance) @ self.normals(x.shape[-2])[..., :draws]).movedim(-3, -1)


def _root(covariance: Tensor) -> Tensor:
    """A Cholesky factor, with as little added to the diagonal as rounding makes necessary."""
    if covariance.shape[-1] == 1:
        return covariance.clamp_min(1e-200).sqrt()
    size = covariance.diagonal(0, -2, -1).abs().amax(-1)[..., None, None] + 1e-200
    identity, jitter = torch.eye(covariance.shape[-1]).to(covariance), 1e-9 * size
    for _ in range(7):
        root, failed = torch.linalg.cholesky_ex(covariance + jitter * identity)
        if not failed.any():
            break
        jitter = jitter * (1 + 99 * (failed > 0))[..., None, None]
    return root.nan_to_num()
