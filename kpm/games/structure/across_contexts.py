"""What contexts can learn for one another (the paper's appendices E.2 and E.3)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from kpm.acquisition.floors import TINY
from kpm.acquisition.mixture import Array
from kpm.games.checks import MAX_ACTIONS, MAX_ENTRIES
from kpm.games.structure.classification import Game, blind_pair, neighbourhood
from kpm.games.structure.geometry import Hull, Indices
from kpm.games.structure.observability import (
    ALIGNMENT_ACCURACY,
    ALIGNMENT_WORK,
    ENTRY_WORK,
    LEAST_SHARE,
    NEGLIGIBLE,
    REWEIGHINGS,
    alignment_bound,
    resolution,
    unseen,
)

MAX_CHOICES = 2_000
"""The most ways to choose a pair in every context that are all tried. They multiply."""

TOO_MANY_PAIRS = (
    "the contexts have too many pairs of Pareto optimal actions for the alignment constant to be "
    "bounded. The game can still be played"
)


def expected_alignment(games: Sequence[Game], probabilities: Array) -> float:
    """Equation 14's α(ν) over all actions, or past `MAX_CHOICES` an upper bound on it.

    Ours is this dual form, which is to equation 14 what Lemma 13 is to equation 5. Choose a pair
    x_z, y_z in each context z, and weights with Σ_cu A_cuᵀ w_zcu = ν_z (x_z − y_z) on the actions u
    of all contexts c. Then α(ν) is the least Σ_c (Σ_zu ‖w_zcu‖)² / ν_c, at the worst choice.

    Its root is a norm of the differences, so the sum of each context's worst root bounds it.
    So does Lemma 21 i.
    """
    if any(blind_pair(game, games) for game in games):
        return math.inf
    pairs = [nu * _differences(game) for game, nu in zip(games, probabilities, strict=True)]
    if not (pairs := [each for each in pairs if len(each)]):
        return 0.0
    worst = _Estimators(games, probabilities).worst
    if math.prod(map(len, pairs)) <= MAX_CHOICES:
        return worst(np.array(list(product(*pairs))), ALIGNMENT_WORK)
    apart = sum(math.sqrt(worst(each[:, None], ALIGNMENT_WORK / len(pairs))) for each in pairs)
    return min(apart**2, float(probabilities @ [_alone(game) for game in games]))


def locally_observable(games: Sequence[Game], points: Callable[[Array], Array]) -> bool:
    """Whether, at every θ, the actions that are optimal in some context explain every tie.

    That is appendix E.3's condition with the contexts' readings pooled. Single θ stand for all
    convex sets, since a path between two cells crosses a chain of ties. The hardest ties are the
    edges of the Minkowski sum of the contexts' hulls. `points` maps rewards to those of a hull.
    """
    hull, plans = _joint_hull(games, points)
    for a, b in hull.edges():
        if a in plans and b in plans:
            ends = list(zip(games, plans[a], plans[b], strict=True))
            free = [game._spans[u] for game, x, y in ends for u in _tied(game, x, y)]
            for game, x, y in ends:
                missing = unseen(game.rewards[x] - game.rewards[y], free)
                if np.linalg.norm(missing) > resolution(game.rewards):
                    return False
    return True


def _joint_hull(
    games: Sequence[Game], points: Callable[[Array], Array]
) -> tuple[Hull, dict[int, list[int]]]:
    """The hull of the sums of one reward from each context, and the actions at each vertex."""
    totals = np.zeros((1, games[0].rewards.shape[1]))
    plans: list[list[int]] = [[]]
    for game in games:
        corners = _corners(game)
        if len(totals) * len(corners) > MAX_ACTIONS:
            raise ValueError(
                f"the contexts' optimal actions combine in over {MAX_ACTIONS:,} ways, which are "
                "too many to examine. The game can still be played"
            )
        rewards = game.rewards[corners] - game.rewards[corners[0]]
        rewards /= np.abs(rewards).max() or 1  # the cells do not depend on a context's scale
        totals = (totals[:, None] + rewards).reshape(-1, totals.shape[1])
        plans = [[*plan, int(x)] for plan in plans for x in corners]
        hull = Hull(points(totals))
        labels, first = np.unique(hull.label[: len(totals)], return_index=True)
        kept = first[np.isin(labels, hull.vertices)]
        totals, plans = totals[kept], [plans[i] for i in kept]
    return hull, dict(zip(hull.label[kept].tolist(), plans, strict=True))


def _corners(game: Game) -> Indices:
    """One action for each Pareto optimal reward."""
    return np.take(game._pareto, np.unique(game._hull.label[game._pareto], return_index=True)[1])


def _tied(game: Game, x: int, y: int) -> list[int]:
    """The actions that are optimal wherever the corners x and y both are."""
    label = game._hull.label[: len(game)]
    return np.flatnonzero(label == label[x]).tolist() if x == y else neighbourhood(game, x, y)


def _differences(game: Game) -> Array:
    rewards = game.rewards[_corners(game)]
    if len(rewards) * rewards.size > 2 * MAX_ENTRIES:
        raise ValueError(TOO_MANY_PAIRS)
    first, second = np.triu_indices(len(rewards), 1)
    return rewards[first] - rewards[second]


def _alone(game: Game) -> float:
    """Equation 13's α(z), over all actions."""
    if blind_pair(game, [game]):
        return math.inf
    corners = _corners(game).tolist()
    return alignment_bound(game.rewards, game._whitened, corners) if len(corners) > 1 else 0.0


