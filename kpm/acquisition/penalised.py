"""One round's game when the best setting has to lie within limits that are unknown too.

Passing a limit costs a weight for each unit, which is more than it can gain. To first order the
penalised reward f − weight · Σ max(c, 0) is linear in f and in each c, with a slope of the
probability that c is passed. So it is Gaussian, and every policy applies unchanged.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from kpm.acquisition.belief import Belief, Contenders, Rewards
from kpm.acquisition.floors import TINY
from kpm.acquisition.information import Directions
from kpm.acquisition.kernel_belief import KernelBelief
from kpm.acquisition.kernel_rewards import KernelContenders
from kpm.acquisition.measurements import Measurement, Target, gain


class Penalty(NamedTuple):
    """One end of a limit, at the k contenders.

    Attributes:
        slope: `k`, the weight times the probability of passing it.
        measure: What a query at `n x points x d` reads of it.
    """

    contenders: KernelContenders
    slope: Tensor
    measure: Callable[[Tensor], Sequence[Measurement]]


class PenalisedBelief(Belief, Contenders):
    """`belief`, less the expected `loss` at each contender from these `penalties`."""

    def __init__(self, belief: KernelBelief, loss: Tensor, penalties: Sequence[Penalty]) -> None:
        self._belief, self._loss, self._penalties = belief, loss, penalties
        self.cost, self.observes_level = belief.cost, belief.observes_level
        self.mean = belief.contenders.mean - loss
        self._parts = [belief.contenders.covariance()]
        self._parts += [p.contenders.covariance() * p.slope * p.slope[:, None] for p in penalties]

    @property
    def contenders(self) -> Contenders:
        return self

    def covariance(self) -> Tensor:
        return torch.stack(self._parts).sum(0)

    def log_det(self) -> float:
        return self._belief.contenders.log_det()

    def expected_rewards(self) -> Tensor:
        return self.gaps(lambda rewards: rewards.reward_mean)

    def gaps(self, estimate: Callable[[Rewards], Tensor]) -> Tensor:
        losses = (self._loss[batch.at].mean(1) for batch in self._belief.actions)

        def penalised(rewards: Rewards) -> Tensor:  # it is called once for each batch, in order
            rewards.reward_mean = rewards.reward_mean - next(losses)
            return estimate(rewards)

        return self._belief.gaps(penalised)

    def information(self, directions: Directions | None) -> Tensor:
        """The functions are independent, so each removes its share of a direction's variance."""
        if directions is None:
            gains = [self._gain(penalty, None) for penalty in self._penalties]
            return torch.stack([self._belief.information(None), *gains]).sum(0)
        plus, minus, weights = directions
        parts = torch.stack(
            [c[plus, plus] + c[minus, minus] - 2 * c[plus, minus] for c in self._parts]
        ).clamp_min(0)
        own, *others = weights * parts / parts.sum(0).clamp_min(TINY)
        gains = [self._belief.information(Directions(plus, minus, own))]
        used, at = torch.stack([plus, minus]).unique(return_inverse=True)
        for penalty, share in zip(self._penalties, others, strict=True):
            scaled = penalty.slope[used].diag()
            target = Target(
                penalty.contenders.projection[used], scaled[at[0]] - scaled[at[1]], share
            )
            gains.append(self._gain(penalty, target))
        removed = -torch.expm1(-torch.stack(gains)).sum(0)
        return -torch.log1p(-removed.clamp_max(1 - 1e-15))

    def _gain(self, penalty: Penalty, target: Target | None) -> Tensor:
        process = penalty.contenders.process
        return torch.cat(
            [gain(process, penalty.measure(b.x), target) for b in self._belief.actions]
        )

    def tries(self, contender: int) -> Tensor:
        return self._belief.tries(contender)
