"""The four regimes of a finite game (the paper's Theorem 11 and appendix F)."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Literal, Protocol

import numpy as np

from kpm.acquisition.mixture import Array
from kpm.games.structure.geometry import Hull
from kpm.games.structure.observability import alignment_bound, observers, resolution, unseen

Regime = Literal["trivial", "local", "global", "hopeless"]
Pair = tuple[int, int]

RATES = {"trivial": "0", "local": "n^(1/2)", "global": "n^(2/3)", "hopeless": "n"}
"""Theorem 11."""


class Game(Protocol):
    """What is needed of a game to classify it."""

    rewards: Array
    names: list[str] | None

    def __len__(self) -> int: ...
    @property
    def _hull(self) -> Hull: ...
    @property
    def _pareto(self) -> list[int]: ...
    @property
    def _spans(self) -> list[Array]: ...
    @property
    def _whitened(self) -> list[Array]: ...


@dataclass(frozen=True)
class Classification:
    """Whether a game can be learned, how fast, and why.

    Attributes:
        regime: "trivial", "local", "global" or "hopeless".
        reason: The regime explained in plain words.
        pareto: The actions whose cell, the θ for which they are optimal, has full dimension.
        degenerate: Those that are optimal only in a tie.
        dominated: Those that are never optimal, unless all the actions tie.
        neighbours: The pairs of Pareto optimal actions whose cells share a facet.
        pair: In a global or hopeless game, two actions that are hard or impossible to tell apart.
        observers: In a global game, costly actions that together tell that pair apart.

    Examples:
        >>> result = kpm.games.catalogue.label_efficient().classify()
        >>> result.regime, result.rate, result.observers
        ('global', 'n^(2/3)', [2])
    """

    regime: Regime
    reason: str
    pareto: list[int]
    degenerate: list[int]
    dominated: list[int]
    neighbours: list[Pair]
    pair: Pair | None
    observers: list[int]
    _game: Game = field(repr=False, compare=False)

    @property
    def rate(self) -> str:
        """The minimax regret after n rounds, up to logarithmic factors."""
        return RATES[self.regime]

    @cached_property
    def alignment(self) -> float:
        """Lemma 13's bound on the alignment constant α, with readings in units of their noise."""
        if self.regime in ("trivial", "hopeless"):
            return 0.0 if self.regime == "trivial" else math.inf
        rewards, operators = self._game.rewards, self._game._whitened
        distinct = np.unique(rewards[self.pareto], axis=0, return_index=True)[1]
        return alignment_bound(rewards, operators, np.take(self.pareto, distinct).tolist())

    def __str__(self) -> str:
        return "\n".join(
            [
                f"{self.regime}: the worst-case regret after n rounds is of order {self.rate}",
                self.reason,
                f"Pareto optimal: {_some(self.pareto)}",
                f"degenerate: {_some(self.degenerate)}",
                f"dominated: {_some(self.dominated)}",
                f"neighbours: {_some([f'{x}-{y}' for x, y in self.neighbours])}",
                f"alignment bound: {self.alignment:.3g}",
            ]
        )


def classify(game: Game) -> Classification:
    hull, label = game._hull, game._hull.label[: len(game)]
    pareto = game._pareto
    inside = [i for i in np.setdiff1d(label, hull.vertices) if hull.is_interior(i)]
    dominated = np.flatnonzero(np.isin(label, inside)).tolist()
    degenerate = sorted(set(range(len(game))) - {*pareto, *dominated})
    edges = list(_edges(game))
    neighbours = sorted((min(p), max(p)) for xs, ys, _ in edges for p in product(xs, ys))
    regime, reason, pair, costly = _verdict(game, edges)
    return Classification(
        regime, reason, pareto, degenerate, dominated, neighbours, pair, costly, game
    )


def blind_pair(game: Game, world: Sequence[Game]) -> Pair | None:
    """Two Pareto optimal actions that all the actions of the games `world` cannot tell apart."""
    operators = [span for each in world for span in each._spans]
    hidden = unseen(game.rewards - game.rewards[0], operators)
    tolerance = resolution(game.rewards)
    if np.linalg.norm(hidden, axis=1).max() <= tolerance:  # spares a playable game its hull
        return None
    pareto = game._pareto
    distance = np.linalg.norm(hidden[pareto] - hidden[pareto[0]], axis=1)
    return (pareto[0], pareto[distance.argmax()]) if distance.max() > tolerance else None


def hopeless_reason(game: Game, pair: Pair) -> str:
    return (
        f"Either of {_named(game, list(pair))} may be the best, and no observation can tell them "
        "apart, so regret may grow linearly. Add an action that observes their difference."
    )


def neighbourhood(game: Game, x: int, y: int) -> list[int]:
    """The actions on the line through x and y. For neighbours, that is N_xy."""
    hull, label = game._hull, game._hull.label[: len(game)]
    if label[x] == label[y]:
        return [x, y]
    return np.flatnonzero(np.isin(label, hull.between(label[x], label[y], label))).tolist()


Edge = tuple[list[int], list[int], list[int]]
"""The actions at one end of an edge of the hull, at the other, and on all of it: N_xy."""


def _edges(game: Game) -> Iterator[Edge]:
    hull, label = game._hull, game._hull.label[: len(game)]
    at: dict[int, list[int]] = {}
    for action, point in enumerate(label.tolist()):
        at.setdefault(point, []).append(action)
    others = np.setdiff1d(label, hull.vertices)
    for x, y in hull.edges():
        if x in at and y in at:
            yield at[x], at[y], [z for i in (x, y, *hull.between(x, y, others)) for z in at[i]]


def _verdict(game: Game, edges: list[Edge]) -> tuple[Regime, str, Pair | None, list[int]]:
    if not edges:
        best = _named(game, game._pareto[:1])
        return "trivial", f"Whatever the truth, {best} is optimal: play it every round.", None, []
    if pair := blind_pair(game, [game]):
        return "hopeless", hopeless_reason(game, pair), pair, []
    tolerance = resolution(game.rewards)
    for (x, *_), (y, *_), tied in edges:
        difference, free = game.rewards[x] - game.rewards[y], [game._spans[z] for z in tied]
        if np.linalg.norm(unseen(difference, free)) > tolerance:
            costly = observers(difference, free, game._spans, tolerance)
            reason = (
                f"When {_named(game, [x, y])} tie for the best, no action that is optimal then "
                f"can tell them apart. Playing {_named(game, costly)} would, but loses reward."
            )
            return "global", reason, (x, y), costly
    reason = (
        "Whenever two neighbours tie for the best, actions that are optimal then can tell them "
        "apart, so no costly exploration is needed."
    )
    return "local", reason, None, []


def _named(game: Game, actions: list[int]) -> str:
    names = [f"{z} ({game.names[z]})" if game.names else str(z) for z in actions]
    if len(names) == 1:
        return f"action {names[0]}"
    return f"actions {', '.join(names[:-1])} and {names[-1]}"


def _some(items: list[int] | list[str], most: int = 20) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest or "none"
