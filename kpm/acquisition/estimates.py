"""A round's gap estimate, and the directions that it makes worth learning about.

Policies and the acquisition functions both get their gaps from here.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from torch import Tensor

from kpm.acquisition import gaps
from kpm.acquisition.belief import Contenders, Rewards
from kpm.acquisition.information import Directions, challenges, most_uncertain

SAMPLES = 512
"""Joint posterior samples for the posterior gap. Their error is small beside the model's."""


@dataclass
class GapEstimate:
    """Gaps against `contenders`, of at most `cap`: the paper's is 1."""

    contenders: Contenders
    cap: float | None

    def __call__(self, rewards: Rewards) -> Tensor:
        return self._uncapped(rewards).clamp(0, self.cap)

    def _uncapped(self, rewards: Rewards) -> Tensor:
        raise NotImplementedError

    def directions(self) -> Directions | None:
        """The differences of contenders that matter most, or None if the best is certain."""
        raise NotImplementedError


@dataclass
class PosteriorEstimate(GapEstimate):
    """Ours: E[max_y r_y − r_x], from joint posterior samples."""

    rng: np.random.Generator
    samples: int

    def __post_init__(self) -> None:
        self._shares = self.contenders.regret_shares(self.rng, self.samples)

    def _uncapped(self, rewards: Rewards) -> Tensor:
        return gaps.posterior_gap(rewards.reward_mean, self.contenders.mean, self._shares.sum())

    def directions(self) -> Directions | None:
        return challenges(self._shares, int(self.contenders.mean.argmax()))


@dataclass
class ConfidenceEstimate(GapEstimate):
    """The worst case over equation 3's confidence set. Its maximisers may be found `exact`ly."""

    root_beta: float
    exact: bool = False

    def _uncapped(self, rewards: Rewards) -> Tensor:
        mean, difference_std = rewards.reward_mean, rewards.reward_difference_std()
        return gaps.confidence_gap(mean, self.contenders.mean, difference_std, self.root_beta)

    def directions(self) -> Directions | None:
        mean, difference_std = self.contenders.mean, self.contenders.difference_std()
        plausible = gaps.plausible(mean, difference_std, self.root_beta)
        if self.exact:
            root = self.contenders.root()
            plausible = gaps.exactly_plausible(mean, root, self.root_beta, plausible)
        return most_uncertain(difference_std, plausible)


class RelaxedEstimate(ConfidenceEstimate):
    """max_y UCB(y) − LCB(x) (appendix B.1)."""

    @cached_property
    def _upper(self) -> Tensor:
        variance = self.contenders.covariance().diagonal()
        return gaps.upper_bound(self.contenders.mean, variance, self.root_beta)

    def _uncapped(self, rewards: Rewards) -> Tensor:
        mean, variance = rewards.reward_mean, rewards.reward_variance()
        return gaps.relaxed_gap(mean, variance, self._upper, self.root_beta)


def radius(contenders: Contenders, fixed: float | None, delta: float, norm: float) -> float:
    """√β: that of equation 3, unless it is `fixed`."""
    return gaps.confidence_radius(contenders.log_det(), delta, norm) if fixed is None else fixed


def check_numbers(delta: float, norm: float, **optional: float | None) -> None:
    """Refuse options that give no confidence set."""
    if not isinstance(delta, Real) or not 0 < delta < 1:
        raise ValueError(f"delta must lie between 0 and 1, not {delta!r}")
    if norm is None:
        raise ValueError("norm must be a positive number, not None")
    check_positive(norm=norm, **optional)


def check_positive(**numbers: float | None) -> None:
    """Refuse each that is given but no positive number."""
    for name, number in numbers.items():
        if number is not None and not (isinstance(number, Real) and 0 < float(number) < math.inf):
            raise ValueError(f"{name} must be a positive number, not {number!r}")
