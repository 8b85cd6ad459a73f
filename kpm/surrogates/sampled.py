"""One round's game under a model that is known by its draws, and is not Gaussian."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from kpm.acquisition.belief import Belief, Contenders, Rewards
from kpm.acquisition.gaps import difference_std
from kpm.acquisition.information import Directions, directed_gain
from kpm.acquisition.kernel_belief import Actions
from kpm.feedback.schema import ResultSchema
from kpm.space.parameters import Array
from kpm.surrogates.dataset import Dataset

Sets = Mapping[str, np.ndarray]
"""For each kind of feedback, `n x points` indices of contenders: the queries that it could make."""


class SampledGame(Belief, Contenders, Rewards):
    """Each kind at each of `k x d` points `x`. A query is taken to read the reward there.

    Args:
        values: `draws x k`, the rewards there.
        tops: For each draw, its best reward anywhere, which need not be at one of the points.
        weight: The draws' probabilities.
        stopped: The reward of an invasive query.
        noise: The standard deviation of a reading.
    """

    def __init__(
        self,
        data: Dataset,
        x: Array,
        sets: Sets,
        values: Array,
        tops: Array,
        weight: Array,
        stopped: float,
        noise: float = 0.0,
    ) -> None:
        self.data, self.x, self.values, self.weight = data, x, values, weight
        self.noise = noise
        self._tops, tensor = np.maximum(tops, values.max(1)), data.setup.tensor
        self._kinds = [(data.setup.task.kinds[name], at[:, 0]) for name, at in sets.items()]
        self._earned = np.hstack([
            np.where(kind.feedback.invasive, stopped, values[:, at]) for kind, at in self._kinds
        ])  # fmt: skip
        self.mean, self.reward_mean = tensor(weight @ values), tensor(weight @ self._earned)
        self.cost = np.concatenate([np.full(len(at), k.feedback.cost) for k, at in self._kinds])
        self.actions = [
            Actions(tensor(at[:, None]), tensor(x[at, None]), 0.0, lambda x: [])
            for _, at in self._kinds
        ]

    def gain(self, kind: ResultSchema, at: np.ndarray, directions: Directions | None) -> Array:
        """The information in reading this kind at each of these points."""
        covariance = self.covariance()
        used, contrast, weights = (directions or Directions.of(np.ones(len(self.x)))).contrast(
            covariance
        )
        cross = covariance[at][:, used] @ contrast.T
        variance = (contrast @ covariance[used][:, used] * contrast).sum(1)
        own = covariance.diagonal()[at, None, None]
        scale = own.new_full((1,), 1 / max(self.noise, 1e-9))
        gains = directed_gain(own, cross[:, None], variance, weights, scale)
        return gains.cpu().numpy() * bool(kind.fields)

    @property
    def contenders(self) -> Contenders:
        return self

    def _cross(self, a: Array, b: Array) -> Tensor:
        weight = self.weight
        return self.data.setup.tensor((weight * (a - weight @ a).T) @ (b - weight @ b))

    def covariance(self) -> Tensor:
        return self._cross(self.values, self.values)

    def log_det(self) -> float:
        return float(np.log1p(self.data.told))

    def regret_shares(self, rng: np.random.Generator, samples: int) -> Tensor:
        losses = self.weight * (self._tops - self.values[:, int(self.mean.argmax())])
        return self.data.setup.tensor(np.bincount(self.values.argmax(1), losses, len(self.x)))

    def reward_variance(self) -> Tensor:
        return self._cross(self._earned, self._earned).diagonal()

    def reward_difference_std(self) -> Tensor:
        cross = self._cross(self._earned, self.values)
        return difference_std(self.reward_variance(), cross, self.covariance().diagonal())

    def expected_rewards(self) -> Tensor:
        return self.reward_mean

    def gaps(self, estimate: Callable[[Rewards], Tensor]) -> Tensor:
        return estimate(self)

    def tries(self, contender: int) -> Tensor:
        masks = [(at == contender) & (not kind.feedback.invasive) for kind, at in self._kinds]
        return torch.as_tensor(np.concatenate(masks), device=self.mean.device)

    def information(self, directions: Directions | None) -> Tensor:
        gains = [self.gain(kind, at, directions) for kind, at in self._kinds]
        return self.data.setup.tensor(np.concatenate(gains).clip(0))