class _Estimators:
    """Every action that reads something, with its rows scaled by √ν of its context."""

    def __init__(self, games: Sequence[Game], probabilities: Array) -> None:
        seeing = [
            [math.sqrt(nu) * operator for operator in game._whitened if operator.any()]
            for game, nu in zip(games, probabilities, strict=True)
        ]
        operators = [operator for each in seeing for operator in each]
        self.starts, self.action = _groups([len(operator) for operator in operators])
        self.firsts, self.context = _groups([len(each) for each in seeing if each])
        rows, sizes, basis = np.linalg.svd(np.concatenate(operators), full_matrices=False)
        kept = sizes > NEGLIGIBLE * sizes[0]
        self.rows, self.whiten = rows[:, kept], basis[kept].T / sizes[kept]

    def worst(self, choices: Array, work: float) -> float:
        """The least cost at the worst of `choices x contexts x d`, or a bound if `work` ends."""
        size = choices.shape[1] * self.rows.size
        step = size * (self.rows.shape[1] + ENTRY_WORK)
        if len(choices) * step > work:
            raise ValueError(TOO_MANY_PAIRS)
        batches = np.array_split(choices, min(len(choices), -(-len(choices) * size // MAX_ENTRIES)))
        known = 0.0
        for batch in batches:
            known = self._reweigh(batch @ self.whiten, known, work / len(batches) / step)
        return known

    def _reweigh(self, targets: Array, known: float, allowed: float) -> float:
        """As for Lemma 13, but each context shares its rounds among all the targets."""
        shares = np.ones((*targets.shape[:2], len(self.starts)))
        for _ in range(REWEIGHINGS):
            shares /= np.add.reduceat(shares.sum(1), self.firsts, 1)[:, None, self.context]
            shares = shares.clip(LEAST_SHARE)
            moment = (self.rows.T * shares[..., None, self.action]) @ self.rows
            dual = np.linalg.solve(moment, targets[..., None])[..., 0]
            signal = np.sqrt(np.add.reduceat((dual @ self.rows.T) ** 2, self.starts, 2))
            upper = (np.add.reduceat((shares * signal).sum(1), self.firsts, 1) ** 2).sum(1)
            loudest = np.maximum.reduceat(signal.max(1), self.firsts, 1)
            lower = (targets * dual).sum((1, 2)) ** 2 / (loudest**2).sum(1)
            known = upper[upper <= lower * (1 + ALIGNMENT_ACCURACY / 2)].max(initial=known)
            left, allowed = upper > max(known, lower.max()), allowed - len(targets)
            if not left.any() or allowed <= 0:
                break
            targets, shares = targets[left], (shares * signal)[left].clip(TINY)
        return float(max(known, upper.max()))


def _groups(sizes: list[int]) -> tuple[Indices, Indices]:
    """Where each of some consecutive groups starts, and each member's group."""
    return np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(sizes)), sizes)
