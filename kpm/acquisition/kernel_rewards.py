"""The contenders' and the actions' rewards, under a kernel posterior."""

from __future__ import annotations

from functools import cached_property

from torch import Tensor

from kpm.acquisition.belief import Contenders, Rewards
from kpm.acquisition.gaps import difference_std
from kpm.acquisition.information import Directions
from kpm.acquisition.measurements import Target
from kpm.functionals import Functionals
from kpm.models.posterior.process import Process, Projection


class KernelContenders(Contenders):
    """One contender for each of `rows`."""

    def __init__(self, process: Process, rows: Functionals) -> None:
        self.process, self.projection = process, process.project(rows)
        self.mean = self.projection.mean

    @cached_property
    def _covariance(self) -> Tensor:
        return self.process.covariance(self.projection, self.projection)

    def covariance(self) -> Tensor:
        return self._covariance

    def log_det(self) -> float:
        return self.process.log_det

    def target(self, directions: Directions) -> Target:
        if directions.minus is not None and len(directions.weights) > len(self.mean):
            return Target(self.projection, *directions.condensed(self.covariance()))
        used, contrast, weights = directions.contrast(self.mean)
        return Target(self.projection[used], contrast, weights)


class KernelRewards(Rewards):
    """One action for each of `rows`, which earns it plus `constant`."""

    def __init__(self, contenders: KernelContenders, rows: Functionals, constant: float) -> None:
        self._contenders, self._process, self._rows = contenders, contenders.process, rows
        self.reward_mean = self._process.mean(rows) + constant

    @cached_property
    def _projection(self) -> Projection:
        return self._process.project(self._rows)

    def reward_variance(self) -> Tensor:
        return self._process.variance(self._projection)

    def reward_difference_std(self) -> Tensor:
        cross = self._process.covariance(self._projection, self._contenders.projection)
        return difference_std(
            self.reward_variance(), cross, self._contenders.covariance().diagonal()
        )
