"""A round under a known objective of several outputs: where each draw's optimum lies, and what a
reading tells of the outputs there."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from kpm.acquisition.information import MOST_EXPLAINED, Directions
from kpm.feedback.schema import ResultSchema
from kpm.space.parameters import Array
from kpm.surrogates.fit import Sets
from kpm.surrogates.outputs.draws import DRAWS
from kpm.surrogates.sampled import SampledGame

STEPS, TRIALS = 10, 8
"""An ascent has so many steps. Each tries so many random moves, and as many along the gradient."""

DAMPING = 0.01
"""Directions in which the outputs change by less than this share of the most are moved less."""

Reward = Callable[[Tensor], tuple[Tensor, Tensor]]
"""Of `... x m` outputs, with its gradient."""


def ascend(
    reward: Reward, y: Tensor, slopes: Tensor, low: Tensor, high: Tensor, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """For each of n linear models y + z `slopes`, the best z between `low` and `high`, and its
    reward. The shapes are `n x m`, `n x d x m` and `n x d`.

    Steps are measured by how far they move the outputs, as in Gauss-Newton. The gradient is
    averaged over random moves, which carries it along the kinks of a norm.
    """
    scaled = slopes / slopes.square().sum(1, keepdim=True).mean(0).sqrt().clamp_min(1e-100)
    along, sizes, _ = torch.linalg.svd(scaled, full_matrices=False)
    basis = (along / (sizes + DAMPING * sizes[:, :1] + 1e-100)[:, None]).mT
    z, which = torch.zeros_like(low[:, None]), torch.arange(len(y), device=y.device)
    best, length = reward(y)[0], (high - low).amax(1)[:, None, None] * sizes[:, :1, None] / 8
    strides = y.new_tensor(np.geomspace(1 / 16, 8, TRIALS))[:, None]
    for _ in range(STEPS):
        normals = y.new_tensor(rng.standard_normal((len(y), TRIALS // 2, basis.shape[1])))
        moves = torch.cat([normals, -normals], 1) / basis.shape[1] ** 0.5
        tried = (z + length * moves @ basis).clamp(low[:, None], high[:, None])
        values, rises = reward(y[:, None] + tried @ slopes)
        rise = rises.mean(1, keepdim=True) @ slopes.mT
        rise = (rise * torch.where(rise > 0, z < high[:, None], z > low[:, None])) @ basis.mT
        rise = rise / rise.norm(dim=2, keepdim=True).clamp_min(1e-100)
        ahead = (z + length * strides * rise @ basis).clamp(low[:, None], high[:, None])
        top, at = torch.cat([values, reward(y[:, None] + ahead @ slopes)[0]], 1).max(1)
        gained = (top > best)[:, None, None]
        z = torch.cat([tried, ahead], 1)[which, at, None].where(gained, z)
        factor = torch.cat([torch.ones_like(strides), strides.sqrt()])[at, None]
        best, length = torch.maximum(top, best), length * (0.7 * factor).where(gained, 0.25)
    return z[:, 0], best


class Game(SampledGame):
    """A reading is valued by what it tells of the outputs at the contenders that may be the best.

    Each output counts by how much its doubt moves the objective there.
    """

    def __init__(self, model: Any, x: Array, sets: Sets) -> None:
        data, self._model = model.data, model
        outputs = model.draws(data.setup.tensor(x))
        values, slopes = model.reward(outputs)
        rewards, weight = values.T.cpu().numpy(), np.full(DRAWS, 1 / DRAWS)
        optima, gains = model.hopes or (x[:1], np.zeros(1))
        self._hopes = np.bincount(cdist(optima, x).argmin(1), gains, len(x))
        tops = rewards[:, 0] + gains.sum()
        super().__init__(data, x, sets, rewards, tops, weight, model.downtime(x))
        self._outputs = (outputs - outputs.mean(1, keepdim=True)).permute(2, 0, 1) / DRAWS**0.5
        self._variances = self._outputs.square().sum(2).clamp_min(1e-200)
        matters = slopes.square().mean(1).T * self._variances
        self._matters = matters / matters.sum(0).clamp_min(1e-200)
        self._values = (values - values.mean(1, keepdim=True)) / DRAWS**0.5

    def regret_shares(self, rng: np.random.Generator, samples: int) -> Tensor:
        """On a ridge, a far optimum is only good under the draw that found it, so it has the share
        that this draw hopes for."""
        shares = super().regret_shares(rng, samples)
        hopes = shares.new_tensor(self._hopes)
        return hopes * shares.sum() / hopes.sum() if hopes.any() else shares

    def gain(self, kind: ResultSchema, at: np.ndarray, directions: Directions | None) -> Array:
        if not kind.fields:
            return np.zeros(len(at))
        aims = directions or Directions.of(np.ones(len(self.x)))
        plus, shares = aims.plus.to(self.mean.device), aims.weights.to(self.mean)
        targets, weights = self._outputs[:, plus], self._matters[:, plus] * shares
        noise = self._model.noise(kind.name)
        if noise.dim():
            readings, variances = self._outputs[:, at], self._variances[:, at] + noise[:, None] ** 2
        else:
            readings = self._values[at]
            variances = (readings.square().sum(1) + noise**2).clamp_min(1e-200)
        explained = (readings @ targets.mT).square() / variances[..., None]
        explained = explained / self._variances[:, None, plus]
        share = (explained @ weights[..., None])[..., 0].sum(0)
        if not noise.dim():  # less the correlations that chance gives among the draws
            share = share - 2 / DRAWS * readings.square().sum(1) / variances
        return -torch.log1p(-share.clamp(0, MOST_EXPLAINED)).cpu().numpy()
