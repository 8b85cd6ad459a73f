"""The goals that are about ranks in a finite space: the whole order, and the best k."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from kpm._checks import count
from kpm.acquisition import Policy
from kpm.acquisition.information import Directions
from kpm.acquisition.policies import Aim
from kpm.search.answers import ranked
from kpm.search.goals import Goal
from kpm.search.limits import PROBABLE
from kpm.search.region import Region
from kpm.space.parameters import MAX_OPTIONS, Array
from kpm.surrogates import Fit, Member
from kpm.surrogates.fit import gaussian_samples
from kpm.surrogates.setup import Setup

CONTENDERS = 128
"""The most settings in doubt that a round weighs. Those of a longer list take turns."""

MOST_TOP = 500
"""The largest k of `Top`, since each round also holds the k leaders."""

JOINT, SAMPLES = 1024, 256
"""The regret is taken from so many settings at most, and from so many joint samples."""

FAILURES = 2
"""A setting is left out once it has failed so many times more often than it gave a result."""

RECENT = 128
"""The setting that is commonest among so many of the latest is taken to be well known."""

TINY = 1e-50
"""The least standard deviation, which keeps ratios finite."""


class _Ranks(Goal):
    """A goal under which only the answer counts, and that answer is read from `ranking`."""

    @abstractmethod
    def _weights(
        self, mean: Array, covariance: Array, std: Array, rng: np.random.Generator
    ) -> Array:
        """`k x k`, what doubt about each difference costs. `std` holds their deviations."""

    @abstractmethod
    def _shortlist(self, mean: Array, std: Array, rng: np.random.Generator) -> np.ndarray:
        """The positions of the settings that a round weighs, the most doubtful first."""

    @abstractmethod
    def _gap(self, values: Array) -> float:
        """The mean loss in `n x k` samples of settings that are listed in the order answered."""

    def _counted(self, size: int) -> np.ndarray:
        """The places in a ranking of this size from which the regret is taken."""
        return np.arange(min(size, JOINT))

    def check(self, setup: Setup, policy: Policy) -> None:
        if setup.space.size > MAX_OPTIONS:
            raise ValueError(
                f"a goal of ranks needs a finite space of at most {MAX_OPTIONS:,} settings: give "
                'each Real a step=, or use goal="best"'
            )
        if not policy.follows_aim:
            raise ValueError(
                f"{type(policy).__name__} only looks for the best setting, so it cannot serve a "
                "goal of ranks: leave out policy="
            )

    def loss(self, values: Array) -> Array:
        """What `best` recommends is the first of the ranking."""
        return values.max(1, keepdims=True) - values

    def contenders(
        self, model: Member, region: Region, count: int, rng: np.random.Generator
    ) -> Array:
        x = _without_accidents(region, model.data.points).sample(MAX_OPTIONS, rng)
        probable = region.limits.probability(x) >= 1 - PROBABLE
        x = x[probable] if probable.sum() >= region.needed else x
        # Doubt about the level is common to all, so each is measured from a well-known setting.
        (known, _), *_ = Counter(
            map(tuple, np.vstack([model.data.points[-RECENT:], x[:1]]))
        ).most_common(1)
        mean, std = (each[1:] for each in model.leads(np.vstack([known, x])))
        return x[self._shortlist(mean, std.clip(max(np.sort(std)[:2].max(), TINY)), rng)]

    def aim(self, model: Member, contenders: Array, rng: np.random.Generator) -> Aim:
        mean, covariance = model.joint(contenders)
        variance = covariance.diagonal()
        std = np.sqrt((variance[:, None] + variance - 2 * covariance).clip(TINY**2))
        pairs = np.triu_indices(len(mean), 1)
        weights = self._weights(mean, covariance, std, rng)[pairs]
        return Aim(False, Directions.of(weights, *pairs) if len(weights) else None)

    def recommend(self, fit: Fit, region: Region, tried: Array, rng: np.random.Generator) -> Array:
        return ranked(fit, region)[0]

    def best_of(self, fit: Fit, region: Region, x: Array, rng: np.random.Generator) -> int:
        return int((fit.data.setup.sign * fit.expected(x)).argmax())

    def regret(self, fit: Fit, point: Array, region: Region, rng: np.random.Generator) -> float:
        x = ranked(fit, region)
        return self._gap(fit.data.setup.sign * fit.sample(x[self._counted(len(x))], SAMPLES, rng))


def _without_accidents(region: Region, read: Array) -> Region:
    """The region in which a failure counts only against a setting that keeps failing."""
    if not len(region.failed):
        return region
    balance = Counter(map(np.ndarray.tobytes, region.failed))
    balance.subtract(map(np.ndarray.tobytes, read))
    return replace(
        region, failed=region.failed[[balance[x.tobytes()] > FAILURES for x in region.failed]]
    )


@dataclass(frozen=True)
class Ranking(_Ranks):
    """The whole order of a finite space. It is the goal "ranking".

    Its regret is the mean gap between the setting that is listed at a place and the one that
    belongs there.

    Examples:
        >>> kpm.Study({"n": kpm.Integer(0, 9)}, kpm.Duel(), goal=kpm.search.Ranking()).ask().id
        1
    """

    orders = True

    @property
    def name(self) -> str | None:
        return "ranking" if type(self) is Ranking else None

    def _weights(
        self, mean: Array, covariance: Array, std: Array, rng: np.random.Generator
    ) -> Array:
        """Each variance counts by its difference's density at zero."""
        return std * np.exp(-(((mean[:, None] - mean) / std) ** 2) / 2)

    def _shortlist(self, mean: Array, std: Array, rng: np.random.Generator) -> np.ndarray:
        return np.argsort(-2 * np.log(std) - rng.gumbel(size=len(std)))[:CONTENDERS]

    def _counted(self, size: int) -> np.ndarray:
        return np.linspace(0, size - 1, min(size, JOINT)).round().astype(int)

    def _gap(self, values: Array) -> float:
        return float(np.abs(-np.sort(-values) - values).mean())

    def describe(self) -> str:
        return "the whole order, where only the answer counts"


