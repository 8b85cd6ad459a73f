"""Policies: from a belief to a distribution over actions."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from kpm.acquisition import estimates, gaps
from kpm.acquisition.belief import Belief
from kpm.acquisition.estimates import GapEstimate, check_numbers
from kpm.acquisition.floors import ROOT_TINY
from kpm.acquisition.information import Directions
from kpm.acquisition.mixture import Array, timed_distribution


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


class Aim(NamedTuple):
    """What a goal wants of one round.

    Attributes:
        cumulative: Whether the action's reward counts. If not, only its information does.
        directions: What to learn about. By default, it is which contender is the best.
        regret: The least that the incumbent is expected to lose, whatever the contenders say.
    """

    cumulative: bool = True
    directions: Directions | None = None
    regret: float = 0.0


REWARD = Aim()


class Policy(ABC):
    """A rule for choosing the next action.

    Attributes:
        contenders: How many settings a study offers it in a round.
        invasive: Whether it ever stops production.
        follows_aim: Whether it learns what the goal asks for, and not just which is the best.
        reason: What a query says of itself if the decision has no gaps and gains.
    """

    contenders: ClassVar[int] = 64
    invasive: ClassVar[bool] = True
    follows_aim: ClassVar[bool] = True
    reason: ClassVar[str] = "The policy's choice."

    def describe(self) -> str:
        """What it is, for `Study.describe`."""
        return type(self).__name__

    @abstractmethod
    def decide(self, belief: Belief, rng: np.random.Generator, aim: Aim = REWARD) -> Decision:
        """How to play one round."""

    def check_relative(self) -> None:  # noqa: B027
        """Refuse to play if this rule cannot do without the level of the rewards."""


@dataclass(frozen=True)
class IDS(Policy):
    """Information-directed sampling: minimise (expected gap)² / (expected information).

    Args:
        gap: "posterior" (ours) is the expected regret, and needs no β. "confidence" is the paper's
            worst case (section 2), and "relaxed" its bound max UCB − LCB (appendix B.1).
        information: "directed" counts what is learned about which action is best (equation 9),
            and "full" all that is learned about the function (equation 4).
        deterministic: Minimise over single actions. Sound only in locally observable games.
        root_beta: A fixed √β in place of equation 3's.
        delta: The probability that the paper's confidence set may fail.
        cap: The most that rewards can differ (1 in the paper), if that is known. In a study it is
            in the model's units, which are the user's only with `fit=False`.
        norm: The bound on the function's RKHS norm in the paper's β.
        plausible: How the confidence and relaxed gaps find the plausible maximisers that the
            directed gain aims at: by the pairwise "relaxed" test, or the "exact" convex program.

    Raises:
        ValueError: If an option is none of its choices, or a number is out of range.

    Examples:
        >>> papers = kpm.IDS(gap="confidence", information="full", cap=1)
        >>> game = kpm.games.catalogue.bandit(np.eye(2), noise=0.1)
        >>> int(kpm.games.simulate(game, [0, 1], papers, 20, seed=0).actions[-1])
        1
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

    def decide(self, belief: Belief, rng: np.random.Generator, aim: Aim = REWARD) -> Decision:
        estimate, directed = self._estimate(belief, rng), self.information == "directed"
        gap, directions = belief.gaps(estimate).cpu().numpy(), None
        if self.gap == "posterior" and aim.regret > gap.min():
            gap = (gap + aim.regret - gap.min()).clip(max=self.cap)
        if directed and (directions := aim.directions or estimate.directions()) is None:
            gain = np.zeros_like(gap)
        else:
            gain = belief.information(directions).cpu().numpy()
        rate = gain if belief.cost is None else gain / belief.cost
        if not aim.cumulative:  # ours: lost reward is free
            return Decision.certain(rate if rate.any() else -gap, gap, gain)
        if self.deterministic:  # appendix B.3
            score = rate / np.maximum(gap, ROOT_TINY) ** 2 if rate.any() and gap.all() else -gap
            return Decision.certain(score, gap, gain)
        return Decision(timed_distribution(gap, gain, belief.cost), gap, gain)

    def describe(self) -> str:
        return f"information-directed sampling, with the {self.gap} gap and {self.information} gain"

    def check_relative(self) -> None:
        if self.gap == "relaxed":
            raise ValueError(
                'gap="relaxed" never shrinks when no feedback observes the level of the objective: '
                'use gap="posterior" or gap="confidence"'
            )

    def _estimate(self, belief: Belief, rng: np.random.Generator) -> GapEstimate:
        contenders = belief.contenders
        if self.gap == "posterior":
            return estimates.PosteriorEstimate(contenders, self.cap, rng, estimates.SAMPLES)
        if not belief.observes_level:
            self.check_relative()
        root_beta = estimates.radius(contenders, self.root_beta, self.delta, self.norm)
        kind = estimates.RelaxedEstimate if self.gap == "relaxed" else estimates.ConfidenceEstimate
        return kind(contenders, self.cap, root_beta, self.plausible == "exact")


