"""A finite game's posterior, in the form that policies read."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dgeqrf
from scipy.spatial.distance import cdist
from torch import Tensor, from_numpy

from kpm.acquisition.belief import Belief, Contenders, Rewards
from kpm.acquisition.information import Directions, directed_gain, full_gain
from kpm.acquisition.mixture import Array
from kpm.games.linear import LinearGame
from kpm.games.structure.observability import resolution, unseen
from kpm.models.posterior.weights import WeightPosterior

PADDED = 100_000
"""Up to this much arithmetic, one padded batch is quicker than several exact ones."""


class Batch(NamedTuple):
    """Actions whose operators are padded to one height, and where their rows are stacked."""

    actions: NDArray[np.intp]
    rows: slice


class Layout:
    """A game in the form that is quick to play: unit noise, a standard prior, one stack of rows.

    Attributes:
        rows: `rows x d`: the distinct rewards, the k contenders first, and then the batches.
        offsets: The distinct rewards' prior means.
        position: For each action, which of them it earns.
        operators: For each action its rows, and `expected` their prior means.
    """

    def __init__(self, game: LinearGame, world: list[LinearGame]) -> None:
        contenders = game._contenders()
        distinct = {tuple(row): i for i, row in enumerate(contenders.tolist())}
        position = [distinct.setdefault(tuple(r), len(distinct)) for r in game.rewards.tolist()]
        self.k, self.position = len(contenders), np.array(position)
        self.offsets, rewards = game._standardise(np.array(list(distinct)))
        self.expected, self.operators = zip(*map(game._standardise, game._whitened), strict=True)

        heights = np.array([len(operator) * operator.any() for operator in self.operators])
        if np.count_nonzero(heights) * heights.max() ** 2 * game.dimension <= PADDED:
            heights[heights > 0] = heights.max()
        stack, self.batches = [rewards], []
        for height in np.unique(heights[heights > 0]):
            actions, start = np.flatnonzero(heights == height), sum(map(len, stack))
            for operator in (self.operators[z] for z in actions):
                stack += [operator, np.zeros((height - len(operator), game.dimension))]
            self.batches.append(Batch(actions, slice(start, start + height * len(actions))))
        self.rows = np.concatenate(stack)

        hidden = unseen(contenders, [span for each in world for span in each._spans])
        self.observes_level = bool(np.linalg.norm(hidden, axis=1).max() <= resolution(contenders))


class GameBelief(Belief, Contenders, Rewards):
    """Everything follows from whitened functionals, whose inner products are covariances.

    A whitened x is V^(-1/2) x, so its length is the paper's ‖x‖ in the norm of V⁻¹ (section 2).

    The arrays are small, so they are sliced and multiplied in NumPy, whose calls cost less.
    """

    def __init__(self, layout: Layout, posterior: WeightPosterior) -> None:
        self.layout, self.posterior, self.observes_level = layout, posterior, layout.observes_level
        self._rows = layout.rows.dot(posterior.root)
        self._contenders = self._rows[: layout.k]
        means = layout.offsets + layout.rows[: len(layout.offsets)].dot(posterior.mean)
        self.mean = from_numpy(means[: layout.k])
        self.reward_mean = from_numpy(means[layout.position])

    def covariance(self) -> Tensor:
        return from_numpy(self._contenders @ self._contenders.T)

    @property
    def contenders(self) -> Contenders:
        return self

    def expected_rewards(self) -> Tensor:
        return self.reward_mean

    def gaps(self, estimate: Callable[[Rewards], Tensor]) -> Tensor:
        return estimate(self)

    def reward_variance(self) -> Tensor:
        rewards = self._rows[self.layout.position]
        return from_numpy((rewards * rewards).sum(1))

    def difference_std(self) -> Tensor:
        return from_numpy(self._difference_std[: self.layout.k])

    def reward_difference_std(self) -> Tensor:
        return from_numpy(self._difference_std[self.layout.position])

    def root(self) -> Tensor:
        """The whitened contenders, or a narrower root if there are fewer of them than features."""
        k, d = self._contenders.shape
        if d <= k:
            return from_numpy(self._contenders)
        return from_numpy(dgeqrf(self._contenders.T)[0][:k].T * _triangle(k))

    def log_det(self) -> float:
        return self.posterior.log_det

    def tries(self, contender: int) -> Tensor:
        return from_numpy(self.layout.position == contender)

    def information(self, directions: Directions | None) -> Tensor:
        if directions is None:
            return self._gains(lambda rows, covariance: full_gain(covariance))
        return self.information_about(self.differences(directions), directions.weights)

    def differences(self, directions: Directions) -> Array:
        """`J x d`: the directions, whitened, which is how other contexts can be asked of them."""
        plus, minus, _ = directions
        return self._rows[plus.numpy()] - (0 if minus is None else self._rows[minus.numpy()])

    def information_about(self, differences: Array, weights: Tensor) -> Tensor:
        """Each action's gain directed at these whitened differences."""
        variance = from_numpy((differences * differences).sum(1))
        return self._gains(
            lambda rows, covariance: directed_gain(
                covariance, from_numpy(rows @ differences.T), variance, weights
            )
        )

    def _gains(self, gain: Callable[[Array, Tensor], Tensor]) -> Tensor:
        result = np.zeros(len(self.layout.position))
        for actions, where in self.layout.batches:
            rows = self._rows[where].reshape(len(actions), -1, self._rows.shape[1])
            result[actions] = gain(rows, from_numpy(rows @ rows.swapaxes(1, 2).copy())).numpy()
        return from_numpy(result)

    @cached_property
    def _difference_std(self) -> Array:
        """Between whitened rewards s(x, y) is a distance, and so exactly 0 for equal ones."""
        return cdist(self._rows[: len(self.layout.offsets)], self._contenders)


_triangle = lru_cache(maxsize=8)(np.tri)
