"""One round's game under a model that is known by its draws, and is not Gaussian."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from kpm.acquisition.belief import Belief, Contenders, Rewards
from kpm.acquisition.gaps import difference_std
from kpm.acquisition.information import Directions
from kpm.acquisition.kernel_belief import Actions
from kpm.feedback.schema import ResultSchema
from kpm.space.parameters import Array
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.fit import Sets


class SampledGame(Belief, Contenders, Rewards):
    """Each kind at each of `k x d` points `x`. A subclass says what a reading is worth.

    Args:
        values: `draws x k`, the rewards there.
        tops: For each draw, its best reward anywhere, which need not be at one of the points.
        weight: The draws' probabilities.
        stopped: The reward of an invasive query.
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
    ) -> None:
        self.data, self.x, self.values, self.weight = data, x, values, weight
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

    @abstractmethod
    def gain(self, kind: ResultSchema, at: np.ndarray, directions: Directions | None) -> Array:
        """The information in reading this kind at each of these points."""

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
