"""A finite game's posterior, in the form that policies read."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kpm.acquisition.belief import Belief
from kpm.acquisition.information import Directions, directed_gain, full_gain
from kpm.games.linear import LinearGame
from kpm.games.observability import resolution, unseen
from kpm.models.weights import WeightPosterior

PADDED = 100_000  # up to this much arithmetic, one padded batch is quicker than several exact ones


class Batch(NamedTuple):
    """Operators padded to one height: their actions, and their rows, `d x (actions · height)`."""

    actions: Tensor
    columns: Tensor


class Layout:
    """A game as tensors, built once: unit noise, a standard prior, and the operators in batches.

    Attributes:
        columns: `d x r`, the distinct rewards, beginning with the k contenders.
        offsets: `r`, their prior means.
        position: For each action, its reward's column.
        operators: For each action its rows, and `expected` their prior means.
    """

    def __init__(self, game: LinearGame, world: list[LinearGame]) -> None:
        contenders = game._contenders()
        column = {tuple(row): i for i, row in enumerate(contenders.tolist())}
        position = [column.setdefault(tuple(row), len(column)) for row in game.rewards.tolist()]
        offsets, rewards = game._standardise(np.array(list(column)))
        self.k, self.position = len(contenders), torch.tensor(position)
        self.offsets, self.columns = torch.tensor(offsets), torch.tensor(rewards).T

        self.expected, operators = zip(*map(game._standardise, game._whitened), strict=True)
        self.operators = [torch.tensor(operator) for operator in operators]
        self.informative = [z for z, operator in enumerate(operators) if operator.any()]
        heights = {z: len(operators[z]) for z in self.informative}
        tallest = max(heights.values(), default=0)
        if len(heights) * tallest**2 * game.dimension <= PADDED:
            heights = dict.fromkeys(heights, tallest)
        self.batches = [
            self._batch([z for z in heights if heights[z] == m]) for m in set(heights.values())
        ]

        hidden = unseen(contenders, [span for each in world for span in each._spans])
        self.observes_level = bool(np.linalg.norm(hidden, axis=1).max() <= resolution(contenders))

    def _batch(self, actions: list[int]) -> Batch:
        padded = torch.nn.utils.rnn.pad_sequence([self.operators[z] for z in actions], True)
        return Batch(torch.tensor(actions), padded.flatten(0, 1).T)


class GameBelief(Belief):
    """Everything follows from whitened functionals L⁻¹x, whose inner products are covariances."""

    def __init__(self, layout: Layout, posterior: WeightPosterior) -> None:
        self.layout, self.posterior, self.observes_level = layout, posterior, layout.observes_level
        self._rewards = posterior.whiten(layout.columns).T
        means = torch.addmv(layout.offsets, self._rewards, posterior.whitened.view(-1))
        self._contenders, self.mean = self._rewards[: layout.k], means[: layout.k]
        self.reward_mean = means.index_select(0, layout.position)

    def covariance(self) -> Tensor:
        return self._covariance

    def reward_covariance(self) -> tuple[Tensor, Tensor]:
        rewards = self._rewards.index_select(0, self.layout.position)
        return rewards.square().sum(1), rewards @ self._contenders.T

    def root(self) -> Tensor:
        k, d = self._contenders.shape
        return self._contenders if d <= k else torch.linalg.qr(self._contenders.T, mode="r").R.T

    def log_det(self) -> float:
        return float(self.posterior.log_det)

    def tries(self, contender: int) -> Tensor:
        return self.layout.position == contender

    def information(self, directions: Directions | None) -> Tensor:
        if directions is None:
            return self._gather([full_gain(covariance) for _, covariance in self._readings])
        return self.information_about(self.differences(directions), directions.weights)

    def differences(self, directions: Directions) -> Tensor:
        """`J x d`: the directions, whitened, which is how other contexts can be asked of them."""
        rows = self._contenders
        return rows.index_select(0, directions.plus) - rows.index_select(0, directions.minus)

    def information_about(self, differences: Tensor, weights: Tensor) -> Tensor:
        """Each action's gain directed at these whitened differences."""
        variance, columns = torch.linalg.vecdot(differences, differences), differences.T
        return self._gather(
            [directed_gain(cov, rows @ columns, variance, weights) for rows, cov in self._readings]
        )

    @cached_property
    def _covariance(self) -> Tensor:
        return self._contenders @ self._contenders.T

    @cached_property
    def _readings(self) -> list[tuple[Tensor, Tensor]]:
        """For each batch the whitened rows, `n x m x d`, and their covariances."""
        result = []
        for actions, columns in self.layout.batches:
            rows = self.posterior.whiten(columns).T.reshape(actions.shape[0], -1, columns.shape[0])
            result.append((rows, torch.bmm(rows, rows.mT)))
        return result

    def _gather(self, gains: list[Tensor]) -> Tensor:
        result = torch.zeros_like(self.reward_mean)
        for batch, gain in zip(self.layout.batches, gains, strict=True):
            result.index_copy_(0, batch.actions, gain)
        return result
