"""Games whose actions depend on a random context (the paper's section 2.5)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist

from kpm.acquisition.mixture import Array, contextual_distribution
from kpm.acquisition.policies import IDS, Decision
from kpm.games import checks
from kpm.games.belief import GameBelief
from kpm.games.kernel import KernelGame
from kpm.games.linear import LinearGame
from kpm.games.structure import across_contexts
from kpm.games.structure.observability import resolution, unseen


class ContextualGame:
    """Each round one of `games` is drawn and shown to the player. They share the unknown θ.

    Any policy plays it one context at a time, which for `IDS` is the paper's conditional IDS.
    `ContextualIDS` plans across the contexts.

    Args:
        games: One for each context.
        probabilities: How often each context comes. By default, equally often.

    Raises:
        ValueError: If the games differ in kind or dimension, or the probabilities do not sum to 1.

    Examples:
        >>> blind = kpm.games.LinearGame(np.eye(2), [[], []])
        >>> game = kpm.games.ContextualGame([blind, kpm.games.catalogue.bandit(np.eye(2))])
        >>> game.globally_observable(), round(game.alignment())
        (True, 8)
    """

    def __init__(self, games: Iterable[LinearGame], probabilities: ArrayLike | None = None) -> None:
        self.games = list(games)
        if not self.games:
            raise ValueError("a contextual game needs at least one context")
        first = self.games[0]
        for z, game in enumerate(self.games):
            if not isinstance(game, LinearGame):
                raise ValueError(f"context {z} must be a game, not {game!r:.60}")
            if isinstance(game, KernelGame) and game is not first:
                raise ValueError(
                    f"context {z} has features of its own: build one KernelGame with the actions "
                    "of all contexts, and a LinearGame for each from its rewards and operators"
                )
            if (type(game), game.dimension) != (type(first), first.dimension):
                raise ValueError(
                    f"context {z} is {game!r} and context 0 is {first!r}: to share θ they must be "
                    "of one kind and dimension"
                )
        count = len(self.games)
        given = np.full(count, 1 / count) if probabilities is None else probabilities
        self.probabilities = checks.distribution(given, count, "probabilities")

    def globally_observable(self) -> bool:
        """Equation 6: for any two actions of a context, some one context can compare them.

        Contexts of probability 0 do not count. The condition is sufficient, not necessary: a game
        whose differences need the readings of several contexts together can also be learned.
        """
        for game in self._possible:
            rewards = game._contenders()
            hidden = np.full(len(rewards) * (len(rewards) - 1) // 2, np.inf)
            for other in self._possible:
                hidden = np.minimum(hidden, pdist(unseen(rewards, other._spans)))
            if hidden.max(initial=0) > resolution(game.rewards):
                return False
        return True

    def locally_observable(self) -> bool:
        """Appendix E.3: whenever actions tie, those optimal then in any context can compare them.

        Here the readings of several contexts may be pooled, where the paper asks for one context
        alone. That is just what Theorem 23 needs for a regret of order √n.

        Raises:
            ValueError: If the contexts' optimal actions combine in too many ways.
        """
        return across_contexts.locally_observable(self._possible, self.games[0]._points)

    def alignment(self) -> float:
        """Equation 14's α(ν) over all actions, with readings in units of their noise.

        Theorem 10 bounds the regret of contextual IDS by about α(ν)^(1/3) n^(2/3).

        Returns:
            α(ν), which is infinite if all contexts together cannot learn the game. It is an upper
            bound if there are over 2,000 ways to choose two Pareto optimal rewards in each context.

        Raises:
            ValueError: If the contexts have too many pairs of actions even for that.
        """
        probabilities = self.probabilities[self.probabilities > 0]
        return across_contexts.expected_alignment(self._possible, probabilities)

    @property
    def _possible(self) -> list[LinearGame]:
        return [game for game, p in zip(self.games, self.probabilities, strict=True) if p > 0]


@dataclass(frozen=True)
class ContextualIDS(IDS):
    """IDS on the expected gap and gain over all contexts, solved exactly.

    It explores where that is cheap, for the sake of contexts where it is dear or impossible. The
    directed gain aims at every context's directions, weighted by the regret that each stands for.
    The rule is that of section 2.5, and those weights are ours.

    Args:
        gap: As for `IDS`, and likewise the rest.

    Raises:
        ValueError: As for `IDS`, and if `deterministic` is set.

    Examples:
        >>> game = kpm.games.catalogue.blind_bandit(np.eye(2), noise=0.1)
        >>> run = kpm.games.simulate(game, [0, 1], kpm.games.ContextualIDS(), 20, seed=0)
        >>> int(run.player.ask(context=0))
        1
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.deterministic:
            raise ValueError("contextual IDS randomises: for deterministic=True, use IDS")

    def _plan(
        self, beliefs: Sequence[GameBelief], probabilities: Array, rng: np.random.Generator
    ) -> list[Decision]:
        """What to do in each context."""
        gaps, differences, stakes = [], [], []
        for belief, probability in zip(beliefs, probabilities.tolist(), strict=True):
            estimate = self._estimate(belief, rng)
            directions = estimate.directions() if self.information == "directed" else None
            gaps.append(belief.gaps(estimate).numpy())
            if directions is not None and (stake := probability * float(gaps[-1].min())) > 0:
                differences.append(belief.differences(directions))
                stakes.append(directions.weights * stake)
        if self.information == "full":
            gains = [belief.information(None).numpy() for belief in beliefs]
        elif differences:
            aims, weights = np.concatenate(differences), torch.cat(stakes)
            gains = [b.information_about(aims, weights / weights.sum()).numpy() for b in beliefs]
        else:
            gains = [np.zeros_like(gap) for gap in gaps]
        plans = contextual_distribution(gaps, gains, probabilities.tolist())
        return list(map(Decision, plans, gaps, gains))
