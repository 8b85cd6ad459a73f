"""Policies: from a belief to a distribution over actions."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kpm.acquisition import gaps
from kpm.acquisition.belief import Belief
from kpm.acquisition.information import Directions, challenges, most_uncertain
from kpm.acquisition.mixture import Array, timed_distribution

SAMPLES = 512


class Decision(NamedTuple):
    """For each action its probability and, where the policy has them, its gap and gain."""

    probability: Array
    gap: Array | None = None
    information: Array | None = None

    @classmethod
    def certain(cls, score: Array, *reasons: Array) -> Decision:
        """Play the action with the highest score."""
        probability = np.zeros(len(score))
        probability[score.argmax()] = 1.0
        return cls(probability, *reasons)

    def draw(self, rng: np.random.Generator) -> int:
        cumulative = self.probability.cumsum()
        return int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))


class Policy(ABC):
    """A rule for choosing the next action."""

    @abstractmethod
    def _decide(
        self, belief: Belief, rng: np.random.Generator, goal: str = "cumulative"
    ) -> Decision:
        """How to play one round."""

    def _check_relative(self) -> None:  # noqa: B027
        """Refuse to play if this rule cannot do without the level of the rewards."""


@dataclass(frozen=True)
class IDS(Policy):
    """Information-directed sampling: minimise (expected gap)² / (expected information).

    Args:
        gap: "posterior" is the expected regret, and needs no β. "confidence" is the paper's
            worst case over the confidence set, and "relaxed" its bound max UCB − LCB.
        information: "directed" counts what is learned about which action is best, and "full"
            all that is learned about the function.
        deterministic: Minimise over single actions. Sound only in locally observable games.
        root_beta: A fixed √β in place of the paper's.
        delta: The probability that the paper's confidence set may fail.
        cap: The most that rewards can differ (1 in the paper), if that is known. In a study it is
            in the model's units, which are the user's only with `fit=False`.
        norm: The bound on the function's RKHS norm in the paper's β.
        plausible: How the confidence and relaxed gaps find the plausible maximisers that the
            directed gain aims at: by the pairwise "relaxed" test, or the "exact" convex program.
    """

    gap: Literal["posterior", "confidence", "relaxed"] = "posterior"
    information: Literal["directed", "full"] = "directed"
    deterministic: bool = False
    root_beta: float | None = None
    delta: float = 0.05
    cap: float | None = None
    norm: float = 1.0
    plausible: Literal["relaxed", "exact"] = "relaxed"

    def __post_init__(self) -> None:
        _check_choice("gap", self.gap, ("posterior", "confidence", "relaxed"))
        _check_choice("information", self.information, ("directed", "full"))
        _check_choice("plausible", self.plausible, ("relaxed", "exact"))
        _check_choice("deterministic", self.deterministic, (False, True))
        check_numbers(self.delta, self.norm, root_beta=self.root_beta, cap=self.cap)

    def _decide(
        self, belief: Belief, rng: np.random.Generator, goal: str = "cumulative"
    ) -> Decision:
        gap, gain = self._assess(belief, rng)
        rate = gain if belief.cost is None else gain / belief.cost
        if goal == "best":
            return Decision.certain(rate if rate.any() else -gap, gap, gain)
        if self.deterministic:
            score = rate / np.maximum(gap, 1e-150) ** 2 if rate.any() and gap.all() else -gap
            return Decision.certain(score, gap, gain)
        return Decision(timed_distribution(gap, gain, belief.cost), gap, gain)

    def _check_relative(self) -> None:
        if self.gap == "relaxed":
            raise ValueError(
                'gap="relaxed" never shrinks when no feedback observes the level of the objective: '
                'use gap="posterior" or gap="confidence"'
            )

    def _assess(self, belief: Belief, rng: np.random.Generator) -> tuple[Array, Array]:
        """Every action's gap and information gain."""
        gap, directions = self._gaps(belief, rng)
        if self.information == "directed" and directions is None:
            gain = torch.zeros_like(gap)
        else:
            gain = belief.information(directions)
        return gap.clamp(0, self.cap).cpu().numpy(), gain.cpu().numpy()

    def _gaps(self, belief: Belief, rng: np.random.Generator) -> tuple[Tensor, Directions | None]:
        """Every action's gap and, for the directed gain, the differences that matter most."""
        mean, directed = belief.mean, self.information == "directed"
        if self.gap == "posterior":
            shares = gaps.regret_shares(mean, belief.root(), rng, SAMPLES)
            gap = gaps.posterior_gap(belief.reward_mean, mean, shares.sum())
            return gap, challenges(shares, int(mean.argmax())) if directed else None
        radius = _radius(belief, self.root_beta, self.delta, self.norm)
        if self.gap == "confidence":
            gap = gaps.confidence_gap(belief.reward_mean, mean, belief.reward_spread(), radius)
        else:
            if not belief.observes_level:
                self._check_relative()
            upper = gaps.upper_bound(mean, belief.covariance().diagonal(), radius)
            gap = gaps.relaxed_gap(belief.reward_mean, belief.reward_covariance()[0], upper, radius)
        if not directed:
            return gap, None
        spread = belief.spread()
        plausible = gaps.plausible(mean, spread, radius)
        if self.plausible == "exact":
            plausible = gaps.exactly_plausible(mean, belief.root(), radius, plausible)
        return gap, most_uncertain(spread, plausible)


@dataclass(frozen=True)
class UCB(Policy):
    """Try the contender with the highest upper confidence bound, whatever that would teach.

    Where the level is not observed, the bound is on the lead over the best guess. The arguments
    are those of `IDS`.
    """

    root_beta: float | None = None
    delta: float = 0.05
    norm: float = 1.0

    def __post_init__(self) -> None:
        check_numbers(self.delta, self.norm, root_beta=self.root_beta)

    def _decide(
        self, belief: Belief, rng: np.random.Generator, goal: str = "cumulative"
    ) -> Decision:
        if belief.observes_level:
            variance = belief.covariance().diagonal()
        else:
            variance = belief.spread()[belief.mean.argmax()].square()
        radius = _radius(belief, self.root_beta, self.delta, self.norm)
        bounds = gaps.upper_bound(belief.mean, variance, radius)
        while not (allowed := belief.tries(int(bounds.argmax()))).any():
            bounds[bounds.argmax()] = -math.inf
            if bounds.isinf().all():
                return Decision.certain(belief.reward_mean.cpu().numpy())
        return Decision.certain(belief.reward_mean.where(allowed, -math.inf).cpu().numpy())


def _radius(belief: Belief, fixed: float | None, delta: float, norm: float) -> float:
    return gaps.confidence_radius(belief.log_det(), delta, norm) if fixed is None else fixed


def _check_choice(name: str, given: object, choices: tuple[object, ...]) -> None:
    if given not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {given!r}")


def check_numbers(delta: float, norm: float, **optional: float | None) -> None:
    """Refuse options that give no confidence set."""
    if not isinstance(delta, Real) or not 0 < delta < 1:
        raise ValueError(f"delta must lie between 0 and 1, not {delta!r}")
    given = {name: number for name, number in optional.items() if number is not None}
    for name, number in {"norm": norm, **given}.items():
        if not isinstance(number, Real) or not 0 < float(number) < math.inf:
            raise ValueError(f"{name} must be a positive number, not {number!r}")
