"""What a surrogate is, and what it makes of the results.

Points are on the unit cube throughout, with d columns.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from kpm.acquisition.belief import Belief
from kpm.feedback.records import Voter
from kpm.models import FunctionalGP
from kpm.models.linalg import root
from kpm.space.parameters import Array
from kpm.space.space import Params
from kpm.surrogates import diagnostics
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.sampled import SampledGame
from kpm.surrogates.sampled import Sets as Sets
from kpm.surrogates.setup import Setup

State = Any
"""JSON from which the next fit starts, or None."""

DRAWS = 512
"""A member that has only a posterior plays a round on so many samples of it."""

AT_ONCE = 256
"""So many settings are predicted together, which bounds the memory."""


class Surrogate(ABC):
    """A way to turn results into a posterior. Give one to a study as `model=`."""

    @abstractmethod
    def fit(self, data: Dataset, state: State) -> Fit:
        """The posterior given `data`. `state` is that of the fit behind the last query, or None.

        It must depend on its arguments alone, so that a reopened study goes on as it would have.
        """

    def restore(self, data: Dataset, state: State) -> Fit:
        """The posterior that `state` makes of `data`, with nothing learned anew."""
        return self.fit(data, state)

    def check(self, setup: Setup) -> None:  # noqa: B027
        """Raise ValueError if it cannot model this study."""

    def describe(self) -> str:
        """What it is, for `Study.describe`."""
        return type(self).__name__


class Occasion(NamedTuple):
    """When a query is chosen: the `context`, and each kind's `n x points x d` `pending` queries."""

    context: Params
    pending: Mapping[str, Array]


