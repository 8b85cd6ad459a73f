"""What a policy knows in one round. Finite games and continuous studies both provide it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from torch import Tensor

from kpm.acquisition.gaps import difference_std, regret_shares
from kpm.acquisition.information import Directions
from kpm.acquisition.mixture import Array
from kpm.models.linalg import root


class Contenders(ABC):
    """The posterior of k contenders for the best reward.

    Attributes:
        mean: `k`, their expected rewards.
    """

    mean: Tensor

    @abstractmethod
    def covariance(self) -> Tensor:
        """`k x k`, of their rewards."""

    @abstractmethod
    def log_det(self) -> float:
        """log det(I + Σ⁻¹K): the information in the data so far, γ of Lemma 2."""

    def root(self) -> Tensor:
        """`k x r`, a matrix R such that R Rᵀ is the covariance of their differences."""
        covariance, best = self.covariance(), int(self.mean.argmax())
        column = covariance[best]
        return root(covariance - column - column[:, None] + column[best], quiet=True)

    def regret_shares(self, rng: np.random.Generator, samples: int) -> Tensor:
        """`k`, each one's share of what the one with the best mean is expected to lose."""
        return regret_shares(self.mean, self.root(), rng, samples)

    def difference_std(self) -> Tensor:
        """`k x k`, the standard deviation of the difference between two of them."""
        covariance = self.covariance()
        return difference_std(covariance.diagonal(), covariance, covariance.diagonal())


class Rewards(ABC):
    """The posterior of what n actions earn, beside that of the contenders.

    Attributes:
        reward_mean: `n`, the expected rewards.
    """

    reward_mean: Tensor

    @abstractmethod
    def reward_variance(self) -> Tensor:
        """`n`."""

    @abstractmethod
    def reward_difference_std(self) -> Tensor:
        """`n x k`, the standard deviation of the difference from each contender's reward."""


class Belief(ABC):
    """One round's game: n actions that can be played, and the contenders.

    Attributes:
        cost: `n` relative durations, or None if they are equal.
        observes_level: Whether any action can tell the level of the rewards, not just differences.
    """

    cost: Array | None = None
    observes_level: bool = True

    @property
    @abstractmethod
    def contenders(self) -> Contenders: ...

    def ranked(self, rng: np.random.Generator) -> np.ndarray:
        """The contenders, the best first. Ties are broken at random."""
        mean = self.contenders.mean.cpu().numpy()
        return np.lexsort((rng.random(len(mean)), -mean))

    @abstractmethod
    def expected_rewards(self) -> Tensor:
        """`n`."""

    @abstractmethod
    def gaps(self, estimate: Callable[[Rewards], Tensor]) -> Tensor:
        """`n` gaps by this estimate."""

    @abstractmethod
    def information(self, directions: Directions | None) -> Tensor:
        """`n` gains: directed at these differences of contenders, or else the full gain."""

    @abstractmethod
    def tries(self, contender: int) -> Tensor:
        """A mask of the actions that put this contender to work."""
