"""What a policy knows in one round. Finite games and continuous studies both provide it."""

from __future__ import annotations

from abc import ABC, abstractmethod

from torch import Tensor

from kpm.acquisition.gaps import spread
from kpm.acquisition.information import Directions
from kpm.acquisition.mixture import Array
from kpm.models.linalg import root


class Belief(ABC):
    """The posterior of n actions that can be played, and of k contenders for the best reward.

    Attributes:
        mean: `k`, the contenders' expected rewards.
        reward_mean: `n`, the actions' expected rewards.
        cost: `n` relative durations, or None if they are equal.
        observes_level: Whether any action can tell the level of the rewards, not just differences.
    """

    mean: Tensor
    reward_mean: Tensor
    cost: Array | None = None
    observes_level: bool = True

    @abstractmethod
    def covariance(self) -> Tensor:
        """`k x k`, of the contenders' rewards."""

    @abstractmethod
    def reward_covariance(self) -> tuple[Tensor, Tensor]:
        """The variances of the actions' rewards, `n`, and covariances with contenders, `n x k`."""

    @abstractmethod
    def log_det(self) -> float:
        """log det(I + Σ⁻¹K): the information in the data so far."""

    @abstractmethod
    def information(self, directions: Directions | None) -> Tensor:
        """`n` gains: directed at these differences of contenders, or else the full gain."""

    @abstractmethod
    def tries(self, contender: int) -> Tensor:
        """A mask of the actions that put this contender to work."""

    def root(self) -> Tensor:
        """`k x r`, a matrix R such that R Rᵀ is the covariance of the contenders' differences."""
        covariance, best = self.covariance(), int(self.mean.argmax())
        column = covariance[best]
        return root(covariance - column - column[:, None] + column[best])

    def spread(self) -> Tensor:
        """`k x k`, the standard deviation of the difference between two contenders."""
        covariance = self.covariance()
        return spread(covariance.diagonal(), covariance, covariance.diagonal())

    def reward_spread(self) -> Tensor:
        """`n x k`, that of the difference between an action's reward and a contender's."""
        return spread(*self.reward_covariance(), self.covariance().diagonal())