@dataclass(frozen=True)
class UCB(Policy):
    """Try the contender with the highest upper confidence bound (Lemma 17), whatever it teaches.

    Where the level is not observed, the bound is on the lead over the best guess, which is ours.

    Args:
        root_beta: As for `IDS`, and likewise `delta` and `norm`.

    Raises:
        ValueError: If `delta` is not between 0 and 1, or another number is not positive.

    Examples:
        >>> game = kpm.games.catalogue.bandit(np.eye(2), noise=0.1)
        >>> int(kpm.games.simulate(game, [0, 1], kpm.UCB(), 20, seed=0).actions[-1])
        1
    """

    root_beta: float | None = None
    delta: float = 0.05
    norm: float = 1.0

    invasive: ClassVar[bool] = False
    follows_aim: ClassVar[bool] = False
    reason: ClassVar[str] = "The most optimistic setting."

    def __post_init__(self) -> None:
        check_numbers(self.delta, self.norm, root_beta=self.root_beta)

    def decide(self, belief: Belief, rng: np.random.Generator, aim: Aim = REWARD) -> Decision:
        contenders = belief.contenders
        if belief.observes_level:
            variance = contenders.covariance().diagonal()
        else:
            variance = contenders.difference_std()[contenders.mean.argmax()].square()
        radius = estimates.radius(contenders, self.root_beta, self.delta, self.norm)
        bounds = gaps.upper_bound(contenders.mean, variance, radius)
        while not (allowed := belief.tries(int(bounds.argmax()))).any():
            bounds[bounds.argmax()] = -math.inf
            if bounds.isinf().all():
                return Decision.certain(belief.expected_rewards().cpu().numpy())
        return Decision.certain(belief.expected_rewards().where(allowed, -math.inf).cpu().numpy())


@dataclass(frozen=True)
class Greedy(Policy):
    """Try the best contender. Of several ways to do so, take the one that tells most for its cost.

    Examples:
        >>> game = kpm.games.catalogue.bandit(np.eye(2), noise=0.1)
        >>> int(kpm.games.simulate(game, [0, 1], kpm.games.Greedy(), 20, seed=0).actions[-1])
        1
    """

    contenders: ClassVar[int] = 8
    invasive: ClassVar[bool] = False
    follows_aim: ClassVar[bool] = False
    reason: ClassVar[str] = "A step to the optimum of the model, as far as it is trusted."

    def describe(self) -> str:
        return "greedy steps to the optimum of the model's mean"

    def decide(self, belief: Belief, rng: np.random.Generator, aim: Aim = REWARD) -> Decision:
        masks = (belief.tries(int(each)).cpu().numpy() for each in belief.ranked(rng))
        if (allowed := next((mask for mask in masks if mask.any()), None)) is None:
            return Decision.certain(belief.expected_rewards().cpu().numpy())
        if allowed.sum() == 1:
            return Decision.certain(allowed)
        rate = belief.information(None).cpu().numpy() / (1 if belief.cost is None else belief.cost)
        return Decision.certain(np.where(allowed, rate, -np.inf))


def _check_choice(name: str, given: object, choices: tuple[object, ...]) -> None:
    if given not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {given!r}")
