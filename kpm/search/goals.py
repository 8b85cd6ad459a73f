"""What a study is for: what is weighed, what is worth learning, and what is recommended."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from kpm.acquisition.policies import Aim, Policy
from kpm.search import candidates
from kpm.search.limits import PROBABLE
from kpm.search.region import Region
from kpm.search.regret import RIVALS, SAMPLES, regret
from kpm.space.parameters import Array
from kpm.surrogates import Fit, Local, Member, Restarts, Surrogate
from kpm.surrogates.setup import Setup
from kpm.surrogates.trust import FIRST_RADIUS

GUESS = 0.7
"""If no setting is this likely to be within the limits, their readings are the better guide."""


class Goal(ABC):
    """A loss, and the functionals that decide it. Give one to a study as `goal=`.

    Points are on the unit cube, with d columns.

    Attributes:
        cumulative: Whether every query's reward counts, and not only the recommendation.
        local: Whether the study keeps to the basin of its start.
        orders: Whether the answer is the whole order of the settings, and not one of them.
    """

    cumulative = False
    local = False
    orders = False

    @property
    def name(self) -> str | None:
        """The text that stands for a built-in goal in a file. Yours has none."""
        return None

    def check(self, setup: Setup, policy: Policy) -> None:  # noqa: B027
        """Raise ValueError if it cannot be pursued in this study, or by this policy."""

    @abstractmethod
    def loss(self, values: Array) -> Array:
        """What recommending each of k settings loses, in `n x k` samples of the objective there."""

    @abstractmethod
    def aim(self, model: Member, contenders: Array, rng: np.random.Generator) -> Aim:
        """What the policy plays for among `k x d` contenders in this round."""

    def contenders(
        self, model: Member, region: Region, count: int, rng: np.random.Generator
    ) -> Array:
        """Up to `count x d` points at which queries are weighed, the most promising first."""
        return region.sample(count, rng)

    def recommend(self, fit: Fit, region: Region, tried: Array, rng: np.random.Generator) -> Array:
        """The recommended point. `tried` holds the best point tried, if there is one."""
        x = np.vstack([tried, region.sample(RIVALS, rng)])
        return x[self.loss(fit.sample(x, SAMPLES, rng)).mean(0).argmin()]

    def best_of(self, fit: Fit, region: Region, x: Array, rng: np.random.Generator) -> int:
        """The best of `n x d` points that were tried."""
        latest = np.arange(len(x))[-RIVALS:]
        return int(latest[self.loss(fit.sample(x[latest], SAMPLES, rng)).mean(0).argmin()])

    def regret(self, fit: Fit, point: Array, region: Region, rng: np.random.Generator) -> float:
        """The expected loss of recommending this point, on which `tolerance` stops."""
        x = np.vstack([point, region.sample(RIVALS, rng)])
        return float(self.loss(fit.sample(x, SAMPLES, rng))[:, 0].mean())

    def columns(self, ranks: np.ndarray) -> dict[str, Array]:
        """What it adds to `Study.ranking`, given `n x k` samples of k settings' ranks from 1."""
        return {}

    def surrogate(self, wide: Surrogate, local: Local | None) -> Surrogate:
        """The default model, given a global one and, if the study can have one, a local one."""
        return wide

    def describe(self) -> str:
        """What it is, for `Study.describe`."""
        return type(self).__name__


@dataclass(frozen=True)
class Optimum(Goal):
    """The best setting. The goals "cumulative", "best" and "local" are this with its options.

    Examples:
        >>> goal = kpm.search.Optimum(cumulative=True)
        >>> kpm.Study({"x": (0, 1)}, kpm.Value(), goal=goal).ask().id
        1
    """

    cumulative: bool = False
    local: bool = False

    @property
    def name(self) -> str | None:
        names = {(True, False): "cumulative", (False, False): "best", (False, True): "local"}
        return names.get((self.cumulative, self.local)) if type(self) is Optimum else None

    def loss(self, values: Array) -> Array:
        """For an objective that is maximised."""
        return values.max(1, keepdims=True) - values

    def aim(self, model: Member, contenders: Array, rng: np.random.Generator) -> Aim:
        """A descent by slopes or exact values goes on from its best query, so there each reward
        counts. Under noise, such timid queries would shrink the region until it held no signal."""
        data = model.data
        descends = data.trust is not None and (
            data.reads_slopes or (self.local and data.exact_here)
        )
        return Aim(descends or (self.cumulative and not model.untested))

    def contenders(
        self, model: Member, region: Region, count: int, rng: np.random.Generator
    ) -> Array:
        """The incumbent, then rivals by their expected improvement on it.

        Half as many do as well in a trust region, which has one peak, and for votes, which are
        also offered mirrored pairs.
        """
        data = model.data
        count = count // 2 if data.trust or data.setup.votes else count
        x = candidates.pool(model, region, rng, min(6 * count, candidates.POOL))
        if self.cumulative and region.task.start is not None:  # work outward from a good start
            reach = FIRST_RADIUS * (1 + data.told / (4 * len(region.space.chosen)))
            near = np.abs(region.space.moves(x[0], x))[:, region.space.continuous] <= reach
            x = x[near.all(1)] if near.all(1).sum() >= count // 4 else x
        return candidates.rivals(model, x, count, rng)

    def recommend(self, fit: Fit, region: Region, tried: Array, rng: np.random.Generator) -> Array:
        """From the best point tried toward the peak, as far as the gain outweighs the doubt."""
        model = next(fit.members(region.context))
        limits, peak = candidates.limits_of(model), candidates.pool(model, region, rng)[0]
        if not len(tried):
            return peak
        if not region.space.on_steps(tried)[0]:  # between two steps
            tried = np.vstack([region.admit(tried), peak])[:1]
        shares = np.linspace(0, 1, 9)[1:-1, None]
        way = region.admit(tried + shares * region.space.moves(tried[0], peak))
        way = np.vstack([way, peak])
        way = way[(limits.probability(way) >= PROBABLE) & region.is_clear(way)]
        chances = limits.probability(np.vstack([tried, peak]))
        if not len(way):
            return (
                peak
                if chances[1] >= max(GUESS, chances[0]) and region.is_clear(peak[None])
                else tried[0]
            )
        lead, doubt = fit.moments(way, tried.repeat(len(way), 0))
        worth = np.nan_to_num(fit.data.setup.sign * lead - model.caution * doubt, nan=-np.inf)
        return way[worth.argmax()] if worth.max() > 0 or chances[0] < PROBABLE else tried[0]

    def best_of(self, fit: Fit, region: Region, x: Array, rng: np.random.Generator) -> int:
        """A kink misleads the steps of an exact descent less than it does any mean."""
        trust = next(fit.members(region.context)).data.trust
        if trust and trust.exact and (own := (x == trust.centre).all(1)).any():
            return int(own.argmax())
        rows = np.arange(len(x))
        if trust and (near := trust.distance(x) <= trust.span).any():
            rows = rows[near]
        return int(rows[(fit.data.setup.sign * fit.expected(x[rows])).argmax()])

    def regret(self, fit: Fit, point: Array, region: Region, rng: np.random.Generator) -> float:
        return regret(fit, point, region, rng, self.local)

    def surrogate(self, wide: Surrogate, local: Local | None) -> Surrogate:
        if local is None:
            return wide
        return local if self.local else Restarts(wide, local, eager=not self.cumulative)

    def describe(self) -> str:
        if self.local:
            return "the optimum whose basin holds the start"
        if self.cumulative:
            return "the optimum, where every query's reward counts"
        return "the optimum, where only the answer counts, but a descent by slopes seeks reward too"