class Fit(ABC):
    """The posterior of the objective at one moment. Every answer of a study is read from it.

    Attributes:
        data: The results that it rests on.
        state: What is stored with the next query.
    """

    data: Dataset
    state: State = None

    @abstractmethod
    def posterior(self, x: Array) -> tuple[Array, Array]:
        """`n x q` means and `n x q x q` covariances at `n x q x d` points, in the user's units."""

    @abstractmethod
    def members(self, context: Params) -> Iterator[Member]:
        """The single models that it is made of: first the one whose optimum is recommended, and
        last the one that sees furthest."""

    def draw(self, rng: np.random.Generator, occasion: Occasion) -> Member:
        """The model under which one query is chosen, as it will be once those pending are in."""
        return next(self.members(occasion.context)).draw(rng, occasion)

    def expected(self, x: Array) -> Array:
        """The means of `posterior` at `n x d` points."""
        return self.moments(x)[0]

    def moments(self, x: Array, origins: Array | None = None) -> tuple[Array, Array]:
        """The means and standard deviations at `n x d` points, less the objective at `origins`."""
        points = x[:, None] if origins is None else np.stack([x, origins], 1)
        signs, result = np.array([1.0, -1.0][: points.shape[1]]), np.zeros((2, len(x)))
        for start in range(0, len(x), AT_ONCE):
            mean, covariance = self.posterior(points[start : start + AT_ONCE])
            std = np.sqrt((signs @ covariance @ signs).clip(0))
            result[:, start : start + AT_ONCE] = mean @ signs, std
        if origins is not None:
            result[:, (x == origins).all(1)] = 0
        return result[0], result[1]

    def sample(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        """`count x n` joint samples at `n x d` points, in the user's units."""
        (mean,), (covariance,) = self.posterior(x[None])
        return gaussian_samples(mean, covariance, count, rng)

    def output(self, name: str, x: Array) -> tuple[Array, Array]:
        """The means and standard deviations of an output or a limit at `n x d` points."""
        if name not in self.data.outputs:
            raise ValueError(f"this study's model has the objective alone, and not {name!r}")
        return self.data.outputs[name].moments(x)

    def seen_by(self, voter: str, own: bool) -> Fit:
        """The fit when this voter answers next. If `own`, the objective is their taste."""
        return self

    def voters(self) -> list[Voter]:
        """All who have answered, in the order of their first results."""
        return [Voter(name, count) for name, count in self.data.voters.items()]

    @property
    def ready(self) -> bool:
        """Whether it has enough to go on, so that the initial design can end."""
        return next(self.members({})).ready

    def repeat(self) -> tuple[int, str] | None:
        """The position of a result that should be measured again, and why."""
        return None

    def notes(self, point: Array) -> Iterator[str]:
        """Sentences on why the recommendation of this point deserves doubt."""
        yield from next(self.members({})).notes(point)

    def surprise(self, kind: str, x: Array, readings: list[Array]) -> str:
        """Why a query's readings at `points x d` are far from all that was expected, or ""."""
        return ""

    def calibration(self) -> tuple[dict[str, Array], str]:
        """The learned maps of screens on the unit cube's real axes, and any doubt about them."""
        return {}, ""

    @property
    def model(self) -> FunctionalGP:
        """The BoTorch model of the whole space."""
        return [*self.members({})][-1].model

    def describe(self) -> str:
        """A phrase for what is in use at this moment, for `Study.describe`."""
        return ""

    def with_state(self, state: State) -> Self:
        """The same fit, which stores this state."""
        twin = copy(self)
        twin.state = state
        return twin


class Member(Fit):
    """A fit that is one model, under which a round can be played.

    It has units of its own, in which more is better. Where it is trusted is `data.trust`. A model
    of values needs only `data` and `posterior`. One of other kinds also says what they are worth,
    in `belief`.

    Attributes:
        unit: The user's units for one of its own, near the optimum.
        value_noise: The standard deviation of a value, in its own units, for the default `belief`.
        evidence: The log probability of the results under it, by which it may be preferred.
        effort: The kernel evaluations that one prediction takes.
        caution: The standard deviations by which a setting must beat the best one tried, to be
            recommended in its place.
        untested: Whether the next query should test it, whatever that query loses.
        overconfident: Whether its tails are too light to rule out a peak where nobody has looked.
        metric: `d x d` under which the objective curves alike in all directions, or None.
        outliers: The positions of the results that it leaves out.
        inflation: By what factor its latest errors have exceeded those that it expected, or 1.
    """

    unit = 1.0
    value_noise = 0.0
    evidence = 0.0
    effort = 1
    inflation = 1.0
    caution = 0.0
    untested = False
    overconfident = False
    metric: Array | None = None
    outliers: Sequence[int] = ()

    def mean(self, x: Array) -> Array:
        """The objective's mean at `n x d` points, in its own units."""
        return self.to_model(self.expected(x))

    def mean_and_slope(self, x: Array) -> tuple[Array, Array]:
        """The means at `n x d` points in its own units, and their `n x d` gradients."""
        steps = 1e-6 * np.eye(x.shape[1])
        slopes = [(self.mean(point + steps) - self.mean(point - steps)) / 2e-6 for point in x]
        return self.mean(x), np.array(slopes)

    def joint(self, x: Array) -> tuple[Array, Array]:
        """The means and the `n x n` covariance at `n x d` points, in its own units."""
        return self.mean(x), self.posterior(x[None])[1][0] / self.unit**2

    def leads(self, x: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of each of `n x d` points' lead over the first."""
        mean, std = self.moments(x, x[:1].repeat(len(x), 0))
        return self.data.setup.sign * mean / self.unit, std / self.unit

    def to_model(self, value: Array) -> Array:
        """The objective, from the user's units to its own."""
        return self.data.setup.sign * value / self.unit

    def downtime(self, contenders: Array) -> float:
        """What an invasive query earns, in its own units. Unless that was given, it is no more
        than the worst of `k x d` contenders and its own settings, so stopping is never a gain."""
        task = self.data.setup.task
        given = float(self.to_model(np.array(task.downtime or 0.0)))
        if task.downtime is not None or not any(kind.invasive for kind in task.feedback):
            return given
        held = self.data.points[self.data.held[self.data.owners]][-AT_ONCE:]
        return min(given, float(self.mean(np.vstack([contenders, held])).min()))

    def belief(self, contenders: Array, sets: Sets) -> Belief:
        """The game of these queries at `k x d` contenders, the best first."""
        if any(each.shape[1] > 1 for each in sets.values()):
            raise ValueError(f"{type(self).__name__} needs a belief() to weigh comparisons")
        factor, weight = self.data.setup.sign / self.unit, np.full(DRAWS, 1 / DRAWS)
        values = factor * self.sample(contenders, DRAWS, np.random.default_rng(self.data.told))
        tops, stopped = values.max(1), self.downtime(contenders)
        return SampledGame(
            self.data, contenders, sets, values, tops, weight, stopped, self.value_noise
        )

    def draw(self, rng: np.random.Generator, occasion: Occasion) -> Member:
        return self

    def members(self, context: Params) -> Iterator[Member]:
        yield self

    @property
    def ready(self) -> bool:
        return bool(self.data.fields)

    def notes(self, point: Array) -> Iterator[str]:
        return diagnostics.notes(self.data, self.outliers, self.inflation)

    def repeat(self) -> tuple[int, str] | None:
        return diagnostics.second_opinion(self.data, self.outliers)

    def proposals(self, climb: Callable[[], Array], rng: np.random.Generator) -> Array | None:
        """`n x d` points where the optimum may lie, if it knows better than a search would.

        `climb` goes up its mean from the best setting tried, as far as is allowed.
        """
        return None

    def noise_share(self, results: list[int]) -> float:
        """The variance of the noise on these results' slopes, as a share of their squares."""
        return 0.0

    def forecast(self, results: list[int]) -> Array | None:
        """The log density of each of these results given all the others, if that can be told."""
        return None


def gaussian_samples(mean: Array, covariance: Array, count: int, rng: np.random.Generator) -> Array:
    """An even `count x n` of them, in opposite pairs."""
    factor = root(torch.from_numpy(covariance), quiet=True).numpy()
    noise = rng.standard_normal((count // 2, len(mean))) @ factor.T
    return np.vstack([mean + noise, mean - noise])
