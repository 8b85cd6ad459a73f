"""One round's game on a set of candidates, as the acquisition functions value it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kpm.acquisition.belief import Belief, Rewards
from kpm.acquisition.functions import Gain, Gap
from kpm.acquisition.information import Directions
from kpm.acquisition.kernel_rewards import KernelContenders
from kpm.acquisition.measurements import Measurement
from kpm.functionals import Functionals
from kpm.models.gp import FunctionalGP


class Actions(NamedTuple):
    """A batch of n actions of one kind.

    Attributes:
        at: `n x points`, the contenders at which each is taken.
        x: `n x points x d`, their points.
        reward: The single functional that an action at x earns, or a constant.
        measure: What it reads.
        cost: The duration of each.
    """

    at: Tensor
    x: Tensor
    reward: Callable[[Tensor], Functionals] | float
    measure: Callable[[Tensor], Sequence[Measurement]]
    cost: float = 1.0


class KernelBelief(Belief):
    """The belief about `actions`, one batch after another, and `contenders`, the best first."""

    def __init__(
        self,
        model: FunctionalGP,
        contenders: Functionals,
        actions: Sequence[Actions],
        observes_level: bool = True,
    ) -> None:
        self.model, self.actions, self.observes_level = model, actions, observes_level
        self._rows = contenders
        if len({batch.cost for batch in actions}) > 1:
            self.cost = np.concatenate([np.full(len(batch.at), batch.cost) for batch in actions])

    @cached_property
    def contenders(self) -> KernelContenders:
        return KernelContenders(self.model.process, self._rows)

    def ranked(self, rng: np.random.Generator) -> np.ndarray:
        return np.arange(len(self._rows))

    def expected_rewards(self) -> Tensor:
        return self.gaps(lambda rewards: rewards.reward_mean)

    def gaps(self, estimate: Callable[[Rewards], Tensor]) -> Tensor:
        gaps = (Gap(self.model, self.contenders, estimate, each.reward) for each in self.actions)
        return -torch.cat([gap(each.x) for gap, each in zip(gaps, self.actions, strict=True)])

    def information(self, directions: Directions | None) -> Tensor:
        target = None if directions is None else self.contenders.target(directions)
        return torch.cat([Gain(self.model, each.measure, target)(each.x) for each in self.actions])

    def tries(self, contender: int) -> Tensor:
        masks = [(batch.at == contender).any(1) & callable(batch.reward) for batch in self.actions]
        return torch.cat(masks)
