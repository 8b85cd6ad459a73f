"""One round's game when the best setting has to lie within limits that are unknown too.

Exceeding a limit costs a weight for each unit, which is more than it can gain. To first order the
penalised reward f − weight · Σ max(c, 0) is linear in f and in each c, with a slope of the
probability that c is exceeded. So it is Gaussian, and every policy applies unchanged.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kpm.acquisition.belief import Belief, Contenders, Rewards
from kpm.acquisition.floors import TINY
from kpm.acquisition.information import Directions
from kpm.acquisition.kernel_rewards import KernelContenders
from kpm.acquisition.measurements import Measurement, Target, gain

NEGLIGIBLE = 1e-6
"""A limit with less than this share of the doubt is not worth weighing."""


class Penalty(NamedTuple):
    """One end of a limit, at the k contenders.

    Attributes:
        slope: `k`, the weight times the probability of exceeding it.
        measure: What a query at `n x points x d` reads of it.
    """

    contenders: KernelContenders
    slope: Tensor
    measure: Callable[[Tensor], Sequence[Measurement]]


class PenalisedBelief(Belief, Contenders):
    """`belief`, less the expected `loss` at each contender from these `penalties`.

    The belief lists its `actions` as a `KernelBelief` does.
    """

    def __init__(self, belief: Any, loss: Tensor, penalties: Sequence[Penalty]) -> None:
        self._belief, self._loss, self._penalties = belief, loss, penalties
        self.cost, self.observes_level = belief.cost, belief.observes_level
        self.mean = belief.contenders.mean - loss
        self._parts = [belief.contenders.covariance()]
        self._parts += [p.contenders.covariance() * p.slope * p.slope[:, None] for p in penalties]

    @property
    def contenders(self) -> Contenders:
        return self

    def ranked(self, rng: np.random.Generator) -> np.ndarray:
        return self._belief.ranked(rng)

    def covariance(self) -> Tensor:
        return torch.stack(self._parts).sum(0)

    def log_det(self) -> float:
        return self._belief.contenders.log_det()

    def expected_rewards(self) -> Tensor:
        return self.gaps(lambda rewards: rewards.reward_mean)

    def gaps(self, estimate: Callable[[Rewards], Tensor]) -> Tensor:
        losses = torch.cat([self._loss[batch.at].mean(1) for batch in self._belief.actions])
        done = 0

        def penalised(rewards: Rewards) -> Tensor:  # it is called for the actions in their order
            nonlocal done
            own, done = copy(rewards), done + len(rewards.reward_mean)
            own.reward_mean = own.reward_mean - losses[done - len(own.reward_mean) : done]
            return estimate(own)

        return self._belief.gaps(penalised)

    def information(self, directions: Directions | None) -> Tensor:
        """The functions are independent, so each removes its share of a direction's variance."""
        if directions is None:
            gains = [self._gain(penalty, None) for penalty in self._penalties]
            return torch.stack([self._belief.information(None), *gains]).sum(0)
        used, contrast, weights = directions.contrast(self.mean)
        parts = [(contrast @ c[used][:, used] * contrast).sum(1) for c in self._parts]
        variances = torch.stack(parts).clamp_min(0)
        own, *others = weights * variances / variances.sum(0).clamp_min(TINY)
        gains = [self._belief.information(directions._replace(weights=own))]
        for penalty, share in zip(self._penalties, others, strict=True):
            if share.sum() > NEGLIGIBLE:
                rows = penalty.contenders.projection[used]
                gains.append(
                    self._gain(penalty, Target(rows, contrast * penalty.slope[used], share))
                )
        removed = -torch.expm1(-torch.stack(gains)).sum(0)
        return -torch.log1p(-removed.clamp_max(1 - 1e-15))

    def _gain(self, penalty: Penalty, target: Target | None) -> Tensor:
        process = penalty.contenders.process
        return torch.cat(
            [gain(process, penalty.measure(b.x), target) for b in self._belief.actions]
        )

    def tries(self, contender: int) -> Tensor:
        return self._belief.tries(contender)
