"""One round's game on a set of candidates, under a kernel posterior."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kpm.acquisition.belief import Belief
from kpm.acquisition.information import Directions
from kpm.acquisition.measurements import Measurement, Target, gain
from kpm.functionals import Functionals
from kpm.models.posterior.process import Process


class Actions(NamedTuple):
    """A batch of n actions of one kind.

    Attributes:
        uses: `n x points`, the contenders at which each is taken.
        reward: n single functionals, or a constant that no setting changes.
        measurements: What each would read.
        cost: The duration of each.
    """

    uses: Tensor
    reward: Functionals | float
    measurements: Sequence[Measurement]
    cost: float = 1.0


class KernelBelief(Belief):
    """The belief about `actions`, one batch after another, and the rows of `contenders`."""

    def __init__(
        self,
        process: Process,
        contenders: Functionals,
        actions: Sequence[Actions] = (),
        observes_level: bool = True,
    ) -> None:
        self.process, self.actions, self.observes_level = process, actions, observes_level
        self.contenders = process.project(contenders)
        self.mean = self.contenders.mean
        self.reward_mean = torch.cat([self.mean[:0], *map(self._reward_mean, actions)])
        if len({batch.cost for batch in actions}) > 1:
            self.cost = np.concatenate([np.full(len(batch.uses), batch.cost) for batch in actions])

    def _reward_mean(self, batch: Actions) -> Tensor:
        if isinstance(batch.reward, Functionals):
            return self.process.mean(batch.reward.flatten())
        return self.mean.new_full((len(batch.uses),), batch.reward)

    @cached_property
    def _covariance(self) -> Tensor:
        return self.process.covariance(self.contenders, self.contenders)

    def covariance(self) -> Tensor:
        return self._covariance

    def reward_covariance(self) -> tuple[Tensor, Tensor]:
        variances, crosses = [], []
        for batch in self.actions:
            if isinstance(batch.reward, Functionals):
                rewards = self.process.project(batch.reward.flatten())
                variances.append(self.process.variance(rewards))
                crosses.append(self.process.covariance(rewards, self.contenders))
            else:
                variances.append(self.mean.new_zeros(len(batch.uses)))
                crosses.append(self.mean.new_zeros(len(batch.uses), len(self.mean)))
        return torch.cat(variances), torch.cat(crosses)

    def log_det(self) -> float:
        return self.process.log_det

    def information(self, directions: Directions | None) -> Tensor:
        target = None
        if directions is not None:
            used, at = torch.stack([directions.plus, directions.minus]).unique(return_inverse=True)
            identity = torch.eye(len(used), dtype=self.mean.dtype, device=used.device)
            contrast = identity[at[0]] - identity[at[1]]
            target = Target(self.contenders[used], contrast, directions.weights)
        return torch.cat(
            [
                gain(self.process, batch.measurements, target)
                if batch.measurements
                else self.mean.new_zeros(len(batch.uses))
                for batch in self.actions
            ]
        )

    def tries(self, contender: int) -> Tensor:
        masks = [
            (batch.uses == contender).any(1) & isinstance(batch.reward, Functionals)
            for batch in self.actions
        ]
        return torch.cat(masks)
