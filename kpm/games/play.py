"""Playing a game: by ask and tell, or against a simulated truth."""

from __future__ import annotations

import warnings
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from kpm.acquisition import Greedy
from kpm.acquisition.mixture import Array
from kpm.acquisition.policies import IDS, UCB, Decision, Policy
from kpm.games import checks
from kpm.games.baselines import ExploreThenCommit
from kpm.games.belief import GameBelief, Layout
from kpm.games.contexts import ContextualGame, ContextualIDS
from kpm.games.linear import LinearGame
from kpm.games.structure.classification import blind_pair, hopeless_reason
from kpm.models.posterior.weights import WeightPosterior


class Player:
    """One run of a policy on a game. It keeps a d × d posterior, and no history.

    In a `ContextualGame`, every method also takes the number of the round's context.

    Args:
        game: What to play. A hopeless one warns.
        policy: By default, `IDS()`.
        seed: For the policy's samples and draws.

    Attributes:
        rounds: How many results have been told.

    Raises:
        ValueError: If `policy` is no policy, or a method is given an action, result or context
            that the game does not have.

    Examples:
        >>> player = kpm.games.Player(kpm.games.catalogue.bandit(np.eye(2)), seed=0)
        >>> player.tell(1, 3.0)
        >>> player.means().round(2).tolist()
        [0.0, 1.5]
    """

    def __init__(
        self,
        game: LinearGame | ContextualGame,
        policy: Policy | None = None,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        if not isinstance(policy, Policy | None):
            raise ValueError(f"policy must be one such as kpm.IDS(), not {policy!r:.60}")
        self.game, self.policy, self.rounds = game, policy or IDS(), 0
        self._world = world = game if isinstance(game, ContextualGame) else ContextualGame([game])
        self._rng = np.random.default_rng(seed)
        possible = world._possible
        self._layouts = [Layout(each, possible) for each in world.games]
        self._posterior = WeightPosterior.prior(world.games[0].dimension)
        self._beliefs: dict[int, GameBelief] = {}
        self._decisions: dict[int, Decision] = {}
        for each in possible:
            if pair := blind_pair(each, possible):
                where = f" in context {world.games.index(each)}" if world is game else ""
                message = f"The game is hopeless{where}. {hopeless_reason(each, pair)}"
                warnings.warn(message, stacklevel=2)
                break

    def ask(self, context: int | None = None) -> int:
        """The action to play."""
        return self._decision(self._context(context)).draw(self._rng)

    def tell(self, action: int, result: Any = None, context: int | None = None) -> None:
        """Learn from what `action` read: its m numbers or, in a `MatrixGame`, the symbol."""
        z = self._context(context)
        game, layout = self._world.games[z], self._layouts[z]
        action = checks.index(action, len(game), "action")
        reading = game._reading(action, result) / game.noise[action] - layout.expected[action]
        if len(reading) and not self._committed:
            self._posterior = self._posterior.given(layout.operators[action], reading)
            self._beliefs, self._decisions = {}, {}
        self.rounds += 1

    def decide(self, context: int | None = None) -> Decision:
        """Each action's `probability` now and, under IDS, its `gap` and `information`."""
        return deepcopy(self._decision(self._context(context)))

    def means(self, context: int | None = None) -> Array:
        """Each action's expected reward under the posterior."""
        return self._belief(self._context(context)).reward_mean.numpy().copy()

    @property
    def _committed(self) -> bool:
        return isinstance(self.policy, ExploreThenCommit) and self.rounds >= self.policy.rounds

    def _decision(self, z: int) -> Decision:
        """IDS and UCB keep theirs until something is read. The baselines draw anew."""
        policy = Greedy() if self._committed else self.policy
        if z not in self._decisions or not isinstance(policy, IDS | UCB):
            if isinstance(policy, ContextualIDS):
                beliefs = [self._belief(each) for each in range(len(self._layouts))]
                plans = policy._plan(beliefs, self._world.probabilities, self._rng)
                self._decisions = dict(enumerate(plans))
            else:
                self._decisions[z] = policy.decide(self._belief(z), self._rng)
        return self._decisions[z]

    def _belief(self, z: int) -> GameBelief:
        if z not in self._beliefs:
            self._beliefs[z] = GameBelief(self._layouts[z], self._posterior)
        return self._beliefs[z]

    def _context(self, context: int | None) -> int:
        if context is None and len(self._layouts) == 1:
            return 0
        return checks.index(context, len(self._layouts), "context")


class Simulation(NamedTuple):
    """For each round the cumulative `regret`, the action and the context; and the final player.

    Examples:
        >>> game = kpm.games.catalogue.bandit(np.eye(2), noise=0.1)
        >>> run = kpm.games.simulate(game, [0, 1], rounds=5, seed=0)
        >>> run.regret.shape, run.player.rounds
        ((5,), 5)
    """

    regret: Array
    actions: NDArray[np.intp]
    contexts: NDArray[np.intp]
    player: Player


def simulate(
    game: LinearGame | ContextualGame,
    theta: ArrayLike,
    policy: Policy | None = None,
    rounds: int = 1000,
    seed: int | None = None,
) -> Simulation:
    """Play a game against a simulated truth.

    Args:
        game: What to play.
        theta: `d`, the truth. In a `MatrixGame`, the probabilities of the outcomes.
        policy: By default, `IDS()`.
        rounds: How many to play.
        seed: For the policy, the noise and the contexts, each of which has its own stream.

    Returns:
        The run. Regret is the expected reward lost against the best action of each context.

    Raises:
        ValueError: If `theta` does not fit the game, or `rounds` is not positive.

    Examples:
        >>> game = kpm.games.catalogue.bandit(np.eye(2), noise=0.1)
        >>> int(kpm.games.simulate(game, [0, 1], kpm.IDS(), 20, seed=0).actions[-1])
        1
    """
    choices, noise, arrivals = np.random.default_rng(seed).spawn(3)
    player = Player(game, policy, choices)
    games, probabilities = player._world.games, player._world.probabilities
    theta = games[0]._truth(theta)
    gaps = [(rewards := each.rewards @ theta).max() - rewards for each in games]
    contexts = arrivals.choice(len(games), checks.positive(rounds, "rounds"), p=probabilities)
    actions, regret = np.empty(rounds, dtype=np.intp), np.empty(rounds)
    with torch.inference_mode():  # which makes every small operation cheaper
        for t, z in enumerate(contexts.tolist()):
            actions[t] = action = player.ask(z)
            player.tell(action, games[z].observe(action, theta, noise), z)
            regret[t] = gaps[z][action]
    return Simulation(regret.cumsum(), actions, contexts, player)
