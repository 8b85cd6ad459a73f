"""Simple policies to compare IDS with. UCB and Greedy are in `kpm.acquisition`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kpm.acquisition.belief import Belief
from kpm.acquisition.policies import REWARD, Aim, Decision, Policy
from kpm.games import checks


@dataclass(frozen=True)
class Thompson(Policy):
    """Play the best action for one sample from the posterior.

    Examples:
        >>> game = kpm.games.catalogue.bandit(np.eye(2), noise=0.1)
        >>> int(kpm.games.simulate(game, [0, 1], kpm.games.Thompson(), 20, seed=0).actions[-1])
        1
    """

    def decide(self, belief: Belief, rng: np.random.Generator, aim: Aim = REWARD) -> Decision:
        root = belief.contenders.root()
        normal = torch.from_numpy(rng.standard_normal(root.shape[1])).to(root.device)
        return _best(belief, torch.addmv(belief.contenders.mean, root, normal), rng)


@dataclass(frozen=True)
class ExploreThenCommit(Policy):
    """For `rounds` rounds draw evenly from the actions that observe something, then commit.

    From then on a `Player` ignores its readings, and plays greedily on what it knew.

    Raises:
        ValueError: If `rounds` is not a whole number of at least 1.

    Examples:
        >>> policy = kpm.games.ExploreThenCommit(10)
        >>> game = kpm.games.catalogue.bandit(np.eye(2), noise=0.1)
        >>> int(kpm.games.simulate(game, [0, 1], policy, 20, seed=0).actions[-1])
        1
    """

    rounds: int

    def __post_init__(self) -> None:
        checks.positive(self.rounds, "rounds")

    def decide(self, belief: Belief, rng: np.random.Generator, aim: Aim = REWARD) -> Decision:
        """How to explore."""
        informative = belief.information(None) > 0
        return (
            _evenly(informative)
            if informative.any()
            else _best(belief, belief.contenders.mean, rng)
        )


def _best(belief: Belief, scores: Tensor, rng: np.random.Generator) -> Decision:
    """Any action that tries the best contender, with ties broken at random."""
    tied = (scores == scores.max()).nonzero().flatten().tolist()
    return _evenly(belief.tries(tied[rng.integers(len(tied))]))


def _evenly(mask: Tensor) -> Decision:
    allowed = mask.cpu().numpy()
    return Decision(allowed / allowed.sum())
