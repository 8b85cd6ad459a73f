"""The games of the paper, and the classical ones. Sections and appendices are the paper's.

`arms` is always `k x d`, one row for each, and `noise` is as for `LinearGame`. Every function
raises ValueError for an argument of the wrong shape or range, or a game that exceeds the limits.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations, combinations_with_replacement, product
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import ndtri
from scipy.stats import qmc

from kpm.acquisition.mixture import Array
from kpm.games import checks
from kpm.games.contexts import ContextualGame
from kpm.games.linear import LinearGame
from kpm.games.matrix import MatrixGame

__all__ = [
    "apple_tasting",
    "bandit",
    "batch",
    "blind_bandit",
    "costly_look",
    "duels",
    "dynamic_pricing",
    "full_information",
    "label_efficient",
    "laser",
    "laser_theta",
    "semi_bandit",
    "sphere",
    "starved",
    "transductive",
    "two_by_four",
]

Noise = float | Iterable[ArrayLike]

MAX_BATCH = 100
"""A batch is built member by member, so an absurd size is refused before it fills the memory."""

MAX_STARVED = checks.MAX_ENTRIES // 100
"""k²d for k arms. Each is a context that holds all the arms, as many small arrays."""

SHIFT, BEAM = 0.5, 0.5
"""Along each axis of the paper's laser: the step between settings, and the beam's centre."""


def bandit(arms: ArrayLike, noise: Noise = 1.0) -> LinearGame:
    """Each arm reads its own reward (section 4). With a `noise` for each, it is heteroscedastic.

    Args:
        arms: `k x d`, one row for each.
        noise: As for `LinearGame`.

    Examples:
        >>> kpm.games.catalogue.bandit(np.eye(2)).classify().regime
        'local'
    """
    arms = checks.vectors(arms, "arms")
    return LinearGame(arms, arms, noise)


def full_information(arms: ArrayLike, noise: Noise = 1.0) -> LinearGame:
    """Every arm reads all of θ (appendix C.1).

    Args:
        arms: `k x d`, one row for each.
        noise: As for `LinearGame`.

    Examples:
        >>> kpm.games.catalogue.full_information(np.eye(3)).operators[0].shape
        (3, 3)
    """
    arms = checks.vectors(arms, "arms")
    return LinearGame(arms, [np.eye(arms.shape[1])] * len(arms), noise)


def semi_bandit(
    arms: ArrayLike, subsets: int | Iterable[Sequence[int]], noise: Noise = 1.0
) -> LinearGame:
    """An action plays several arms, earns their sum and reads each (section 4).

    Args:
        subsets: The sets of arms that may be played, or a size for all sets of that size.

    Examples:
        >>> kpm.games.catalogue.semi_bandit(np.eye(3), 2).names
        ['0+1', '0+2', '1+2']
    """
    arms = checks.vectors(arms, "arms")
    if isinstance(subsets, int | np.integer):
        size = checks.index(checks.positive(subsets, "subsets"), len(arms) + 1, "subsets")
        subsets = combinations(range(len(arms)), size)
    sets = _members(subsets, len(arms), "subsets")
    names = ["+".join(map(str, each)) for each in sets]
    return LinearGame([arms[s].sum(0) for s in sets], [arms[s] for s in sets], noise, names)


def batch(game: LinearGame, size: int) -> LinearGame:
    """Play `size` actions of a linear game at once, repeats allowed (appendix C.4).

    Args:
        game: A linear game, but no `MatrixGame`.
        size: From 1 to 100.

    Examples:
        >>> kpm.games.catalogue.batch(kpm.games.catalogue.bandit(np.eye(2)), 2).names
        ['0+0', '0+1', '1+1']
    """
    if isinstance(game, MatrixGame) or not isinstance(game, LinearGame):
        raise ValueError(f"batch takes a linear game, such as bandit(arms), not {game!r:.60}")
    if checks.positive(size, "size") > MAX_BATCH:
        raise ValueError(f"a batch may hold up to {MAX_BATCH} actions, not {size:,}")
    choices = combinations_with_replacement(range(len(game)), size)
    sets = _members(choices, len(game), "batches")
    operators = (np.concatenate([game.operators[z] for z in each]) for each in sets)
    return LinearGame(
        [game.rewards[each].sum(0) for each in sets],
        checks.matrices(operators, game.dimension),
        [np.concatenate([game.noise[z] for z in each]) for each in sets],
        ["+".join(map(str, each)) for each in sets],
    )


def duels(
    arms: ArrayLike,
    reward: Literal["average", "first"] = "average",
    edges: Iterable[tuple[int, int]] | None = None,
    noise: Noise = 1.0,
) -> LinearGame:
    """A duel of two arms reads their difference. An arm may always duel itself.

    Args:
        reward: A duel earns the "average" of its arms (appendix C.5), or its "first" (C.6).
        edges: The pairs that may be compared. By default, all.

    Examples:
        >>> kpm.games.catalogue.duels(np.eye(2)).names
        ['0 against 0', '0 against 1', '1 against 1']
    """
    if reward not in ("average", "first"):
        raise ValueError(f"reward must be 'average' or 'first', not {reward!r}")
    arms = checks.vectors(arms, "arms")
    given = combinations_with_replacement(range(len(arms)), 2) if edges is None else edges
    pairs = {(i, i) for i in range(len(arms))}
    for edge in _members(given, len(arms), "edges"):
        if len(edge) != 2:
            raise ValueError(f"an edge joins two arms, not {edge}")
        i, j = sorted(edge)
        pairs |= {(i, j)} if reward == "average" else {(i, j), (j, i)}
    first, second = np.array(checks.listed(sorted(pairs), "duels")).T
    rewards = (arms[first] + arms[second]) / 2 if reward == "average" else arms[first]
    names = [f"{i} against {j}" for i, j in zip(first, second, strict=True)]
    return LinearGame(rewards, arms[first] - arms[second], noise, names)


def transductive(targets: ArrayLike, probes: ArrayLike, noise: Noise = 1.0) -> LinearGame:
    """Targets earn and probes are read; an arm that is in both does both (appendix C.2).

    The actions are the targets, then the other probes.

    Args:
        targets: `k x d` arms that earn.
        probes: `j x d` arms that are read.
        noise: As for `LinearGame`.

    Examples:
        >>> kpm.games.catalogue.transductive(np.eye(2), [[1, 1], [1, -1]]).classify().regime
        'global'
    """
    earning, probing = (checks.vectors(targets, "targets"), checks.vectors(probes, "probes"))
    paid, read = (dict.fromkeys(map(tuple, arms.tolist())) for arms in (earning, probing))
    arms = [*map(tuple, earning.tolist()), *(arm for arm in read if arm not in paid)]
    rewards = [arm if arm in paid else np.zeros(len(arm)) for arm in arms]
    return LinearGame(rewards, [arm if arm in read else () for arm in arms], noise)


def starved(
    arms: ArrayLike, probabilities: ArrayLike | None = None, noise: float = 1.0
) -> ContextualGame:
    """Arms read nothing, except through a last action that plays a random one (appendix C.3).

    The context is that arm, drawn with the given `probabilities`.

    Args:
        arms: `k x d`, one row for each.
        probabilities: `k`, by default equal.
        noise: The standard deviation of the reading.

    Examples:
        >>> kpm.games.catalogue.starved(np.eye(2)).probabilities.tolist()
        [0.5, 0.5]
    """
    arms = checks.vectors(arms, "arms")
    if len(arms) * arms.size > MAX_STARVED:
        raise ValueError(f"k arms in d dimensions may have k²d up to {MAX_STARVED:,}")
    games = [LinearGame([*arms, arm], [*[()] * len(arms), arm], noise) for arm in arms]
    return ContextualGame(games, probabilities)


def blind_bandit(arms: ArrayLike, seeing: float = 0.5, noise: Noise = 1.0) -> ContextualGame:
    """A bandit that reads its reward in context 1, and nothing in context 0 (section 2.5).

    Context 0 alone is hopeless, yet the game is locally observable (appendix E.3).

    Args:
        seeing: The probability of context 1. α(ν) is the bandit's α over this (Lemma 21 ii).

    Examples:
        >>> game = kpm.games.catalogue.blind_bandit(np.eye(2), seeing=0.1)
        >>> game.locally_observable(), round(game.alignment())
        (True, 40)
    """
    game, chance = bandit(arms, noise), checks.numbers(seeing, "seeing")
    if chance.ndim or not 0 <= chance <= 1:
        raise ValueError(f"seeing must be a probability from 0 to 1, not {seeing!r:.60}")
    return ContextualGame([LinearGame(game.rewards, [()] * len(game)), game], [1 - chance, chance])


def costly_look(arms: ArrayLike, noise: float = 1.0) -> LinearGame:
    """Arms read nothing. A last action earns nothing, and reads all of θ.

    Args:
        arms: `k x d`, one row for each.
        noise: The standard deviation of each reading.

    Examples:
        >>> kpm.games.catalogue.costly_look(np.eye(2)).classify().regime
        'global'
    """
    arms = checks.vectors(arms, "arms")
    d = arms.shape[1]
    return LinearGame([*arms, np.zeros(d)], [*[()] * len(arms), np.eye(d)], noise)


def sphere(count: int, dimension: int = 2) -> Array:
    """`count` arms that cover the boundary of the unit ball: a curved action set (section 2.4).

    Args:
        count: How many arms.
        dimension: At least 2. In 2 they are evenly spaced, and in more quasi-random.

    Examples:
        >>> kpm.games.catalogue.sphere(8, dimension=3).shape
        (8, 3)
    """
    count = len(checks.listed(range(checks.positive(count, "count")), "arms"))
    if checks.index(dimension, checks.MAX_DIMENSION + 1, "dimension") < 2:
        raise ValueError(f"a sphere needs at least 2 dimensions, not {dimension}")
    if dimension == 2:
        angles = 2 * np.pi * np.arange(count) / count
        return np.column_stack([np.cos(angles), np.sin(angles)])
    normal = ndtri(qmc.Halton(dimension, seed=0).random(count))
    return normal / np.linalg.norm(normal, axis=1, keepdims=True)


def laser(variant: Literal["direct", "transductive"] = "direct") -> LinearGame:
    """The paper's invasive laser alignment (appendix C.6), with 25 radial features.

    For each of 9 settings, actions 0 to 8 insert a screen, which earns nothing and reads the
    energy at 9 points. Actions 9 to 17 earn the mean of those, and read it if the game is "direct".

    Examples:
        >>> kpm.games.catalogue.laser("transductive")
        LinearGame(18 actions in 25 dimensions)
    """
    if variant not in ("direct", "transductive"):
        raise ValueError(f"variant must be 'direct' or 'transductive', not {variant!r}")
    settings, centres = _grid(SHIFT, 3), _grid(1, 5)
    screens = [np.exp(-cdist(x + settings, centres, "sqeuclidean")) for x in settings]
    powers = np.mean(screens, axis=1)
    return LinearGame(
        np.vstack([np.zeros_like(powers), powers]),
        [*screens, *(powers if variant == "direct" else [()] * len(powers))],
        names=[f"{verb} at {x:g}, {y:g}" for verb in ("screen", "run") for x, y in settings],
    )


def laser_theta() -> Array:
    """The paper's beam, exp(−‖z − (0.5, 0.5)‖²), in the features of `laser`.

    Examples:
        >>> kpm.games.catalogue.laser_theta().shape
        (25,)
    """
    return (_grid(1, 5) == BEAM).all(1).astype(float)


def apple_tasting() -> MatrixGame:
    """An apple is bad or good. Selling a bad one loses 1, and so does tasting a good one.

    Examples:
        >>> kpm.games.catalogue.apple_tasting().classify().regime
        'local'
    """
    return MatrixGame([[1, 0], [0, 1]], [["-", "-"], ["bad", "good"]], ["sell", "taste"])


def label_efficient(cost: float = 1.0) -> MatrixGame:
    """Guess heads or tails and learn nothing, or pay `cost` to see the coin.

    Examples:
        >>> kpm.games.catalogue.label_efficient().classify().regime
        'global'
    """
    symbols = [["-", "-"], ["-", "-"], ["heads", "tails"]]
    return MatrixGame([[0, 1], [1, 0], [cost, cost]], symbols, ["heads", "tails", "look"])


def dynamic_pricing(prices: int = 4, cost: float = 2.0) -> MatrixGame:
    """Ask a price of a buyer whose limit is the outcome, and see only whether it sold.

    A sale loses what more could have been asked, and no sale loses `cost`.

    Examples:
        >>> kpm.games.catalogue.dynamic_pricing(3).names
        ['ask 0', 'ask 1', 'ask 2']
    """
    levels = np.arange(checks.index(prices, checks.MAX_DIMENSION + 1, "prices"))
    margin = levels - levels[:, None]
    symbols = np.where(margin >= 0, "sold", "not sold").tolist()
    return MatrixGame(np.where(margin >= 0, margin, cost), symbols, [f"ask {p}" for p in levels])


def two_by_four() -> MatrixGame:
    """Its losses cannot be estimated, but their difference can (Bandit Algorithms, 37.2).

    Examples:
        >>> kpm.games.catalogue.two_by_four().classify().regime
        'local'
    """
    return MatrixGame([[0, 1, 1, 2], [1, 0, 2, 1]], [[1, 2, 1, 2], [2, 1, 2, 1]])


def _grid(limit: float, side: int) -> Array:
    return np.array(list(product(np.linspace(-limit, limit, side), repeat=2)))


def _members(sets: Iterable[Sequence[int]], count: int, what: str) -> list[list[int]]:
    given = checks.listed(sets, what)
    if not all(map(np.iterable, given)):
        raise ValueError(f"{what} must be lists of arms' numbers, not {given!r:.60}")
    return [[checks.index(i, count, f"each member of {what}") for i in each] for each in given]