@dataclass(frozen=True)
class Top(_Ranks):
    """Which `k` settings of a finite space are the best, in any order.

    `ranking` then has the column `p_top`. The regret is the mean of the best k less that of the k
    that are listed first. In a settings file or on the command line, write "top:10".

    Raises:
        ValueError: If `k` is not from 1 to 500 or, in `Study`, leaves no setting out.

    Examples:
        >>> study = kpm.Study({"tea": kpm.Choice([*"ABC"])}, kpm.Rank(3), goal=kpm.Top(2))
        >>> _ = study.add([{"tea": "A"}, {"tea": "B"}, {"tea": "C"}], [2, 0, 1])
        >>> (study.ranking().p_top > 0.5).to_dict()
        {'C': True, 'A': True, 'B': False}
    """

    k: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", count("k, the number of the best,", self.k, 1, MOST_TOP))

    @property
    def name(self) -> str | None:
        return f"top:{self.k}" if type(self) is Top else None

    def check(self, setup: Setup, policy: Policy) -> None:
        super().check(setup, policy)
        if self.k >= setup.space.size:
            raise ValueError(
                f"the top {self.k} of {setup.space.size:.0f} settings are all of them: lower k, "
                'or use goal="ranking"'
            )

    def columns(self, ranks: np.ndarray) -> dict[str, Array]:
        return {"p_top": (ranks <= self.k).mean(0)}

    def _weights(
        self, mean: Array, covariance: Array, std: Array, rng: np.random.Generator
    ) -> Array:
        """A difference counts by how near both its ends may be to the bar that the best k set."""
        values = gaussian_samples(mean, covariance, SAMPLES, rng)
        values -= np.sort(values)[:, -self.k - 1 :][:, :2].mean(1, keepdims=True)
        spread = values.std(0).clip(TINY)
        nearness = -((values.mean(0) / spread) ** 2) / 4 - np.log(spread)
        doubt = np.exp(nearness - nearness.max())
        return std**2 * np.outer(doubt, doubt)

    def _shortlist(self, mean: Array, std: Array, rng: np.random.Generator) -> np.ndarray:
        """The leaders are among them, since they set the bar."""
        leaders = np.argsort(-mean, kind="stable")[: self.k + 1]
        sure = ((mean - mean[leaders[-2:]].mean()) / std) ** 2 / 2
        doubtful = np.argsort(sure - np.log(std) - rng.gumbel(size=len(std)))[:CONTENDERS]
        return np.append(doubtful, np.setdiff1d(leaders, doubtful))

    def _gap(self, values: Array) -> float:
        return float(np.mean(-np.sort(-values)[:, : self.k] - values[:, : self.k]).clip(0))

    def describe(self) -> str:
        return f"which {self.k} settings are the best, where only the answer counts"
